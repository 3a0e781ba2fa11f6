"""The bundled sentiment models, as stored."""

import pytest

import seqviz
from seqviz.data.corpora import source
from seqviz.model import bundled

GATED = ["sentiment-gru", "sentiment-lstm"]
TYPED = {
    "wonderful": "positive",
    "awful": "negative",
    "not bad": "positive",
    "not good": "negative",
    "I didn't like it": "negative",
    "I didn’t like it": "negative",
    "dull at first but wonderful in the end": "positive",
    "The pasta was overcooked and the staff ignored us.": "negative",
    "Lovely little place, the curry was superb and we were served quickly.": "positive",
}


@pytest.mark.parametrize("name", GATED)
def test_they_are_right_on_what_people_type(name):
    assert seqviz.load(name).predict(list(TYPED)).idxmax(axis=1).tolist() == list(TYPED.values())


@pytest.mark.parametrize(("data", "target"), [("sst2", 0.85), ("imdb", 0.895)])
def test_the_scores_on_their_cards_are_real_and_reach_the_target(corpora, data, target):
    rows = source(data).load(corpora(data)).test
    for model in map(seqviz.load, GATED):
        assert model.evaluate(rows) == pytest.approx(model.card.scores[data], abs=1e-3)
        assert model.card.scores[data]["accuracy"] >= target


def test_they_are_trained_alike_and_small():
    assert len({seqviz.load(name).settings.replace(cell="rnn") for name in [*GATED, "sentiment-rnn"]}) == 1
    sizes = [path.stat().st_size for path in bundled().values()]
    assert max(sizes) < 3.3e6 and sum(sizes) < 30e6


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_retraining_with_no_download_carries_over_to_real_sentences(corpora, cell):
    model = seqviz.train("reviews", cell=cell)
    assert model.predict(["not bad", "not good"]).idxmax(axis=1).tolist() == ["positive", "negative"]
    corpora("sst2")
    assert seqviz.evaluate(model, "sst2")["accuracy"] >= 0.7
