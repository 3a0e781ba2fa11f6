"""Traces as the data that the browser draws."""

import base64
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from seqviz.charts import palette, stepping
from seqviz.charts.figure import scale_limit
from seqviz.errors import InputError
from seqviz.nets.cells import CELLS
from seqviz.player.diagram import diagram
from seqviz.player.wording import equations, story
from seqviz.tasks.reading import Readout
from seqviz.tracing.trace import Pass, Trace

MAX_VALUES = 20_000_000
INPUTS_SHOWN = 4


def payload(traces: Sequence[Trace]) -> dict[str, Any]:
    """One trace is drawn with its cell and equations; several, side by side under one cursor."""
    size = sum(values.size for trace in traces for found in trace.passes for values in found.signals.values())
    if size > MAX_VALUES:
        raise InputError(f"That is {size:,} values to draw; the limit is {MAX_VALUES:,}. Use a shorter input.")
    places, labels = _timeline(traces)
    limits, seen = _limits(traces), Counter[str]()
    models = []
    for trace, place in zip(traces, places, strict=True):
        cell = trace.passes[-1].cell.name
        models.append(
            {
                "name": trace.name,
                "colour": palette.cell_colour(cell) if cell in CELLS else palette.MUTED,
                "dash": palette.DASHES[seen[cell] % len(palette.DASHES)],
                "tokens": trace.tokens,
                "ids": trace.ids,
                "unknown": trace.unknown,
                "given": trace.given,
                "places": place.tolist(),
                "readout": trace.readout and _readout(trace.readout),
                "passes": [_pass(trace, found, limits, detailed=len(traces) == 1) for found in trace.passes],
            }
        )
        seen[cell] += 1
    return {"labels": labels, "models": models, **_constants()}


@cache
def _constants() -> dict[str, Any]:
    colours = {"gate": palette.GATE, "positive": palette.POSITIVE, "negative": palette.NEGATIVE}
    return {
        "specs": {"heatmap": stepping.heatmap(), "lines": stepping.lines()},
        "colours": colours,
        "series": palette.SERIES,
    }


def _timeline(traces: Sequence[Trace]) -> tuple[list[np.ndarray], list[str]]:
    """Each model's steps as places on one shared timeline, and a label for each place."""
    keys = []
    for trace in traces:
        ends = np.asarray(trace.positions or range(len(trace.tokens)))
        repeat = np.arange(len(ends)) - np.searchsorted(ends, ends)  # steps may end at the same position
        keys.append(list(zip(ends.tolist(), repeat.tolist(), strict=True)))
    place = {key: index for index, key in enumerate(sorted({key for row in keys for key in row}))}
    places = [np.array([place[key] for key in row]) for row in keys]
    labels = [""] * len(place)
    for trace, row in sorted(zip(traces, places, strict=True), key=lambda pair: len(pair[1])):  # the finest cut wins
        for step, (token, index) in enumerate(zip(trace.tokens, row, strict=True)):
            written = trace.given is not None and step >= trace.given  # models may each write something else here
            labels[index] = "·" if written and labels[index] not in ("", token) else token
    return places, labels


def _limits(traces: Sequence[Trace]) -> dict[str, int]:
    """One colour scale for each signal, whichever model or layer it is in."""
    limits: dict[str, int] = {}
    for found in (found for trace in traces for found in trace.passes):
        for name, values in found.signals.items():
            limits[name] = max(scale_limit(values), limits.get(name, 1))
    return limits


def _readout(readout: Readout) -> dict[str, Any]:
    curves = [{"name": name, "values": _pack(values)} for name, values in readout.curves.items()]
    choices = [
        [(label, round(float(chance), 4)) for label, chance in step if math.isfinite(chance)]
        for step in readout.choices
    ]
    return vars(readout) | {"curves": curves, "tint": _pack(readout.tint), "choices": choices}


def _pass(trace: Trace, found: Pass, limits: dict[str, int], *, detailed: bool) -> dict[str, Any]:
    cell, both_ways = found.cell, sum(other.layer == found.layer for other in trace.passes) > 1
    backward = found.direction == "backward"
    signals = [
        {name: getattr(signal, name) for name in ("name", "symbol", "kind", "meaning")}
        | {"limit": limits[signal.name], "values": _pack(found.signals[signal.name])}
        for signal in cell.signals
    ]
    drawn = {
        "layer": found.layer,
        "direction": found.direction,
        "label": trace.layers[found.layer] + (" ←" if backward else " →" if both_ways else ""),
        "cell": cell.title,
        "start": found.start,
        "steps": found.steps,
        "unit": _liveliest(found),
        "signals": signals,
        "orders": {name: order.tolist() for name, order in unit_orders(found).items()},
    }
    if not detailed:
        return drawn
    assert found.inputs is not None
    terms = {name: _pack(values, exact=len(values) == 1) for name, values in found.terms.items()}
    return drawn | {
        "terms": terms,
        "initial": {name: _pack(values) for name, values in found.initial.items()},
        "inputs": _pack(found.inputs[:, :INPUTS_SHOWN]),
        "inputWidth": found.inputs.shape[1],
        "diagram": diagram(found),
        "equations": equations(found),
        "story": story(trace, found),
    }


def _liveliest(found: Pass) -> int:
    """The unit to follow until one is clicked: the one that does most to what comes after, on this input."""
    swing = np.nan_to_num(np.abs(found.signals["hidden"] - found.previous("hidden")).max(0))
    return int(np.argmax(swing if found.influence is None else swing * np.abs(found.influence)))


def unit_orders(found: Pass) -> dict[str, np.ndarray]:
    """Ways to order the units from top to bottom, the default first."""
    hidden = np.nan_to_num(found.signals["hidden"])
    orders = {} if found.influence is None else {"influence": np.argsort(-found.influence, kind="stable")}
    return orders | {
        "peak step": np.argsort(np.abs(hidden).argmax(0), kind="stable"),
        "mean value": np.argsort(-hidden.mean(0), kind="stable"),
        "number": np.arange(hidden.shape[1]),
    }


def _pack(values: np.ndarray, *, exact: bool = True) -> dict[str, Any]:
    """Float32 as it is; or, for a term that is only ever printed to two decimals, thousandths in half the space."""
    small = not exact and np.abs(values).max() < 32
    stored = np.rint(values * 1000).astype("<i2") if small else np.asarray(values, "<f4")
    return {
        "width": values.shape[-1],
        "thousandths": bool(small),
        "base64": base64.b64encode(stored.tobytes()).decode(),
    }
