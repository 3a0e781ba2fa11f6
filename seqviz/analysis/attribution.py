"""Which words, or which numbers, decided it? Two methods, since each can mislead alone."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.subjects import Analysable
from seqviz.analysis.target import Target
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError, unknown

FIRST_PIECES, MOST_PIECES = 16, 512  # of the path from the blank input to the real one
TOLERANCE = 0.002  # of the output's change along it
WORK = 2e10  # multiplications that each method may spend: under a second
FEWEST_LEFT_OUT = 24
NOTABLE = 0.25  # of a method's largest score: below this, a disagreement is not worth a note


def attribution(
    model: Analysable,
    inputs: Any,
    *,
    step: int | None = None,
    output: str | int | None = None,
    by: Literal["step", "feature", "both"] = "step",
    progress: Progress = quiet,
    **options: Any,
) -> pd.DataFrame:
    """How much each token raised one output.

    One row for each step: `step`, `token`, `integrated`, `left_out` and `disagree`. For numbers, `by="feature"` gives
    a row for each `feature` instead, and `by="both"` gives `integrated` for each step and feature.

    `integrated` is integrated gradients from a blank input of zero vectors. It sums to `attrs["value"]` less
    `attrs["blank"]`, to within `attrs["gap"]`. `left_out` is how far the output falls without the token: deleted if
    a seqviz model gives one answer for a text, and otherwise blanked. In a long input only the tokens nearest the
    output are left out, and the rest are NaN. `disagree` marks a token that one method finds important and the other
    finds idle or pulling the other way.
    """
    if by not in _TABLES:
        raise unknown("kind of attribution", by, _TABLES)
    target = Target.of(model, inputs, step, output, **options)
    if by != "step" and not target.subject.features:
        raise InputError(f"{target.subject.name} reads tokens, which have no features. Attribute it by step.")
    target = replace(target, batch=target.subject.keeping_scale(target.batch))
    x = target.x
    progress("Integrating gradients", 0.0)
    integrated, blank = _integrate(target, x)
    table = _TABLES[by](target, x, integrated, progress)
    table.attrs |= {"blank": blank, "gap": abs(target.value - blank - float(table["integrated"].sum()))}
    return table


def _integrate(target: Target, x: Tensor) -> tuple[Tensor, float]:
    """Each input value's part, (steps, width), and the output for the blank input.

    It is the trapezoid rule. Pieces where that misses the output's true change are halved, since gates switch abruptly.
    """

    def sample(alphas: Tensor) -> tuple[Tensor, Tensor]:
        values, slopes = [], []
        for part in alphas.split(target.subject.batch_rows(x.shape[1], grad=True)):
            value, gradient = target.slopes(part.to(x)[:, None, None] * x)
            values.append(value)
            slopes.append(gradient * x if target.subject.features else (gradient * x).sum(-1, keepdim=True))
        return torch.cat(values), torch.cat(slopes)

    most = min(MOST_PIECES, max(_affordable(target, x) // 2, 2 * FIRST_PIECES))
    alphas = torch.linspace(0, 1, FIRST_PIECES + 1, dtype=torch.float64)
    values, slopes = sample(alphas)  # (points,), (points, steps, width)
    while True:
        totals = slopes.sum((1, 2))
        missed = (alphas.diff() * (totals[1:] + totals[:-1]) / 2 - values.diff()).abs()
        if missed.sum() <= TOLERANCE * (values.max() - values.min()) + 1e-9 or len(missed) >= most:
            return torch.trapezoid(slopes, alphas, dim=0), float(values[0])
        worst = missed.topk(len(missed) // 2).indices
        middles = (alphas[worst] + alphas[worst + 1]) / 2
        new_values, new_slopes = sample(middles)
        alphas, order = torch.cat([alphas, middles]).sort()
        values, slopes = torch.cat([values, new_values])[order], torch.cat([slopes, new_slopes])[order]


def _by_step(target: Target, x: Tensor, integrated: Tensor, progress: Progress) -> pd.DataFrame:
    steps = torch.arange(x.shape[1])

    def without(chosen: Tensor) -> Tensor:
        stays = steps != chosen[:, None]
        if target.subject.deletes_tokens and len(steps) > 1:
            return x.expand(len(chosen), -1, -1)[stays].unflatten(0, (len(chosen), -1))
        return x * stays[..., None]

    distances = (steps[: target.steps] - target.step).abs()
    nearest = distances.argsort(stable=True)[: max(_affordable(target, x), FEWEST_LEFT_OUT)]
    left_out = np.full(len(steps), np.nan)
    left_out[nearest.numpy()] = _falls(target, nearest, without, progress)
    scores = integrated.sum(1).numpy()
    return target.table(integrated=scores, left_out=left_out, disagree=_disagree(scores, left_out))


def _by_feature(target: Target, x: Tensor, integrated: Tensor, progress: Progress) -> pd.DataFrame:
    names, members = _feature_groups(target)
    left_out = _falls(target, torch.arange(len(names)), lambda chosen: x * ~members[chosen, None], progress)
    scores = (members.double() @ integrated.sum(0)).numpy()
    columns = {"feature": names, "integrated": scores, "left_out": left_out, "disagree": _disagree(scores, left_out)}
    return target.label(pd.DataFrame(columns))


def _by_both(target: Target, x: Tensor, integrated: Tensor, progress: Progress) -> pd.DataFrame:
    names, members = _feature_groups(target)
    scores = integrated[: target.steps] @ members.double().T  # (steps, features)
    table = target.table().merge(pd.DataFrame({"feature": names}), how="cross")
    return target.label(table.assign(integrated=scores.flatten().numpy()))


_TABLES = {"step": _by_step, "feature": _by_feature, "both": _by_both}


def _feature_groups(target: Target) -> tuple[list[str], Tensor]:
    """The features' names, and which of a step's numbers belong to each: a category has one for each of its values."""
    groups, names = pd.factorize(np.array(target.subject.features, object))
    return list(names), torch.tensor(groups) == torch.arange(len(names))[:, None]


@torch.no_grad()
def _falls(target: Target, choices: Tensor, without: Callable[[Tensor], Tensor], progress: Progress) -> np.ndarray:
    falls, chunks = [], choices.split(target.subject.batch_rows(target.batch.inputs.shape[1]))
    for number, chosen in enumerate(chunks):
        progress("Leaving out each in turn", number / len(chunks))
        falls.append(target.value - target.measure(without(chosen)))
    return torch.cat(falls).numpy()


def _affordable(target: Target, x: Tensor) -> int:
    """How many times the input may be read."""
    return int(WORK / (x.shape[1] * max(target.subject.weight_count, 1)))


def _disagree(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Each method is measured against its own largest score, unless even that is small beside the other's."""
    largest = np.nanmax(np.abs([first, second]), axis=1)
    a, b = np.array([first, second]) / np.maximum(largest, NOTABLE * largest.max() + 1e-9)[:, None]
    smaller, larger = np.minimum(abs(a), abs(b)), np.maximum(abs(a), abs(b))
    opposed = (a * b < 0) & (smaller >= NOTABLE / 5) & (larger >= NOTABLE)
    return np.asarray(opposed | (np.abs(a - b) >= 1 - NOTABLE))
