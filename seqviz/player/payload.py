"""Traces as the data that the browser draws."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from seqviz.charts import palette
from seqviz.errors import InputError
from seqviz.nets.anatomy import Signal
from seqviz.player import values, weights, wording
from seqviz.player.diagram import diagram
from seqviz.player.equations import PRECISIONS, ROUNDING, equations
from seqviz.player.outputs import readout_of
from seqviz.player.packing import Part, pack
from seqviz.player.prediction import prediction
from seqviz.tasks.reading import Readout
from seqviz.tracing.trace import Pass, Trace

MAX_VALUES = 20_000_000
INPUTS_SHOWN = 4
Limits = dict[tuple[str, str], float]


def packed(
    traces: Sequence[Trace], differences: Sequence[Trace] = (), steps: range | None = None, **options: Any
) -> bytes:
    """What `showPlayer` takes, with the values of all steps or only of `steps`. `player.js` lists the options."""
    size = count_values([*traces, *differences])
    if size > MAX_VALUES:
        raise InputError(f"That is {size:,} values to draw; the limit is {MAX_VALUES:,}. Use a shorter input.")
    data: dict[str, Any] = {**payload(traces, differences), "options": options}
    if steps is not None:
        for drawn in data["models"][0]["passes"]:
            drawn["values"] = {name: Part.of(grid, steps) for name, grid in drawn["values"].items()}
        data["part"] = True
    return pack(data)


def count_values(traces: Sequence[Trace]) -> int:
    return sum(signal.size for trace in traces for each in trace.passes for signal in each.signals.values())


@np.errstate(all="ignore")  # a diverged model is drawn with its infinities
def payload(traces: Sequence[Trace], differences: Sequence[Trace] = ()) -> dict[str, Any]:
    """One trace is drawn with its cell and equations; several, side by side under one cursor.

    Where there are `differences`, all are drawn in the first trace's order of units, so that rows can be compared.
    """
    places, labels = _timeline(traces)
    shared, readouts = _limits(traces), [readout_of(trace) for trace in traces]
    models = [
        _model(trace, readout, shared, detailed=len(traces) == 1) | style | {"places": place}
        for trace, readout, place, style in zip(traces, readouts, places, _styles(traces), strict=True)
    ]
    for trace in differences:
        model = _model(trace, trace.readout, _limits([trace]), detailed=False)
        models.append(model | {"difference": True, "places": places[0][: len(trace.tokens)]})
    if differences:
        _share_orders(models)
    colours = {"gate": palette.GATE, "positive": palette.POSITIVE, "negative": palette.NEGATIVE, "edit": palette.EDIT}
    return {
        "labels": labels,
        "models": models,
        "prediction": prediction(models[: len(traces)], readouts),
        "colours": colours,
        "series": palette.LINES,
        "precisions": PRECISIONS,
        "rounding": ROUNDING,
    }


def _limits(traces: Sequence[Trace]) -> Limits:
    """One colour scale for each signal, whichever model or layer it is in."""
    ends: Limits = {}
    for layer_pass in (layer_pass for trace in traces for layer_pass in trace.passes):
        for signal in layer_pass.cell.signals:
            end = values.scale_limit(signal, layer_pass.signals[signal.name])
            ends[signal.kind, signal.name] = max(end, ends.get((signal.kind, signal.name), 0))
    return ends


def _pass_label(trace: Trace, layer_pass: Pass) -> str:
    both_ways = sum(other.layer == layer_pass.layer for other in trace.passes) > 1
    return trace.layers[layer_pass.layer] + (" ←" if layer_pass.direction == "backward" else " →" if both_ways else "")


def _heatmap(trace: Trace, layer_pass: Pass, signal: Signal, ends: Limits) -> dict[str, Any]:
    """How a signal's heatmap is titled, scaled and marked."""
    recorded = layer_pass.signals[signal.name]
    matrix = values.is_matrix(recorded)
    named_gate = signal.kind == "gate" and bool(signal.formula) and signal.range == (0, 1) and not matrix
    return {
        "name": signal.name,
        "title": signal.name + (" gate" if named_gate else ""),
        "symbol": "" if signal.symbol == signal.name else signal.symbol,
        "kind": signal.kind,
        "meaning": values.summary_name(signal) if matrix else signal.meaning,
        "limit": ends[signal.kind, signal.name],
        "signed": signal.range[0] < 0 and not (matrix and signal.kind == "state"),  # a root mean square is not
        "summary": values.grid(values.heatmap_values(signal, recorded)) if matrix else None,
        "across": values.runs_across(layer_pass, signal),
        "marks": values.marks(trace, layer_pass, signal.name),
        "edits": [
            {"steps": _indices(edit.steps), "units": _indices(edit.units)}
            for edit in values.edits_of(trace, layer_pass, signal.name)
        ],
    }


def _styles(traces: Sequence[Trace]) -> list[dict[str, Any]]:
    """Each model's line: its cell's colour, dashed if another model has that cell."""
    styles, seen = [], Counter[str]()
    for trace in traces:
        colour = palette.cell_colour(trace.passes[-1].cell.name)
        styles.append({"colour": colour, "dash": palette.DASHES[seen[colour] % len(palette.DASHES)]})
        seen[colour] += 1
    return styles


def _timeline(traces: Sequence[Trace]) -> tuple[list[list[int]], list[str]]:
    """Each model's steps as places on one shared timeline, and a label for each place."""
    keys = []
    for trace in traces:
        ends = np.asarray(trace.positions or range(len(trace.tokens)))
        repeat = np.arange(len(ends)) - np.searchsorted(ends, ends)  # steps may end at the same position
        keys.append(list(zip(ends.tolist(), repeat.tolist(), strict=True)))
    place = {key: index for index, key in enumerate(sorted({key for row in keys for key in row}))}
    places = [[place[key] for key in row] for row in keys]
    by_step = all(trace.positions is None for trace in traces)  # then the inputs themselves may differ
    labels = [""] * len(place)
    for trace, row in sorted(zip(traces, places, strict=True), key=lambda pair: len(pair[1])):  # the finest cut wins
        for step, (token, index) in enumerate(zip(wording.shown_tokens(trace), row, strict=True)):
            written = trace.given is not None and step >= trace.given  # models may each write something else here
            labels[index] = "·" if (written or by_step) and labels[index] not in ("", token) else token
    return places, labels


def _model(trace: Trace, readout: Readout | None, ends: Limits, *, detailed: bool) -> dict[str, Any]:
    model: dict[str, Any] = {
        "name": trace.name,
        "tokens": wording.shown_tokens(trace),
        "counted": wording.is_counted(trace),
        "ids": trace.ids,
        "unknown": trace.unknown,
        "given": trace.given,
        "readout": readout and _readout(readout),
        "notes": trace.notes,
        "edits": [wording.describe_edit(trace, edit) for edit in trace.edits],
        "channels": _channels(trace),
        "attention": None if trace.attention is None else values.grid(trace.attention),
        "passes": [_pass(trace, layer_pass, ends) for layer_pass in trace.passes],
    }
    if detailed:
        for drawn, layer_pass in zip(model["passes"], trace.passes, strict=True):
            _add_cell(drawn, layer_pass)
    return model


def _channels(trace: Trace) -> list[dict[str, Any]]:
    """None where the tokens already spell out the only one."""
    spelled = [
        [f"{value:g}" for value in each.tolist()] for each in trace.channels.values() if len(trace.channels) == 1
    ]
    if spelled == [trace.tokens] and not wording.is_counted(trace):
        return []
    return [{"name": name, "values": values.grid(each)} for name, each in trace.channels.items()]


def _readout(readout: Readout) -> dict[str, Any]:
    choices = [
        [(label, round(float(chance), 4)) for label, chance in step if math.isfinite(chance)]
        for step in readout.choices
    ]
    words = {name: getattr(readout, name) for name in ("tint_key", "verdicts", "captions", "marks", "summary")}
    return words | {"tint": np.asarray(readout.tint), "choices": choices}


def _pass(trace: Trace, layer_pass: Pass, ends: Limits) -> dict[str, Any]:
    cell = layer_pass.cell
    return {
        "layer": layer_pass.layer,
        "direction": layer_pass.direction,
        "label": _pass_label(trace, layer_pass),
        "cell": cell.title if cell.title.lower().endswith("cell") else f"{cell.title} cell",
        "output": cell.output,
        "start": layer_pass.start,
        "steps": layer_pass.steps,
        "resets": [layer_pass.start + int(step) for step in layer_pass.resets],
        "unit": values.liveliest(layer_pass),
        "signals": [_heatmap(trace, layer_pass, signal, ends) for signal in cell.signals],
        "values": values.signal_grids(layer_pass),
        "orders": {name: order.tolist() for name, order in values.unit_orders(layer_pass).items()},
    }


def _add_cell(drawn: dict[str, Any], layer_pass: Pass) -> None:
    """What the enlarged cell needs. The browser works out a state's previous values, unless a loop changed them."""
    first = 0 if layer_pass.direction == "forward" else -1
    for name in layer_pass.cell.states:
        previous = values.grid(layer_pass.previous(name))
        drawn["values"] |= (
            {f"{name}.prev": previous} if name in layer_pass.received else {f"{name}.first": previous[[first]]}
        )
    drawn["values"] |= values.term_grids(layer_pass) | weights.factors(layer_pass)
    inputs = None if layer_pass.inputs is None else layer_pass.inputs.reshape(len(layer_pass.inputs), -1)
    drawn |= {
        "inputs": None
        if inputs is None
        else {"first": values.grid(inputs[:, :INPUTS_SHOWN]), "width": inputs.shape[1]},
        "diagram": diagram(layer_pass),
        "equations": [asdict(equation) for equation in equations(layer_pass, products=True)],
        "story": wording.story(layer_pass),
        "weights": weights.tables(layer_pass),
    }


def _share_orders(models: list[dict[str, Any]]) -> None:
    first = {(each["layer"], each["direction"]): each["orders"] for each in models[0]["passes"]}
    for drawn in (drawn for model in models[1:] for drawn in model["passes"]):
        orders = first.get((drawn["layer"], drawn["direction"]))
        if orders and len(orders["number"]) == len(drawn["orders"]["number"]):
            drawn["orders"] = orders


def _indices(chosen: Sequence[int] | None) -> list[int] | None:
    return None if chosen is None else list(np.ravel(chosen).tolist())
