"""`seqviz.tap`, and what is said of a module that cannot be shown or reads its input the wrong way."""

import numpy as np
import pytest
import torch
from torch import nn

import seqviz
from seqviz import Clamp, InputError
from seqviz.nets.anatomy import Memory, Share
from tests.tracing.cells import Net, batch, zeros


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scan(self, x):
    z, content = torch.sigmoid(self.w(x)), self.v(x)
    kept = torch.cumprod(1 - z, 1)
    return kept * torch.cumsum(z * content / kept, 1)


def tapped_scan(self, x):
    z, content = seqviz.tap("update", torch.sigmoid(self.w(x))), seqviz.tap("content", self.v(x))
    kept = torch.cumprod(1 - z, 1)
    return seqviz.tap("hidden", kept * torch.cumsum(z * content / kept, 1))


def test_outside_a_trace_a_tap_does_nothing():
    x = torch.zeros(2)
    assert seqviz.tap("x", x) is x


def test_the_refusal_of_a_parallel_scan_shows_the_line_to_add():
    line = scan.__code__.co_firstlineno + 1
    with pytest.raises(InputError, match=rf'after test_taps.py:{line}:  z = seqviz.tap\("z", z\)'):
        seqviz.trace(Net(scan), batch())


def test_a_scan_beside_a_layer_is_named():
    (note,) = seqviz.trace(Net(lambda self, x: scan(self, self.lstm(x)[0])), batch()).notes
    assert "scans all steps at once" in note


@pytest.mark.parametrize("steps", [3, 5, 7])
def test_taps_of_all_steps_at_once(steps):
    module, x = Net(tapped_scan), batch(steps=steps)
    trace = seqviz.trace(module, x, example=2)
    np.testing.assert_array_equal(trace.signal("update"), torch.sigmoid(module.w(x))[2].detach())
    assert trace.at().cell.memory == Memory("hidden", Share("update", inverted=True), Share("update"), "content")
    held = seqviz.trace(module, x, example=2, edits=[Clamp("update", 0.0, steps=[2])]).output
    torch.testing.assert_close(held[:, 2], trace.output[:, 1])


def test_a_tap_can_say_which_axis_has_the_steps():
    x = torch.randn(2, 3, 9)
    trace = seqviz.trace(lambda x: seqviz.tap("level", x.tanh(), steps=-1), x, example=1)
    np.testing.assert_array_equal(trace.signal("level"), x[1].tanh().T)


def test_a_tap_in_a_loop_joins_its_cell():
    def loop(self, x):
        h = zeros(x)
        for step in x.unbind(1):
            h = torch.tanh(seqviz.tap("drive", self.w(step) + self.u(h)))
        return h

    trace = seqviz.trace(Net(loop), batch(), edits=[Clamp("drive", 2.0, units=[1])])
    assert list(trace.at().signals) == ["drive", "h"]
    np.testing.assert_allclose(trace.signal("h"), np.tanh(trace.signal("drive")), atol=1e-6)
    np.testing.assert_allclose(trace.output[:, 1], np.tanh(2.0), atol=1e-6)


def test_a_tap_in_a_loop_beside_a_standard_cell_is_a_layer():
    def loop(self, x):
        h = None
        for step in x.unbind(1):
            h = self.gru(seqviz.tap("attention", step.softmax(-1)), h)
        return h

    x = batch()
    trace = seqviz.trace(Net(loop), x)
    np.testing.assert_array_equal(trace.signal("attention", 0), x[0].softmax(-1))
    assert (len(trace.layers), len(trace.tokens)) == (2, 7)


def test_a_state_that_grows_is_named():
    def loop(self, x):
        past = x[:, :1]
        for step in self.lstm(x)[0].unbind(1):
            past = torch.tanh(torch.cat([past, step[:, None]], 1))
        return past

    (note,) = seqviz.trace(Net(loop), batch()).notes
    assert "`past`" in note
    assert "shape keeps changing" in note


@pytest.mark.parametrize(
    "module",
    [
        nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.Linear(4, 4), nn.Sigmoid()),
        Net(lambda self, x: sum(self.w(step) for step in x.unbind(1))),
    ],
)
def test_depth_and_totals_are_no_recurrence(module):
    with pytest.raises(InputError, match="no loop hands a state"):
        seqviz.trace(module, batch())


class Classifier(nn.Module):
    def __init__(self, batch_first, read):
        super().__init__()
        self.rnn, self.head, self.read = nn.GRU(3, 4, batch_first=batch_first), nn.Linear(4, 2), read

    def forward(self, x):
        return self.head(self.rnn(x)[0][self.read])


@pytest.mark.parametrize("shape", [(4, 9), (9, 4), (6, 6), (5, 2), (1, 8)])
def test_a_missing_batch_first_is_noted(shape):
    x = torch.randn(*shape, 3)
    (note,) = seqviz.trace(Classifier(False, np.s_[:, -1]), x).notes
    assert "across its batch" in note
    assert "batch_first=True" in note
    assert seqviz.trace(Classifier(True, np.s_[:, -1]), x).notes == ()
    assert seqviz.trace(Classifier(False, np.s_[-1]), x).notes == ()


def test_a_tagger_is_doubted_only_if_it_has_more_examples_than_steps():
    tagger = Classifier(False, np.s_[:])
    assert "leak" in seqviz.trace(tagger, torch.randn(4, 9, 3)).notes[0]
    assert seqviz.trace(tagger, torch.randn(9, 4, 3)).notes == ()
