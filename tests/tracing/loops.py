"""Hand-written loops in many styles, for `Net` to run. Each returns its state at every step."""

import functools

import torch

from seqviz.nets.anatomy import Share
from tests.tracing.cells import UNITS, zeros


def cell_module(self, x):
    h, states = None, []
    for step in x.unbind(1):
        states.append(h := self.cell(step, h))
    return torch.stack(states, 1)


def inline(self, x):
    h, c, states = zeros(x), zeros(x), []
    for t in range(x.shape[1]):
        f, i = map(torch.sigmoid, (self.w(x[:, t]) + self.u(h), self.v(x[:, t])))
        g = self.u(h) + self.v(x[:, t])
        c = f * c + i * torch.tanh(g)
        h = torch.tanh(c)
        states.append(h)
    return torch.stack(states, 1)


def gates_before_the_loop(self, x):
    z, content, states = torch.sigmoid(self.w(x)), self.v(x), [zeros(x)]
    for t in range(x.shape[1]):
        h = (1 - z[:, t]) * states[-1] + z[:, t] * content[:, t]
        states.append(h)
    return torch.stack(states[1:], 1)


def zipped(self, x):
    forget, content = torch.sigmoid(self.w(x)).transpose(0, 1), torch.tanh(self.v(x)).transpose(0, 1)
    h, states = zeros(x), []
    for keep, new in zip(forget, content, strict=True):
        h = torch.lerp(new, h, keep)
        states.append(h)
    return torch.stack(states, 1)


def static_gate(self, x):
    admit, h, states = torch.sigmoid(self.v(x.mean(1))), zeros(x), []
    for step in x.transpose(0, 1):
        f = torch.sigmoid(self.w(step) + self.u(h))
        g = torch.tanh(self.w(step))
        h = f * h + admit * g
        states.append(h)
    return torch.stack(states, 1)


def solver(self, x):
    v, states = zeros(x), []
    for step in x.unbind(1):
        for _ in range(6):
            opening = torch.sigmoid(self.u(v) + self.w(step))
            v = v + 0.1 * (opening - v)
        states.append(v)
    return torch.stack(states, 1)


def beside_a_layer(self, x):
    return cell_module(self, self.lstm(x)[0])


def buffer(self, x):
    hs = x.new_zeros(len(x), x.shape[1] + 1, UNITS)
    for t in range(x.shape[1]):
        hs[:, t + 1] = torch.tanh(self.w(x[:, t]) + self.u(hs[:, t]))
    return hs[:, 1:]


def in_place(self, x):
    h, states = zeros(x), x.new_zeros(*x.shape[:2], UNITS)
    for t in range(x.shape[1]):
        z = (self.w(x[:, t]) + self.u(h)).sigmoid_()
        h.mul_(z).add_(self.v(x[:, t]))
        states[:, t] = h
    return states


def layers_inside(self, x):
    h, states = [zeros(x), zeros(x)], []
    for y in self.w(x).unbind(1):
        for layer in range(2):
            h[layer] = torch.tanh(y @ self.stacked[layer, 0] + h[layer] @ self.stacked[layer, 1])
            y = h[layer]
        states.append(h[1])
    return torch.stack(states, 1)


def layers_outside(self, x):
    x = self.w(x)
    for w, u in self.stacked:
        h, states = zeros(x), []
        for t in range(x.shape[1]):
            h = torch.tanh(x[:, t] @ w + h @ u)
            states.append(h)
        x = torch.stack(states, 1)
    return x


def reduced(self, x):
    states = functools.reduce(lambda hs, step: [*hs, self.cell(step, hs[-1])], x.unbind(1), [None])
    return torch.stack(states[1:], 1)


def generated(self, x):
    def steps(h=None):
        t = 0
        while t < x.shape[1]:
            yield (h := self.cell(x[:, t], h))
            t += 1

    return torch.stack([h + 0 for h in steps()], 1)


def in_chunks(self, x):
    h, states = None, []
    for chunk in x.split(3, 1):
        for step in chunk.unbind(1):
            states.append(h := self.cell(step, h))
        h = h.detach()
    return torch.stack(states, 1)


def reads_its_own_output(self, x):
    y, low, high, states = x[:, 0], None, None, []
    for _ in range(x.shape[1]):
        low = self.cell(y, low)
        states.append(high := self.upper(low, high))
        y = self.back(high)
    return torch.stack(states, 1)


def leaky(self, x):
    h, states = zeros(x), []
    for t in range(x.shape[1]):
        current = self.w(x[:, t])
        h = 0.9 * h + current
        states.append(h)
    return torch.stack(states, 1)


def first_step_apart(self, x):
    h, states = None, []
    for t in range(x.shape[1]):
        z, n = torch.sigmoid(self.w(x[:, t])), self.v(x[:, t])
        h = z * n if h is None else (1 - z) * h + z * n
        states.append(h)
    return torch.stack(states, 1)


def in_branches(self, x):
    states = []
    for t in range(x.shape[1]):
        if t == 0:
            states.append(self.cell(x[:, t]))
        else:
            states.append(self.cell(x[:, t], states[-1]))
    return torch.stack(states, 1)


def batch_last(self, x):
    h, states = x.new_zeros(UNITS, len(x)), []
    for t in range(x.shape[1]):
        h = torch.tanh(self.w.weight @ x[:, t].T + self.u.weight @ h)
        states.append(h)
    return torch.stack(states).permute(2, 0, 1)


def packed_state(self, x):
    state, states = x.new_zeros(len(x), 2 * UNITS), []
    for t in range(x.shape[1]):
        h, c = state.chunk(2, 1)
        f = torch.sigmoid(self.w(x[:, t]) + self.u(h))
        c = f * c + self.v(x[:, t])
        h = c.tanh()
        state = torch.cat([h, c], 1)
        states.append(h)
    return torch.stack(states, 1)


def matrix_state(self, x):
    key, value, decay = self.w(x), self.v(x), torch.sigmoid(self.v(x))
    memory, outputs = x.new_zeros(len(x), UNITS, UNITS), []
    for t in range(x.shape[1]):
        memory = decay[:, t, :, None] * memory + torch.einsum("bi,bj->bij", key[:, t], value[:, t])
        y = torch.einsum("bij,bi->bj", memory, key[:, t])
        outputs.append(y)
    return torch.stack(outputs, 1)


def one_by_one(self, x):
    return torch.cat([cell_module(self, sequence[None]) for sequence in x])


def backward(self, x):
    h, states = None, []
    for t in reversed(range(x.shape[1])):
        states.insert(0, h := self.cell(x[:, t], h))
    return torch.stack(states, 1)


def flipped(self, x):
    return cell_module(self, x.flip(1)).flip(1)


GRU = ({"reset", "update"}, ("new",), Share("update"))
STYLES = {  # its layers; then the last one's gates, states and keep
    cell_module: (1, *GRU),
    inline: (1, {"f", "i"}, ("h", "c"), Share("f")),
    gates_before_the_loop: (1, {"z"}, ("h",), Share("z", inverted=True)),
    zipped: (1, {"forget"}, ("h",), Share("forget")),
    static_gate: (1, {"admit", "f"}, ("h",), Share("f")),
    solver: (1, {"opening", "keep"}, ("v",), Share("keep")),
    beside_a_layer: (2, *GRU),
    buffer: (1, set(), ("hs",), None),
    in_place: (1, {"z"}, ("h",), Share("z")),
    layers_inside: (2, set(), ("h",), None),
    layers_outside: (2, set(), ("h",), None),
    reduced: (1, *GRU),
    generated: (1, *GRU),
    in_chunks: (1, *GRU),
    reads_its_own_output: (2, *GRU),
    leaky: (1, {"keep"}, ("h",), Share("keep")),
    first_step_apart: (1, {"z"}, ("h",), Share("z", inverted=True)),
    in_branches: (1, *GRU),
    batch_last: (1, set(), ("h",), None),
    packed_state: (1, {"f"}, ("h", "c"), Share("f")),
    matrix_state: (1, {"decay"}, ("memory",), Share("decay")),
    one_by_one: (1, *GRU),
    backward: (1, *GRU),
    flipped: (1, *GRU),
}
