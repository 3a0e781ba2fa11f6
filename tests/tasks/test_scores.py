"""Scores against scikit-learn and against counts made by hand, and the defaults that must earn them."""

import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import seqviz
from seqviz.data.corpora import source
from seqviz.tasks.classify import Classify
from seqviz.tasks.files import OwnData
from seqviz.tasks.scores import class_scores, score_table, shortfall, span_scores, spans
from seqviz.training.baseline import bag_of_words
from seqviz.training.borrowing import with_vectors_if_better
from tests.tasks.tiny import tiny


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=40))
def test_class_scores_are_scikit_learns(pairs):
    truth, predicted = np.array(pairs).T
    scores = class_scores(truth, predicted, "abcd")
    assert scores["f1"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro", zero_division=0))
    recalls = metrics.recall_score(truth, predicted, labels=range(4), average=None, zero_division=0)
    assert [scores.get(f"recall: {label}", 0) for label in "abcd"] == pytest.approx(recalls)
    assert scores["accuracy_baseline"] == pytest.approx(np.bincount(truth).max() / len(truth))


def test_a_model_that_finds_none_of_the_minority_is_said_to():
    scores = class_scores(np.array([0] * 95 + [1] * 5), np.zeros(100, int), ["usual", "fraud"])
    assert scores["accuracy"] == scores["accuracy_baseline"] == 0.95
    assert "does not beat always answering" in shortfall(Classify, scores) and "'fraud'" in shortfall(Classify, scores)
    assert score_table(Classify, scores).iloc[0].tolist() == ["accuracy", "", 0.95, 0.95]
    assert shortfall(Classify, class_scores(np.array([0, 1]), np.array([0, 1]), "ab")) == ""


def test_a_span_counts_only_if_it_is_whole():
    truth = spans(["B-org", "I-org", "O", "B-place", "B-place", "O"])
    scores = span_scores(truth, spans(["B-org", "O", "O", "S-place", "O", "O"]))
    assert (scores["f1"], scores["f1: org"], scores["precision: place"]) == (2 * 1 / (3 + 2), 0, 1)


def test_a_tagger_is_scored_by_span_on_what_it_predicts():
    model = tiny("tag")
    model = type(model)(
        "ner", model.network, model.task.replace(tags=("B-a", "I-a", "O", "B-b", "I-b")), model.settings
    )
    texts = ["the cat sat on it", "a dog", "Cats ran on the cat ."]
    predicted = model.predict([text.split() for text in texts]).groupby("input")["tag"].agg(list).tolist()
    truth = [predicted[0], ["I-a", "B-new"], ["O"] * 6]
    right, real, answered = np.sum(
        [(len(spans(t) & spans(p)), len(spans(t)), len(spans(p))) for t, p in zip(truth, predicted, strict=True)], 0
    )
    scores = model.evaluate(pd.DataFrame({"text": texts, "tags": map(" ".join, truth)}))
    assert right and scores["f1"] == pytest.approx(2 * right / (real + answered))


def test_unknown_words_do_not_pass_for_a_good_perplexity():
    model = seqviz.load("words-lstm")
    english, russian = (
        seqviz.evaluate(model, pd.DataFrame({"text": [text]}))
        for text in ("I don't know what you want. She is at home.", "Я не знаю, чего ты хочешь. Она сейчас дома.")
    )
    assert russian["perplexity"] > 10 * english["perplexity"]
    assert "not in the model's vocabulary" in shortfall(type(model.task), russian)


def complaints(count, seed):
    """One in twenty holds a telling word among hundreds that tell nothing."""
    rng, rows = random.Random(seed), []
    for n in range(count):
        words = [f"w{rng.randrange(300)}" for _ in range(rng.randint(6, 20))]
        if n % 20 == 0:
            words[rng.randrange(len(words))] = rng.choice(["refund", "fraud", "scam", "stolen"])
        rows.append((" ".join(words), "usual" if n % 20 else "rare"))
    return pd.DataFrame(rows, columns=["text", "label"])


def test_the_defaults_learn_a_rare_class():
    assert seqviz.evaluate(seqviz.train(complaints(1000, 0)), complaints(1000, 1))["f1: rare"] > 0.85


def test_word_vectors_are_borrowed_only_where_they_help(tmp_path):
    reviews = source("reviews").load(tmp_path).train[:300]
    russian = reviews.assign(
        text=reviews["text"].str.translate(dict(zip(range(97, 123), range(1072, 1098), strict=True)))
    )
    topics = reviews.assign(label=reviews["text"].str.contains(r"\bthe\b"))
    chosen = [
        with_vectors_if_better(OwnData.of(rows).corpus()).defaults.get("vectors") for rows in (reviews, russian, topics)
    ]
    assert chosen == ["sentiment-lstm", None, None]


def test_the_defaults_beat_a_bag_of_words_on_700_real_reviews(corpora):
    sst = source("sst2").load(corpora("sst2"))
    model = seqviz.train(sst.validation[:700])
    same_rows = type(sst)("few", "classify", sst.validation[:700], sst.validation[:0], sst.test)
    assert model.evaluate(sst.test)["accuracy"] > bag_of_words(same_rows, seqviz.Settings()) + 0.05
