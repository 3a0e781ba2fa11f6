"""How a series steps through time: the size of a step, the gaps, and the seasons that such steps can have."""

from typing import Self

import numpy as np
import pandas as pd

from seqviz.errors import Spec

MINUTE, HOUR, DAY, WEEK = 60.0, 3_600.0, 86_400.0, 604_800.0
YEAR = 365.25 * DAY
MONTH = YEAR / 12
HOLIDAYS = 6  # up to this many weekdays in a row may be missing from trading days and be no gap
_UNITS = {"year": YEAR, "month": MONTH, "week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1.0}


class Clock(Spec):
    """Distances are rounded to whole steps, so months, days of 23 hours and a logger's jitter are all even."""

    step: float = 0.0  # seconds for dates; 0 if the times are too uneven to have one
    dated: bool = False
    weekdays: bool = False  # trading days: weekends and holidays are no steps

    @classmethod
    def of(cls, local: np.ndarray, distances: np.ndarray) -> Self:
        """For rows at these times, and the `distances` between neighbours in one series."""
        dated, distances = local.dtype.kind == "M", distances[distances > 0]
        if not len(distances):
            return cls(dated=dated)
        # The commonest distance, give or take a tenth.
        sizes, counts = np.unique(np.round(np.log(distances) * 10), return_counts=True)
        step = float(distances[abs(np.log(distances) * 10 - sizes[counts.argmax()]) < 2].mean())
        if dated and abs(step / DAY - 1) < 0.1:
            days = local.astype("datetime64[D]")
            return cls(step=DAY, dated=True, weekdays=bool(np.is_busday(days).all() and (distances > 2 * DAY).any()))
        whole = np.maximum(1, np.round(distances / step))
        even = (abs(distances / step - whole) < 0.2).mean() > 0.7
        return cls(step=step if even else 0.0, dated=dated)

    @property
    def months(self) -> int:
        """How many make a step, if it is whole months."""
        count = round(self.step / MONTH)
        return count if self.dated and abs(self.step / MONTH - count) < 0.1 else 0

    def steps(self, local: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """How many steps lead from each row to the next, rounded: 0 for rows that are too close."""
        if not self.step:
            return np.ones(len(distances), int)
        if self.weekdays:
            days = local.astype("datetime64[D]")
            count = np.busday_count(days[:-1], days[1:])
            return np.where(count <= 1 + HOLIDAYS, distances > DAY / 2, count)
        return np.round(distances / (self.months * MONTH or self.step)).clip(0, 2**40).astype(int)

    def after(self, local: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The times that lie so many steps after these."""
        if not self.dated:
            return np.asarray(local + steps * self.step)
        if self.weekdays:
            days = local.astype("datetime64[D]")
            return np.asarray(local + (np.busday_offset(days, steps, roll="forward") - days) * (steps > 0))
        if self.months:
            month = local.astype("datetime64[M]")
            later = month + steps * self.months
            return np.asarray(np.minimum(later + (local - month), (later + 1) - np.timedelta64(1, "D") * (steps > 0)))
        return np.asarray(local + np.round(steps * self.step * 1e6).astype("timedelta64[us]"))

    @property
    def seasons(self) -> list[int]:
        """The steps in an hour, a day, a week and a year, where that is a whole number or nearly."""
        if not (self.dated and self.step):
            return []
        if self.weekdays:
            return [5]
        counts = [cycle / self.step for cycle in (HOUR, DAY, WEEK, YEAR)]
        return [round(count) for count in counts if count > 1.5 and abs(count / round(count) - 1) < 0.02]

    def repeats_weekly(self, season: int) -> bool:
        """Whether a season is the calendar's hour, day or week."""
        return season in self.seasons and season * self.step < 1.1 * WEEK

    def __str__(self) -> str:
        if not self.step:
            return "uneven"
        if self.weekdays:
            return "1 trading day"
        if not self.dated:
            return f"{self.step:.4g}"
        unit = next((name for name, size in _UNITS.items() if self.step > 0.9 * size), "second")
        count = self.step / _UNITS[unit]
        count = round(count) if abs(count - round(count)) < 0.1 * min(count, 1) else count
        return f"{count:.3g} {unit}{'s' * (count != 1)}"


def time_text(times: pd.Series) -> list[str]:
    """In full, as they can be read back."""
    return times.astype("str").tolist() if times.dtype.kind == "M" else [f"{time:.12g}" for time in times]


def step_labels(times: pd.Series) -> list[str]:
    """The least that tells neighbouring steps apart."""
    if times.dtype.kind != "M":
        return time_text(times)
    step = times.diff().median().total_seconds() if len(times) > 1 else DAY
    if step >= 0.9 * MONTH:
        return times.dt.strftime("%b %Y").tolist()
    days = [f"{time.day} {time:%b}" for time in times]
    if step > 0.9 * DAY:
        return days
    if step < 0.9:
        return times.dt.strftime("%M:%S.%f").str[:-3].tolist()
    clock = times.dt.strftime("%H:%M" if step > 0.9 * MINUTE else "%H:%M:%S")
    return [day if time == "00:00" else time for day, time in zip(days, clock, strict=True)]
