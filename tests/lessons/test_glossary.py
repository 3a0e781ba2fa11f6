import re
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from seqviz.lessons.glossary import NAMES
from seqviz.nets.cells import CELLS

KERAS_FILES = {"rnn": "simple_rnn.py", "gru": "gru.py", "lstm": "lstm.py"}


def test_it_covers_every_signal_of_the_textbooks_cells():
    signals = {name: {signal.name for signal in CELLS[name].signals} for name in [*KERAS_FILES, "single-gate"]}
    assert {cell: set(names) for cell, names in NAMES.items()} == signals
    assert all(all(names) for cell in NAMES.values() for names in cell.values())


@pytest.mark.parametrize("cell", KERAS_FILES)
def test_pytorchs_documentation_defines_each_symbol_under_that_name(cell):
    text = " ".join(getattr(torch.nn, cell.upper()).__doc__.split())
    for names in NAMES[cell].values():
        name, kind, symbol = re.fullmatch(r"(\w+) (gate|state) `(\w+)`", names.pytorch).groups()
        assert f"{symbol} = " in text
        if kind == "state":
            assert f"`{symbol}` is the {name} state" in text
        else:
            symbols, gates = re.search(r"and ((?::math:`\w+`,? )+)are the (.+?) gates", text).groups()
            order = zip(re.findall(r"`(\w+)`", symbols), gates.replace("and ", "").split(", "), strict=True)
            assert (symbol, name) in order


@pytest.mark.parametrize("cell", KERAS_FILES)
def test_kerass_source_has_each_variable_under_that_name(cell):
    if find_spec("keras") is None:
        pytest.skip("needs Keras")
    source = (Path(find_spec("keras").origin).parent / "src/layers/rnn" / KERAS_FILES[cell]).read_text("utf-8")
    for names in NAMES[cell].values():
        before, variable = re.match(r"(.*)`(\w+)`", names.keras).groups()
        assert re.search(rf"^ +(\w+_)?{variable} = ", source, re.MULTILINE)
        if before.endswith("state "):
            assert re.search(rf"{variable}_tm1 = .* # previous {before.strip()}", source)
