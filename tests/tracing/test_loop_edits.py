"""Clamps in hand-written loops, and the gradients of their states."""

import pytest
import torch

import seqviz
from seqviz import Clamp
from seqviz.tracing.recording import record_module
from tests.tracing.cells import UNITS, Net, batch, same, zeros
from tests.tracing.loops import STYLES, leaky


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("loop", STYLES)
def test_every_signal_can_be_clamped_at_one_step(loop):
    module, x = Net(loop), batch()
    plain = seqviz.trace(module, x, example=1)
    for name in plain.at().signals:
        edit = Clamp(name, 0.375, steps=[2], layer=len(plain.layers) - 1)
        edited = seqviz.trace(module, x, example=1, edits=[edit])
        assert [step for step, values in enumerate(edited.signal(name)) if (values == 0.375).all()] == [2]
        same(edited.signal(plain.at().cell.output), edited.output[1])
        before = slice(3, None) if plain.at().direction == "backward" else slice(2)
        assert torch.equal(edited.output[1, before], plain.output[1, before])
        assert not torch.equal(edited.output[1], plain.output[1])


def test_a_clamp_does_what_the_same_line_of_code_would():
    def by_hand(self, x):
        h = zeros(x)
        for t in range(x.shape[1]):
            h = (0.5 if t in (1, 4) else 0.9) * h + self.w(x[:, t])
        return h

    module, x = Net(leaky), batch()
    edited = seqviz.trace(module, x, edits=[Clamp("keep", 0.5, steps=[1, 4])])
    torch.testing.assert_close(edited.output[:, -1], by_hand(module, x))


def test_a_clamp_follows_a_loop_that_it_makes_longer():
    def until_full(x):
        h, steps = torch.zeros(1, 2), 0
        while h.sum() < 1.5 and steps < 12:
            gate = torch.sigmoid(x)
            h, steps = torch.tanh(h + gate), steps + 1
        return h

    x = torch.zeros(1, 2)
    edited = seqviz.trace(until_full, x, edits=[Clamp("gate", 0.125)])
    assert len(seqviz.trace(until_full, x).tokens) < len(edited.tokens) == 12
    assert (edited.signal("gate") == 0.125).all()


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("name", ["cell", "gru"])
def test_gradients_of_states_match_finite_differences(name, frozen):
    def loop(self, x, nudge=0):
        h = None
        for t in range(x.shape[1]):
            h = getattr(self, name)(x[:, t], h)
            h = h + nudge if t == 2 and torch.is_tensor(nudge) else h
        return self.head(h)

    module, x = Net(loop).double().requires_grad_(not frozen), batch().double()
    recording = record_module(module, (x,), {}, grad=True)
    (slopes,) = recording.passes[0].gradients(recording.output[1, 0]).values()
    nudges = 1e-6 * torch.eye(UNITS).double()
    differences = [(loop(module, x, nudge) - loop(module, x, -nudge))[1, 0] / 2e-6 for nudge in nudges]
    torch.testing.assert_close(slopes[1, 2], torch.stack(differences).detach())
    assert not slopes[0].any()
    assert all(weight.grad is None for weight in module.parameters())
