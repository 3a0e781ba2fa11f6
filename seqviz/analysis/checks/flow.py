"""Where the gradient of the answer goes, on its way back through the input."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from seqviz.analysis.checks.finding import LAST_STEP, RECURRENT_LAYER, Finding, with_line
from seqviz.analysis.gradients import gradient_table
from seqviz.analysis.passages import Passages
from seqviz.analysis.subject import Subject
from seqviz.analysis.target import Target
from seqviz.data.corpus import Progress
from seqviz.errors import InputError
from seqviz.tracing.trace import Place

PASSAGES = 5
VANISHED = 1e-12  # of the largest gradient: far below what float32 can add to it
VANISHED_SHARE = 0.1  # of the steps
NEAR = 20  # steps before an answer that is due at each step, which is not expected to look further
EXPLODED, LARGE = 100.0, 10.0  # times the gradient where the layer ended, and in itself
EXPLODING, FOLLOWING = "Exploding gradient", "Following gradients back"
SCALE_DOWN = "Scale the recurrent weights down or start them orthogonal, use a gated cell, and clip the gradient."
LARGE_WEIGHTS = (r"init\.|\.(mul|fill|normal|uniform)_\(", r"randn\(", RECURRENT_LAYER)


def gradient_flow(passages: Passages, progress: Progress) -> Iterator[Finding]:
    subject, few, tables = passages.subject, passages.few(PASSAGES), []
    progress(FOLLOWING, 0.0)
    try:
        targets = [Target.of(subject, few.reading(row)) for row in range(len(few))]
        for target, layers in zip(targets, subject.state_gradients([each.answer for each in targets]), strict=True):
            tables.append(_by_place(gradient_table(target, layers)).loc[max(each.last_reset for each in layers) :])
            progress(FOLLOWING, len(tables) / len(few))
    except InputError:  # it overflows, has no recurrence or cannot be differentiated
        return
    tables = [table for table in tables if len(table) > 2 and table.fillna(1).to_numpy().any()]
    if tables:
        yield from _read_too_early(subject, tables)
        exploding = _exploding(subject, tables)
        if not exploding.flagged:  # beside a gradient that has exploded, any other has vanished
            yield _vanishing(subject, tables)
        yield exploding
    elif subject.cells:
        yield from _exploding_state(passages)


def _by_place(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each step, and a column for each layer and direction: the largest of its states' gradients."""
    table = table.assign(gradient=table["gradient"].fillna(np.inf))
    sizes = table.pivot_table("gradient", "step", ["layer", "direction"], "max", fill_value=0.0)
    reached = np.flatnonzero(sizes.to_numpy().any(1))  # what follows the last step that is reached is padding
    return sizes.iloc[: reached[-1] + 1] if len(reached) else sizes


def _read_too_early(subject: Subject, tables: list[pd.DataFrame]) -> Iterator[Finding]:
    if subject.per_step or not any(place.direction == "backward" for place in subject.cells):
        return
    check = "Backward half reads one token"
    for place in subject.cells:
        if all(_reaches_only_its_start(table, place) for table in tables):
            end = "last" if place.direction == "backward" else "first"
            evidence = (
                f"The answer reads {subject.place_name(place)} only at the {end} step, where it has seen one token: "
                "its state at every other step has no effect."
            )
            remedy = (
                "Take each direction where it has finished: torch.cat([h_n[-2], h_n[-1]], -1), or the forward half "
                "of the last step with the backward half of the first."
            )
            yield Finding(
                check, True, evidence, with_line(remedy, subject, LAST_STEP, r"gather\(|arange\(|:, *0\]"), *place
            )
            return
    yield Finding(check, False, "Each direction reaches the answer after it has read more than one token.", "")


def _reaches_only_its_start(table: pd.DataFrame, place: Place) -> bool:
    reached = np.flatnonzero(table[tuple(place)])
    if place.direction == "forward":
        return reached.tolist() == [0]
    forward = table.loc[:, table.columns.get_level_values("direction") == "forward"].to_numpy().any(1)
    last_token = np.flatnonzero(forward)[-1] if forward.any() else len(table) - 1  # it may have read padding first
    return bool(len(reached)) and 0 < last_token == reached[0]


def _vanishing(subject: Subject, tables: list[pd.DataFrame]) -> Finding:
    shares, lengths, smallest = [], [], []
    for table in tables:
        sizes = table.max(axis=1).to_numpy()[-NEAR if subject.per_step else 0 :]
        with np.errstate(invalid="ignore"):
            relative = np.nan_to_num(sizes / sizes.max(), nan=1.0) if np.isfinite(sizes).all() else np.ones(len(sizes))
        shares.append(np.mean(relative < VANISHED))
        lengths.append(len(sizes))
        smallest.append(relative.min())
    typical = int(np.argsort(shares, kind="stable")[len(shares) // 2])
    flagged, length = bool(shares[typical] >= VANISHED_SHARE), lengths[typical]
    if flagged:
        lost = round(shares[typical] * length)
        evidence = f"At {lost} of {length} steps the answer's gradient is under {VANISHED:g} of its largest."
    else:
        evidence = f"Over {length} steps the answer's gradient falls to {smallest[typical]:.1g} of its largest."
    remedy = (
        "It cannot learn from those steps. Do not detach the state inside a sequence; use a gated cell whose forget "
        "gate's bias starts high, or orthogonal recurrent weights; or pool over the steps."
    )
    lines = (r"\.detach\(\)|\.data\b", r"init\.|\.(mul|fill|normal|uniform)_\(", RECURRENT_LAYER, r"tanh|sigmoid")
    return Finding("Vanishing gradient", flagged, evidence, with_line(remedy, subject, *lines) if flagged else remedy)


def _exploding(subject: Subject, tables: list[pd.DataFrame]) -> Finding:
    worst = [max((_growth(table[place], Place(*place)) for place in table), key=_severity) for table in tables]
    times, size, steps, place = sorted(worst, key=_severity)[len(worst) // 2]
    if not (times >= EXPLODED and size >= LARGE):
        evidence = f"On its way back the answer's gradient is never larger than {size:.2g}."
        return Finding(EXPLODING, False, evidence, SCALE_DOWN)
    growth = f"grows {times:.3g}-fold, to {size:.2g}," if np.isfinite(size) else "becomes infinite or NaN"
    evidence = f"In {subject.place_name(place)} the answer's gradient {growth} over {steps} steps back."
    return Finding(EXPLODING, True, evidence, with_line(SCALE_DOWN, subject, *LARGE_WEIGHTS), *place)


@torch.no_grad()
def _exploding_state(passages: Passages) -> Iterator[Finding]:
    """A state that has exploded pins a final sigmoid or softmax, which then lets no gradient through to be measured."""
    subject = passages.subject
    for layer in subject.signals(passages.probe(), list(subject.cells)):
        row = int(layer.lengths.argmax())
        states = layer.values[subject.cells[layer.place].output][row, : int(layer.lengths[row])]
        sizes = states.reshape(len(states), -1).abs().amax(1)
        first, last = sizes[[0, -1] if layer.place.direction == "forward" else [-1, 0]].tolist()
        if last > EXPLODED**2 * max(first, 1):
            evidence = (
                f"The state of {subject.place_name(layer.place)} grows from {first:.2g} to {last:.2g} over "
                f"{len(sizes)} steps, which pins the answer. The gradient before that last function grows with it."
            )
            yield Finding(EXPLODING, True, evidence, with_line(SCALE_DOWN, subject, *LARGE_WEIGHTS), *layer.place)
            return


def _growth(sizes: pd.Series, place: Place) -> tuple[float, float, int, Place]:
    """From the last state that the answer reads, back to the largest: by what factor, to what, in how many steps."""
    back = np.trim_zeros(sizes.to_numpy()[:: -1 if place.direction == "forward" else 1], "f")
    if not len(back):
        return 0.0, 0.0, 0, place
    peak = int(back.argmax())
    return float(back[peak] / back[0]) if np.isfinite(back[peak]) else np.inf, float(back[peak]), peak, place


def _severity(growth: tuple[float, float, int, Place]) -> tuple[bool, float]:
    times, size = growth[:2]
    return times >= EXPLODED and size >= LARGE, size
