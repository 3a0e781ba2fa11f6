"""Whether a small file of labelled texts is better off with a bundled model's word vectors than with its own."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus
from seqviz.model import Model, bundled
from seqviz.training.baseline import token_classifier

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
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    examples = Examples.of(texts)
    plan = list(examples.by_length())
    states = torch.cat([lender.network.features(batch) for batch in examples.batches(plan)]).numpy()
    order = np.concatenate(plan)
    scoring = {"scoring": "f1_macro", "cv": StratifiedKFold(FOLDS, shuffle=True, random_state=0)}
    labels = rows["label"].to_numpy(object)[order]
    by_state = cross_val_score(LogisticRegression(class_weight="balanced", max_iter=300), states, labels, **scoring)
    by_count = cross_val_score(token_classifier("balanced"), [texts[at].tolist() for at in order], labels, **scoring)
    return float(by_state.mean()), float(by_count.mean())
