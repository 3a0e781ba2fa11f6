"""One cell under control flow that each version of Python compiles differently."""

import pytest
import torch

import seqviz
from seqviz import Clamp
from seqviz.nets.anatomy import Share
from tests.tracing.cells import Net, batch, same, zeros


def while_a_tensor_allows(self, x):
    h, t = zeros(x), 0
    while h.abs().max() < 100 and t < 7:
        z = torch.sigmoid(self.w(x[:, t]) + self.u(h))
        h, t = z * h + self.v(x[:, t]), t + 1
    return h


def up_to_the_longest(self, x):
    h, t, lengths = zeros(x), 0, torch.tensor([7, 4, 5])
    while t < lengths.max():
        z = torch.sigmoid(self.w(x[:, t]) + self.u(h))
        h, t = z * h + self.v(x[:, t]), t + 1
    return h


def breaks_at_the_top(self, x):
    h = zeros(x)
    for t in range(20):
        if any(row.abs().max() > 100 for row in h.unbind()) or t == 7:
            break
        z = torch.sigmoid(self.w(x[:, t]) + self.u(h))
        h = z * h + self.v(x[:, t])
    return h


def breaks_after_its_step(self, x):
    h, t = zeros(x), 0
    while True:
        z = torch.sigmoid(self.w(x[:, t]) + self.u(h))
        h, t = z * h + self.v(x[:, t]), t + 1
        if t == 7:
            return h
        h = h.detach()


def several_operations_in_one_instruction(self, x):
    h, t = zeros(x), 0
    while t < 7:
        z = torch.sigmoid(sum([self.w(x[:, t]), self.u(h)]))
        h, t = z * h + self.v(x[:, t]), t + 1
    return h


def in_alternating_branches(self, x):
    h, t = zeros(x), 0
    while t < 7:
        if t % 2:
            z = torch.sigmoid(self.w(x[:, t]) + self.u(h))
            h = z * h + self.v(x[:, t])
        else:
            z = torch.sigmoid(self.u(h) + self.w(x[:, t]))
            h = self.v(x[:, t]) + z * h
        t += 1
    return h


def continues_past_a_walrus(self, x):
    h, flip, steps = zeros(x), False, iter([*x.unbind(1)[:3], "skip", *x.unbind(1)[3:]])
    while (step := next(steps, None)) is not None:
        if isinstance(step, str):
            continue
        z = torch.sigmoid(self.w(step) + self.u(h))
        h = z * h + self.v(step)
        if flip := not flip:
            continue
        steps = iter(steps)
    return h


def deletes_as_it_goes(self, x):
    h, steps = zeros(x), list(x.unbind(1))
    while steps:
        step = steps.pop(0)
        total = self.w(step) + self.u(h)
        if step.dim() > 1:
            z = torch.sigmoid(total)
        del total
        if step.dim() > 1:
            h = z * h + self.v(step)
    return h


def gate_in_a_handler(self, x):
    h = zeros(x)
    for step in x.unbind(1):
        try:
            z = self.fused_gate(step, h)
        except AttributeError:
            z = torch.sigmoid(self.w(step) + self.u(h))
        h = z * h + self.v(step)
    return h


def loop_in_a_handler(self, x):
    try:
        return self.fused_loop(x)
    except AttributeError:
        h, t = zeros(x), 0
        while t < 7:
            z = torch.sigmoid(self.w(x[:, t]) + self.u(h))
            h, t = z * h + self.v(x[:, t]), t + 1
        return h


def with_a_comprehension(self, x):
    h = zeros(x)
    for step in x.unbind(1):
        with torch.autocast("cpu", enabled=False):
            from_x, from_h = [layer(value) for layer, value in ((self.w, step), (self.u, h))]
        z = torch.sigmoid(from_x + from_h)
        h = z * h + self.v(step)
    return h


@pytest.mark.parametrize(
    "loop",
    [
        while_a_tensor_allows,
        up_to_the_longest,
        breaks_at_the_top,
        breaks_after_its_step,
        several_operations_in_one_instruction,
        in_alternating_branches,
        continues_past_a_walrus,
        deletes_as_it_goes,
        gate_in_a_handler,
        loop_in_a_handler,
        with_a_comprehension,
    ],
)
@torch.no_grad()
def test_each_step_is_counted_once(loop):
    torch.manual_seed(0)
    module, x = Net(loop), batch()
    h, states = zeros(x), []
    for step in x.unbind(1):
        states.append(h := torch.sigmoid(module.w(step) + module.u(h)) * h + module.v(step))
    trace = seqviz.trace(module, x, example=1)
    same(trace.signal("h"), torch.stack(states)[:, 1])
    assert (trace.at().cell.memory.keep, trace.notes) == (Share("z"), ())
    edited = seqviz.trace(module, x, edits=[Clamp("z", 0.0, steps=[6])])
    assert torch.equal(edited.output, module.v(x[:, 6]))


def counts_last(self, x):
    h, t = zeros(x), 0
    while t < 7:
        repeats = 0
        while repeats < 3:
            h = torch.tanh(self.w(x[:, t]) + self.u(h))
            repeats += 1
        t += 1
    return h


def counts_first(self, x):
    h, t = zeros(x), -1
    while t < 6:
        t, repeats = t + 1, 0
        while repeats < 3:
            repeats += 1
            h = torch.tanh(self.w(x[:, t]) + self.u(h))
    return h


def until_it_returns(self, x):
    h, t = zeros(x), -1
    while True:
        t, repeats = t + 1, 0
        if t == 7:
            return h
        while repeats < 3:
            repeats += 1
            h = torch.tanh(self.w(x[:, t]) + self.u(h))


@pytest.mark.parametrize("loop", [counts_last, counts_first, until_it_returns])
@torch.no_grad()
def test_a_while_inside_a_while_refines_one_step(loop):
    module, x = Net(loop), batch()
    h, states = zeros(x), []
    for step in x.unbind(1):
        for _ in range(3):
            h = torch.tanh(module.w(step) + module.u(h))
        states.append(h)
    same(seqviz.trace(module, x, example=1).signal("h"), torch.stack(states)[:, 1])
