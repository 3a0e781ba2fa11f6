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
