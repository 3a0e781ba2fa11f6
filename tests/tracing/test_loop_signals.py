"""What a hand-written cell shows: its variables, their ranges and its keep."""

import numpy as np
import pytest
import torch
from torch import nn

import seqviz
from seqviz.nets.anatomy import Share
from tests.tracing.cells import Net, batch, same, variables_of, zeros
from tests.tracing.loops import beside_a_layer, cell_module, gates_before_the_loop


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_signals_are_the_cells_own_variables_with_their_lines_and_sources():
    module, x = Net(cell_module), batch()
    with variables_of(module.cell) as calls, torch.no_grad():
        module(x)
    trace = seqviz.trace(module, x, example=2)
    cell = trace.at().cell
    for name in ("reset", "update", "candidate", "new"):
        same(trace.signal(name), torch.stack([variables[name][2] for variables in calls]))
    assert (trace.layers, cell.title) == (["cell"], "NormGRUCell")
    assert cell.signal("candidate").line.text == "candidate = torch.tanh(x_n + reset * h_n)"
    assert set(cell.signal("update").reads) == {"x", "new.prev"}
    assert set(cell.signal("new").reads) == {"update", "candidate", "new.prev"}
    assert (cell.memory.write, cell.memory.content) == (Share("update", inverted=True), "candidate")
    same(np.stack(list(trace.channels.values()), 1), x[2].double())


def test_a_plain_function_of_one_sequence():
    def scan(decay, drive):
        h, states = torch.zeros(3), []
        for t in range(len(drive)):
            h = decay[t] * h + drive[t]
            states.append(h)
        return torch.stack(states)

    decay, drive = torch.rand(6, 3), torch.randn(6, 3)
    trace = seqviz.trace(scan, (decay, drive))
    same(trace.signal("h"), scan(decay, drive))
    keep, write = trace.at().keep_and_write()
    np.testing.assert_allclose([keep, write], [decay, drive], atol=1e-6)


def test_gates_that_are_not_a_call_of_sigmoid_have_their_range():
    def cell(x):
        h = torch.zeros(2, 3)
        for step in x:
            logistic, hard = 1 / (1 + torch.exp(-step)), (0.2 * step + 0.5).clamp(0, 1)
            doubled, rate = 1 + torch.tanh(h), nn.functional.softplus(step)
            h = logistic * h + hard * doubled * rate
        return h

    signals = seqviz.trace(cell, torch.randn(5, 2, 3)).at().cell.signals
    ranges = {signal.name: signal.range for signal in signals if signal.kind == "gate"}
    assert ranges == {"logistic": (0, 1), "hard": (0, 1), "doubled": (0, 2), "rate": (0, np.inf)}


def test_a_number_that_changes_late_in_the_loop_is_no_constant_keep():
    def loop(self, x):
        h = zeros(x)
        for t in range(x.shape[1]):
            h = (0.1 if t == 20 else 0.9) * h + self.w(x[:, t])
        return h

    assert seqviz.trace(Net(loop), batch(steps=30)).at().cell.memory is None


def test_a_complex_state_is_shown_by_its_size():
    def rotate(x):
        h = torch.zeros(3, dtype=torch.cfloat)
        for step in x:
            h = 0.9j * h + step
        return h

    trace = seqviz.trace(rotate, torch.randn(5, 3))
    np.testing.assert_allclose(trace.signal("h")[-1], trace.output.abs(), rtol=1e-6)
    assert "complex" in trace.notes[0]


def test_code_with_no_source_file():
    space = {"torch": torch}
    exec("def f(x):\n h = 0 * x[0]\n for s in x:\n  z = s.sigmoid()\n  h = z * h + s\n return h", space)
    x = torch.randn(5, 2, 3)
    same(seqviz.trace(space["f"], x, example=1).signal("z"), x[:, 1].sigmoid())


@pytest.mark.parametrize("loop", [cell_module, beside_a_layer, gates_before_the_loop])
def test_under_autocast(loop):
    module, x = Net(loop), batch()
    with torch.autocast("cpu"), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        trace, expected = seqviz.trace(module, x), module(x)
    same(trace.signal(trace.at().cell.output), expected[0].float())
    assert trace.at().cell.memory
