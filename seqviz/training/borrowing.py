"""Whether a small file of labelled texts is better off with a bundled model's word vectors than with its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus
from seqviz.model import Model, bundled
from seqviz.tasks.scores import macro_f1
from seqviz.training.baseline import by_logistic_regression, by_token_counts

LENDER = "sentiment-lstm"
MOST_ROWS = 5_000  # with more, a model learns good vectors of its own
LEAST_KNOWN = 0.8  # the share of the tokens that the lender must know
LEAD, ABOVE_CHANCE = 0.01, 0.12  # in macro F1
FOLDS = 3


def with_vectors_if_better(corpus: Corpus) -> Corpus:
    """The lender's vectors become the default if its final state tells the classes apart better than token counts do.

    That holds for opinions in English, and not for topics or other languages. The test rows have no say.
    """
    rows = pd.concat([corpus.train, corpus.validation])
    if corpus.task != "classify" or len(rows) > MOST_ROWS or rows["label"].value_counts().min() < FOLDS:
        return corpus
    lender = Model.open(bundled()[LENDER])
    tokenizer = lender.task.tokenizer
    assert tokenizer is not None
    texts = [ids[-200:] for ids in tokenizer.encode(rows["text"])]
    if not all(map(len, texts)) or (np.concatenate(texts) != tokenizer.unknown).mean() < LEAST_KNOWN:
        return corpus
    by_state, by_count = _cross_validated(lender, texts, rows)
    if by_state < max(by_count + LEAD, 1 / rows["label"].nunique() + ABOVE_CHANCE):
        return corpus
    note = f"By default it borrows the word vectors of {LENDER}, which suit these rows."
    report = corpus.report and corpus.report.replace(notes=(*corpus.report.notes, note))
    return replace(corpus, defaults={"vectors": LENDER}, report=report)


@torch.no_grad()
def _cross_validated(lender: Model, texts: list[np.ndarray], rows: pd.DataFrame) -> tuple[float, float]:
    """The macro F1 of a linear classifier on the lender's final states, and of one on token counts."""
    examples = Examples.of(texts)
    plan = list(examples.by_length())
    states = torch.cat([lender.network.features(batch) for batch in examples.batches(plan)]).double().numpy()
    order = np.concatenate(plan)
    labels, _ = rows["label"].iloc[order].factorize()
    folds, scores = _stratified_folds(labels), []
    for fold in range(FOLDS):
        train, test = folds != fold, folds == fold
        train_texts, test_texts = ([texts[at] for at in order[part]] for part in (train, test))
        by_state = by_logistic_regression(states[train], labels[train], states[test], balanced=True)
        by_count = by_token_counts(train_texts, labels[train], test_texts, balanced=True)
        scores.append((macro_f1(labels[test], by_state), macro_f1(labels[test], by_count)))
    state_f1, count_f1 = np.mean(scores, axis=0).tolist()
    return state_f1, count_f1


def _stratified_folds(labels: np.ndarray) -> np.ndarray:
    """A fold for each row. Each class is dealt out evenly, at random."""
    folds, dealt, rng = np.empty_like(labels), np.arange(len(labels)) % FOLDS, np.random.RandomState(0)
    for label, hand in enumerate(np.split(dealt, np.bincount(labels).cumsum()[:-1])):
        folds[labels == label] = rng.permutation(np.sort(hand))
    return folds
