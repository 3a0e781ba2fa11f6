"""What if? Edits to try, and what they changed. `seqviz.trace(model, inputs, edits=...)` applies them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqviz.errors import InputError
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.trace import Pass, Trace

ABSENT = -1  # in place of a step that only the other trace has


def silence(
    trace: Trace,
    units: Sequence[int] | None = None,
    *,
    steps: Sequence[int] | None = None,
    layer: int = -1,
    direction: str | None = None,
) -> list[Clamp]:
    """The edits that hold some units at zero, in the cell's output and every state that it hands on."""
    layer_pass = trace.at(layer, direction)
    names = _having_units(layer_pass, [*layer_pass.cell.states, layer_pass.cell.output], units)
    return [Clamp(name, 0.0, units, steps, layer_pass.layer, layer_pass.direction) for name in names]


def patch(
    donor: Trace,
    source: int,
    units: Sequence[int] | None = None,
    *,
    steps: Sequence[int] | None = None,
    layer: int = -1,
    direction: str | None = None,
) -> list[Clamp]:
    """The edits that put in, at `steps`, the state that the same model had at step `source` of another input."""
    layer_pass = donor.at(layer, direction)
    read = indices([source], len(donor.tokens), "step")[0] - layer_pass.start
    if not 0 <= read < layer_pass.steps:
        raise InputError(f"This layer does not read step {source} of the other input. Choose one that it reads.")
    edits = []
    for name in _having_units(layer_pass, layer_pass.cell.states, units):
        state = layer_pass.signals[name][read]
        value = state if units is None else state[indices(units, len(state), "unit")]
        edits.append(Clamp(name, value, units, steps, layer_pass.layer, layer_pass.direction))
    return edits


def unit_count(layer_pass: Pass) -> int:
    """Of its widest state."""
    return max(_width(layer_pass, name) for name in layer_pass.cell.states)


def _width(layer_pass: Pass, signal: str) -> int:
    return len(np.atleast_1d(layer_pass.signals[signal][0]))


def _having_units(layer_pass: Pass, names: Sequence[str], units: Sequence[int] | None) -> list[str]:
    """The signals in which `units` mean what they do in the state. Not so after a projection, which mixes them."""
    count = unit_count(layer_pass)

    def has_units(name: str) -> bool:
        return _width(layer_pass, name) == count and layer_pass.cell.signal(name).axes[:1] != ("modes",)

    return [name for name in dict.fromkeys(names) if units is None or has_units(name)]


def swap(trace: Trace, text: str, step: int, replacement: str) -> str:
    """`text`, which `trace` read, with the token at `step` replaced."""
    token = trace.tokens[indices([step], len(trace.tokens), "step")[0]]
    if step not in typed_steps(trace, text):
        raise InputError(f"{token!r} at step {step} is not part of the text that was typed. Choose a token that is.")
    end = (trace.positions or [])[step]
    start = end - len(token)
    joined = replacement[:1].isalnum() and text[:start][-1:].isalnum() and token[1:2] in ("'", "’")
    return text[:start] + " " * joined + replacement + text[end:]  # "isn't" becomes "is very", not "isvery"


def typed_steps(trace: Trace, text: str) -> list[int]:
    """The steps whose token stands in `text`, as against those that the model or the task added."""
    places = zip(trace.tokens[: trace.given], trace.positions or [], strict=False)
    return [step for step, (token, end) in enumerate(places) if end <= len(text) and text.endswith(token, 0, end)]


def align(before: Trace, after: Trace) -> tuple[np.ndarray, np.ndarray]:
    """The steps of two traces on one timeline, on which the tokens on both sides of a swap stay together.

    What was swapped lines up at its end, and what the model wrote at its start.
    """
    old, new = before.tokens[: before.given], after.tokens[: after.given]
    shortest = min(len(old), len(new))
    shared = next((step for step in range(shortest) if old[step] != new[step]), shortest)
    typed = max(len(old), len(new))
    total = typed + max(len(before.tokens) - len(old), len(after.tokens) - len(new))

    def placed(trace: Trace, typed_count: int) -> np.ndarray:
        steps = np.insert(np.arange(len(trace.tokens)), shared, np.full(typed - typed_count, ABSENT))
        return np.pad(steps, (0, total - len(steps)), constant_values=ABSENT)

    return placed(before, len(old)), placed(after, len(new))


def changes(
    before: Trace, after: Trace, *, units: Sequence[int] | None = None, layer: int = -1, direction: str | None = None
) -> pd.DataFrame:
    """Each signal in two traces: `signal`, `step`, `before`, `after` and `moved`, the mean distance between the two.

    Over several values, `before` and `after` are mean sizes, since signs would cancel; `attrs["single"]` names the
    signals that have just one. `step` counts the timeline of `align`. Where a trace has no such step there is NaN.
    """
    passes, timeline = (before.at(layer, direction), after.at(layer, direction)), align(before, after)
    of_units = _having_units(passes[0], list(passes[0].signals), units)
    parts, single = [], []
    for name in passes[0].signals:
        chosen = indices(units, unit_count(passes[0]), "unit") if units is not None and name in of_units else None
        old, new = (_on_timeline(each, name, chosen, steps) for each, steps in zip(passes, timeline, strict=True))
        moved = (old - new).abs().mean(axis=1)
        if old.shape[1] == 1:
            single.append(name)
        else:
            old, new = old.abs(), new.abs()
        part = pd.DataFrame({"signal": name, "before": old.mean(axis=1), "after": new.mean(axis=1), "moved": moved})
        parts.append(part.rename_axis("step").reset_index())
    table = pd.concat(parts, ignore_index=True)[["signal", "step", "before", "after", "moved"]]
    table.attrs["single"] = single
    return table


def _on_timeline(layer_pass: Pass, signal: str, units: list[int] | None, steps: np.ndarray) -> pd.DataFrame:
    values = layer_pass.signals[signal] if units is None else layer_pass.signals[signal][:, units]
    places = np.flatnonzero(steps != ABSENT)[layer_pass.start :][: len(values)]
    return pd.DataFrame(values.reshape(len(values), -1), places)


def prediction_changes(before: Trace, after: Trace) -> pd.DataFrame:
    """The task's main curve in two traces, on the timeline of `align`.

    Columns: `step`, `before`, `after`, the verdicts `said` and `says`, and the tokens that it `read` and `reads`.
    """
    if before.readout is None or after.readout is None:
        raise InputError("This model has no head, so it makes no prediction. Compare its gates instead.")
    name, curve = next(iter(before.readout.curves.items()))
    old, new = align(before, after)
    columns = {
        "before": (curve, old),
        "after": (after.readout.curves.get(name, np.full(len(after.tokens), np.nan)), new),
        "said": (before.readout.verdicts, old),
        "says": (after.readout.verdicts, new),
        "read": (before.tokens, old),
        "reads": (after.tokens, new),
    }
    aligned = {key: pd.Series(values).reindex(steps).array for key, (values, steps) in columns.items()}
    table = pd.DataFrame({"step": range(len(old)), **aligned})
    table.attrs["curve"] = name
    return table
