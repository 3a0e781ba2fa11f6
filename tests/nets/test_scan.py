from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqviz.nets.anatomy import spread
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.initialise import initialise
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.nets.scan import scan, signals, unroll
from seqviz.nets.summary import summary
from tests.builders import classifier, randomise


def weights(cell, units, seed=0):
    return randomise(Network(Architecture(features=3, layers=[Layer(cell=cell, units=units)])), seed).weights(0)


@given(st.sampled_from(list(CELLS)), st.integers(1, 20), st.integers(1, 5), st.integers(1, 40), st.integers(0, 99))
def test_the_fast_ways_give_what_the_plain_loop_gives(cell, units, batch, steps, seed):
    generator, w = torch.Generator().manual_seed(seed), weights(cell, units, seed)
    x = torch.randn(batch, steps, 3, generator=generator)
    state = {name: torch.randn(zero.shape, generator=generator) for name, zero in w.zeros(batch).items()}
    plain = unroll(w, x, state)
    torch.testing.assert_close(signals(w, x, state), plain, atol=1e-5, rtol=0)
    hidden, last = scan(w, x, state)
    torch.testing.assert_close(hidden, plain["hidden"], atol=1e-5, rtol=0)
    for name in state:
        torch.testing.assert_close(last[name], plain[name][:, -1], atol=1e-5, rtol=0)


@pytest.mark.parametrize("cell", CELLS)
def test_the_memory_that_a_cell_declares_is_the_one_it_computes(cell):
    w = weights(cell, 6)
    seen, memory = (
        unroll(w, torch.randn(2, 9, 3, generator=torch.Generator().manual_seed(0)), w.zeros(2)),
        w.cell.memory,
    )
    declared = [signal.name for signal in w.cell.signals]
    assert [name for name in seen if name in declared] == declared
    for signal in w.cell.signals:
        low, high = signal.range
        assert seen[signal.name].shape[2:] == w.shape(signal.name)
        assert low <= seen[signal.name].min() and seen[signal.name].max() <= high
    if memory:
        kept = memory.keep.of(seen)[:, 1:] * seen[memory.state][:, :-1]
        written = spread(memory.write.of(seen), seen[memory.content]) * seen[memory.content]
        torch.testing.assert_close(seen[memory.state][:, 1:], kept + written[:, 1:])


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_recurrent_dropout_is_one_mask_for_the_whole_sequence(cell):
    w, x = weights(cell, 4), torch.randn(1, 12, 3, generator=torch.Generator().manual_seed(0))
    mask = torch.tensor([[2.0, 0.0, 2.0, 0.0]])
    same = replace(w, tensors={**w.tensors, "weight_hh": w["weight_hh"] * mask})
    torch.testing.assert_close(scan(replace(w, mask=mask), x, w.zeros(1)), scan(same, x, w.zeros(1)))


def test_dropout_acts_only_when_noise_is_given():
    network, batch = classifier(hidden=16).network, Batch(torch.tensor([[1, 2, 3]]), torch.tensor([3]))
    for rates in ({"inputs": 0.5}, {"recurrent": 0.5}, {"head": 0.5}):
        assert network(batch, noise=Dropout(torch.Generator().manual_seed(0), **rates)) != network(batch)
    assert network(batch, noise=Dropout(torch.Generator())) == network(batch)


@pytest.mark.parametrize(("cell", "gate"), [("lstm", "forget"), ("gru", "update")])
def test_gate_biases_set_how_long_a_fresh_cell_remembers(cell, gate):
    def keeps(bias):
        network = initialise(Network(Architecture(features=1, layers=[Layer(cell=cell, units=200)])), 0, bias, span=100)
        w = network.requires_grad_(False).weights(0)
        return unroll(w, torch.zeros(1, 1, 1), w.zeros(1))[gate].flatten()

    assert keeps("default").mean() == pytest.approx(0.5, abs=0.02)
    torch.testing.assert_close(keeps("forget-one"), torch.sigmoid(torch.ones(200)))
    spans = keeps("chrono") / (1 - keeps("chrono"))
    assert 1 <= spans.min() < 5 and 95 < spans.max() <= 100.01


def test_the_summary_counts_every_parameter():
    network = classifier(hidden=(6, 4), bidirectional=True, dense=3).network
    stages = summary(network.architecture)
    assert [stage.shape for stage in stages] == ["steps × 4", "steps × 12", "steps × 8", "8", "3", "1"]
    assert sum(stage.parameters for stage in stages) == network.size
