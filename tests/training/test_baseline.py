"""The linear classifiers against scikit-learn's."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from seqviz.training.baseline import by_logistic_regression, by_token_counts

pytestmark = [pytest.mark.parametrize("classes", [2, 4]), pytest.mark.parametrize("weight", [None, "balanced"])]


def uneven_labels(classes, rng):
    return rng.geometric(0.6, 600).clip(max=classes) - 1


def test_logistic_regression(classes, weight):
    rng = np.random.default_rng(0)
    labels = uneven_labels(classes, rng)
    rows = rng.normal(size=(600, 20)) + 0.3 * rng.normal(size=(classes, 20))[labels]
    expected = LogisticRegression(C=0.1, class_weight=weight).fit(rows[:200], labels[:200]).predict(rows[200:])
    answers = by_logistic_regression(rows[:200], labels[:200], rows[200:], 10, balanced=bool(weight))
    assert (answers == expected).mean() > 0.995


def test_token_counts_with_an_empty_text_and_tokens_that_training_lacks(classes, weight):
    rng = np.random.default_rng(0)
    labels = uneven_labels(classes, rng)
    texts = [rng.zipf(1.3, rng.integers(30)) % 900 + label * (rng.random() < 0.7) for label in labels]
    lists = [ids.tolist() for ids in texts]
    counts = TfidfVectorizer(analyzer=list, sublinear_tf=True)
    expected = make_pipeline(counts, LogisticRegression(C=3, class_weight=weight)).fit(lists[:200], labels[:200])
    answers = by_token_counts(texts[:200], labels[:200], texts[200:], balanced=bool(weight))
    assert [] in lists and (answers == expected.predict(lists[200:])).mean() > 0.995
