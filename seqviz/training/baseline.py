"""What a classifier scores with no memory at all."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqviz.data.corpus import Corpus
from seqviz.data.tokenizer import Tokenizer
from seqviz.settings import Settings


def bag_of_words(corpus: Corpus, settings: Settings) -> float | None:
    """The test accuracy of logistic regression on weighted token counts, or None if the rows have no labels."""
    if not {"text", "label"} <= set(corpus.train):
        return None
    tokenizer = Tokenizer.fit(corpus.train["text"].tolist(), settings.tokens, settings.vocabulary)
    train, test = (tokenizer.encode(rows["text"]) for rows in (corpus.train, corpus.test))
    labels, names = corpus.train["label"].factorize()
    return float((names[by_token_counts(train, labels, test)] == corpus.test["label"].to_numpy()).mean())


def by_token_counts(
    train: Sequence[np.ndarray], labels: np.ndarray, test: Sequence[np.ndarray], *, balanced: bool = False
) -> np.ndarray:
    """The classes of `test` by logistic regression on the sublinear TF-IDF of token ids."""
    from scipy import sparse

    texts = [*train, *test]
    ids, offsets = np.concatenate(texts), np.cumsum([0, *map(len, texts)])
    weights = sparse.csr_array((np.ones(len(ids)), ids, offsets))
    weights.sum_duplicates()
    documents = np.bincount(weights[: len(train)].indices, minlength=weights.shape[1])
    rarity = (1 + np.log((1 + len(train)) / (1 + documents))) * (documents > 0)
    weights.data = (1 + np.log(weights.data)) * rarity[weights.indices]
    lengths = np.sqrt(weights.power(2).sum(axis=1))
    weights = (sparse.diags_array(1 / lengths.clip(min=1e-12)) @ weights)[:, np.flatnonzero(documents)]
    return by_logistic_regression(weights[: len(train)], labels, weights[len(train) :], 1 / 3, balanced=balanced)


def by_logistic_regression(
    train: Any, labels: np.ndarray, test: Any, penalty: float = 1.0, *, balanced: bool = False
) -> np.ndarray:
    """The classes of the rows of `test`, as scikit-learn gives them with C = 1 / `penalty`, without its slow import.

    The rows are dense or sparse, and every class from 0 up is among `labels`. `balanced` weighs the classes alike.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    sizes = np.bincount(labels)
    shares = 1 / (sizes[labels] * len(sizes)) if balanced else np.full(len(labels), 1 / len(labels))
    truth, decay = labels[:, None] == np.arange(len(sizes)), penalty / len(labels)
    fixed = int(len(sizes) == 2)  # of two classes, the first stands at 0
    shape = train.shape[1] + 1, len(sizes) - fixed  # the last row is the bias

    def logits(rows: Any, weights: np.ndarray) -> np.ndarray:
        return np.pad(rows @ weights[:-1] + weights[-1], ((0, 0), (fixed, 0)))

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(shape)
        log_chances = log_softmax(logits(train, weights), axis=1)
        errors = (shares[:, None] * (np.exp(log_chances) - truth))[:, fixed:]
        loss = decay / 2 * np.square(weights[:-1]).sum() - (shares * log_chances[truth]).sum()
        return loss, np.vstack([train.T @ errors + decay * weights[:-1], errors.sum(0)]).ravel()

    options = {"maxiter": 300, "gtol": 1e-4, "ftol": 1e-14}
    best = minimize(loss_and_gradient, np.zeros(shape).ravel(), method="L-BFGS-B", jac=True, options=options)
    return logits(test, best.x.reshape(shape)).argmax(1)
