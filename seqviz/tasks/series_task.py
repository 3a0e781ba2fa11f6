"""The forecaster's side that faces people's tables: from a file to a corpus, and from an input to its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from seqviz.data.channels import calendar_for, is_free_text, why_unusable
from seqviz.data.clock import Clock, step_labels
from seqviz.data.corpus import Corpus
from seqviz.data.notation import holds_numbers
from seqviz.data.series import (
    DATE,
    HISTORY,
    LABEL,
    SERIES,
    Timeline,
    gap_notes,
    read_series,
    series_numbers,
    split_in_time,
    value_columns,
    without_empty_ends,
)
from seqviz.data.stretches import Track
from seqviz.data.typed_rows import as_typed
from seqviz.errors import InputError, Spec
from seqviz.nets.network import Network
from seqviz.tasks.columns import Columns, listed
from seqviz.tasks.naive import find_season, suited_window
from seqviz.tasks.numeric import SAMPLE_VALUES, NumericTask, Selection, left_out_note
from seqviz.tasks.reading import MAX_STEPS, Reading, read_steps
from seqviz.tasks.series_columns import ROLES, find_keys, find_series_columns, find_time
from seqviz.tasks.signal_columns import looks_like_signals
from seqviz.trace_options import ForecastOptions

MIN_ROWS = 50
EMPTY_ENDS = "no value, at the start or the end"


class SeriesTask(NumericTask):
    """Its rows are those of `read_series`. The first of `columns` is forecast."""

    prompt = "Your series: a row for each step, with a date if you like"
    roles = ROLES
    file_help = "A column of numbers to forecast; if you like, also its times, other inputs, and which series it is."
    Options = ForecastOptions

    window: int | None = None  # the steps that a forecast reads

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.encoding.columns if name != SERIES)

    @classmethod
    def suits(cls, cells: pd.DataFrame) -> bool:
        """Numbers with a time or with nothing else, and no labels."""
        time = find_time(cells, keeps_one=True)
        others = [name for name in cells if name not in time]
        numeric = [name for name in others if holds_numbers(cells[name])]
        labelled = any(name.casefold() in (LABEL, "class") for name in others) or looks_like_signals(cells)
        has_values = any(not why_unusable(cells[name]) for name in numeric)
        wordy = any(is_free_text(cells[name]) for name in others)
        return has_values and bool(time or numeric == others) and not (labelled or wordy)

    @classmethod
    def find_columns(cls, cells: pd.DataFrame, chosen: Columns) -> Columns:
        return find_series_columns(cells, chosen)

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        columns, categories, left_out = Selection.of(rows)
        [value], timeline = columns["value"], Timeline(date=columns[DATE], series=columns[SERIES], left_out=left_out)
        series = _trimmed(read_series(rows, [value, *columns["inputs"]], timeline, categories))
        if (count := int(series[value_columns(series)[0]].count())) < MIN_ROWS:
            raise InputError(f"Too few rows: {count} have a value of {value!r}. Training needs at least {MIN_ROWS}.")
        notes = series.attrs.pop("notes") + gap_notes(series)
        notes += left_out_note({column: why_unusable(rows[column]) for column in left_out})
        skipped = series.attrs.pop("skipped")
        parts = split_in_time(series, int(len(series) * 0.7), int(len(series) * 0.85))
        sizes = [int((~part[HISTORY]).sum()) for part in parts]
        if not all(sizes):
            raise InputError("There are too few different times to train on some and test on later ones. Give more.")
        notes += _training_notes(parts[0], sizes)
        return Corpus(name, cls.name, *parts, samples=(_sample(parts[0]),), skipped=skipped, notes=tuple(notes))

    def rows_from(self, cells: pd.DataFrame, chosen: Columns) -> tuple[pd.DataFrame, Columns]:
        rows, columns = self._read(cells, chosen)
        rows = _trimmed(rows)
        if len(rows) < 2:
            raise InputError("Too few rows: a forecast needs one to read and one to predict. Give more.")
        rows.attrs["notes"] += gap_notes(rows)
        return rows, columns

    @property
    def typed_help(self) -> str:
        return f"A row for each step: a date if you like, then {', '.join(self.columns)}. Or paste rows with a header."

    def typed_examples(self, text: str) -> pd.DataFrame:
        return self.cells_of(text)

    def history(self, sequence: Any) -> pd.DataFrame:
        """An input as rows. An empty value at its end is a gap, and the forecast is for what comes after."""
        rows = without_empty_ends(self._read(self.cells_of(sequence), {})[0], keep_last=True)
        if rows.empty:
            raise InputError(f"No row has a value of {self.columns[0]!r}. Give at least one.")
        return rows

    def _inputs(self, rows: pd.DataFrame) -> np.ndarray:
        if missing := [column for column in self.columns if column not in rows]:
            raise InputError(f"This model reads {', '.join(self.columns)}; the data has no {missing[0]!r}. Add it.")
        named = rows if SERIES in rows else rows.assign(**{SERIES: ""})
        return self.encode(named, series_numbers(rows), rows.get(DATE))

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        """Typed rows, a DataFrame, or a (steps, columns) array, all in the data's own units."""
        rows, notes = self.history(sequence), []
        if SERIES in rows and rows[SERIES].nunique() > 1:
            raise InputError(f"These rows hold {rows[SERIES].nunique():,} series. Give the rows of one.")
        if (steps := len(rows) - getattr(options, "hold_back", 0)) < 1:
            raise InputError(f"There are only {len(rows):,} rows, so hold back fewer.")
        if steps > MAX_STEPS:
            rows, steps = rows.iloc[steps - MAX_STEPS :], MAX_STEPS
        if self.window and steps > self.window:
            notes.append(f"This reads the last {steps:,} steps. Scores and predict read {self.window:,}, its window.")
        dates = pd.DatetimeIndex(rows[DATE][:steps]) if DATE in rows and rows[DATE].dtype.kind == "M" else None
        if self.encoding.calendar and dates is None:
            notes.append("These rows have no dates, so the inputs from the calendar are blank.")
        read = rows.iloc[:steps]
        tokens = step_labels(read[DATE]) if DATE in rows else None
        reading = read_steps(self._inputs(read), self.encoding.channels(read, self.columns), tokens)
        return replace(reading, dates=dates, following=rows[self.columns[0]].to_numpy()[steps:], notes=tuple(notes))

    def _read(self, cells: pd.DataFrame, chosen: Columns) -> tuple[pd.DataFrame, Columns]:
        """The columns are those chosen, else those it was trained on, else the likeliest."""
        value, *inputs = self.columns
        sources = self.sources(cells, chosen)
        own = {name.casefold() for name in (*self.columns, *sources.values())}
        free = [name for name in cells if name.casefold() not in own]

        def known(role: str, trained: tuple[str, ...]) -> tuple[str, ...] | None:
            there = trained and set(trained) <= set(cells)
            return listed(chosen[role]) if role in chosen else trained if there else None

        unknown = [name for name in free if name not in self.timeline.left_out]
        if (time := known(DATE, self.timeline.date)) is None:
            time = find_time(cells[unknown], keeps_one=len(free) == cells.shape[1])
        if (keys := known(SERIES, self.timeline.series)) is None:
            keys = find_keys(cells, time, [name for name in unknown if name not in time])
        others = [name for name in free if name not in (*time, *keys)]
        if not (inputs or sources) and len(others) == 1 and len(free) == cells.shape[1]:
            sources[value] = others[0]  # whatever its name, nothing else could be meant
        named = self.under_own_names(cells, sources, (*time, *keys))
        timeline = self.timeline.replace(date=time, series=keys)
        rows = read_series(named, self.columns, timeline, self.encoding.categories)
        read = tuple(sources.get(name, name) for name in inputs)
        return rows, {"value": sources.get(value, value), DATE: time, "inputs": read, SERIES: keys}

    def sources(self, cells: pd.DataFrame, chosen: Columns) -> dict[str, str]:
        """For those of `columns` that a table holds under another name, that name."""
        value, *inputs = self.columns
        return self.chosen_sources(chosen, inputs) | dict(zip([value], listed(chosen.get("value")), strict=False))


def _trimmed(rows: pd.DataFrame) -> pd.DataFrame:
    kept = without_empty_ends(rows)
    kept.attrs["skipped"][EMPTY_ENDS] = len(rows) - len(kept)
    return kept


def _clock(rows: pd.DataFrame) -> Clock:
    return (Timeline.of(rows) or Timeline()).clock or Clock()


def _training_notes(train: pd.DataFrame, sizes: list[int]) -> list[str]:
    notes = []
    if SERIES in train:
        notes.append(f"There are {train[SERIES].nunique():,} series to train on.")
    if calendar := calendar_for(_clock(train), train):
        notes.append(f"Inputs from the calendar: {', '.join(calendar)}.")
    return [*notes, "In time order, {:,} steps train, {:,} validate and {:,} test.".format(*sizes)]


def _sample(train: pd.DataFrame) -> str:
    """The last window of the last series."""
    clock, track = _clock(train), Track.of(train, value_columns(train)[0], 1)
    steps = min(suited_window(track, find_season(track, clock), clock), max(2, SAMPLE_VALUES // train.shape[1]))
    rows = train.tail(steps).drop(columns=HISTORY)
    return as_typed(rows[rows[SERIES] == rows[SERIES].iloc[-1]] if SERIES in rows else rows)
