"""Evenly spaced series of numbers: from a table of text, from typed rows, and split in time order."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqviz.data.notation import MISSING, is_number, read_dates, read_numbers
from seqviz.errors import InputError

DATE = "date"
HISTORY = "history"
"""The column that is true for rows lent by an earlier part, to be read but not scored."""
HISTORY_ROWS = 200
_SEPARATORS = (r"\t", ";", r"\|", r",\s+", r"\s+", ",")


def read_series(cells: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """A table of text as numbers, oldest first, and how many empty rows were dropped from its two ends."""
    rows = pd.DataFrame({name: read_numbers(cells[name].tolist(), name) for name in cells if name != DATE})
    if DATE in cells and not _counts(cells[DATE]):
        rows.insert(0, DATE, _evenly_spaced(cells[DATE].tolist()))
        rows = rows.sort_values(DATE)
    whole = rows.notna().all(axis=1)
    rows = rows[whole.cummax() & whole[::-1].cummax()[::-1]]
    for name in rows:
        if len(missing := rows[rows[name].isna()]):
            where = f"on {date_text(missing[DATE])[0]}" if DATE in rows else f"in row {missing.index[0] + 1}"
            raise InputError(
                f"There is a gap: {name!r} has no value {where} ({len(missing)} missing in all). "
                "Fill the gaps, or keep one unbroken stretch."
            )
    return rows.reset_index(drop=True), len(cells) - len(rows)


def _counts(cells: pd.Series) -> bool:
    """Whether a column only numbers the rows, as "day" or "time" may."""
    return any(cells.tolist() == [str(first + n) for n in range(len(cells))] for first in (0, 1))


def _evenly_spaced(cells: list[str]) -> pd.DatetimeIndex:
    readings = read_dates(cells)
    problems = [_unevenness(dates.sort_values()) for dates in readings]
    even = [dates for dates, problem in zip(readings, problems, strict=True) if not problem]
    if len(even) == 1:
        return even[0]
    if len(readings) == 1:
        raise InputError(problems[0])
    row = int((readings[0] != readings[1]).argmax())
    one, other = (f"{dates[row].day} {dates[row]:%B}" for dates in readings)
    raise InputError(f"The date {cells[row]} is ambiguous: it could be {one} or {other}. Write dates as 2024-03-31.")


def _unevenness(dates: pd.DatetimeIndex) -> str | None:
    """What is wrong with the spacing of sorted dates. Calendar months are even, and so are weekdays alone."""
    if dates.has_duplicates:
        return f"The date {date_text(dates)[int(dates.duplicated().argmax())]} comes twice. Keep one row for each."
    if len(dates) < 3:
        return None
    days = dates.to_numpy().astype("datetime64[D]")
    if dates.day.nunique() == 1 < dates.normalize().nunique() or dates.is_month_end.all():
        steps = np.diff(dates.year * 12 + dates.month)
    elif (dates.day_of_week < 5).all() and len(set(days)) == len(days):
        steps = np.busday_count(days[:-1], days[1:])
    else:
        steps = np.diff(dates.to_numpy())
    odd = np.flatnonzero(steps != pd.Series(steps).mode().to_numpy()[0])
    if not len(odd):
        return None
    before, after = date_text(dates)[odd[0] : odd[0] + 2]
    return (
        f"There is a gap or an uneven step between {before} and {after} ({len(odd)} in all). "
        "Add the missing rows, or remove the dates to have the rows read as evenly spaced."
    )


def date_text(dates: pd.DatetimeIndex | pd.Series) -> list[str]:
    dates = pd.DatetimeIndex(dates)
    return list(dates.strftime("%Y-%m-%d" if (dates == dates.normalize()).all() else "%Y-%m-%d %H:%M"))


def typed_rows(text: str, columns: Sequence[str]) -> pd.DataFrame:
    """Typed or pasted rows as a table of text: a date if they have one, then `columns`.

    Rows go on lines of their own, or on one line with semicolons between them.
    """
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    header = lines.pop(0) if lines and not re.search(r"\d", lines[0]) else ""
    layouts = [lines]
    if len(lines) == 1:
        layouts += [[part.strip() for part in re.split(mark, lines[0]) if part.strip()] for mark in _SEPARATORS]
    for layout in layouts:
        for separator in _SEPARATORS:
            rows = [[cell.strip() for cell in re.split(separator, line)] for line in layout]
            if rows and all(_fits(row, len(columns)) for row in rows):
                named = [name.strip().casefold() for name in re.split(separator, header)][-len(columns) :]
                order = named if sorted(named) == sorted(columns) else list(columns)
                cells = pd.DataFrame([row[-len(columns) :] for row in rows], columns=order)[list(columns)]
                dates = [" ".join(row[: -len(columns)]) for row in rows]
                return cells.assign(**{DATE: dates}) if any(dates) else cells
    raise InputError(
        f"Give one row for each step: a date if you like, then {', '.join(columns)}. "
        f"For example: 2024-03-31 {' '.join(['1.5'] * len(columns))}"
    )


def as_typed(rows: pd.DataFrame) -> str:
    """Rows as `typed_rows` reads them. A fourth decimal keeps 1.234 from being taken for a thousand and more."""
    cells = rows.drop(columns=DATE, errors="ignore").map(lambda value: re.sub(r"\.\d{3}$", r"\g<0>0", f"{value:.9g}"))
    if DATE in rows:
        cells.insert(0, DATE, date_text(rows[DATE]))
    return "\n".join(", ".join(row) for row in [list(cells), *cells.to_numpy()])


def _fits(row: list[str], count: int) -> bool:
    """Whether a row ends in `count` values, with nothing before them or something that may be a date."""
    date, values = row[:-count], row[-count:]
    numbers = all(cell.lower() in MISSING or (is_number(cell) and " " not in cell) for cell in values)
    plain = all(map(is_number, date)) and not re.fullmatch(r"(19|20)\d\d(\d{4})?|\d+\.\d+\.\d+", " ".join(date))
    return len(values) == count and numbers and not (date and plain) and ";" not in "".join(date)


def split_in_time(rows: pd.DataFrame, validation: int, test: int) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Three runs of rows; the second and third start at these rows, each led by some earlier rows as HISTORY."""

    def part(start: int, end: int) -> pd.DataFrame:
        first = max(0, start - HISTORY_ROWS)
        return rows[first:end].assign(**{HISTORY: np.arange(first, end) < start}).reset_index(drop=True)

    return part(0, validation), part(validation, test), part(test, len(rows))
