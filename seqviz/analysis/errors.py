"""Where is it wrong? What is taken for what, and the mistakes that were made with most confidence."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz import paths
from seqviz.analysis.corpora import own_corpora
from seqviz.analysis.passages import Data, Passages, excerpt
from seqviz.analysis.scanning import batches, strongest
from seqviz.analysis.subject import Steps, Subject, last_steps
from seqviz.analysis.subjects import Analysable
from seqviz.data.batching import IGNORE
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.network import Batch


class Errors(NamedTuple):
    confusion: pd.DataFrame  # actual, predicted, count: a row for each pair that occurs
    mistakes: pd.DataFrame  # passage, step, actual, predicted, size, and the text: before, token, after


@torch.no_grad()
def errors(
    model: Analysable, data: Data = None, *, count: int = 20, progress: Progress = quiet, **options: Any
) -> Errors:
    """The confusion of every answer in `data`, and its `count` worst mistakes, at most one in a passage.

    A mistake's `size` is the confidence it was made with, and `confusion.attrs["accuracy"]` is the share of answers
    that were right. A model that answers at each step is judged at each, having read the true text so far.

    A model that predicts numbers is judged on its first output at the end of each passage. Then `size` is by how much
    it missed, `confusion` is empty, and its `attrs["mean_error"]` is the mean size.
    """
    if isinstance(model, Model) and data is None:
        _check_own_corpus(model)
    passages = Passages.of(model, data, **options)
    subject = passages.subject
    if not subject.has_head:
        raise InputError("This model has no head, so it makes no prediction that could be wrong.")
    if passages.unscored:
        raise InputError(passages.unscored)

    pairs: Counter[tuple[int, int]] = Counter()
    total, judged, worst = 0.0, 0, list[tuple[Any, ...]]()
    for rows, batch in batches(passages, progress, "Checking each answer", len(subject.output_names)):
        (row, step), actual = _asked(subject, batch, passages.targets(batch))
        answers = subject.answers(batch, (row, step))
        if actual.is_floating_point():
            actual, predicted = subject.as_answers(actual)[:, 0], answers[:, 0]
            size = (actual - predicted).abs()
            total += float(size[~actual.isnan()].sum())
        else:
            size, predicted = subject.chances(answers).max(-1)
            pairs.update(zip(actual.tolist(), predicted.tolist(), strict=True))
        judged += int((~actual.isnan()).sum())
        wrong = np.flatnonzero((predicted != actual) & ~actual.isnan())
        chosen = wrong[strongest(size.numpy()[wrong], row.numpy()[wrong], count)]
        columns = (torch.tensor(rows)[row], step, actual, predicted, size)
        worst += zip(*(column[chosen].tolist() for column in columns), strict=True)
        worst = sorted(worst, key=lambda mistake: -mistake[-1])[:count]
    if not judged:
        raise InputError(f"{passages.name} has no right answer to judge by. Choose data that has some.")

    mistakes = pd.DataFrame(worst, columns=["passage", "step", "actual", "predicted", "size"])
    confusion = _confusion(subject, pairs)
    if pairs:
        confusion.attrs["accuracy"] = sum(times for (a, b), times in pairs.items() if a == b) / judged
        mistakes[["actual", "predicted"]] = mistakes[["actual", "predicted"]].map(subject.class_names.__getitem__)
    else:
        confusion.attrs |= {"mean_error": total / judged, "output": subject.output_names[0]}
    context = 56 if subject.per_step else 240
    texts = [excerpt(passages.pieces(passage), step, context=context) for passage, step, *_ in worst]
    mistakes = mistakes.join(pd.DataFrame(texts, columns=["before", "token", "after"]))
    return Errors(passages.label(confusion), passages.label(mistakes))


def _check_own_corpus(model: Model) -> None:
    """Mistakes on other data for the same task say little of a model, so that has to be asked for."""
    own = own_corpora(model)
    if not any(source.is_ready(paths.data()) for source in own):
        way_out = f"Give data={own[0].name!r} to download its own" if own else "Give the rows"
        raise InputError(f"The data that {model.name} learned from is not here. {way_out}, or name another corpus.")


def _asked(subject: Subject, batch: Batch, targets: Tensor) -> tuple[Steps, Tensor]:
    """The answers that have a target, and those targets."""
    if not subject.per_step:
        return last_steps(batch), targets
    if targets.is_floating_point():
        return last_steps(batch), targets[last_steps(batch)]
    rows, steps = (targets != IGNORE).nonzero().T
    return (rows, steps), targets[rows, steps]


def _confusion(subject: Subject, pairs: Counter[tuple[int, int]]) -> pd.DataFrame:
    names = subject.class_names
    if strange := [actual for actual, _ in pairs if not 0 <= actual < len(names)]:
        raise InputError(f"A right answer is {strange[0]}, but {subject.name} has classes 0 to {len(names) - 1}.")
    cells = [(names[actual], names[predicted], times) for (actual, predicted), times in sorted(pairs.items())]
    return pd.DataFrame(cells, columns=["actual", "predicted", "count"])
