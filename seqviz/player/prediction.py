"""The lines of the prediction chart: one model's curves or forecasts, or one line for each of several models."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from seqviz.charts import palette
from seqviz.player.values import grid
from seqviz.tasks.reading import Forecasts, Readout

Model = Mapping[str, Any]
SOLID = palette.DASHES[0]


def prediction(models: Sequence[Model], readouts: Sequence[Readout | None]) -> dict[str, Any] | None:
    """A title, a domain and lines. Each model gives its `name`, `places`, `colour` and `dash`."""
    drawn = [(model, readout) for model, readout in zip(models, readouts, strict=True) if readout and readout.curves]
    if not drawn:
        return None
    if len(models) > 1:
        return _compared(drawn)
    [(model, readout)] = drawn
    if readout.forecasts is not None:
        return _forecast(readout.forecasts)
    colours = [palette.POSITIVE, *(colour for colour in palette.LINES if colour != palette.cell_colour("lstm"))]
    styles = [(colour, dash) for dash in palette.DASHES for colour in colours]
    lines = [
        _line(name, values, model["places"], *styles[index % len(styles)])
        for index, (name, values) in enumerate(readout.curves.items())
    ]
    return {"title": readout.title, "domain": readout.domain, "lines": lines}


def _compared(drawn: Sequence[tuple[Model, Readout]]) -> dict[str, Any]:
    """Each model's leading curve, named unless it is the only one; and what all have in common, such as the series."""
    (first_model, first), readouts = drawn[0], [readout for _, readout in drawn]
    leading = [next(iter(readout.curves)) for readout in readouts]
    agree = len(set(leading)) == 1
    lines = []
    for (model, readout), curve in zip(drawn, leading, strict=True):
        name = model["name"] if agree and len(first.curves) == 1 else f"{model['name']}: {curve}"
        lines.append(_line(name, readout.curves[curve], model["places"], model["colour"], model["dash"]))
    common = [
        name
        for name, values in list(first.curves.items())[1:]
        if not first.domain and all(np.array_equal(r.curves.get(name, ()), values, equal_nan=True) for r in readouts)
    ]
    for name, dash in zip(common, palette.DASHES, strict=False):
        lines.append(_line(name, first.curves[name], first_model["places"], palette.MUTED, dash))
    several_chances = first.domain and (len(first.curves) > 1 or not agree)
    return {
        "title": "Chance of each model's own last answer" if several_chances else first.title,
        "domain": first.domain if all(readout.domain == first.domain for readout in readouts) else None,
        "lines": lines,
    }


def _forecast(forecasts: Forecasts) -> dict[str, Any]:
    """What happened; the browser adds the path of the forecast that was made at the cursor."""
    steps, horizon = forecasts.values.shape
    lines = [_line("what happened", forecasts.happened, range(steps + horizon), palette.POSITIVE, SOLID)]
    if horizon == 1:
        lines.append(_line("forecast a step before", forecasts.values[:, 0], range(1, steps + 1), palette.MUTED, SOLID))
    shown = np.concatenate([forecasts.happened, forecasts.values.ravel()])
    shown = shown[np.isfinite(shown)]
    return {
        "title": f"{forecasts.name}: the forecast against what happened",
        "domain": (float(shown.min()), float(shown.max())) if shown.size else None,
        "lines": lines,
        "forecast": _line("forecast made here", grid(forecasts.values), (), palette.NEGATIVE, SOLID),
    }


def _line(name: str, values: np.ndarray, places: Sequence[int], colour: str, dash: Sequence[int]) -> dict[str, Any]:
    return {"name": name, "values": np.asarray(values), "places": list(places), "colour": colour, "dash": dash}
