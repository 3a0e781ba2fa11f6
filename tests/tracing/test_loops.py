"""Hand-written loops in many styles. Each returns its state at every step, which the trace must have exactly."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import seqviz
from seqviz import Clamp
from seqviz.nets.anatomy import Share
from seqviz.tracing.recording import record_module
from tests.tracing.cells import INPUTS, UNITS, Net, NormGRUCell, batch, variables_of, zeros


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def same(array, tensor):
    np.testing.assert_array_equal(array, tensor.detach().numpy())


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
    h, states = torch.zeros(UNITS, len(x)), []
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


@settings(max_examples=15, deadline=None)
@given(loop=st.sampled_from(list(STYLES)), rows=st.integers(1, 5), steps=st.integers(3, 6), data=st.data())
def test_sizes_that_coincide_do_not_confuse_the_axes(loop, rows, steps, data):
    torch.manual_seed(0)
    module, x, example = Net(loop), batch(rows, steps), data.draw(st.integers(0, rows - 1))
    trace = seqviz.trace(module, x, example=example)
    same(trace.signal(trace.at().cell.output), trace.output[example])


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


def test_a_cell_that_reads_all_its_earlier_states():
    def loop(self, x):
        states = [zeros(x)]
        for t in range(x.shape[1]):
            states.append(self.cell(x[:, t], torch.stack(states).mean(0)))
        return torch.stack(states[1:], 1)

    trace = seqviz.trace(Net(loop), batch())
    same(trace.signal("new"), trace.output[0])


def test_a_complex_state_is_shown_by_its_size():
    def rotate(x):
        h = torch.zeros(3, dtype=torch.cfloat)
        for step in x:
            h = 0.9j * h + step
        return h

    trace = seqviz.trace(rotate, torch.randn(5, 3))
    np.testing.assert_allclose(trace.signal("h")[-1], trace.output.abs(), rtol=1e-6)
    assert "complex" in trace.notes[0]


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


def test_code_with_no_source_file():
    space = {"torch": torch}
    exec("def f(x):\n h = 0 * x[0]\n for s in x:\n  z = s.sigmoid()\n  h = z * h + s\n return h", space)
    x = torch.randn(5, 2, 3)
    same(seqviz.trace(space["f"], x, example=1).signal("z"), x[:, 1].sigmoid())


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


@pytest.mark.parametrize("loop", [cell_module, beside_a_layer, gates_before_the_loop])
def test_under_autocast(loop):
    module, x = Net(loop), batch()
    with torch.autocast("cpu"), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        trace, expected = seqviz.trace(module, x), module(x)
    same(trace.signal(trace.at().cell.output), expected[0].float())
    assert trace.at().cell.memory


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_layer_that_reads_the_flipped_output_of_another_runs_backward(dtype):
    first, second = nn.GRU(3, 4).to(dtype), nn.GRU(4, 4).to(dtype)
    trace = seqviz.trace(lambda x: second(first(x)[0].flip(0))[0].flip(0), torch.randn(6, 3).to(dtype))
    assert [(each.layer, each.direction) for each in trace.passes] == [(0, "forward"), (1, "backward")]
    assert trace.layers == ["first", "second"]
    np.testing.assert_allclose(trace.signal("hidden"), trace.output.float(), atol=0.03)
