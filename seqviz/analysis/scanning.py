"""Reading a corpus one bounded batch at a time, so that memory stays flat and time is linear."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from seqviz.analysis.passages import Passages
from seqviz.analysis.subject import OVERFLOW
from seqviz.data.batching import STEPS_PER_BATCH
from seqviz.data.corpus import Progress
from seqviz.errors import InputError
from seqviz.nets.network import Batch
from seqviz.tracing.trace import Place

VALUES_PER_BATCH = 2_000_000  # of one signal, over all layers
MANY_TOKENS = 400_000  # from where a scan repays compiling a kernel


@dataclass(frozen=True)
class States:
    """What one layer did in one batch: a row for each token, passage after passage, in input order."""

    place: Place
    passage: np.ndarray  # (tokens,)
    step: np.ndarray  # (tokens,)
    signals: dict[str, Tensor]  # (tokens, *shape) each
    output: Tensor  # (tokens, width): the signal that the next layer reads
    mean_input: Tensor | None  # (inputs,)


def batches(passages: Passages, progress: Progress, message: str, width: int = 0) -> Iterator[tuple[np.ndarray, Batch]]:
    """Each passage once, with its number. `width` counts values for each step that are not the layers' own."""
    steps = min(STEPS_PER_BATCH, VALUES_PER_BATCH // max(width + passages.subject.width, 1))
    done = 0
    for rows, batch in passages.batches(steps):
        progress(message, done / passages.tokens)
        yield rows, batch
        done += int(passages.examples.lengths[rows].sum())
    progress(message, 1.0)


def states(
    passages: Passages,
    places: Sequence[Place],
    progress: Progress,
    message: str,
    *,
    gates: bool = True,
    overflow: bool = False,
) -> Iterator[States]:
    """What happened at `places`, batch by batch. Without `gates` there may be only the output, which is quicker.

    A state too large to square is refused, unless the caller is looking for `overflow`.
    """
    subject = passages.subject
    for rows, batch in batches(passages, progress, message):
        layers = subject.signals(batch, places, gates, many=passages.tokens >= MANY_TOKENS)
        while layers:  # each is let go once it has been used
            layer = layers.pop(0)
            row, step = layer.real.nonzero().T
            signals = {name: _picked(values, row, step) for name, values in layer.values.items()}
            output = signals[subject.cells[layer.place].output].reshape(len(row), -1)
            if not (overflow or output.norm().isfinite()):
                raise InputError(OVERFLOW)
            mean_input = None if layer.inputs is None else _picked(layer.inputs, row, step).mean(0)
            yield States(layer.place, rows[row.numpy()], (step + layer.start[row]).numpy(), signals, output, mean_input)


def _picked(values: Tensor, row: Tensor, step: Tensor) -> Tensor:
    """`values[row, step]`, by whole rows of memory, which is several times as fast."""
    if values.stride(0) < values.stride(1):  # as PyTorch's layers leave them
        values, row, step = values.transpose(0, 1), step, row
    return values.flatten(0, 1).index_select(0, row * values.shape[1] + step)


def strongest(scores: np.ndarray, passage: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` highest scores, at most one in each passage, highest first."""
    order = np.argsort(-scores, kind="stable")
    return order[np.sort(np.unique(passage[order], return_index=True)[1])[:count]]
