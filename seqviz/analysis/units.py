"""What does this unit do? Where it fires in a corpus, how its gates behave, and where a pattern of states recurs."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import conv1d

from seqviz.analysis.passages import Data, Passages, excerpt, numbered_pieces
from seqviz.analysis.scanning import States, states, strongest
from seqviz.analysis.subject import by_unit
from seqviz.analysis.subjects import Analysable
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError
from seqviz.nets.anatomy import CellSpec
from seqviz.tracing.edits import indices
from seqviz.tracing.trace import Trace

SHUT, OPEN = 0.1, 0.9  # a gate beyond these is saturated
MAX_SPAN = 40
SPARE = 8  # hits looked at for each one wanted


def contexts(
    model: Analysable,
    unit: int,
    data: Data = None,
    *,
    signal: str | None = None,
    layer: int = -1,
    direction: str | None = None,
    count: int = 10,
    progress: Progress = quiet,
    **options: Any,
) -> pd.DataFrame:
    """The places in a corpus where a unit is highest and lowest, at most one of each in a passage.

    `count` rows for each `end` ("highest", "lowest"): `passage`, `step`, `value`, the `token`, the text `before` and
    `after` it, and the same stretch as `pieces` with the unit's `values`, in which the token is number `focus`.
    The `signal` is the cell's output unless another is named. A unit of a matrix is the mean of a row.
    """
    passages = Passages.of(model, data, **options)
    place = passages.subject.place(layer, direction)
    cell = passages.subject.cells[place]
    signal = cell.signal(signal or cell.output).name
    best: dict[str, list[dict[str, Any]]] = {"highest": [], "lowest": []}
    for seen in states(passages, [place], progress, f"Following unit {unit}", gates=signal != cell.output):
        units = by_unit(seen.signals[signal])
        values = units[:, indices([unit], units.shape[1], "unit")[0]].numpy()
        for end, sign in (("highest", 1), ("lowest", -1)):
            hits = [_hit(seen, row, values) for row in strongest(sign * values, seen.passage, SPARE * count)]
            best[end] = _best(passages, best[end] + hits, count, sign)
    return passages.label(pd.DataFrame([{"end": end} | _shown(passages, row) for end in best for row in best[end]]))


def _hit(seen: States, row: int, values: np.ndarray) -> dict[str, Any]:
    same = seen.passage == seen.passage[row]
    where = {"passage": int(seen.passage[row]), "step": int(seen.step[row])}
    return where | {"value": float(values[row]), "first": int(seen.step[same][0]), "values": values[same]}


def _best(passages: Passages, hits: list[dict[str, Any]], count: int, sign: int = 1) -> list[dict[str, Any]]:
    """The strongest hits. A place that passages share counts once, and so does a start that several have."""
    kept, taken = [], set[object]()
    for hit in sorted(hits, key=lambda hit: -sign * hit["value"]):
        passage, step = hit["passage"], hit["step"]
        marks = {passages.examples.starts[passage] + step, passages.inputs(passage)[: step + 1].tobytes()}
        if not marks & taken:
            kept.append(hit)
        taken |= marks
    return kept[:count]


def _shown(passages: Passages, hit: dict[str, Any], span: int = 1) -> dict[str, Any]:
    """A hit with the text around it, as far as its layer read."""
    first, values = hit["first"], hit["values"]
    pieces = passages.pieces(hit["passage"])
    pieces += numbered_pieces([str(at) for at in range(first + len(values))])[
        len(pieces) :
    ]  # such as the steps of a module's decoder
    around = excerpt(pieces[first : first + len(values)], hit["step"] - first, span)
    start = hit["step"] - first - around["focus"]
    shown = values[start : start + len(around["pieces"])].tolist()
    return {key: hit[key] for key in ("passage", "step", "value")} | around | {"values": shown}


def saturation(
    model: Analysable,
    data: Data = None,
    *,
    layer: int = -1,
    direction: str | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> pd.DataFrame:
    """For each `gate` from 0 to 1 and each `unit`, the share of tokens at which it is `shut` and `open`."""
    passages = Passages.of(model, data, **options)
    place = passages.subject.place(layer, direction)
    cell = passages.subject.cells[place]
    if not (gates := bounded_gates(cell)):
        raise InputError(f"{cell.title} cells have no gates to saturate. Choose a gated model.")
    counts: dict[str, Any] = defaultdict(int)
    tokens = 0
    for seen in states(passages, [place], progress, "Counting saturated gates"):
        tokens += len(seen.step)
        for gate in gates:
            counts[gate] += saturated(seen.signals[gate])
    shares = {gate: pd.DataFrame(counts[gate].T.numpy() / tokens, columns=["shut", "open"]) for gate in gates}
    return passages.label(pd.concat(shares, names=["gate", "unit"]).reset_index())


def bounded_gates(cell: CellSpec) -> list[str]:
    """The gates that can saturate at both ends."""
    return [signal.name for signal in cell.signals if signal.kind == "gate" and signal.range == (0, 1)]


def saturated(gate: Tensor) -> Tensor:
    """(2, units): at how many of the tokens each unit is shut, and at how many open."""
    return torch.stack([by_unit(beyond.float()).sum(0).double() for beyond in (gate < SHUT, gate > OPEN)])


def similar(
    model: Analysable,
    trace: Trace,
    start: int,
    stop: int,
    data: Data = None,
    *,
    layer: int = -1,
    direction: str | None = None,
    count: int = 10,
    progress: Progress = quiet,
    **options: Any,
) -> pd.DataFrame:
    """The spans of a corpus in which the hidden state does what it does in steps `start` to `stop` − 1 of `trace`.

    The columns are those of `contexts`. `value` is the cosine between the two runs of states, each measured from the
    usual state: 1 means that the same units are up and down at the same steps.
    """
    passages = Passages.of(model, data, **options)
    place = passages.subject.place(layer, direction)
    read, span = trace.at(*place), stop - start
    if not (read.start <= start < stop <= read.start + read.steps and span <= MAX_SPAN):
        last = read.start + read.steps - 1
        raise InputError(f"Choose a span of 1 to {MAX_SPAN} of the steps this layer reads, {read.start} to {last}.")
    sample = states(passages.sample(2_000), [place], quiet, "", gates=False)
    usual = torch.cat([seen.output for seen in sample]).mean(0)
    pattern = read.signals[read.cell.output][start - read.start : stop - read.start]
    wanted = torch.tensor(pattern).reshape(span, -1).to(usual) - usual

    best: list[dict[str, Any]] = []
    for seen in states(passages, [place], progress, "Looking for the same pattern", gates=False):
        hidden, spans = seen.output - usual, len(seen.step) - span + 1
        if spans < 1:
            continue
        each = hidden @ wanted.T  # (tokens, span)
        agreement = torch.stack([each[at : at + spans, at] for at in range(span)]).sum(0)
        size = conv1d(hidden.square().sum(1)[None], usual.new_ones(1, 1, span))[0].sqrt()
        scores = np.full(len(seen.step), -np.inf)
        whole = np.flatnonzero(seen.passage[:spans] == seen.passage[span - 1 :])
        scores[whole] = (agreement / (size * wanted.norm()).clamp(min=1e-12)).numpy()[whole]
        for row in strongest(scores, seen.passage, SPARE * count):
            if np.isfinite(scores[row]):
                inside = (np.arange(len(scores)) >= row) & (np.arange(len(scores)) < row + span)
                best.append(_hit(seen, row, np.where(inside, scores[row], 0)))
        best = _best(passages, best, count)
    if not best:
        raise InputError(f"No passage of {passages.name} has {span} steps. Choose a shorter span.")
    return passages.label(pd.DataFrame([_shown(passages, row, span) for row in best]))
