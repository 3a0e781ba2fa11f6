import random
from statistics import median

import pytest

from seqviz import analysis
from seqviz.lessons import gaps

LONG, SHORT, VERB = gaps.PUZZLES
SEEDS = range(3)


def test_the_country_alone_decides_the_language():
    rng = random.Random(0)
    rows = [gaps.country(rng, 40) for _ in range(100)]
    assert {len(text.split()) for text, _ in rows} == {47}
    assert len({(text.split()[4], language) for text, language in rows}) == len({row[1] for row in rows}) == 4
    assert (gaps.chance(LONG), gaps.chance(VERB)) == (0.25, 0.5)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_gates_cross_a_long_gap_only_from_a_long_memory_start(cell):
    """Now and then a run ends with two countries still mixed up, so success is asked of most seeds."""
    usual, long = ([gaps.attempt(LONG, cell, start, seed) for seed in SEEDS] for start in gaps.STARTS)
    assert all(0.8 < run.half_life < 1.2 and run.accuracy < 0.4 for run in usual)
    assert all(run.half_life > 8 and run.accuracy > 0.4 for run in long)
    assert median(run.accuracy for run in long) >= gaps.SOLVED


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("cell", gaps.CONTENDERS)
def test_before_training_hardly_any_gradient_reaches_the_clue_from_the_default_start(cell, seed):
    models = [gaps.trainer(LONG, cell, start, seed).model for start in gaps.STARTS]
    usual, long = (analysis.influence(model, gaps.example(LONG)[0])["share"][4] for model in models)
    assert usual < 1e-6 < 1e-4 < long


@pytest.mark.parametrize("seed", SEEDS)
def test_a_short_gap_needs_neither_gates_nor_a_special_start(seed):
    found = gaps.attempt(SHORT, "rnn", "default", seed)
    assert found.half_life is None
    assert found.accuracy >= gaps.SOLVED


@pytest.mark.parametrize("seed", SEEDS)
def test_an_lstm_finds_the_subject_of_a_far_verb(seed):
    assert gaps.attempt(VERB, "lstm", "chrono", seed).accuracy >= gaps.SOLVED
