"""Where is it wrong? What is taken for what, and the mistakes that were made with most confidence."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from seqviz.analysis.passages import Data, Passages, excerpt
from seqviz.analysis.scanning import batches, strongest
from seqviz.analysis.target import answers, output_names, per_step
from seqviz.data.batching import IGNORE
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError
from seqviz.model import Model


class Errors(NamedTuple):
    confusion: pd.DataFrame  # actual, predicted, count: a row for each pair that occurs
    mistakes: pd.DataFrame  # passage, step, actual, predicted, confidence, and the text: before, token, after


@torch.no_grad()
def errors(model: Model, data: Data = None, *, count: int = 20, progress: Progress = quiet) -> Errors:
    """The confusion of every answer in `data`, and its `count` most confident mistakes, at most one in a passage.

    A model that answers at each step is judged at each step, having read the true text so far.
    `confusion.attrs["accuracy"]` is the share of answers that were right.
    """
    network = model.network
    if not network.architecture.outputs:
        raise InputError("This model has no head, so it makes no prediction that could be wrong.")
    passages, names = Passages.of(model, data), np.array(output_names(model), object)
    if passages.examples.targets is None:
        raise InputError("These inputs come with no right answers. Choose a corpus, or a file that has them.")
    if passages.examples.targets.dtype.kind == "f":
        raise InputError("This model predicts numbers, not classes, so nothing is confused. Its card has its errors.")

    pairs: Counter[tuple[int, int]] = Counter()
    worst: list[tuple[float, int, int, int, int]] = []
    for rows, batch in batches(model, passages, progress, "Checking each answer", network.architecture.outputs):
        assert batch.targets is not None
        top = network.run(batch)
        if per_step(model):
            row, step = (batch.targets != IGNORE).nonzero().T
            features, actual = top[row, step], batch.targets[row, step]
        else:
            row, step = torch.arange(len(rows)), batch.lengths - 1
            features, actual = network.pool(top, batch.lengths), batch.targets
        confidence, predicted = answers(model, features).max(-1)
        pairs.update(zip(actual.tolist(), predicted.tolist(), strict=True))
        wrong = np.flatnonzero(predicted != actual)
        for at in wrong[strongest(confidence.numpy()[wrong], row.numpy()[wrong], count)]:
            worst.append(
                (float(confidence[at]), int(rows[row[at]]), int(step[at]), int(actual[at]), int(predicted[at]))
            )
        worst = sorted(worst, reverse=True)[:count]

    cells = [(names[actual], names[predicted], times) for (actual, predicted), times in sorted(pairs.items())]
    confusion = pd.DataFrame(cells, columns=["actual", "predicted", "count"])
    confusion.attrs["accuracy"] = sum(times for (a, b), times in pairs.items() if a == b) / pairs.total()
    mistakes = pd.DataFrame(
        [
            {"passage": passage, "step": step, "actual": names[actual], "predicted": names[predicted]}
            | {"confidence": confidence}
            | excerpt(passages.pieces(passage), step, context=70 if per_step(model) else 300)
            for confidence, passage, step, actual, predicted in worst
        ],
        columns=["passage", "step", "actual", "predicted", "confidence", "before", "token", "after"],
    )
    return Errors(passages.label(confusion), passages.label(mistakes))
