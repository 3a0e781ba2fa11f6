import copy
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import seqviz
from seqviz import Clamp, InputError
from tests.builders import classifier

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def close(a, b, tolerance=1e-5):
    np.testing.assert_allclose(a, b.detach().double(), atol=tolerance, rtol=0)


def top(trace):
    return np.hstack([p.signals["hidden"] for p in trace.passes if p.layer == len(trace.layers) - 1])


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize(("dtype", "bias"), [(torch.float32, True), (torch.float32, False), (torch.float64, True)])
def test_a_long_trace_is_the_modules_own_result(kind, dtype, bias):
    module, x = kind(7, 21, 2, bias=bias, bidirectional=True, dtype=dtype), torch.randn(600, 7, dtype=dtype)
    trace = seqviz.trace(module, x)
    close(top(trace), module(x)[0])
    close(
        np.hstack([v for name, v in trace.at(0, "backward").terms.items() if name.startswith("Wx.")]),
        x @ module.weight_ih_l0_reverse.T,
    )


class Around(nn.Module):
    """A module whose forward is `run(self, ...)`."""

    def __init__(self, run, **parts):
        super().__init__()
        self.run = run
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *arguments, **named):
        return self.run(self, *arguments, **named)


@given(
    kind=st.sampled_from([(nn.RNN, {}), (nn.RNN, {"nonlinearity": "relu"}), (nn.GRU, {}), (nn.LSTM, {})]),
    flags=st.fixed_dictionaries({name: st.booleans() for name in ("bias", "batch_first", "bidirectional")}),
    layers=st.integers(1, 3),
    form=st.sampled_from(["batch", "single", "packed"]),
    projected=st.booleans(),
    example=st.integers(0, 2),
)
def test_layers_match_their_own_outputs(kind, flags, layers, form, projected, example):
    torch.manual_seed(0)
    projection = {"proj_size": 3} if projected and kind[0] is nn.LSTM else {}
    layer = kind[0](4, 5, layers, **kind[1], **flags, **projection)
    x, lengths = torch.randn(3, 6, 4), [2, 6, 4] if form == "packed" else [6] * 3
    count = layers * (1 + flags["bidirectional"])
    states = [torch.randn(count, 3, width) for width in [3 if projection else 5, 5][: 1 + (kind[0] is nn.LSTM)]]

    def state(row):
        return tuple(s[:, row] for s in states) if len(states) > 1 else states[0][:, row]

    arguments = {
        "batch": (x if flags["batch_first"] else x.transpose(0, 1), state(slice(None))),
        "single": (x[example], state(example)),
        "packed": (pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False), state(slice(None))),
    }[form]
    trace = seqviz.trace(layer, arguments, example=0 if form == "single" else example)
    close(top(trace), layer(x[example, : lengths[example]], state(example))[0])
    assert len(trace.tokens) == lengths[example]
    assert len(trace.passes) == count


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.half, 3e-3), (torch.bfloat16, 3e-2)])
def test_other_precisions(dtype, tolerance):
    layer, x = nn.LSTM(3, 4, 2).to(dtype), torch.randn(5, 3).to(dtype)
    close(top(seqviz.trace(layer, x)), layer(x)[0], tolerance)


def stacked_cells(self, x):
    h, state, outputs = None, None, []
    for step in x.unbind(1):
        h = self.low(step, h)
        state = self.high(self.norm(h), state)
        outputs.append(state[0])
    return torch.stack(outputs, 1)


def cells():
    return Around(stacked_cells, low=nn.GRUCell(3, 4, bias=False), norm=nn.LayerNorm(4), high=nn.LSTMCell(4, 5))


def test_cells_in_a_loop_become_layers():
    module, x = cells(), torch.randn(2, 6, 3)
    trace = seqviz.trace(module, x, example=1, tokens="abcdef")
    assert (trace.layers, trace.tokens) == (["low", "high"], list("abcdef"))
    close(trace.signal("hidden"), module(x)[1])
    found = trace.at(1)
    s = found.signals
    np.testing.assert_allclose(s["cell"], s["forget"] * found.previous("cell") + s["input"] * s["candidate"], atol=1e-6)


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_long_sequence_that_is_computed_only_once_gives_the_modules_output(batch_first):
    module = nn.LSTM(3, 4, 2, batch_first=batch_first, bidirectional=True)
    x = torch.randn(1, 500, 3) if batch_first else torch.randn(500, 1, 3)
    trace = seqviz.trace(lambda x: ((result := module(x))[0].relu_(), result[1]), x)
    output, state = module(x)
    torch.testing.assert_close(trace.output, (output.relu(), state))
    close(top(trace), output.reshape(500, -1))


def test_a_cell_on_its_own_reads_a_sequence():
    cell, x = nn.RNNCell(3, 4, nonlinearity="relu"), torch.randn(2, 3)
    close(seqviz.trace(cell, x.numpy()).signal("hidden")[1], cell(x[1], cell(x[0])))


def test_a_loop_that_reads_backward_is_shown_in_input_order():
    def both_ways(self, x):
        right = left = None
        for step in range(len(x)):
            right, left = self.right(x[step], right), self.left(x[-1 - step], left)
        return left

    module, x = Around(both_ways, right=nn.GRUCell(3, 4), left=nn.GRUCell(3, 4)), torch.randn(5, 3)
    close(seqviz.trace(module, x).signal("hidden", 1, "backward")[0], module(x))
    edited = seqviz.trace(module, x, edits=[Clamp("update", 0.25, steps=[1], layer=1)])
    assert (edited.signal("update") == 0.25).all(1).tolist() == [False, True, False, False, False]


def translator():
    def translate(self, source, target):
        state, outputs = self.bridge(self.encoder(source)[1]), []
        for step in target.split(1):
            output, state = self.decoder(step, state)
            outputs.append(output)
        return torch.cat(outputs)

    return Around(translate, decoder=nn.GRU(3, 4, 2), bridge=nn.Linear(4, 4), encoder=nn.GRU(3, 4, 2))


@pytest.mark.parametrize("written", [2, 4])
def test_a_decoder_follows_its_encoder(written):
    module, inputs = translator(), {"source": torch.randn(4, 3), "target": torch.randn(written, 3)}
    trace = seqviz.trace(module, inputs, tokens=list("abcd"))
    assert trace.layers == ["encoder layer 1", "encoder layer 2", "decoder layer 1", "decoder layer 2"]
    assert [(p.start, p.steps) for p in trace.passes] == [(0, 4), (0, 4), (4, written), (4, written)]
    assert len(trace.tokens) == 4 + written
    close(trace.signal("hidden"), module(**inputs))


def test_a_layer_used_for_two_sequences_is_two_layers():
    module = Around(lambda self, a, b: (self.rnn.forward(a), self.rnn.forward(b)), rnn=nn.LSTM(3, 4))
    a, b = torch.randn(4, 3), torch.randn(3, 3)
    trace = seqviz.trace(module, (a, b))
    assert trace.layers == ["rnn", "rnn, call 2"]
    close(trace.signal("hidden"), module.rnn(b)[0])


def test_edits_reach_the_layers_that_follow():
    module, source, target = translator(), torch.randn(4, 3), torch.randn(3, 3)
    edits = [Clamp("hidden", 0.5, steps=[3])]
    state = module.bridge(torch.full((2, 4), 0.5))
    close(seqviz.trace(module, (source, target), edits=edits).signal("hidden"), module.decoder(target, state)[0])


def test_edits_reach_what_surrounds_a_packed_layer():
    outputs = []

    def run(self, x, lengths):
        packed, (h, _) = self.rnn(pack_padded_sequence(x, lengths, enforce_sorted=False))
        outputs.append((pad_packed_sequence(packed)[0], h))

    module = Around(run, rnn=nn.LSTM(3, 4, 2, bidirectional=True))
    edits = [Clamp("forget", 0.0, steps=[1], direction="backward"), Clamp("input", 1.0, units=[2], layer=0)]
    trace = seqviz.trace(module, (torch.randn(5, 2, 3), [3, 5]), edits=edits)
    close(top(trace), outputs[-1][0][:3, 0])
    close(trace.signal("hidden", 1, "backward")[0], outputs[-1][1][3, 0])
    assert not trace.signal("forget", 0, "backward")[1].any()
    assert not torch.allclose(outputs[0][0], outputs[-1][0])


def test_an_edit_of_a_cell_is_carried_to_the_next_step():
    module, x = cells(), torch.randn(1, 4, 3)
    trace = seqviz.trace(module, x, edits=[Clamp("hidden", 0.0, steps=[1], layer=0)])
    close(trace.signal("hidden", 0)[2], module.low(x[0, 2]))


@pytest.mark.parametrize("fails", [False, True])
def test_the_module_is_left_as_it_was(fails):
    def run(self, ids):
        self.calls += 1
        self.history.append(random.random() + np.random.rand() + float(torch.rand(())))
        self.count.add_(1)
        self.kept = self.rnn(self.drop(self.embed(ids)))[0]
        return self.norm(self.kept.T if fails else self.kept)

    parts = {"embed": nn.Embedding(9, 3, max_norm=0.5), "drop": nn.Dropout(), "norm": nn.BatchNorm1d(4)}
    module = Around(run, rnn=nn.GRU(3, 4, 2, dropout=0.5), calls=0, history=[], **parts)
    module.register_buffer("count", torch.zeros(()))
    module.norm.eval()
    before, ids = copy.deepcopy(module), torch.tensor([1, 2, 3])
    draws = (random.getstate(), np.random.get_state()[2], torch.get_rng_state().tolist())
    if fails:
        with pytest.raises(InputError, match="Around failed on this input"):
            seqviz.trace(module, ids)
    else:
        close(seqviz.trace(module, ids).signal("hidden"), before.rnn.eval()(copy.deepcopy(before.embed)(ids))[0])
    assert draws == (random.getstate(), np.random.get_state()[2], torch.get_rng_state().tolist())
    assert [part.training for part in module.modules()] == [True, True, True, True, False]
    assert (module.calls, module.history, vars(module).keys()) == (0, [], vars(before).keys())
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    module.rnn(torch.randn(2, 3))[0].sum().backward()
    assert module.rnn.weight_hh_l0.grad.any()


def test_the_weights_in_use_are_traced_not_the_stored_ones():
    layer, x = nn.utils.parametrizations.weight_norm(nn.LSTM(3, 4), "weight_hh_l0"), torch.randn(5, 3)
    layer.parametrizations.weight_hh_l0.original0.data *= 3
    close(seqviz.trace(layer, x).signal("hidden"), layer(x)[0])


def test_a_seqviz_model_takes_a_batch_too():
    model, ids = classifier(), np.array([[1, 2, 3], [4, 5, 6]])
    trace = seqviz.trace(model, ids, example=1, tokens=["x", "y", "z"])
    assert (trace.ids, trace.tokens) == ([4, 5, 6], ["x", "y", "z"])


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (nn.Linear(3, 3), {}, "no recurrence in Linear"),
        (Around(lambda self, x: x, rnn=nn.GRU(3, 3)), {}, "No recurrent layer"),
        (nn.GRU(4, 3), {}, "failed on this input"),
        (nn.GRU(3, 3), {"example": 2}, "no example 2"),
        (nn.GRU(3, 3), {"tokens": ["a"]}, "1 tokens"),
        (nn.GRU(3, 3), {"edits": [Clamp("forget", 0)]}, "matches nothing"),
        (nn.GRU(3, 3), {"temperature": 1}, "no option"),
        (object(), {}, "Cannot trace"),
    ],
)
def test_mistakes_are_named(module, options, message):
    with pytest.raises(InputError, match=message):
        seqviz.trace(module, torch.zeros(5, 2, 3), **options)
