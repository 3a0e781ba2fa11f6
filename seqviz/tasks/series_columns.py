"""Which columns of a table hold its time, tell its series apart, and can be forecast."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from seqviz.data.channels import why_unusable
from seqviz.data.dates import holds_clock_times, holds_dates, part_named
from seqviz.data.notation import holds_numbers, is_missing, sample
from seqviz.data.series import DATE, SERIES
from seqviz.errors import InputError
from seqviz.questions import Ambiguous
from seqviz.tasks.columns import Columns, Role, column_question, listed

ROLES = {
    "value": Role(("target", "y")),
    DATE: Role(
        ("datetime", "date_time", "timestamp", "time", "t", "ds", "period", "step", "datum", "zeit", "seconds"),
        optional=True,
        several=True,
    ),
    "inputs": Role((), optional=True, several=True),
    SERIES: Role(("unique_id", "series_id", "item_id"), optional=True, several=True),
}


def find_series_columns(cells: pd.DataFrame, chosen: Columns) -> Columns:
    columns = dict(chosen)

    def free() -> list[str]:
        return [name for name in cells if all(name not in listed(names) for names in columns.values())]

    if DATE not in columns:
        columns[DATE] = find_time(cells[free()], keeps_one="value" not in columns)
    if SERIES not in columns:
        columns[SERIES] = find_keys(cells, listed(columns[DATE]), free())
    if "value" not in columns:
        columns["value"] = find_value(cells[free()])
    if "inputs" not in columns:
        columns["inputs"] = tuple(name for name in free() if not why_unusable(cells[name]))
    return {role: columns[role] for role in ROLES}


def called(names: Sequence[str], role: str) -> list[str]:
    """Those of `names` that are usual for a role."""
    return [name for name in names if name.casefold() in (role, *ROLES[role].names)]


def find_value(cells: pd.DataFrame) -> str:
    numeric = [name for name in cells if holds_numbers(cells[name])]
    candidates = called(list(cells), "value") or [name for name in numeric if not why_unusable(cells[name])] or numeric
    if not candidates:
        raise InputError(
            f"No column holds numbers to forecast. Beside the time there is: {', '.join(cells) or 'none'}."
        )
    if len(candidates) > 1:
        raise Ambiguous(column_question("value", candidates))
    return candidates[0]


def find_time(cells: pd.DataFrame, *, keeps_one: bool = False) -> tuple[str, ...]:
    """A date with its time of day; else a year with its parts; else a number. `keeps_one` leaves a column of values."""
    filled = [name for name in cells if len(sample(cells[name]))]
    parts = {part: name for name in filled[::-1] if (part := part_named(name))}
    clocks = [name for name in filled if holds_clock_times(cells[name])][:1]
    time_of_day = clocks or ([parts[p] for p in ("hour", "minute", "second") if p in parts] if "hour" in parts else [])
    if dates := [name for name in filled if holds_dates(cells[name])]:
        date = _one_date(cells, dates)
        return (date, *(time_of_day if _by_day(cells[date]) and cells[date].duplicated().any() else ()))
    if "year" in parts:
        within = next((part for part in ("month", "week", "day", "quarter") if part in parts), None)
        days = [parts["day"]] if within == "month" and "day" in parts else []
        daily = days or within == "day"
        return (parts["year"], *([parts[within]] if within else []), *days, *(time_of_day if daily else ()))
    numeric = [name for name in filled if holds_numbers(cells[name])]
    if keeps_one and len(numeric) < 2:
        return tuple(clocks)
    if named := [*called(numeric, DATE), *(name for name in numeric if part_named(name) == "day")]:
        if cells[named[0]].duplicated().any() and time_of_day:
            return named[0], *time_of_day
        if named[0] in called(numeric, DATE) or _runs_one_way(cells[named[0]]):
            return (named[0],)
    timed = [name for name in numeric if part_named(name) or name.casefold().startswith(("time", "index"))]
    timed += [name for name in numeric if name not in called(numeric, "value") and _ticks(cells[name])]
    return tuple(clocks or [name for name in timed if _runs_one_way(cells[name])][:1])


def _one_date(cells: pd.DataFrame, dates: list[str]) -> str:
    """Of several, the one that is called so; else the first of those that tell the most rows apart."""
    counts = {name: cells[name].nunique() for name in dates}
    finest = [name for name in dates if counts[name] == max(counts.values())]
    return (called(finest, DATE) or finest)[0]


def _by_day(cells: pd.Series) -> bool:
    """Whether dates are all at midnight."""
    return not sample(cells).astype("str").str.contains(r"[ T](?!0?0:00)\d\d?:\d\d").any()


def _roughly(cells: pd.Series) -> np.ndarray:
    """The cells that are plainly numbers."""
    return np.asarray(pd.to_numeric(cells.astype("str").str.replace(",", "."), errors="coerce").dropna(), float)


def _runs_one_way(cells: pd.Series) -> bool:
    changes = np.diff(_roughly(cells))
    return bool((changes > 0).all() or (changes < 0).all())


def _ticks(cells: pd.Series) -> bool:
    """Whether numbers are evenly spaced, and are years or do more than count the rows."""
    if len(numbers := _roughly(cells.head(200))) < 10:
        return False
    step = np.median(np.diff(numbers))
    return bool(np.isclose(np.diff(numbers), step).mean() > 0.9 and (abs(step) != 1 or 1500 < numbers[0] < 2200))


def find_keys(cells: pd.DataFrame, time: Sequence[str], free: Sequence[str]) -> tuple[str, ...]:
    """The column that is called so; else, if times repeat, the column or two that leave no time twice in a series."""
    if named := called(free, SERIES):
        return (named[0],)
    if not time:
        return tuple(name for name in free if _names_stacked_series(cells[name]))[:1]
    if not cells.duplicated(list(time)).mean() > 0.05:
        return ()
    cells = cells[~is_missing(cells[time[0]])].drop_duplicates()
    moments = cells.groupby(list(time)).ngroup().to_numpy()
    if (most := np.bincount(moments).max()) == 1:
        return ()
    codes = {name: cells[name].factorize(use_na_sentinel=False)[0] for name in free}
    few = [name for name in free if 1 <= codes[name].max() < min(len(cells) / 4, 20 * most)]
    for count in (1, 2):
        fitting = [
            names
            for names in combinations(few, count)
            if not pd.DataFrame({"": moments, **{name: codes[name] for name in names}}).duplicated().any()
        ]
        if fitting:  # The fewest series. A name and a code that say the same are both as good.
            return min(fitting, key=lambda names: len(cells.drop_duplicates(list(names))))
    return ()


def _names_stacked_series(cells: pd.Series) -> bool:
    """Whether each of a few words fills one long run of rows."""
    return not holds_numbers(cells) and 1 < cells.nunique() == (cells != cells.shift()).sum() <= len(cells) / 10
