"""What can be forecast with no network: the season of a series, and ridge regression on its window."""

import numpy as np
import pandas as pd

from seqviz.data.clock import Clock
from seqviz.data.series import MAX_WINDOW
from seqviz.data.stretches import Track, at_most
from seqviz.errors import InputError

LONGEST_SOUGHT = 400  # steps, for a season that the calendar does not suggest
USUAL_WINDOW = 56  # steps, unless the season or the horizon asks for more
RIDGE_VALUES = 6_000_000  # about the most that ridge regression is fitted to
MOST_SHARED = 0.5
PENALTIES = np.logspace(-5, 2, 15)  # tried, as shares of the mean variance of its inputs


def usual_change(track: Track, column: str) -> float:
    changes = np.abs(np.diff(track.filled))[track.places[track.places < track.lasts[track.places]]]
    if not changes.any():
        raise InputError(f"{column!r} never changes in the training rows. Choose a column that does.")
    return float(changes.mean())


def find_season(track: Track, clock: Clock) -> int | None:
    """The lag at which the series is most like itself: of the calendar's, unless another is clearly better."""
    room = int((track.lasts - track.firsts).max() + 1) // 2
    origins = at_most(track.origins, 3_000)

    def unlikeness(lag: int) -> float:
        whole = origins[origins - lag >= track.firsts[origins]]
        change = track.filled[whole] - track.filled[whole - lag]
        return float(np.abs(change - np.median(change)).mean()) if len(whole) else np.inf  # a trend is no unlikeness

    usual = min((lag for lag in clock.seasons if lag <= room), key=unlikeness, default=None)
    curve = np.array([unlikeness(lag) for lag in range(1, min(room * 2 // 3, LONGEST_SOUGHT) + 1)])
    dips = np.flatnonzero(curve < 0.75 * np.maximum.accumulate(curve))
    if not len(dips) or (usual and unlikeness(usual) * 0.8 <= curve[dips].min()):
        return usual
    # Its multiples dip about as deep, so the first deep dip is the season.
    slack = 0.15 * (curve.max() - curve[dips].min())
    lag = int(dips[curve[dips] <= curve[dips].min() + slack][0])
    while lag + 1 < len(curve) and curve[lag + 1] < curve[lag]:
        lag += 1
    return lag + 1


def suited_window(track: Track, season: int | None, clock: Clock) -> int:
    """Two seasons, or one long one; a week of hours; twice the horizon. Never so long that few windows are left."""
    cycles = [lag for lag in clock.seasons if lag <= 168]
    seasons = 2 * season if season and season <= 168 else (season or 0) + 1
    wanted = max(USUAL_WINDOW, seasons, *cycles, min(2 * track.horizon, 336))
    longest, rows = int((track.lasts - track.firsts).max() + 1), len(track.places)
    room = min(longest // 2, max(rows // 4, (season or 0) + 1))
    return max(2, min(wanted, room, MAX_WINDOW))


def season_ago(track: Track, origins: np.ndarray, season: int) -> np.ndarray:
    """(origins, horizon): the last value known at the same place in the season."""
    return track.behind(origins, -np.arange(1, track.horizon + 1) % season)


def _windows(track: Track, window: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Origins to fit to; for each, its window and its horizon less its last value."""
    origins = track.settled(window)
    origins = at_most(origins[origins + track.horizon <= track.lasts[origins]], max(4 * window, RIDGE_VALUES // window))
    if len(origins) < 5:
        raise InputError(
            f"Too few rows: {len(track.places):,} to train on leave no room for a window of {window} steps and a "
            f"horizon of {track.horizon}. Shorten those, or give a longer series."
        )
    last, ahead = track.filled[origins, None], track.ahead(pd.Series(track.known).interpolate().to_numpy())
    return origins, track.behind(origins, np.arange(window)[::-1]) - last, ahead[origins] - last


def fit_ridge(track: Track, window: int) -> np.ndarray:
    """Weights (horizon, window) from the window, oldest first, to the changes from its last value.

    It is ridge regression on the window less its last value, so they add up to 0 and suit any level. The last fifth
    of the rows chooses the penalty.
    """
    _, x, y = _windows(track, window)
    x, cut = x[:, :-1], len(x) * 4 // 5
    gram, moments = x[:cut].T @ x[:cut], x[:cut].T @ y[:cut]
    sizes, axes = np.linalg.eigh(gram)
    turned, held = axes.T @ moments, x[cut:] @ axes
    penalties = PENALTIES * (sizes.mean() or 1)
    penalty = min(penalties, key=lambda one: np.abs(held @ (turned / (sizes[:, None] + one)) - y[cut:]).mean())
    gram, moments = gram + x[cut:].T @ x[cut:], moments + x[cut:].T @ y[cut:]
    weights = np.linalg.solve(gram + penalty * np.eye(window - 1), moments)
    return np.vstack([weights, -weights.sum(0)]).T


def by_ridge(track: Track, origins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    window = track.behind(origins, np.arange(weights.shape[1])[::-1])
    return np.asarray(window[:, -1:] + (window - window[:, -1:]) @ weights.T)


def calendar_shares(track: Track, weights: np.ndarray, season: int) -> np.ndarray:
    """For each step of the horizon, how much of ridge's forecast the usual shape of the season could replace.

    The usual shape is the mean over all other seasons, so it has less noise than the one or two in a window.
    """
    origins, x, y = _windows(track, weights.shape[1])
    level, ridge = x.mean(1, keepdims=True), x @ weights.T
    alike = pd.DataFrame(y - level).groupby([track.firsts[origins], origins % season])
    others = alike[0].transform("size").to_numpy()[:, None] - 1
    usual = level + (alike.transform("sum").to_numpy() - (y - level)) / np.maximum(others, 1)
    shares = ((y - ridge) * (usual - ridge)).sum(0) / (((usual - ridge) ** 2).sum(0) + 1e-30)
    # Layers are less precise than a linear formula, so they get little of a forecast that is nearly exact.
    inexact = np.abs(y - ridge).mean(0) / (np.abs(ridge - level).mean(0) + 1e-30)
    return np.asarray(shares.clip(0, np.minimum(MOST_SHARED, 4 * inexact)))


def toward_mean(weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Weights whose forecasts lie these shares of the way from those of `weights` to the window's mean."""
    to_mean = 1 / weights.shape[1] - (np.arange(weights.shape[1]) == weights.shape[1] - 1)
    return np.asarray(weights + shares[:, None] * (to_mean - weights))
