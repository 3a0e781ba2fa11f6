import random

import pytest

from seqviz.lessons import gaps

LONG, SHORT, VERB = gaps.PUZZLES
SEEDS = range(3)


def test_the_country_alone_decides_the_language():
    rng = random.Random(0)
    rows = [gaps.country(rng, 40) for _ in range(100)]
    assert {len(text.split()) for text, _ in rows} == {47}
    assert len({(text.split()[4], language) for text, language in rows}) == len({row[1] for row in rows}) == 4
    assert (gaps.chance(LONG), gaps.chance(VERB)) == (0.25, 0.5)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_gates_cross_a_long_gap_only_from_a_long_memory_start(cell, seed):
    usual, long = (gaps.attempt(LONG, cell, start, seed) for start in gaps.STARTS)
    assert usual.half_life == pytest.approx(1, abs=0.2)
    assert long.half_life > 8
    assert usual.accuracy < 0.6
    assert long.accuracy >= gaps.SOLVED


@pytest.mark.parametrize("seed", SEEDS)
def test_a_short_gap_needs_neither_gates_nor_a_special_start(seed):
    found = gaps.attempt(SHORT, "rnn", "default", seed)
    assert found.half_life is None
    assert found.accuracy >= gaps.SOLVED


@pytest.mark.parametrize("seed", SEEDS)
def test_an_lstm_finds_the_subject_of_a_far_verb(seed):
    assert gaps.attempt(VERB, "lstm", "chrono", seed).accuracy >= gaps.SOLVED
