"""Series from a table: a row for each step, oldest first, gaps kept as empty rows; and their split in time.

The rows' columns are DATE and SERIES if the table has them, the value to forecast, then the other inputs.
"""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
import pandas as pd

from seqviz.data.channels import as_category, read_columns
from seqviz.data.clock import HOUR, Clock, time_text
from seqviz.data.dates import Times, read_times
from seqviz.errors import InputError, Spec

DATE, SERIES, LABEL = "date", "series", "label"
HISTORY = "history"
"""The column that is true for rows lent by an earlier part, to be read but not scored."""
_TAKEN = (DATE, SERIES, LABEL, HISTORY)
MAX_WINDOW = 2_000  # steps; no more are lent as history, and a longer gap is shortened to this
MOST_FILLED = 5  # times the rows of a table may be added for its gaps, beyond one window


class Timeline(Spec):
    """Which columns of a person's table said when each row is, and how its rows were spaced."""

    date: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    clock: Clock | None = None
    left_out: tuple[str, ...] = ()  # so that none of these is later guessed to be the time

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self | None:
        return cls(**rows.attrs["timeline"]) if "timeline" in rows.attrs else None

    @classmethod
    def guessed(cls, rows: pd.DataFrame) -> Self:
        """For the rows of one series that are already in order, with no gaps in their dates."""
        if DATE not in rows:
            return cls()
        return cls(date=(DATE,), clock=Clock.of(rows[DATE].to_numpy(), np.diff(Times(rows[DATE]).instants)))

    def stamp(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows carry this with them, into a workspace's files too, since a task learns from its rows alone."""
        rows.attrs["timeline"] = self.model_dump(mode="json")
        return rows


def own_name(column: str) -> str:
    """What a column of values is called among the rows, where a few names are taken."""
    return f"{column} (input)" if column in _TAKEN else column


def value_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows if name not in _TAKEN]


def series_numbers(rows: pd.DataFrame) -> np.ndarray:
    """For each row, which series it is in, counting from 0."""
    return np.asarray(rows[SERIES].factorize()[0]) if SERIES in rows else np.zeros(len(rows), int)


def joined(cells: pd.DataFrame) -> pd.Series:
    """One name for each row, from the columns that together tell groups of rows apart."""
    first, *others = (as_category(cells[name]) for name in cells)
    return first.str.cat(others, sep=" / ") if others else first


def read_series(
    cells: pd.DataFrame,
    columns: Sequence[str],
    timeline: Timeline,
    categories: Collection[str] = (),
    *,
    label: str | None = None,
    gaps: bool = True,
) -> pd.DataFrame:
    """`attrs` holds the "skipped" rows by reason, and "notes". A `timeline` with a clock holds the rows to it.

    Without `gaps`, times only put the rows in order.
    """
    rows, skipped, notes = read_columns(cells, columns, categories).rename(columns=own_name), {}, list[str]()
    if label:
        rows[LABEL] = as_category(cells[label])
    if timeline.series:
        rows.insert(0, SERIES, joined(cells[list(timeline.series)]))
    groups = rows[SERIES].factorize(sort=True)[0] if timeline.series else np.zeros(len(rows), int)
    if timeline.date:
        times = _likeliest(cells[list(timeline.date)], groups, timeline.clock)
        rows.insert(0, DATE, times.local)
        order = np.lexsort((times.instants, groups))
        order = order[~np.isnan(times.instants[order])]
        skipped["no time"] = len(rows) - len(order)
        rows, distances = rows.iloc[order], _distances(times.instants[order], groups[order])
        kept = _without_repeats(rows, distances)
        skipped["a time that has come before"] = int((~kept).sum())
        rows, distances = rows[kept], distances[kept[1:]]
        if gaps:
            clock = _checked(Clock.of(rows[DATE].to_numpy(), distances), timeline.clock, distances)
            (rows, notes), timeline = _with_gaps(rows, distances, clock), timeline.replace(clock=clock)
    else:
        rows = rows.iloc[np.argsort(groups, kind="stable")]
    rows = rows.reset_index(drop=True)
    rows.attrs = {"skipped": skipped, "notes": notes}
    return timeline.stamp(rows)


def _distances(instants: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """From each row to the next; NaN where another series starts."""
    return np.where(np.diff(groups) == 0, np.diff(instants), np.nan)


def _likeliest(cells: pd.DataFrame, groups: np.ndarray, known: Clock | None) -> Times:
    """Where day and month could be either way round, the reading with the fewest gaps."""
    readings = read_times(cells, plain=bool(known and not known.dated))
    if readings[0].local.isna().all():
        raise InputError(f"No row has a time in {' and '.join(map(repr, cells))}. Choose another column, or none.")
    if len(readings) == 1:
        return readings[0]

    def gaps(times: Times) -> int:
        order = np.lexsort((times.instants, groups))
        order = order[~np.isnan(times.instants[order])]
        local, distances = times.local.to_numpy()[order], _distances(times.instants[order], groups[order])
        clock = known or Clock.of(local, distances)
        steps = clock.steps(local, np.nan_to_num(distances))[distances > 0]
        return int((steps != 1).sum()) if clock.step else len(order)

    one, other = readings
    if gaps(one) != gaps(other):
        return min(readings, key=gaps)
    row = (one.local.notna() & (one.local != other.local)).idxmax()
    first, second = (f"{times.local[row].day} {times.local[row]:%B}" for times in readings)
    written = " ".join(map(str, cells.loc[row]))
    raise InputError(f"The date {written} is ambiguous: it could be {first} or {second}. Write dates as 2024-03-31.")


def _without_repeats(rows: pd.DataFrame, distances: np.ndarray) -> np.ndarray:
    """Which rows to keep: not a copy of the one before, nor the night's hour that comes again as clocks go back."""
    again = np.append(False, distances == 0)
    if again.any():
        later, earlier = rows[again].reset_index(drop=True), rows[np.roll(again, -1)].reset_index(drop=True)
        differs = ((later != earlier) & (later.notna() | earlier.notna())).any(axis=1)
        if rows[DATE].dtype.kind == "M" and (distances[distances > 0] <= HOUR).any():
            times = later[DATE].dt
            differs &= ~((times.day_of_week == 6) & times.month.isin((4, 9, 10, 11)) & times.hour.between(1, 3))
        if differs.any():
            raise InputError(
                f"The time {time_text(later[DATE][differs])[0]} comes twice, with different values "
                f"({differs.sum():,} in all). Keep one row for each, or choose the column that tells the series "
                "apart, or the columns that hold the rest of the time."
            )
    return ~again


def _checked(own: Clock, known: Clock | None, distances: np.ndarray) -> Clock:
    """A trained model's clock, if the rows keep to it. A few rows may be all gaps, so they are given the doubt."""
    if known is None or known.dated != own.dated:
        return own
    if known.step and own.step and len(distances) >= 10 and not 0.7 < own.step / known.step < 1.4:
        raise InputError(f"This model learned steps of {known}, and these rows are {own} apart. Resample them.")
    return known


def _with_gaps(rows: pd.DataFrame, distances: np.ndarray, clock: Clock) -> tuple[pd.DataFrame, list[str]]:
    """An empty row for each step that has none, and what to say of the spacing."""
    if not clock.step:
        return rows, ["The times are uneven, so each row is read as one step."] * (len(rows) > 2)
    local, within = rows[DATE].to_numpy(), ~np.isnan(distances)
    steps = np.where(within, clock.steps(local, np.nan_to_num(distances)), 1)
    counts, notes = np.append(steps.clip(1, MAX_WINDOW), 1), [f"A step is {clock}."]
    if close := int((steps == 0).sum()):
        notes.append(f"Rows less than half a step after the one before are each read as a step: {close:,} of them.")
    if not (gaps := np.flatnonzero(counts > 1)).size:
        return rows, notes
    widest = int(steps.argmax())
    between = " and ".join(time_text(rows[DATE].iloc[widest : widest + 2]))
    if counts.sum() > MOST_FILLED * len(rows) + MAX_WINDOW:
        raise InputError(
            f"At a step of {clock}, the rows are mostly gaps; the widest is between {between}. "
            "Resample them, or choose no date to have each row read as one step."
        )
    source = np.repeat(np.arange(len(rows)), counts)
    since = np.arange(len(source)) - np.repeat(np.cumsum(counts) - counts, counts)
    filled = rows.iloc[source].reset_index(drop=True)
    filled.loc[since > 0, value_columns(rows)] = np.nan
    filled.loc[since > 0, DATE] = clock.after(local[source[since > 0]], since[since > 0])
    missing = f"{_counted(len(filled) - len(rows), 'step')} missing"
    return filled, [*notes, f"{_counted(len(gaps), 'gap')} in the times, {missing}; the widest is between {between}."]


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def without_empty_ends(rows: pd.DataFrame, *, keep_last: bool = False) -> pd.DataFrame:
    """Each series from its first value, and up to its last unless `keep_last`."""
    known, groups = rows[value_columns(rows)[0]].notna(), series_numbers(rows)
    inside = known.groupby(groups).cummax()
    if not keep_last:
        inside &= known[::-1].groupby(groups[::-1]).cummax()[::-1]
    return rows[inside].reset_index(drop=True)


def gap_notes(rows: pd.DataFrame) -> list[str]:
    names = [name for name in value_columns(rows) if rows[name].dtype.kind == "f"]
    counts = [f"{count:,} of {name!r}" for name in names if (count := int(rows[name].isna().sum()))]
    treatment = "A gap is marked, and filled with the value before it. No score uses a filled value."
    return [f"Steps with no value: {', '.join(counts)}. {treatment}"] if counts else []


def split_in_time(rows: pd.DataFrame, validation: int, test: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Three parts, the second and third from the times of these rows in time order, each led by its HISTORY.

    Several series are cut at the same times, so none is trained on while another is held out. With no times, each is
    cut at the same shares.
    """
    groups = series_numbers(rows)
    if DATE in rows and SERIES in rows:
        order = rows[DATE].to_numpy()
    else:
        within = pd.Series(groups).groupby(groups)
        order = (within.cumcount() / within.transform("size")).to_numpy()
    parts = np.searchsorted(np.sort(order)[[validation, test]], order, side="right")

    def part(number: int) -> pd.DataFrame:
        own, earlier = parts == number, pd.Series(parts < number)
        recent = earlier[::-1].groupby(groups[::-1]).cumsum()[::-1] <= MAX_WINDOW
        lent = (earlier & recent).to_numpy() & np.isin(groups, groups[own])
        return rows.assign(**{HISTORY: lent})[own | lent].reset_index(drop=True)

    return part(0), part(1), part(2)
