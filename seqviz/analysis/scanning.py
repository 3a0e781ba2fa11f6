"""Reading a corpus one bounded batch at a time, so that memory stays flat and time is linear."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqviz.analysis.passages import Passages
from seqviz.analysis.target import OVERFLOW
from seqviz.data.batching import STEPS_PER_BATCH
from seqviz.data.corpus import Progress
from seqviz.errors import InputError, lookup
from seqviz.model import Model
from seqviz.nets.anatomy import State, Weights
from seqviz.nets.architecture import Direction
from seqviz.nets.network import Batch, Site, reverse
from seqviz.nets.scan import Signals, scan, signals, unroll

VALUES_PER_BATCH = 2_000_000  # of one signal, over all layers
WIDE_BATCH = 2_048  # values in one step, from where a step loop beats computing the gates a second time


class Place(NamedTuple):
    """One layer in one direction."""

    layer: int
    direction: Direction

    @classmethod
    def of(cls, model: Model, layer: int = -1, direction: str | None = None) -> "Place":
        """As `Trace.at` chooses: the last layer, and forward unless it only reads backward."""
        layers = model.network.architecture.recurrent
        if not isinstance(layer, int | np.integer) or not -len(layers) <= layer < len(layers):
            raise InputError(f"There is no layer {layer!r}. Layers are numbered from 0 to {len(layers) - 1}.")
        directions: dict[str, Direction] = {each: each for each in layers[layer].directions}
        return cls(int(layer) % len(layers), lookup(directions, direction or max(directions), "direction"))

    @classmethod
    def all(cls, model: Model) -> list["Place"]:
        layers = model.network.architecture.recurrent
        return [cls(index, direction) for index, layer in enumerate(layers) for direction in layer.directions]


@dataclass(frozen=True)
class States:
    """What one layer did in one batch: a row for each token, passage after passage, in input order."""

    place: Place
    passage: np.ndarray  # (tokens,)
    step: np.ndarray  # (tokens,)
    signals: Signals  # (tokens, units) each
    mean_input: Tensor  # (inputs,)


def batches(
    model: Model, passages: Passages, progress: Progress, message: str, width: int = 0
) -> Iterator[tuple[np.ndarray, Batch]]:
    """Each passage once, with its number. `width` counts values for each step that are not the layers' own."""
    width += sum(layer.units * len(layer.directions) for layer in model.network.architecture.recurrent)
    done, examples = 0, passages.examples
    # PyTorch keeps a compiled kernel for each shape of batch it meets, so lengths are rounded up to a few.
    grid = 2 ** np.maximum(np.log2(examples.lengths).astype(int) - 2, 0)
    padded = -(-examples.lengths // grid) * grid
    for steps in np.unique(padded)[::-1].tolist():
        alike, size = np.flatnonzero(padded == steps), max(1, min(STEPS_PER_BATCH, VALUES_PER_BATCH // width) // steps)
        plan = np.split(alike, range(size, len(alike), size))
        for rows, batch in zip(plan, examples.batches(plan, multiple=steps), strict=True):
            progress(message, done / passages.tokens)
            yield rows, batch
            done += int(examples.lengths[rows].sum())
    progress(message, 1.0)


def states(
    model: Model,
    passages: Passages,
    places: Sequence[Place],
    progress: Progress,
    message: str,
    *,
    gates: bool = True,
    overflow: bool = False,
) -> Iterator[States]:
    """What happened at `places`, batch by batch. Without `gates` only the hidden state is given, which is quicker.

    A state too large to square is refused, unless the caller is looking for `overflow`.
    """
    for rows, batch in batches(model, passages, progress, message):
        found: list[States] = []
        with torch.no_grad():
            model.network.run(batch, engine=partial(_watch, model, places, gates, rows, found.append))
        if not (overflow or all(each.signals["hidden"].norm().isfinite() for each in found)):
            raise InputError(OVERFLOW)
        while found:
            yield found.pop(0)


def _watch(
    model: Model,
    places: Sequence[Place],
    gates: bool,
    rows: np.ndarray,
    keep: Callable[[States], None],
    site: Site,
    w: Weights,
    x: Tensor,
    state: State,
) -> Signals:
    place, a = Place(site.layer, site.direction), model.network.architecture
    hands_over = bool(a.decoder) and site.layer < len(a.layers) and len(w.cell.states) > 1
    if (gates and place in places) or hands_over:
        seen = (unroll if state["hidden"].numel() >= WIDE_BATCH else signals)(w, x, state)
    else:
        seen = {"hidden": scan(w, x, state)[0]}
    if place in places:
        real = torch.arange(x.shape[1]) < site.lengths[:, None]
        row, step = real.nonzero().T
        flat = {name: reverse(values, site.lengths, site.direction)[real] for name, values in seen.items()}
        keep(States(place, rows[row.numpy()], (step + site.start[row]).numpy(), flat, x[real].mean(0)))
    return seen


def strongest(scores: np.ndarray, passage: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` highest scores, at most one in each passage, highest first."""
    order = np.argsort(-scores, kind="stable")
    return order[np.sort(np.unique(passage[order], return_index=True)[1])[:count]]
