import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz.lessons import bottleneck, gaps, today
from seqviz.nets.linear_scan import linear_scan


def test_without_attention_long_sentences_fail_and_with_it_they_do_not():
    without, attending = (bottleneck.by_length(attention).set_index("length") for attention in (False, True))
    assert without.attrs["updates"] == attending.attrs["updates"]
    assert without["right"].loc[2] > 0.9 and without["right"].loc[8:].max() < 0.2
    assert attending["right"].loc[:12].min() > 0.7


@pytest.mark.parametrize("cell", today.CELLS)
def test_each_cell_learns_the_puzzle_and_those_without_u_write_at_the_country(cell):
    model, (text, _) = today.reader(cell), gaps.example(today.PUZZLE)
    assert model.evaluate(gaps.corpus(today.PUZZLE).validation)["accuracy"] > gaps.SOLVED
    table = today.keep_and_write(model.trace(text))
    assert table["keep"].between(0, 1).all()
    if cell in ("mingru", "mamba"):
        assert table["token"][table["write"] > 0.5].tolist() == [text.split()[4]]


@given(st.integers(1, 70))
def test_the_parallel_scan_gives_the_states_in_logarithmic_rounds(steps):
    keep, write = torch.rand(2, steps, 3, generator=torch.Generator().manual_seed(steps))
    states, rounds = today.parallel_scan(keep, write)
    torch.testing.assert_close(states, linear_scan(keep[None], write[None], torch.zeros(1, 3))[0])
    assert rounds == np.ceil(np.log2(steps))


def test_the_timed_scan_and_the_steps_agree():
    race = today.scan_against_steps(today.reader("mingru").network.weights(0))
    assert race.difference < 1e-4 and 2**race.rounds == today.STEPS


def test_parity_needs_u():
    with_u, without = (today.parity_checks(cell)["validation_score"].iloc[-1] for cell in ("single-gate", "mingru"))
    assert with_u > gaps.SOLVED and without < 0.65


def test_memory_only_fades_while_attention_goes_back():
    trace = seqviz.trace("translate-attention", "My sister has a small black cat.")
    ledger, attention = today.ledger(trace), today.alignment(trace)
    for table in (ledger, attention):
        np.testing.assert_allclose(table.groupby("row")["share"].sum(), 1, atol=1e-5)
    assert (ledger["column"] <= ledger["row"]).all()
    first = ledger[ledger["column"] == 0]["share"]
    assert first.iloc[0] == 1 and first.iloc[-1] < attention[attention["column"] == 0]["share"].max()
