"""What if? Edits to try, and what they changed. `seqviz.trace(model, given, edits=...)` applies them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqviz.errors import InputError
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.trace import Trace


def silence(
    trace: Trace,
    units: Sequence[int] | None = None,
    *,
    steps: Sequence[int] | None = None,
    layer: int = -1,
    direction: str | None = None,
) -> list[Clamp]:
    """The edits that hold some units at zero, in every state that the cell hands on."""
    found = trace.at(layer, direction)
    return [Clamp(name, 0.0, units, steps, found.layer, found.direction) for name in _states(trace, layer, units)]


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
    found = donor.at(layer, direction)
    read = indices([source], len(donor.tokens), "step")[0] - found.start
    if not 0 <= read < found.steps:
        raise InputError(f"This layer does not read step {source} of the other input. Choose one that it reads.")
    edits = []
    for name in _states(donor, layer, units):
        state = found.signals[name][read]
        value = state if units is None else state[indices(units, len(state), "unit")]
        edits.append(Clamp(name, value, units, steps, found.layer, found.direction))
    return edits


def _states(trace: Trace, layer: int, units: Sequence[int] | None) -> list[str]:
    """A projection mixes the units, so there a unit's number only means something in the memory."""
    found = trace.at(layer)
    widths = {name: found.signals[name].shape[1] for name in found.cell.states}
    return [name for name, width in widths.items() if units is None or width == max(widths.values())]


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


def changes(
    before: Trace, after: Trace, *, units: Sequence[int] | None = None, layer: int = -1, direction: str | None = None
) -> pd.DataFrame:
    """Each signal in two traces: `signal`, `step`, `before`, `after` and `moved`, the mean distance between the two.

    Over several `units`, `before` and `after` are mean sizes, since signs would cancel.
    Past the end of a trace there is NaN.
    """
    parts = []
    old, new = before.at(layer, direction), after.at(layer, direction)
    for name, values in old.signals.items():
        chosen = slice(None) if units is None else indices(units, values.shape[1], "unit")
        a, b = (pd.DataFrame(p.signals[name][:, chosen], np.arange(p.steps) + p.start) for p in (old, new))
        columns = {"before": a, "after": b} if a.shape[1] == 1 else {"before": a.abs(), "after": b.abs()}
        part = pd.DataFrame({key: each.mean(axis=1) for key, each in (columns | {"moved": (a - b).abs()}).items()})
        parts.append(part.rename_axis("step").reset_index().assign(signal=name))
    return pd.concat(parts, ignore_index=True)[["signal", "step", "before", "after", "moved"]]


def prediction_changes(before: Trace, after: Trace) -> pd.DataFrame:
    """The task's main curve in two traces: `step`, `before`, `after`, and the verdicts `said` and `says`."""
    if before.readout is None or after.readout is None:
        raise InputError("This model has no head, so it makes no prediction. Compare its gates instead.")
    name, curve = next(iter(before.readout.curves.items()))
    columns = {
        "before": curve,
        "after": after.readout.curves.get(name, np.full(len(after.tokens), np.nan)),
        "said": before.readout.verdicts,
        "says": after.readout.verdicts,
    }
    table = pd.DataFrame({key: pd.Series(values) for key, values in columns.items()}).rename_axis("step").reset_index()
    table.attrs["curve"] = name
    return table
