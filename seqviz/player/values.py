"""A pass's arrays in the forms that are drawn: grids to read one number from, heatmaps, and orders of units."""

import math
import re
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Decimal

import numpy as np

from seqviz.nets.anatomy import Signal
from seqviz.tracing.edits import Clamp
from seqviz.tracing.trace import Pass, Trace

PLACEHOLDER = re.compile(r"{([^{}]+)}")
MISSING = float("nan")  # of a unit that a smaller signal does not have; told from a computed NaN by `is`
_LARGE = 20_000  # values of one term
_SAMPLE = 50_000  # values that set a colour scale


def grid(values: np.ndarray, *, across: bool = False) -> np.ndarray:
    """As (steps, units, columns). An axis of length 1 holds for every step, unit or column."""
    if across:
        return values.reshape(len(values), 1, -1)
    return values.reshape(len(values), values.shape[1] if values.ndim > 1 else 1, -1)


def runs_across(layer_pass: Pass, signal: Signal) -> bool:
    """Whether it has a value for each column of the cell's matrices, not for each unit: by its axis or its size."""
    size = layer_pass.signals[signal.name].shape[1:]
    for other in layer_pass.cell.signals:
        shape = layer_pass.signals[other.name].shape[1:]
        if len(other.axes) == len(shape) == 2 and (
            signal.axes == other.axes[1:] != other.axes[:1] or size == shape[1:] != shape[:1]
        ):
            return True
    return False


def signal_grids(layer_pass: Pass) -> dict[str, np.ndarray]:
    return {
        signal.name: grid(layer_pass.signals[signal.name], across=runs_across(layer_pass, signal))
        for signal in layer_pass.cell.signals
    }


def term_grids(layer_pass: Pass) -> dict[str, np.ndarray]:
    """The terms that formulas print. The large ones are only ever printed, so they are cut to thousandths in int16."""
    grids = {}
    for signal in layer_pass.cell.signals:
        for name in [*PLACEHOLDER.findall(signal.formula), *(("Wx", "Uh", "b") if signal.formula else ())]:
            if key := layer_pass.term(name, signal.name):
                values = grid(layer_pass.terms[key], across=runs_across(layer_pass, signal))
                short = name in ("Wx", "Uh") and values.size > _LARGE and np.abs(values).max() < 32
                grids[key] = np.rint(values * 1000).astype(np.int16) if short else values
    return grids


def value_at(grids: Mapping[str, np.ndarray], name: str, place: tuple[int, int, int]) -> float:
    """One number at (step, unit, column), or MISSING. "!name" is one minus it."""
    if name not in grids:
        return 1 - value_at(grids, name[1:], place) if name.startswith("!") else MISSING
    values = grids[name]
    index = tuple(0 if size == 1 else at for at, size in zip(place, values.shape, strict=True))
    if any(at >= size for at, size in zip(index, values.shape, strict=True)):
        return MISSING
    return float(values[index]) / (1000 if values.dtype == np.int16 else 1)


def number(value: float, digits: int = 2) -> str:
    """As the browser prints it: halves round up, and zeros after the second decimal are left out."""
    if value is MISSING:
        return "–"
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if abs(value) >= 1e9:
        return f"{value:.{digits}e}".replace("-", "−").replace("e+0", "e+")
    rounded = Decimal(abs(value)).quantize(Decimal(10) ** -digits, ROUND_HALF_UP)
    return ("−" if value < 0 and rounded else "") + re.sub(r"(?<=\.\d\d)(\d*?)0+$", r"\1", f"{rounded:f}")


def brief(value: float) -> str:
    """Two decimals, or as many more as a small number needs for two digits of its own."""
    return number(value, min(8, 1 - math.floor(math.log10(abs(value)))) if 0 < abs(value) < 0.01 else 2)


def is_matrix(values: np.ndarray) -> bool:
    return min(grid(values).shape[1:]) > 1


def heatmap_values(signal: Signal, values: np.ndarray) -> np.ndarray:
    """(steps, rows). Each row of a matrix is summed up in one number, which `summary_name` names."""
    if not is_matrix(values):
        return values.reshape(len(values), -1)
    rows = grid(values).astype(float)
    summary: np.ndarray = rows.mean(2) if signal.kind == "gate" else np.sqrt(np.square(rows).mean(2))
    return summary


def summary_name(signal: Signal) -> str:
    return "mean of each row" if signal.kind == "gate" else "root mean square of each row"


def scale_limit(signal: Signal, values: np.ndarray) -> float:
    """Where a colour scale ends: at the signal's bound, or else near its 99th percentile. Values about 1 get 1."""
    if math.isfinite(bound := max(map(abs, signal.range))):
        return bound
    largest, high = _largest_and_high(values)
    return max(1, math.ceil(high)) if largest > 0.25 and high < 100 else tight_limit(values)


def tight_limit(values: np.ndarray) -> float:
    """The first of 1, 2 or 5 times a power of ten that most of the values lie within."""
    high = _largest_and_high(values)[1] or 1
    power = 10.0 ** math.floor(math.log10(high))
    return float(f"{next(step for step in (1, 2, 5, 10) if step * power >= high) * power:.1g}")


def _largest_and_high(values: np.ndarray) -> tuple[float, float]:
    """The largest size and its 99th percentile, of a sample of the steps if there are many."""
    sizes = np.abs(values[:: max(1, min(values.size // _SAMPLE, len(values) // 50))])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return (float(sizes.max()), float(np.percentile(sizes, 99))) if sizes.size else (0, 0)


def _by_unit(layer_pass: Pass) -> np.ndarray:
    """The values that units are ranked by."""
    cell = layer_pass.cell
    return np.nan_to_num(heatmap_values(cell.signal(cell.output), layer_pass.signals[cell.output]))


def liveliest(layer_pass: Pass) -> int:
    """The unit to follow until one is clicked: the one that does most to what comes after, on this input."""
    output = layer_pass.cell.output
    change = grid(layer_pass.signals[output] - layer_pass.previous(output))
    swing = np.nan_to_num(np.abs(change).max((0, 2)))
    return int(np.argmax(swing if layer_pass.influence is None else swing * np.abs(layer_pass.influence)))


def unit_orders(layer_pass: Pass) -> dict[str, np.ndarray]:
    """Ways to order the units from top to bottom, the default first. A layer that shows its weights keeps its order."""
    values, influence = _by_unit(layer_pass), layer_pass.influence
    orders = {"number": np.arange(values.shape[1])}
    ranked = {} if influence is None else {"influence": np.argsort(-influence, kind="stable")}
    ranked["peak step"] = np.argsort(np.abs(values).argmax(0), kind="stable")
    ranked["mean value"] = np.argsort(-values.mean(0), kind="stable")
    return orders | ranked if layer_pass.weights else ranked | orders


def edits_of(trace: Trace, layer_pass: Pass, signal: str) -> list[Clamp]:
    return [edit for edit in trace.edits if edit.reaches(layer_pass.layer, layer_pass.direction, [signal])]


def marks(trace: Trace, layer_pass: Pass, signal: str) -> list[dict[str, object]]:
    """What is drawn over a signal's heatmap: a bar over each edited step, and a line where the state was reset."""
    start, backward = layer_pass.start, layer_pass.direction == "backward"
    spans: list[tuple[str, int, int]] = []
    for edit in edits_of(trace, layer_pass, signal):
        if edit.steps is None:
            spans.append(("edit", start, start + layer_pass.steps))
        else:
            spans += [("edit", step, step + 1) for step in np.ravel(edit.steps).tolist()]
    spans += [("reset", edge := start + int(step) + backward, edge) for step in layer_pass.resets]
    return [{"kind": kind, "left": left, "right": right} for kind, left, right in spans]
