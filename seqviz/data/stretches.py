"""A series as examples: stretches that end at the step from which a forecast is made, its origin."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from seqviz.data.batching import Examples
from seqviz.data.series import HISTORY, series_numbers


@dataclass(frozen=True)
class Track:
    """The forecast column of every series, end to end. Empty places follow each, so no horizon reaches the next."""

    places: np.ndarray  # (rows,): where each row lies
    filled: np.ndarray  # (places,): gaps hold the value before them
    known: np.ndarray  # (places,): NaN in a gap
    firsts: np.ndarray  # (places,): where its series starts
    lasts: np.ndarray  # (places,): where its series ends
    origins: np.ndarray  # the places with a value to score within the horizon, and none of HISTORY
    horizon: int

    @classmethod
    def of(cls, rows: pd.DataFrame, column: str, horizon: int) -> Self:
        groups = series_numbers(rows)
        places, sizes = np.arange(len(rows)) + horizon * groups, np.bincount(groups)
        starts = np.cumsum(sizes + horizon) - sizes - horizon
        firsts, lasts = np.repeat(starts, sizes + horizon), np.repeat(starts + sizes - 1, sizes + horizon)
        known, scored = np.full(len(firsts), np.nan), np.zeros(len(firsts), bool)
        known[places], scored[places] = rows[column], ~np.asarray(rows.get(HISTORY, False))
        counts = np.cumsum(~np.isnan(known))
        origins = places[scored[places + 1] & (counts[places + horizon] > counts[places])]
        origins = origins[origins < lasts[origins]]
        return cls(places, pd.Series(known).ffill().to_numpy(), known, firsts, lasts, origins, horizon)

    def spread_out(self, values: np.ndarray) -> np.ndarray:
        """Something for each row, at the rows' places."""
        placed = np.zeros((len(self.known), *values.shape[1:]), values.dtype)
        placed[self.places] = values
        return placed

    def ahead(self, values: np.ndarray) -> np.ndarray:
        """For each place, the `values` of the next `horizon` places. It is a view, so it takes no more memory."""
        padded = np.append(values[1:], np.full(self.horizon, np.nan, values.dtype))
        return sliding_window_view(padded, self.horizon, writeable=True)

    def behind(self, origins: np.ndarray, lags: np.ndarray) -> np.ndarray:
        """(origins, lags): the values so many steps before. A series is taken to be flat before its start."""
        return np.asarray(self.filled[np.maximum(origins[:, None] - lags, self.firsts[origins, None])])

    def settled(self, window: int) -> np.ndarray:
        """The origins with a whole window behind them; in a shorter series, half of it."""
        firsts, lasts = self.firsts[self.origins], self.lasts[self.origins]
        return np.asarray(self.origins[self.origins - firsts >= np.minimum(window - 1, (lasts - firsts) // 2)])


@dataclass(frozen=True, kw_only=True)
class Stretches(Examples):
    track: Track

    @property
    def origins(self) -> np.ndarray:
        return np.asarray(self.starts + self.lengths - 1)

    def ending_at(self, origins: np.ndarray, steps: int) -> Self:
        starts = np.maximum(origins + 1 - steps, self.track.firsts[origins])
        return replace(self, starts=starts, lengths=origins + 1 - starts)


def at_most(origins: np.ndarray, count: int) -> np.ndarray:
    """Always the same ones, and chosen by chance, since every nth could fall in step with a season."""
    return origins if len(origins) <= count else np.sort(np.random.default_rng(0).choice(origins, count, replace=False))
