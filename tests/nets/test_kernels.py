"""The compiled passes against the plain cell equations."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from seqviz.nets import kernels
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.kernels.machine import Processor
from seqviz.nets.network import Network
from seqviz.nets.scan import unroll
from seqviz.settings import TRAINABLE
from tests.builders import randomise

KINDS = [*((cell, "tanh") for cell in TRAINABLE), ("rnn", "relu"), ("lstm", "relu")]


def case(cell, activation, inputs, units, lengths, seed=0, scale=1.0):
    layer = Layer(cell=cell, units=units, activation=activation)
    network = randomise(Network(Architecture(features=inputs, layers=[layer])), seed, units**-0.5).requires_grad_()
    generator, w = torch.Generator().manual_seed(seed), network.weights(0)
    x = scale * torch.randn(len(lengths), max(lengths) + 1, inputs, generator=generator)
    state = {name: torch.randn(z.shape, generator=generator).requires_grad_() for name, z in w.zeros(len(x)).items()}
    mask = (torch.rand(len(x), units, generator=generator) > 0.3) / 0.7 if seed % 2 else None
    return replace(w, mask=mask), x.requires_grad_(), state, torch.tensor(lengths)


def check(w, x, state, lengths, processor=None):
    real = (torch.arange(x.shape[1]) < lengths[:, None])[..., None]
    plain, fast = unroll(w, x, state)["hidden"] * real, kernels.scan(w, x, state, lengths, processor)
    torch.testing.assert_close(fast, plain, atol=1e-5, rtol=1e-5)
    with torch.no_grad():
        assert torch.equal(kernels.scan(w, x, state, lengths, processor), fast)
    weight = torch.randn(plain.shape, generator=torch.Generator().manual_seed(1))
    leaves = [w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh, *state.values(), *([x] if x.requires_grad else [])]
    for got, expected in zip(*(torch.autograd.grad(out, leaves, weight) for out in (fast, plain)), strict=True):
        torch.testing.assert_close(got, expected, atol=2e-5 * max(1, expected.abs().max().item()), rtol=0)


@pytest.mark.parametrize(("cell", "activation"), KINDS)
@settings(max_examples=12)
@given(
    st.sampled_from([(1, 1), (5, 16), (16, 20), (40, 64)]),
    st.lists(st.integers(1, 40), min_size=1, max_size=40),
    st.integers(0, 9),
)
def test_values_and_gradients_match_with_ragged_lengths(cell, activation, size, lengths, seed):
    check(*case(cell, activation, *size, lengths, seed))


@pytest.mark.parametrize(
    "processor", [Processor(4, 16), Processor(4, 32), Processor(8, 16), Processor(16, 32)], ids=str
)
def test_every_vector_width_gives_the_same(processor):
    check(*case("gru", "tanh", 9, 24, [30, 7, 1, 19] * 5, seed=1), processor)


@pytest.mark.parametrize("batch", [3, 131, 260])
def test_the_result_does_not_depend_on_the_number_of_threads(batch):
    w, x, state, lengths = case("lstm", "tanh", 5, 16, [1 + n % 9 for n in range(batch)])
    check(w, x.detach(), state, lengths)
    found = []
    for threads in (3, 1):
        torch.set_num_threads(threads)
        found.append(torch.autograd.grad(kernels.scan(w, x, state, lengths).square().sum(), w.weight_hh)[0])
    assert torch.equal(*found)


@pytest.mark.parametrize("cell", TRAINABLE)
def test_extreme_inputs_saturate_as_they_should(cell):
    for scale in (1e-30, 1e6, 1e30):
        w, x, state, lengths = case(cell, "tanh", 1, 16, [12] * 4, scale=scale)
        torch.testing.assert_close(kernels.scan(w, x, state, lengths)[:, :12], unroll(w, x, state)["hidden"][:, :12])


@pytest.mark.parametrize(("cell", "activation"), KINDS)
def test_a_nan_stays_a_nan_and_stays_in_its_sequence(cell, activation):
    w, x, state, lengths = case(cell, activation, 5, 16, [6, 6, 3])
    with torch.no_grad():
        x[0, 2, 1] = x[2, 4] = torch.nan  # the second is padding
    output = kernels.scan(w, x, state, lengths)
    assert output.isnan().all(2).nonzero().tolist() == [[0, step] for step in range(2, 6)]
    assert torch.autograd.grad(output.sum(), w.weight_ih)[0].isnan().any()


def test_a_cell_that_is_not_one_product_and_unit_work_is_left_to_pytorch():
    w, x, _, _ = case("gru-reset-before", "tanh", 2, 4, [3])
    assert not kernels.suits(w, x)
    w, x, _, _ = case("gru", "tanh", 2, 4, [3])
    assert kernels.suits(w, x) and not kernels.suits(w, x.double())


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
