"""Loops that scale, mask or reset a state between its steps."""

import numpy as np
import pytest
import torch
from torch import nn

import seqviz
from tests.tracing.cells import UNITS, Net, batch, zeros


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def scale(h, t):
    return 0.1 * h


def forget_it(h, t):
    return None if t == 6 else h


def mask(h, t):
    return h * torch.tensor([[1.0], [t != 6], [1.0]])


def overwrite(h, t):
    if t == 6:
        h[1].zero_()
    return h


@pytest.mark.parametrize("touch", [scale, forget_it, mask, overwrite])
@pytest.mark.parametrize(("name", "state"), [("gru", "hidden"), ("cell", "new")])
def test_the_state_that_each_step_received(name, state, touch):
    received = []

    def loop(self, x):
        h = zeros(x)
        for t in range(x.shape[1]):
            h = touch(h, t)
            received.append(torch.zeros(UNITS) if h is None else h[1].clone())
            h = getattr(self, name)(x[:, t], h)
        return h

    trace = seqviz.trace(Net(loop), batch(steps=12), example=1)
    (only,) = trace.passes
    previous, signals = only.previous(state), only.signals
    assert (only.steps, only.resets) == (12, () if touch is scale else (6,))
    np.testing.assert_allclose(previous, torch.stack(received[-12:]), atol=1e-6)
    new = signals["update"] * previous + (1 - signals["update"]) * signals["candidate"]
    np.testing.assert_allclose(signals[state], new, atol=1e-6)
    assert only.keep_and_write()[0][1:].prod(0).max() < 1e-11


def test_another_row_is_not_reset():
    def loop(self, x):
        h = zeros(x)
        for t in range(x.shape[1]):
            h = self.cell(x[:, t], mask(h, t))
        return h

    only = seqviz.trace(Net(loop), batch(steps=12), example=2).at()
    assert (only.received, only.resets) == ({}, ())


def test_a_reset_among_inline_equations():
    def loop(self, x):
        h, done = zeros(x), torch.zeros(x.shape[1], len(x), 1)
        done[4, 0] = 1
        for t in range(x.shape[1]):
            h = h * (1 - done[t])
            z = torch.sigmoid(self.w(x[:, t]) + self.u(h))
            h = z * h + (1 - z) * self.v(x[:, t])
        return h

    only = seqviz.trace(Net(loop), batch()).at()
    assert (only.resets, only.cell.memory.keep.gate) == ((4,), "z")
    assert not only.previous("h")[4].any()


def test_a_policy_that_steps_a_layer_and_ends_episodes():
    lstm, x, done = nn.LSTM(3, 4, 2), torch.randn(12, 2, 3), torch.zeros(12, 2)
    done[6, 1] = 1

    def act(observations, ended):
        state, outputs = (torch.zeros(2, 2, 4), torch.zeros(2, 2, 4)), []
        for observation, end in zip(observations, ended, strict=True):
            output, state = lstm(observation[None], tuple((1 - end)[:, None] * each for each in state))
            outputs.append(output)
        return torch.cat(outputs)

    trace = seqviz.trace(act, (x, done), example=1)
    assert [each.resets for each in trace.passes] == [(6,), (6,)]
    np.testing.assert_allclose(trace.signal("hidden")[6:], lstm(x[6:, 1])[0].detach(), atol=1e-6)


@pytest.mark.parametrize("name", ["gru", "cell"])
def test_episodes_in_loops_of_their_own_share_one_timeline(name):
    def loop(self, x):
        for episode in x.split(6, 1):
            h = None
            for step in episode.unbind(1):
                h = getattr(self, name)(step, h)
        return h

    (only,) = seqviz.trace(Net(loop), batch(steps=12)).passes
    assert (only.steps, only.resets) == (12, (6,))
