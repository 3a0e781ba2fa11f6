"""Which words decided it? Two methods, since each can mislead alone."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.gradients import input_slopes
from seqviz.analysis.target import Target, as_reading, per_step
from seqviz.data.batching import STEPS_PER_BATCH
from seqviz.data.corpus import Progress, quiet
from seqviz.model import Model

FIRST_PIECES, MOST_PIECES = 16, 512  # of the path from the blank input to the real one
TOLERANCE = 0.01  # of the output's change along it
WORK = 2e10  # multiplications that each method may spend: under a second
NOTABLE = 0.25  # of a method's largest score: below this, a disagreement is not worth a note


def attribution(
    model: Model,
    given: Any,
    *,
    step: int | None = None,
    output: str | int | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> pd.DataFrame:
    """How much each token raised one output.

    One row for each step: `step`, `token`, `integrated`, `left_out` and `disagree`.

    `integrated` is integrated gradients from a blank input of zero vectors. It sums to `attrs["value"]` less
    `attrs["blank"]`, to within `attrs["gap"]`. `left_out` is how far the output falls without the token: deleted if
    the model gives one answer for the sequence, blanked if it answers at each step. In a long input only the tokens
    nearest the output are left out, and the rest are NaN. `disagree` marks a token that one method finds important
    and the other finds idle or pulling the other way.
    """
    target = Target.of(model, as_reading(model, given, **options), step, output)
    x = target.x
    affordable = int(WORK / (x.shape[1] * sum(p.numel() for p in model.network.layers.parameters())))
    progress("Integrating gradients", 0.0)
    integrated, blank = _integrate(target, x, min(MOST_PIECES, affordable // 2))
    left_out = _leave_out(target, x, max(affordable, 24), progress)
    table = target.table(integrated=integrated, left_out=left_out, disagree=_disagree(integrated, left_out))
    table.attrs |= {"blank": blank, "gap": abs(target.value - blank - float(integrated.sum()))}
    return table


def _integrate(target: Target, x: Tensor, most: int) -> tuple[np.ndarray, float]:
    """The trapezoid rule. Pieces where it misses the output's true change are halved, since gates switch abruptly."""

    def sample(alphas: Tensor) -> tuple[Tensor, Tensor]:
        parts = []
        for part in alphas.split(_rows(x) // 4 or 1):
            values, slopes = input_slopes(target, part.to(x)[:, None, None] * x)
            parts.append((values, (slopes * x).sum(-1)))
        return torch.cat([values for values, _ in parts]), torch.cat([slopes for _, slopes in parts])

    alphas = torch.linspace(0, 1, FIRST_PIECES + 1, dtype=torch.float64)
    values, slopes = sample(alphas)  # (points,), (points, steps)
    while True:
        pieces = alphas.diff()[:, None] * (slopes[1:] + slopes[:-1]) / 2
        missed = (pieces.sum(1) - values.diff()).abs()
        if missed.sum() <= TOLERANCE * (values.max() - values.min()) + 1e-9 or len(pieces) >= max(most, 32):
            return pieces.sum(0).numpy(), float(values[0])
        worst = missed.topk(len(pieces) // 4).indices
        middles = (alphas[worst] + alphas[worst + 1]) / 2
        alphas, order = torch.cat([alphas, middles]).sort()
        values, slopes = (torch.cat(pair)[order] for pair in zip((values, slopes), sample(middles), strict=True))


@torch.no_grad()
def _leave_out(target: Target, x: Tensor, most: int, progress: Progress) -> np.ndarray:
    steps = torch.arange(x.shape[1])
    nearest = (steps - target.step).abs().argsort(stable=True)[:most]
    falls = np.full(len(steps), np.nan)
    for number, chosen in enumerate(batches := nearest.split(_rows(x))):
        progress("Leaving out each token", number / len(batches))
        stays = steps != chosen[:, None]
        if per_step(target.model) or len(steps) == 1:
            without = x * stays[..., None]
        else:
            without = x.expand(len(chosen), -1, -1)[stays].unflatten(0, (len(chosen), -1))
        falls[chosen.numpy()] = target.value - target.measure(without).numpy()
    return falls


def _rows(x: Tensor) -> int:
    return max(1, STEPS_PER_BATCH // x.shape[1])


def _disagree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each method is measured against its own largest score, unless even that is small beside the other's."""
    largest = np.nanmax(np.abs([first, second]), axis=1)
    a, b = np.array([first, second]) / np.maximum(largest, NOTABLE * largest.max() + 1e-9)[:, None]
    opposed = (a * b < 0) & (np.minimum(abs(a), abs(b)) >= NOTABLE / 5) & (np.maximum(abs(a), abs(b)) >= NOTABLE)
    return np.asarray(opposed | (np.abs(a - b) >= 1 - NOTABLE))
