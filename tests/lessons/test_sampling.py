import re
from collections import Counter

import pandas as pd
import pytest

import seqviz
from seqviz.lessons import sampling
from seqviz.tasks.writing import Sampler, Sampling
from seqviz.ui.learn.writing import LENGTH, PROMPT


@pytest.fixture(scope="module")
def poet():
    return seqviz.load("shakespeare-lstm")


def written(model, temperature, seed=0):
    return model.read(PROMPT, length=LENGTH, temperature=temperature, seed=seed).text[len(PROMPT) :]


@pytest.mark.parametrize("temperature", [0, 0.3, 2])
def test_the_chances_shown_are_those_that_writing_draws_by(poet, temperature):
    table, draws = sampling.next_chances(poet, PROMPT, temperature), 4_000
    scores, _ = poet.network.advance(poet.read(PROMPT).batch.inputs)
    draw = Sampler(Sampling(temperature=temperature), poet.task.barred(poet.network))
    counts = Counter(poet.task.spell([draw(scores[0]) for _ in range(draws)]))
    assert table["drawn"].sum() == pytest.approx(1)
    assert (table["token"].map(counts) / draws - table["drawn"]).abs().max() < 0.025


def test_contenders_are_the_fewest_that_hold_nine_tenths():
    assert [sampling.contenders(pd.Series(each)) for each in ([0, 1.0], [0.05, 0.6, 0.35], [0.25] * 4)] == [1, 2, 4]


def test_cold_text_goes_round_in_circles(poet):
    text = written(poet, 0)
    assert Counter(text[start : start + 15] for start in range(len(text) - 15)).most_common(1)[0][1] > 1


@pytest.mark.parametrize("seed", range(3))
def test_heat_spoils_the_spelling(poet, seed):
    known = seqviz.load("sentiment-lstm").task.tokenizer.ids

    def real_words(temperature):
        words = re.findall("[a-z]{3,}", written(poet, temperature, seed).lower())
        return sum(word in known for word in words) / len(words)

    assert real_words(2) < real_words(0.5) - 0.25
