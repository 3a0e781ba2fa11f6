import base64
import json
from dataclasses import replace
from xml.etree import ElementTree

import altair as alt
import numpy as np
import pytest

import seqviz
from seqviz.charts import stepping
from seqviz.data.tokenizer import Tokenizer
from seqviz.player import payload as module
from seqviz.player.payload import payload
from seqviz.settings import TRAINABLE
from tests.builders import classifier


def unpack(packed):
    values = np.frombuffer(base64.b64decode(packed["base64"]), "<i2" if packed["thousandths"] else "<f4")
    return values.reshape(-1, packed["width"]) / (1000 if packed["thousandths"] else 1)


@pytest.mark.parametrize("cell", TRAINABLE)
def test_each_equation_filled_in_gives_its_signal_and_the_diagram_names_only_real_values(cell):
    trace = classifier(cell=cell, bidirectional=True).trace("the film was not bad")
    for found, drawn in zip(trace.passes, payload([trace])["models"][0]["passes"], strict=True):
        values = {signal["name"]: unpack(signal["values"]) for signal in drawn["signals"]}
        assert all(np.array_equal(values[name], found.signals[name]) for name in found.signals)
        values |= {name: unpack(packed) for name, packed in drawn["terms"].items()}
        values |= {f"{name}.prev": found.previous(name) for name in found.cell.states}
        for equation in drawn["equations"]:
            parts = [f"v[{part!r}]" if index % 2 else part for index, part in enumerate(equation["parts"])]
            names = {"v": values, "tanh": np.tanh, "σ": lambda x: 1 / (1 + np.exp(-x))}
            worked_out = eval("".join(parts).replace("×", "*").replace("−", "-"), names)
            np.testing.assert_allclose(worked_out, values[equation["name"]], atol=2e-3)
        marked = [
            v for node in ElementTree.fromstring(drawn["diagram"]).iter() for k, v in node.items() if k in _NAMING
        ]
        assert found.signals.keys() <= {name.lstrip("!") for value in marked for name in value.split()} <= values.keys()


_NAMING = ("data-value", "data-flow", "data-open")


def test_models_that_cut_text_differently_line_up_where_their_tokens_end():
    words = classifier()
    letters = replace(words, task=words.task.replace(tokenizer=Tokenizer(kind="character", vocabulary=("<unk>", "a"))))
    drawn = payload([words.trace("not bad"), letters.trace("not bad")])
    assert drawn["labels"] == list("not bad")
    assert [model["places"] for model in drawn["models"]] == [[2, 6], list(range(7))]


def test_a_value_costs_a_few_bytes_and_too_many_are_refused(monkeypatch):
    trace = classifier(hidden=128).trace("not bad " * 100)
    assert len(json.dumps(payload([trace]), allow_nan=False)) / (6 * 200 * 128) < 10
    monkeypatch.setattr(module, "MAX_VALUES", 1000)
    with pytest.raises(seqviz.InputError, match="153,600 values to draw"):
        payload([trace])


@pytest.mark.parametrize("build", [stepping.heatmap, stepping.lines])
def test_the_charts_are_valid_vega_lite(build):
    assert isinstance(alt.Chart.from_dict(build()), alt.LayerChart)
