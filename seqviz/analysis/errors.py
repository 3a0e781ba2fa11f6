"""Where is it wrong? What is taken for what, and the mistakes that were made with most confidence."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.passages import Data, Passages, excerpt
from seqviz.analysis.scanning import batches, strongest
from seqviz.analysis.target import answers, output_names, per_step
from seqviz.data.batching import IGNORE
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.network import Batch


class Errors(NamedTuple):
    confusion: pd.DataFrame  # actual, predicted, count: a row for each pair that occurs
    mistakes: pd.DataFrame  # passage, step, actual, predicted, size, and the text: before, token, after


@torch.no_grad()
def errors(model: Model, data: Data = None, *, count: int = 20, progress: Progress = quiet) -> Errors:
    """The confusion of every answer in `data`, and its `count` worst mistakes, at most one in a passage.

    A mistake's `size` is the confidence it was made with, and `confusion.attrs["accuracy"]` is the share of answers
    that were right. A model that answers at each step is judged at each, having read the true text so far.

    A model that predicts numbers is judged on its first output at the end of each passage. Then `size` is by how much
    it missed, `confusion` is empty, and its `attrs["mean_error"]` is the mean size.
    """
    network = model.network
    if not network.architecture.outputs:
        raise InputError("This model has no head, so it makes no prediction that could be wrong.")
    passages, names = Passages.of(model, data), output_names(model)
    if passages.examples.targets is None:
        raise InputError(passages.unscored)
    numeric = passages.examples.targets.dtype.kind == "f"

    pairs: Counter[tuple[int, int]] = Counter()
    total, worst = 0.0, list[tuple[Any, ...]]()
    for rows, batch in batches(model, passages, progress, "Checking each answer", network.architecture.outputs):
        row, step, found, actual = _judged(model, batch)
        if numeric:
            actual, predicted = model.task.values(actual.double())[:, 0], found[:, 0]
            size = (actual - predicted).abs()
            total += float(size.sum())
        else:
            size, predicted = found.max(-1)
            pairs.update(zip(actual.tolist(), predicted.tolist(), strict=True))
        wrong = np.flatnonzero(predicted != actual)
        chosen = wrong[strongest(size.numpy()[wrong], row.numpy()[wrong], count)]
        parts = (torch.tensor(rows)[row], step, actual, predicted, size)
        worst += zip(*(part[chosen].tolist() for part in parts), strict=True)
        worst = sorted(worst, key=lambda mistake: -mistake[-1])[:count]

    cells = [(names[actual], names[predicted], times) for (actual, predicted), times in sorted(pairs.items())]
    confusion = pd.DataFrame(cells, columns=["actual", "predicted", "count"])
    mistakes = pd.DataFrame(worst, columns=["passage", "step", "actual", "predicted", "size"])
    if numeric:
        confusion.attrs |= {"mean_error": total / len(passages), "output": names[0]}
    else:
        confusion.attrs["accuracy"] = sum(times for (a, b), times in pairs.items() if a == b) / pairs.total()
        mistakes[["actual", "predicted"]] = mistakes[["actual", "predicted"]].map(names.__getitem__)
    texts = [excerpt(passages.pieces(row), at, context=56 if per_step(model) else 240) for row, at, *_ in worst]
    mistakes = mistakes.join(pd.DataFrame(texts, columns=["before", "token", "after"]))
    return Errors(passages.label(confusion), passages.label(mistakes))


def _judged(model: Model, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """For each answer that has a target: its row in the batch, its step, the answer and the target."""
    assert batch.targets is not None
    top, row, step = model.network.run(batch), torch.arange(len(batch.lengths)), batch.lengths - 1
    if not per_step(model):
        return row, step, answers(model, model.network.pool(top, batch.lengths)), batch.targets
    if not batch.targets.is_floating_point():
        row, step = (batch.targets != IGNORE).nonzero().T
    return row, step, answers(model, top[row, step]), batch.targets[row, step]
