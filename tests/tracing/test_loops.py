"""Finding hand-written loops and their steps. The trace must have exactly the states that each returns."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import seqviz
from seqviz.tracing.recording import record_module
from tests.tracing.cells import INPUTS, UNITS, Net, NormGRUCell, batch, same, zeros
from tests.tracing.loops import STYLES, backward, cell_module, flipped


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("loop", STYLES)
def test_a_loop_is_found_with_its_authors_names(loop):
    module, x = Net(loop), batch()
    trace = seqviz.trace(module, x, example=1)
    top = trace.at()
    gates = {signal.name for signal in top.cell.signals if signal.kind == "gate"}
    assert (len(trace.layers), gates, top.cell.states, top.cell.memory and top.cell.memory.keep) == STYLES[loop]
    assert (len(trace.tokens), trace.notes, trace.example, top.received) == (7, (), (1, 3), {})
    assert top.direction == ("backward" if loop in (backward, flipped) else "forward")
    with torch.no_grad():
        same(top.signals[top.cell.output], module(x)[1])
        assert torch.equal(trace.output, module(x))


@settings(max_examples=15, deadline=None)
@given(loop=st.sampled_from(list(STYLES)), rows=st.integers(1, 5), steps=st.integers(3, 6), data=st.data())
def test_sizes_that_coincide_do_not_confuse_the_axes(loop, rows, steps, data):
    torch.manual_seed(0)
    module, x, example = Net(loop), batch(rows, steps), data.draw(st.integers(0, rows - 1))
    trace = seqviz.trace(module, x, example=example)
    same(trace.signal(trace.at().cell.output), trace.output[example])


def test_a_cell_that_reads_all_its_earlier_states():
    def loop(self, x):
        states = [zeros(x)]
        for t in range(x.shape[1]):
            states.append(self.cell(x[:, t], torch.stack(states).mean(0)))
        return torch.stack(states[1:], 1)

    trace = seqviz.trace(Net(loop), batch())
    same(trace.signal("new"), trace.output[0])


def pondering(self, x):
    h, states = None, []
    for step in x.unbind(1):
        for _ in range(3):
            h = self.gru(step, h)
        states.append(h)
    return torch.stack(states, 1)


def drifting(self, x):
    h, states = zeros(x), []
    for step in x.unbind(1):
        for _ in range(4):
            h = h + 0.1 * torch.tanh(self.u(h))
        states.append(h := self.gru(step, h))
    return torch.stack(states, 1)


@pytest.mark.parametrize("loop", [pondering, drifting])
def test_a_solver_around_a_standard_cell_adds_no_steps(loop):
    trace = seqviz.trace(Net(loop), batch())
    np.testing.assert_allclose(trace.signal("hidden"), trace.output[0], atol=1e-6)
    assert (trace.layers, trace.at().resets) == (["gru"], ())
    assert "inside each step" in trace.notes[0]


def test_a_method_of_an_object_that_remembers():
    class Agent:
        def __init__(self):
            self.cell, self.h = NormGRUCell(), torch.ones(1, UNITS)

        def act(self, observations):
            for observation in observations:
                self.h = self.cell(observation[None], self.h)
            return self.h

    agent, x = Agent(), torch.randn(6, INPUTS)
    trace = seqviz.trace(agent.act, x)
    assert (trace.name, trace.layers, agent.cell.training) == ("Agent.act", ["cell"], True)
    same(trace.at().initial["new"], agent.h[0])
    same(trace.signal("new")[-1], agent.act(x)[0])


def test_a_cell_on_its_own_reads_a_sequence():
    module, x = Net(cell_module), batch()
    same(seqviz.trace(module.cell, x.transpose(0, 1), example=1).signal("new"), module(x)[1])


def test_a_loop_that_starts_at_the_second_step():
    def from_one(self, x):
        h = self.w(x[:, 0])
        for t in range(1, x.shape[1]):
            h = self.cell(x[:, t], h)
        return h

    trace = seqviz.trace(Net(from_one), batch(), tokens="abcdefg")
    assert (trace.at().start, trace.at().steps) == (1, 6)


def test_a_batch_that_shrinks_as_sequences_end():
    def shrinking(self, x):
        h = zeros(x)
        for t, rows in enumerate([3, 3, 3, 2, 2, 1, 1]):
            h = self.cell(x[:rows, t], h[:rows])
        return h

    module, x = Net(shrinking), batch()
    trace = seqviz.trace(module, x, example=1)
    np.testing.assert_allclose(trace.signal("new"), cell_module(module, x[1:2, :5])[0].detach(), atol=1e-6)
    assert record_module(module, (x,), {}).passes[0].lengths.tolist() == [7, 5, 3]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_layer_that_reads_the_flipped_output_of_another_runs_backward(dtype):
    first, second = nn.GRU(3, 4).to(dtype), nn.GRU(4, 4).to(dtype)
    trace = seqviz.trace(lambda x: second(first(x)[0].flip(0))[0].flip(0), torch.randn(6, 3).to(dtype))
    assert [(each.layer, each.direction) for each in trace.passes] == [(0, "forward"), (1, "backward")]
    assert trace.layers == ["first", "second"]
    np.testing.assert_allclose(trace.signal("hidden"), trace.output.float(), atol=0.03)
