"""What does this unit do? Where it fires in a corpus, how its gates behave, and where a pattern of states recurs."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import conv1d

from seqviz.analysis.passages import Data, Passages, excerpt
from seqviz.analysis.scanning import Place, States, states, strongest
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError, lookup
from seqviz.model import Model
from seqviz.tracing.edits import indices
from seqviz.tracing.trace import Trace

SHUT, OPEN = 0.1, 0.9  # a gate beyond these is saturated
MAX_SPAN = 40
SPARE = 8  # hits looked at for each one wanted


def contexts(
    model: Model,
    unit: int,
    data: Data = None,
    *,
    signal: str = "hidden",
    layer: int = -1,
    direction: str | None = None,
    count: int = 10,
    progress: Progress = quiet,
) -> pd.DataFrame:
    """The places in a corpus where a unit is highest and lowest, at most one of each in a passage.

    `count` rows for each `end` ("highest", "lowest"): `passage`, `step`, `value`, the `token`, the text `before` and
    `after` it, and the same stretch as `pieces` with the unit's `values`, in which the token is number `focus`.
    """
    passages, place = Passages.of(model, data), Place.of(model, layer, direction)
    names = {each.name: each for each in model.network.weights(*place).cell.signals}
    lookup(names, signal, "signal")
    best: dict[str, list[dict[str, Any]]] = {"highest": [], "lowest": []}
    for found in states(model, passages, [place], progress, f"Following unit {unit}", gates=signal != "hidden"):
        values = found.signals[signal][:, indices([unit], found.signals[signal].shape[1], "unit")[0]].numpy()
        for end, sign in (("highest", 1), ("lowest", -1)):
            rows = best[end] + [
                _hit(found, row, values) for row in strongest(sign * values, found.passage, SPARE * count)
            ]
            best[end] = _best(passages, rows, count, sign)
    return passages.label(pd.DataFrame([{"end": end} | _shown(passages, row) for end in best for row in best[end]]))


def _hit(found: States, row: int, values: np.ndarray) -> dict[str, Any]:
    same = found.passage == found.passage[row]
    where = {"passage": int(found.passage[row]), "step": int(found.step[row])}
    return where | {"value": float(values[row]), "first": int(found.step[same][0]), "values": values[same]}


def _best(passages: Passages, hits: list[dict[str, Any]], count: int, sign: int = 1) -> list[dict[str, Any]]:
    """The strongest hits. A place that passages share counts once, and so does a start that several have."""
    kept, seen = [], set[object]()
    for hit in sorted(hits, key=lambda hit: -sign * hit["value"]):
        passage, step = hit["passage"], hit["step"]
        marks = {passages.examples.starts[passage] + step, passages.inputs(passage)[: step + 1].tobytes()}
        if not marks & seen:
            kept.append(hit)
        seen |= marks
    return kept[:count]


def _shown(passages: Passages, hit: dict[str, Any], span: int = 1) -> dict[str, Any]:
    """A hit with the text around it, as far as its layer read."""
    first, values = hit["first"], hit["values"]
    around = excerpt(passages.pieces(hit["passage"])[first : first + len(values)], hit["step"] - first, span)
    start = hit["step"] - first - around["focus"]
    shown = values[start : start + len(around["pieces"])].tolist()
    return {key: hit[key] for key in ("passage", "step", "value")} | around | {"values": shown}


def saturation(
    model: Model, data: Data = None, *, layer: int = -1, direction: str | None = None, progress: Progress = quiet
) -> pd.DataFrame:
    """For each `gate` and `unit`, the share of tokens at which it is `shut` (under 0.1) and `open` (over 0.9)."""
    passages, place = Passages.of(model, data), Place.of(model, layer, direction)
    cell = model.network.weights(*place).cell
    gates = [signal.name for signal in cell.signals if signal.kind == "gate"]
    if not gates:
        raise InputError(f"{cell.title} cells have no gates to saturate. Choose a gated model.")
    counts: dict[str, Any] = defaultdict(int)
    tokens = 0
    for found in states(model, passages, [place], progress, "Counting saturated gates"):
        tokens += len(found.step)
        for gate in gates:
            counts[gate] += saturated(found.signals[gate])
    shares = {gate: pd.DataFrame(counts[gate].T.numpy() / tokens, columns=["shut", "open"]) for gate in gates}
    return passages.label(pd.concat(shares, names=["gate", "unit"]).reset_index())


def saturated(gate: Tensor) -> Tensor:
    """(2, units): how many of the (tokens, units) are shut, and how many open."""
    return torch.stack([(gate < SHUT).sum(0), (gate > OPEN).sum(0)])


def similar(
    model: Model,
    trace: Trace,
    start: int,
    stop: int,
    data: Data = None,
    *,
    layer: int = -1,
    direction: str | None = None,
    count: int = 10,
    progress: Progress = quiet,
) -> pd.DataFrame:
    """The spans of a corpus in which the hidden state does what it does in steps `start` to `stop` − 1 of `trace`.

    The columns are those of `contexts`. `value` is the cosine between the two runs of states, each measured from the
    usual state: 1 means that the same units are up and down at the same steps.
    """
    passages, place = Passages.of(model, data), Place.of(model, layer, direction)
    read, span = trace.at(*place), stop - start
    if not (read.start <= start < stop <= read.start + read.steps and span <= MAX_SPAN):
        last = read.start + read.steps - 1
        raise InputError(f"Choose a span of 1 to {MAX_SPAN} of the steps this layer reads, {read.start} to {last}.")
    sample = states(model, passages.sample(2_000), [place], quiet, "", gates=False)
    usual = torch.cat([found.signals["hidden"] for found in sample]).mean(0)
    wanted = torch.tensor(read.signals["hidden"][start - read.start : stop - read.start]).to(usual) - usual

    best: list[dict[str, Any]] = []
    for found in states(model, passages, [place], progress, "Looking for the same pattern", gates=False):
        hidden, spans = found.signals["hidden"] - usual, len(found.step) - span + 1
        if spans < 1:
            continue
        each = hidden @ wanted.T  # (tokens, span)
        agreement = torch.stack([each[at : at + spans, at] for at in range(span)]).sum(0)
        size = conv1d(hidden.square().sum(1)[None], usual.new_ones(1, 1, span))[0].sqrt()
        scores = np.full(len(found.step), -np.inf)
        whole = np.flatnonzero(found.passage[:spans] == found.passage[span - 1 :])
        scores[whole] = (agreement / (size * wanted.norm()).clamp(min=1e-12)).numpy()[whole]
        for row in strongest(scores, found.passage, SPARE * count):
            if np.isfinite(scores[row]):
                inside = (np.arange(len(scores)) >= row) & (np.arange(len(scores)) < row + span)
                best.append(_hit(found, row, np.where(inside, scores[row], 0)))
        best = _best(passages, best, count)
    if not best:
        raise InputError(f"No passage of {passages.name} has {span} steps. Choose a shorter span.")
    return passages.label(pd.DataFrame([_shown(passages, row, span) for row in best]))
