import math

import numpy as np
import pytest

import seqviz
from seqviz import analysis
from seqviz.nets.anatomy import spread
from seqviz.nets.cells import CELLS
from tests.analysis.planted import COUNTER, bracket_counter, speller, wire
from tests.builders import classifier

TEXT = "the film was not bad at all"


@pytest.mark.parametrize("cell", [name for name, cell in CELLS.items() if cell.memory])
@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("step", [0, 3, 6])
def test_the_parts_sum_to_the_state(cell, direction, step):
    trace, memory = classifier(cell=cell, layers=2, bidirectional=True).trace(TEXT), CELLS[cell].memory
    parts, signals = analysis.memory(trace, step=step, direction=direction), trace.at(-1, direction).signals
    sums = parts.groupby([name for name in ("unit", "column") if name in parts])["part"].sum()
    np.testing.assert_allclose(sums, signals[memory.state][step].ravel(), atol=1e-6)
    read = slice(0, step + 1) if direction == "forward" else slice(step, None)
    written = (spread(memory.write.of(signals), signals[memory.content]) * signals[memory.content])[read]
    np.testing.assert_allclose(parts["written"], written.ravel(), atol=1e-6)


def test_a_counter_holds_one_part_for_each_bracket():
    parts = analysis.memory(bracket_counter().trace("a(b(c)")).query(f"unit == {COUNTER}")
    np.testing.assert_allclose(parts["part"], [0, 1, 0, 1, 0, -1], atol=1e-5)


def test_a_shut_forget_gate_leaves_nothing_of_what_came_before():
    trace = classifier().trace(TEXT, [seqviz.Clamp("forget", 0.0, steps=[4])])
    assert (analysis.memory_by_token(analysis.memory(trace))["left"] > 0).tolist() == [False] * 4 + [True] * 3


@pytest.mark.parametrize(("cell", "gate"), [("lstm", "forget"), ("gru", "update")])
def test_half_life_follows_from_a_constant_gate(cell, gate):
    model = speller(cell=cell)
    for unit, bias in enumerate([0.0, math.log(9), 200.0]):
        wire(model, gate, unit, bias)
    lives = analysis.half_lives(model.trace("abc"))["half_life"][:3]
    np.testing.assert_allclose(lives, [1, math.log(0.5) / math.log(0.9), np.inf], rtol=1e-4)


def test_a_cell_with_no_gates_says_why_it_cannot_be_split():
    with pytest.raises(seqviz.InputError, match="no gates"):
        analysis.memory(classifier(cell="rnn").trace(TEXT))
