"""Forecasts as people read them: their errors, and a trace's readout."""

import numpy as np

from seqviz.tasks.reading import Forecasts, Reading, Readout


def error_scores(forecasts: dict[str, np.ndarray], happened: np.ndarray) -> dict[str, float]:
    """The mean absolute error of each of (origins, horizon), also by how far ahead it is. NaN is not scored.

    "movement" is how far the model's forecasts lie from the last value, beside how far the series went.
    """
    errors = {name: np.ma.masked_invalid(np.abs(made - happened)) for name, made in forecasts.items()}
    scores = {name: float(error.mean()) for name, error in errors.items()}
    if scores["mae_last_value"]:
        moved = np.abs(forecasts["mae"] - forecasts["mae_last_value"]).mean()
        scores["movement"] = float(moved) / scores["mae_last_value"]
    for ahead in np.flatnonzero(errors["mae"].count(0)) if happened.shape[1] > 1 else ():
        scores |= {f"{name}: {ahead + 1}": float(error[:, ahead].mean()) for name, error in errors.items()}
    return scores


def describe(name: str, reading: Reading, forecasts: np.ndarray, change: float) -> Readout:
    """For the (steps, horizon) forecasts of the channel `name`, whose usual step is `change`."""
    horizon = forecasts.shape[1]
    series, following, dates = reading.channels[name], reading.following[:horizon], reading.dates
    happened = np.concatenate([series, following, np.full(horizon - len(following), np.nan)])
    daily = dates is not None and len(dates) > 1 and (dates[1] - dates[0]).days == 1
    digits = _decimals(change)
    verdicts = [f"next {name} {value:z.{digits}f}" for value in forecasts[:, 0]]
    summary = f"Forecast: {verdicts[-1]}"
    if horizon > 1:
        summary += f", and {forecasts[-1, -1]:z.{digits}f} after {horizon} steps"
    if not np.isnan(following).all():
        error = float(np.nanmean(np.abs(happened[len(series) :] - forecasts[-1])))
        summary += f". Mean error: {error:.{max(digits, _decimals(error or change))}f}"
    return Readout(
        title=f"The {name} as read, and the forecast made at each step",
        curves={f"forecast for the next {'day' if daily else 'step'}": forecasts[:, 0], name: series},
        domain=None,
        tint=np.append(np.nan, (series[1:] - forecasts[:-1, 0]) / (3 * change)).clip(-1, 1),
        tint_key=("below the forecast", "above the forecast"),
        verdicts=verdicts,
        captions=["gap" if np.isnan(value) else f"{value:z.{digits}f}" for value in series],
        summary=summary,
        forecasts=Forecasts(name, forecasts, happened),
    )


def _decimals(size: float) -> int:
    """For two significant figures."""
    return int(np.clip(1 - np.floor(np.log10(size)), 0, 8))
