"""A table's columns as what a network reads: which are usable, their values, and how they are scaled."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.clock import DAY, HOUR, WEEK, YEAR, Clock
from seqviz.data.dates import holds_clock_times, holds_dates
from seqviz.data.notation import holds_numbers, is_missing, read_numbers, sample
from seqviz.errors import Spec

MAX_CATEGORIES = 30  # of one column that get an input each: the commonest
UNKNOWN = -1  # a category or a place in the calendar
WEEKDAY = "day of the week"
CYCLES = {"minute of the hour": 60.0, "hour of the day": 24.0, "day of the year": 366.0}
HARMONICS = {"hour of the day": 4}  # a day has sharp peaks, which one sine and cosine would be slow to describe
_COUNTER_NAMES = r"(?i)id|index|row|no\.?|nr|#|unnamed: 0|record|instant"
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def why_unusable(cells: pd.Series) -> str | None:
    """Why a column is no input unless it is asked for."""
    filled = sample(cells)
    if filled.empty:
        return "it is empty"
    if holds_dates(cells) or holds_clock_times(cells):
        return "it holds times"
    if filled.nunique() == 1 and cells[~is_missing(cells)].nunique() == 1:
        return "it never changes"
    if holds_numbers(cells):
        return "it counts the rows" if _counts_rows(cells) else None
    return "it is free text" if is_free_text(cells) else None


def is_free_text(cells: pd.Series) -> bool:
    """Words that seldom repeat, or whole sentences."""
    if cells.dtype.kind in "biufM" or holds_numbers(cells) or holds_dates(cells) or holds_clock_times(cells):
        return False
    filled = sample(cells)
    return bool(filled.nunique() > max(len(filled) / 2, 2) or filled.str.count(" ").mean() >= 3)


def _counts_rows(cells: pd.Series) -> bool:
    if not (sample(cells).astype("str").str.fullmatch(r"\d+(?:\.0)?").all() and cells.is_unique):
        return False
    rises = np.diff(np.sort(pd.to_numeric(cells, errors="coerce").to_numpy(float)))
    return bool(re.fullmatch(_COUNTER_NAMES, str(cells.name)) or (rises == 1).mean() > 0.8)


def read_columns(cells: pd.DataFrame, names: Sequence[str], categories: Collection[str]) -> pd.DataFrame:
    """Numbers as floats with NaN where empty, and `categories` as text in lower case."""
    may_group = cells.attrs.get("separator") == ";"
    columns = {
        name: as_category(cells[name]).str.normalize("NFKC").str.lower()
        if name in categories
        else read_numbers(cells[name], name, may_group=may_group)
        for name in names
    }
    return pd.DataFrame(columns, cells.index)


def as_category(cells: pd.Series) -> pd.Series:
    """As text, the same for 1 and 1.0."""
    return cells.astype("str").where(cells.notna(), "").str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)


class Number(Spec):
    name: str
    centre: float
    spread: float  # 0 if it never changed in training; then it is always read as 0
    marked: bool = False  # it had gaps in training, so an input says where it is filled


class Encoding(Spec):
    """Learned from the training rows alone.

    `table` gives a number for each of `headings` at each step, in the data's units; `scale` makes them the inputs.
    """

    numbers: tuple[Number, ...]
    categories: dict[str, tuple[str, ...]] = {}
    calendar: tuple[str, ...] = ()

    @classmethod
    def fit(cls, columns: pd.DataFrame, calendar: Sequence[str] = ()) -> Self:
        numbers, categories = [], {}
        for name, cells in columns.items():
            if cells.dtype.kind == "f":
                seen = cells.dropna().to_numpy()
                centre, spread = (seen.mean(), seen.std() * (np.ptp(seen) > 0)) if len(seen) else (0, 0)
                numbers.append(Number(name=name, centre=centre, spread=spread, marked=0 < len(seen) < len(cells)))
            else:
                counts = cells[cells.fillna("") != ""].value_counts().sort_index()
                commonest = counts.sort_values(ascending=False, kind="stable").index[:MAX_CATEGORIES]
                categories[name] = tuple(sorted(commonest))
        return cls(numbers=tuple(numbers), categories=categories, calendar=tuple(calendar))

    @property
    def columns(self) -> tuple[str, ...]:
        return *(number.name for number in self.numbers), *self.categories

    @property
    def marked(self) -> list[str]:
        return [number.name for number in self.numbers if number.marked]

    @property
    def headings(self) -> list[str]:
        """What each column of `table` holds."""
        codes = {name: ", ".join(f"{n}: {one}" for n, one in enumerate(known)) for name, known in self._codes.items()}
        return [
            *(f"{n.name} (in a gap, its last value)" if n.marked else n.name for n in self.numbers),
            *(f"{name} is in a gap (1 or 0)" for name in self.marked),
            *(f"{name} ({code}; {UNKNOWN}: unknown)" for name, code in codes.items()),
            *(f"{name} (from 0 up to {CYCLES[name]:g}; {UNKNOWN}: unknown)" for name in self._cycles),
        ]

    @property
    def input_names(self) -> list[str]:
        """For each input, the column that it comes from."""
        return [
            *(number.name for number in self.numbers),
            *self.marked,
            *(name for name, known in self._codes.items() for _ in known),
            *(name for name in self._cycles for _ in range(2 * HARMONICS.get(name, 1))),
        ]

    @property
    def _codes(self) -> Mapping[str, tuple[str, ...]]:
        return self.categories | ({WEEKDAY: _WEEKDAYS} if WEEKDAY in self.calendar else {})

    @property
    def _cycles(self) -> list[str]:
        return [name for name in self.calendar if name in CYCLES]

    def table(self, rows: pd.DataFrame, groups: np.ndarray, times: pd.Series | None = None) -> np.ndarray:
        """(rows, headings). A gap is filled with the last value of its group; before any, with the training mean."""
        centres = {number.name: number.centre for number in self.numbers}
        numbers = rows[list(centres)].astype(float)
        if numbers.isna().any(axis=None):
            numbers = numbers.groupby(groups).ffill().fillna(centres)
        places = _places(times, self.calendar) if times is not None and times.dtype.kind == "M" else {}
        unknown = np.full(len(rows), UNKNOWN)
        return np.column_stack(
            [
                numbers.to_numpy(),
                *(rows[name].isna() for name in self.marked),
                *(pd.Index(known).get_indexer(rows[name]) for name, known in self.categories.items()),
                *(places.get(name, unknown) for name in [WEEKDAY] * (WEEKDAY in self.calendar) + self._cycles),
            ]
        )

    def scale(self, table: Tensor) -> Tensor:
        """(…, headings) as (…, inputs), in plain operations that can be exported."""
        centres = table.new_tensor([number.centre for number in self.numbers])
        factors = table.new_tensor([number.spread and 1 / number.spread for number in self.numbers])
        at = len(self.numbers) + len(self.marked)
        parts = [(table[..., : len(self.numbers)] - centres) * factors]
        parts += [table[..., len(self.numbers) : at]] if self.marked else []
        for known in self._codes.values():
            parts.append(table[..., at : at + 1] == table.new_tensor(range(len(known))))
            at += 1
        for name in self._cycles:
            place = table[..., at : at + 1]
            turns = table.new_tensor(range(1, 1 + HARMONICS.get(name, 1)))
            angle, dated = place * turns * (2 * math.pi / CYCLES[name]), (place >= 0).to(table.dtype)
            parts += [angle.sin() * dated, angle.cos() * dated]
            at += 1
        return torch.cat([part.float() for part in parts], -1)

    def channels(self, rows: pd.DataFrame, columns: Sequence[str]) -> dict[str, np.ndarray]:
        """Columns to draw: numbers as they are, and categories by their place in the list."""
        codes = {name: {one: code for code, one in enumerate(known)} for name, known in self.categories.items()}
        drawn = {name: rows[name].map(codes[name]) if name in codes else rows[name] for name in columns}
        return {name: values.to_numpy(float, copy=True) for name, values in drawn.items()}


def calendar_for(clock: Clock, rows: pd.DataFrame) -> list[str]:
    """The cycles that the steps can follow, and that the training rows go round about twice or more."""
    if not clock.dated:
        return []
    times = rows.select_dtypes("datetime").iloc[:, 0]
    lengths = {"minute of the hour": HOUR, "hour of the day": DAY, WEEKDAY: WEEK, "day of the year": YEAR}
    span, step = (times.max() - times.min()).total_seconds(), clock.step or times.diff().median().total_seconds()
    return [name for name, length in lengths.items() if step < 0.6 * length and span >= 1.9 * length]


def _places(times: pd.Series, calendar: Sequence[str]) -> dict[str, np.ndarray]:
    hours = ((times - times.dt.normalize()) / pd.Timedelta(hours=1)).to_numpy()
    places = {
        "minute of the hour": hours % 1 * 60,
        "hour of the day": hours,
        WEEKDAY: times.dt.day_of_week.to_numpy(),
        "day of the year": times.dt.day_of_year.to_numpy() - 1,
    }
    return {name: places[name] for name in calendar}
