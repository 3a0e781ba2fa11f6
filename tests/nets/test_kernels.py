"""The compiled passes against the plain cell equations."""

import threading
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy, linear

from seqviz.nets import kernels
from seqviz.nets.anatomy import Weights
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.kernels import running
from seqviz.nets.kernels.machine import Processor
from seqviz.nets.lookup import Lookup, fetch
from seqviz.nets.names import TRAINABLE
from seqviz.nets.network import Network
from seqviz.nets.scan import at_end, observe, previous, scan_to_end, signals, train_scan
from seqviz.nets.unroll import forcing, unroll
from tests.builders import randomise

KINDS = [*((cell, "tanh") for cell in TRAINABLE), ("rnn", "relu"), ("rnn", "sigmoid"), ("lstm", "relu")]
PROCESSORS = [Processor(4, 16), Processor(4, 32), Processor(8, 16), Processor(16, 32)]


def case(cell, activation, inputs, units, lengths, seed=0, scale=1.0):
    layer = Layer(cell=cell, units=units, activation=activation)
    network = randomise(Network(Architecture(features=inputs, layers=[layer])), seed, units**-0.5).requires_grad_()
    generator, w = torch.Generator().manual_seed(seed), network.weights(0)
    x = scale * torch.randn(len(lengths), max(lengths) + 1, inputs, generator=generator)
    state = {name: torch.randn(z.shape, generator=generator).requires_grad_() for name, z in w.zeros(len(x)).items()}
    if "normaliser" in state:  # a sum of gates, which the output is divided by
        state["normaliser"] = (state["normaliser"].detach().abs() + 1).requires_grad_()
    mask = (torch.rand(len(x), units, generator=generator) > 0.3) / 0.7 if seed % 2 else None
    return replace(w, mask=mask), x.requires_grad_(), state, torch.tensor(lengths)


def looked_up(cell, rows, width, units, lengths, seed=0):
    """Every third has input dropout, and every fourth a frozen table and no starting state."""
    w, x, state, lengths = case(cell, "tanh", width or rows, units, lengths, seed)
    generator = torch.Generator().manual_seed(seed)
    table = torch.randn(rows, width, generator=generator).requires_grad_(width > 0 and seed % 4 != 3)
    mask = (torch.rand(x[:, :1].shape, generator=generator) > 0.3) / 0.7 if seed % 3 == 1 else None
    ids = torch.randint(rows, x.shape[:2], generator=generator)
    return w, Lookup(table, ids, mask), None if seed % 4 == 3 else state, lengths


def head(rows, width, outputs, scale=1.0):
    generator = torch.Generator().manual_seed(rows)
    shapes = (rows, width), (outputs, width), (outputs,)
    tensors = [torch.randn(shape, generator=generator).mul(scale**0.5 / 2).requires_grad_() for shape in shapes]
    return *tensors, torch.randint(outputs, (rows,), generator=generator)


def check_gradients(fast, plain, leaves):
    weight = torch.randn(plain.shape, generator=torch.Generator().manual_seed(1))
    leaves = [leaf for leaf in leaves if leaf.requires_grad]
    for got, expected in zip(*(torch.autograd.grad(out, leaves, weight) for out in (fast, plain)), strict=True):
        scale = max(1 if plain.dim() else 1e-3, expected.to_dense().abs().max().item())
        torch.testing.assert_close(got.to_dense(), expected.to_dense(), atol=2e-5 * scale, rtol=0)


def check(w, x, state, lengths, outputs="steps"):
    seen = unroll(w, fetch(x), state or w.zeros(len(lengths)))
    real = (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
    plain = [at_end(seen["hidden"], lengths) if outputs == "final" else seen["hidden"] * real]
    plain += [at_end(seen[name], lengths) for name in w.cell.states if outputs == "steps and states"]
    output, last = kernels.scan(w, x, state, lengths, outputs)
    fast = [output, *last.values()]
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-5)
    with torch.no_grad():
        assert torch.equal(kernels.scan(w, x, state, lengths, outputs)[0], output)
    leaves = [*w.tensors.values(), *(state or {}).values(), x.table if isinstance(x, Lookup) else x]
    check_gradients(*(torch.cat([values.flatten() for values in each]) for each in (fast, plain)), leaves)


def some_forced(w, steps, name, seed):
    values = torch.rand(1, steps, *w.shape(name), generator=torch.Generator().manual_seed(seed))
    return {name: values.masked_fill(values < 0.6, torch.nan)}


@torch.no_grad()
def check_record(w, x, state, forced=None):
    seen = unroll(w, x, state, forcing(forced or {})) | {"Wx": linear(x, w["weight_ih"])}
    if w.cell.has_u:
        seen["Uh"] = linear(previous(seen["hidden"], state["hidden"]), w["weight_hh"])
    torch.testing.assert_close(kernels.record(w, x, state, forced), seen, atol=1e-5, rtol=1e-5)


def check_loss(rows, width, outputs, scale=1.0):
    *leaves, targets = head(rows, width, outputs, scale)
    fast, plain = kernels.cross_entropy(*leaves, targets), cross_entropy(linear(*leaves), targets)
    assert type(fast.grad_fn) is not type(plain.grad_fn)
    torch.testing.assert_close(fast, plain, atol=1e-6, rtol=1e-5)
    check_gradients(fast, plain, leaves)


@pytest.mark.parametrize(("cell", "activation"), KINDS)
@settings(max_examples=12)
@given(
    st.sampled_from([(1, 1), (5, 16), (16, 20), (40, 64)]),
    st.lists(st.integers(1, 40), min_size=1, max_size=40),
    st.integers(0, 9),
)
def test_values_and_gradients_match_with_ragged_lengths(cell, activation, size, lengths, seed):
    check(*case(cell, activation, *size, lengths, seed))


@pytest.mark.parametrize("cell", TRAINABLE)
@settings(max_examples=12)
@given(
    st.sampled_from([(7, 0, 16), (7, 5, 20), (300, 16, 16), (300, 5, 16)]),
    st.lists(st.integers(1, 40), min_size=1, max_size=40),
    st.integers(0, 9),
    st.sampled_from(["steps", "final", "steps and states"]),
)
def test_vectors_may_be_read_from_their_table_and_the_last_states_kept(cell, size, lengths, seed, outputs):
    check(*looked_up(cell, *size, lengths, seed), outputs)


@pytest.mark.parametrize("rows", [7, 300])
@pytest.mark.parametrize("wrong", [-1, 300])
def test_an_id_outside_the_table_is_refused(rows, wrong):
    w, x, state, lengths = looked_up("gru", rows, 16, 16, [4, 4])
    x.ids[1, 2] = wrong
    with pytest.raises(IndexError):
        kernels.scan(w, x, state, lengths)


@pytest.mark.parametrize(("cell", "activation"), [kind for kind in KINDS if kind[0] != "mamba"])
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 30), st.integers(0, 9))
def test_a_recording_has_every_signal_and_both_products(cell, activation, inputs, units, steps, seed):
    w, x, state, _ = case(cell, activation, inputs, units, [steps], 2 * seed)
    check_record(w, x, state)
    name = w.cell.signals[seed % len(w.cell.signals)].name
    check_record(w, x, state, some_forced(w, steps + 1, name, seed))


@pytest.mark.parametrize("cell", ["mingru", "mamba"])
def test_forcing_all_steps_at_once_is_forcing_them_one_by_one(cell):
    w, x, state, _ = case(cell, "tanh", 3, 5, [9])
    for signal in w.cell.signals:
        forced = some_forced(w, 10, signal.name, 0)
        torch.testing.assert_close(signals(w, x, state, forced), unroll(w, x, state, forcing(forced)))


@pytest.mark.parametrize("cell", ["gru", "lstm", "slstm", "mamba"])
def test_an_encoder_hands_over_the_same_states_with_and_without_kernels(cell, monkeypatch):
    w, x, state, lengths = case(cell, "tanh", 5, 16, [7, 2, 4])
    compiled = scan_to_end(w, x, state, lengths)[1]
    monkeypatch.setenv("SEQVIZ_KERNELS", "0")
    torch.testing.assert_close(compiled, scan_to_end(w, x, state, lengths)[1])


def test_gates_are_as_exact_as_float32_allows_however_small_and_stay_within_their_range():
    w, _, _, _ = case("lstm", "tanh", 1, 1, [1])
    w = Weights.of(w.cell, [torch.ones(4, 1), torch.zeros(4, 1), torch.zeros(4), torch.zeros(4)])
    x = torch.cat([torch.linspace(-39, 39, 200_001), torch.tensor([-torch.inf, -1e30, 1e30, torch.inf, torch.nan])])
    seen = kernels.record(w, x.view(1, -1, 1), w.zeros(1))
    for name, exact in (("forget", x.double().sigmoid()), ("candidate", x.double().tanh())):
        torch.testing.assert_close(seen[name].flatten().double(), exact, atol=0, rtol=5e-7, equal_nan=True)
        assert seen[name][0, :-1].abs().max() == 1


@settings(max_examples=12)
@given(st.integers(512, 2100), st.sampled_from([(16, 1), (16, 16), (48, 66)]), st.sampled_from([0.1, 1.0, 100.0]))
def test_the_fused_output_layer_gives_pytorchs_loss_and_gradients(rows, size, scale):
    check_loss(rows, *size, scale)


def test_the_fused_output_layer_keeps_a_nan_and_leaves_odd_targets_to_pytorch():
    x, weight, bias, targets = head(600, 16, 5)
    targets[3] = -100
    assert kernels.cross_entropy(x, weight, bias, targets) == cross_entropy(linear(x, weight, bias), targets)
    with pytest.raises(IndexError):
        kernels.cross_entropy(x, weight, bias, targets.abs())
    x.data[7, 2] = torch.nan
    assert kernels.cross_entropy(x, weight, bias, targets.clamp(0)).isnan()


@torch.no_grad()
def test_a_page_gets_its_answer_while_a_kernel_is_still_compiling():
    w, x, state, lengths = case("gru", "tanh", 3, 16, [8000])
    w, x = replace(w, tensors={name: tensor.detach() for name, tensor in w.tensors.items()}), x.detach()
    running._job.cache_clear()
    kernels.never_wait.set()
    with running._compiling:  # no kernel can be finished
        assert kernels.record(w, x, state) is None and kernels.scan(w, x, state, lengths) is None
        early = observe(w, x, state), train_scan(w, x, state, lengths, final=True)
    for thread in threading.enumerate():
        if thread.name == "seqviz-compile":
            thread.join()
    torch.testing.assert_close((kernels.record(w, x, state), kernels.scan(w, x, state, lengths, "final")[0]), early)


@pytest.mark.platform
def test_each_kind_of_kernel_is_right_on_this_machines_own_processor():
    check(*case("slstm", "tanh", 9, 24, [30, 7, 1, 19] * 5, seed=1))
    check(*case("mamba", "tanh", 9, 22, [9, 2, 5]))
    check(*looked_up("lstm", 300, 16, 24, [9, 2, 5], seed=1), "final")
    check(*case("gru", "tanh", 32, 128, range(1, 28), seed=1))  # packed in parts, and every height of tile
    check_record(*case("gru", "tanh", 9, 21, [30])[:3])
    check_loss(515, 32, 19)


@pytest.mark.parametrize("processor", PROCESSORS, ids=str)
def test_every_vector_width_gives_the_same(processor, monkeypatch):
    monkeypatch.setattr(Processor, "here", lambda: processor)
    test_each_kind_of_kernel_is_right_on_this_machines_own_processor()


@pytest.mark.platform
@pytest.mark.parametrize("batch", [3, 131, 260])
def test_the_result_does_not_depend_on_the_number_of_threads(batch):
    w, x, state, lengths = case("lstm", "tanh", 5, 16, [1 + n % 71 for n in range(batch)])
    check(w, x.detach(), state, lengths)
    gradients = []
    for threads in (3, 1):
        torch.set_num_threads(threads)
        gradients.append(torch.autograd.grad(kernels.scan(w, x, state, lengths)[0].square().sum(), w["weight_hh"])[0])
    assert torch.equal(*gradients)


@pytest.mark.parametrize("cell", [cell for cell in TRAINABLE if cell != "mamba"])  # which overflows
def test_extreme_inputs_saturate_as_they_should(cell):
    for scale in (1e-30, 1e6, 1e30):
        w, x, state, lengths = case(cell, "tanh", 1, 16, [12] * 4, scale=scale)
        torch.testing.assert_close(kernels.scan(w, x, state, lengths)[0][:, :12], unroll(w, x, state)["hidden"][:, :12])


@pytest.mark.parametrize(("cell", "activation"), KINDS)
def test_a_nan_stays_a_nan_and_stays_in_its_sequence(cell, activation):
    w, x, state, lengths = case(cell, activation, 5, 16, [6, 6, 3])
    with torch.no_grad():
        x[0, 2, 1] = x[2, 4] = torch.nan  # the second is padding
    output, _ = kernels.scan(w, x, state, lengths)
    assert output.isnan().all(2).nonzero().tolist() == [[0, step] for step in range(2, 6)]
    assert torch.autograd.grad(output.sum(), w["weight_ih"])[0].isnan().any()


@pytest.mark.parametrize("width", [1, 6, 32, 72])
def test_adding_rows_is_index_add(width):
    generator = torch.Generator().manual_seed(0)
    table, rows = torch.randn(9, width, generator=generator), torch.randn(50, width, generator=generator)
    ids = torch.randint(9, (50,), generator=generator)
    expected = table.index_add(0, ids, rows)
    kernels.add_rows(table, ids, rows)
    torch.testing.assert_close(table, expected)
    with pytest.raises((IndexError, RuntimeError)):
        kernels.add_rows(table, ids + 5, rows)
