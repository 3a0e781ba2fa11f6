"""Dates and times as people write them, in one column or several."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from seqviz.data.notation import holds_numbers, is_missing, read_numbers, sample
from seqviz.errors import InputError

PARTS = {
    "year": ("year", "yr", "yyyy", "jahr"),
    "quarter": ("quarter", "qtr", "quartal"),
    "month": ("month", "mnth", "mon", "mo", "monat"),
    "week": ("week", "wk"),
    "day": ("day", "dy", "tag"),
    "hour": ("hour", "hr", "hh", "hour of day", "hour_of_day", "hour ending", "stunde"),
    "minute": ("minute", "mins"),
    "second": ("second", "sec"),
}
"""What people call the columns that a time is spread over, coarsest first."""

_CLOCK = r"(?:\d+ days? )?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"
_CLOCK_PARTS = r"(?i)^(?:(?P<d>\d+) days? )?(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?$"
_MONTH_AND_YEAR = r"^(0[1-9]|1[0-2])\.((?:19|20)\d\d)$"  # which looks like a number
_ZONED = rf"^(.*{_CLOCK}) ?(Z|[A-Z]{{2,3}}T|UTC|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?)$"
_DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b[,T ]*(.*)$"
_DATED = r"\b[12]\d{3}(?:\b|[QMWT])|[Q][12]\d{3}|[A-Za-z]{3}-\d\d\b"  # without a year, it is no date
_RESPELLINGS = (
    *((rf"(?i)^(\d{{4}})\W?Q{n}$", rf"\1-{3 * n - 2:02}") for n in range(1, 5)),
    *((rf"(?i)^(?:Q{n}|{n}Q)\W?(\d{{4}})$", rf"\1-{3 * n - 2:02}") for n in range(1, 5)),
    (_MONTH_AND_YEAR, r"\2-\1"),
    (r"^(\d{4})\W?M(\d\d?)$", r"\1-\2"),
    (r"^(\d{4})\W?W(\d\d?)$", r"\1-W\2-1"),
    (r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1"),  # a week, as pandas prints it
)
_FORMATS = ("ISO8601", "%b-%y", "%G-W%V-%u")
_COMPACT = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNIX_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class Times(NamedTuple):
    local: pd.Series  # dates by the local clock, or plain numbers; empty where the row has none
    offset: pd.Series | float = 0.0  # seconds that the local clock is ahead of UTC

    @property
    def instants(self) -> np.ndarray:
        """Numbers that keep the true order and distance, whatever the clocks did: seconds, for dates."""
        if self.local.dtype.kind != "M":
            return self.local.to_numpy(float)
        return np.asarray((self.local - pd.Timestamp(0)).dt.total_seconds() - self.offset, float)


def part_named(column: str) -> str | None:
    return next((part for part, names in PARTS.items() if column.casefold() in names), None)


def holds_dates(cells: pd.Series) -> bool:
    """Whether a column is dates that say so themselves. Plain numbers may be times too, but only by their name."""
    filled = sample(cells)
    if cells.dtype.kind in "biufM" or filled.empty:
        return cells.dtype.kind == "M"
    if _holds_plain_numbers(cells) or filled.str.len().max() > 50:
        return False
    return any(times.local.notna().mean() > 0.8 for times in _from_text(filled))


def _holds_plain_numbers(cells: pd.Series) -> bool:
    return holds_numbers(cells) and (cells.dtype.kind in "biuf" or not sample(cells).str.match(_MONTH_AND_YEAR).all())


def holds_clock_times(cells: pd.Series) -> bool:
    return cells.dtype.kind not in "biufM" and bool(sample(cells).str.fullmatch(_CLOCK).mean() > 0.8)


def read_times(cells: pd.DataFrame, *, plain: bool = False) -> list[Times]:
    """Every way to read the columns as one time: two if nothing says whether 01/02/2024 is in February or January.

    With `plain`, a number is a number, even if it could be a date.
    """
    order = list(PARTS)
    names = sorted(cells, key=lambda name: _fineness(cells[name], order)) if cells.shape[1] > 1 else list(cells)
    first, rest = cells[names[0]], cells[names[1:]]
    readings = _from_column(first, plain)
    if rest.empty:
        return readings
    if readings[0].local.dtype.kind == "M":
        return [Times(times.local + _time_of_day(rest), times.offset) for times in readings]
    coarse = readings[0].local
    if coarse.dropna().between(1000, 2200).all():
        return [Times(_from_parts(coarse, rest))]
    if part_named(names[1]) == "hour" or holds_clock_times(cells[names[1]]):  # days that are only counted
        return [Times(coarse + _time_of_day(rest) / pd.Timedelta(days=1))]
    raise InputError(
        f"Cannot make one time of {' and '.join(map(repr, names))}. Give a date and its hour, or a year and its month."
    )


def _fineness(cells: pd.Series, order: list[str]) -> float:
    """Sorts the columns of a time. One with an unknown name stays in its place among its like, after the dates."""
    if holds_dates(cells):
        return -1
    if part := part_named(str(cells.name)):
        return order.index(part)
    four_digits = holds_numbers(cells) and read_numbers(sample(cells), str(cells.name)).min() >= 1000
    return 0 if four_digits else len(order)


def _from_column(cells: pd.Series, plain: bool) -> list[Times]:
    if cells.dtype.kind == "M":
        local = cells.dt.tz_localize(None)
        return [Times(local, (local - cells.dt.tz_convert(None)).dt.total_seconds() if cells.dt.tz else 0.0)]
    if holds_clock_times(cells):
        return [Times(_clock(cells).dt.total_seconds())]
    if _holds_plain_numbers(cells):
        numbers = pd.Series(read_numbers(cells, str(cells.name)), cells.index)
        return [Times(numbers if plain else _from_numbers(numbers))]
    filled, readings = ~is_missing(cells), list[Times]()
    unread = []
    for times in _from_text(cells):
        if (stuck := times.local.isna() & filled).any():
            unread.append(int(stuck.to_numpy().argmax()))
        elif not any(times.local.equals(other.local) for other in readings):
            readings.append(times)
    if not readings:
        raise InputError(
            f"{cells.iloc[max(unread)]!r:.40} in row {cells.index[max(unread)]} is not a date, or not written like "
            "the others. Write dates as 2024-03-31."
        )
    return readings


def _from_numbers(numbers: pd.Series) -> pd.Series:
    """20240331, Unix time and Excel's day numbers as dates. Other numbers stay as they are."""
    least, most = numbers.min(), numbers.max()
    form = _COMPACT.get(len(f"{least:.0f}"))
    if form and "18" <= f"{least:.0f}"[:2] <= "21" and not (numbers % 1).any():
        dates = pd.to_datetime(numbers.astype("Int64").astype("str"), format=form, errors="coerce")
        if dates.count() == numbers.count():
            return dates
    for unit, scale in _UNIX_UNITS.items():
        if least >= 3e8 * scale and most < 4e9 * scale:
            return pd.to_datetime(numbers, unit=unit)
    if least >= 20_000 and most < 70_000:
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").dt.round("s")
    return numbers


def _from_text(cells: pd.Series) -> list[Times]:
    """A cell that cannot be read is left empty."""
    offset: pd.Series | float = 0.0
    if sample(cells).str.match(_ZONED).any():
        zones = cells.str.replace(_ZONED, r"\2", regex=True).where(cells.str.match(_ZONED), "")
        offset = zones.map({zone: _offset(zone) for zone in zones.unique()}).astype(float)
        cells = cells.str.replace(_ZONED, r"\1", regex=True)
    if sample(cells).str.match(_DAY_AND_MONTH).mean() <= 0.5:
        return [Times(_named_or_year_first(cells), offset)]
    parts = cells.str.extract(_DAY_AND_MONTH)
    one, other, year = (parts[at].astype(float) for at in range(3))
    year = year.where(year > 99, year + np.where(year < 69, 2000, 1900))
    clock = _clock(parts[3].fillna("").replace("", "0:00"))
    return [Times(_date(year, month, day) + clock, offset) for day, month in ((one, other), (other, one))]


def _offset(zone: str) -> int:
    """A zone with only a name, such as EST, could be several, so its times are read as they stand."""
    match = re.search(r"([+-])(\d\d):?(\d\d)?", zone)
    return int(f"{match[1]}1") * (3600 * int(match[2]) + 60 * int(match[3] or 0)) if match else 0


def _named_or_year_first(cells: pd.Series) -> pd.Series:
    for pattern, replacement in _RESPELLINGS:
        if sample(cells.head(1000)).str.match(pattern).any():
            cells = cells.str.replace(pattern, replacement, regex=True)
    left = cells[cells.str.contains(_DATED)]
    dates = pd.Series(pd.NaT, cells.index, "datetime64[us]")
    with warnings.catch_warnings(action="ignore"):  # pandas warns of each guess that it makes
        for form in (*_FORMATS, guess_datetime_format(left.iloc[0]) if len(left) else None, "mixed"):
            if form == "mixed":  # which would turn 2024-13-01 round
                left = left[~left.str.match(r"\d{4}\W\d\d?\W\d\d?$")]
            if form and len(left):
                parsed = pd.to_datetime(left, format=form, errors="coerce", utc=True).dt.tz_localize(None).dropna()
                dates[parsed.index], left = parsed.dt.floor("us"), left.drop(parsed.index)
    return dates


def _date(year: pd.Series, month: pd.Series | int = 1, day: pd.Series | int = 1) -> pd.Series:
    return pd.to_datetime(pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce")


def _clock(cells: pd.Series) -> pd.Series:
    """Times of day as the time since midnight. "24:00" ends the day."""
    codes, distinct = cells.factorize()
    parts = pd.Series(distinct, dtype="str").str.extract(_CLOCK_PARTS)
    half, counts = parts.pop("half").fillna("").str.lower(), parts.astype(float).fillna({"d": 0, "s": 0})
    hours = counts["h"].where(half == "", counts["h"] % 12 + 12 * (half == "pm"))
    seconds = 3600 * (24 * counts["d"] + hours) + 60 * counts["m"] + counts["s"]
    return pd.Series(pd.to_timedelta(seconds.to_numpy()[codes], unit="s"), cells.index)


def _numbered(cells: pd.Series) -> pd.Series:
    """A part of a date as a number: 3, "March" or "Q3"."""
    if not holds_numbers(cells):
        months = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
        cells = cells.str[:3].str.lower().map(months).fillna(cells.str.replace(r"^[QqMmWw](\d)", r"\1", regex=True))
    return pd.Series(read_numbers(cells, str(cells.name)), cells.index)


def _time_of_day(cells: pd.DataFrame) -> pd.Series:
    """From a clock time, or from hours, minutes and seconds in that order."""
    if cells.shape[1] > 3:
        raise InputError(f"Too many columns for a time of day: {', '.join(cells)}. Give at most three.")
    total = pd.Series(pd.Timedelta(0), cells.index)
    for name, unit in zip(cells, ("h", "m", "s"), strict=False):
        if holds_clock_times(cells[name]):
            total += _clock(cells[name])
            continue
        count = _numbered(cells[name])
        if unit == "h" and count.max() >= 100:  # 1430 for half past two
            count, unit = count // 100 * 60 + count % 100, "m"
        elif unit == "h" and count.max() > 25:
            raise InputError(f"{name!r} runs up to {count.max():g}, so it is not the hour of the day. Give that.")
        total += pd.to_timedelta(count, unit=unit)
    return total


def _from_parts(year: pd.Series, cells: pd.DataFrame) -> pd.Series:
    """A year with its quarter, week or day; or with its month, and then perhaps the day and the time."""
    name, *finer = cells.columns
    count, part = _numbered(cells[name]), part_named(name)
    if part == "quarter" or (part is None and not finer and count.max() == 4):
        dates = _date(year, 3 * count - 2)
    elif part == "week":
        fourth = _date(year, 1, 4)  # which is always in the first week
        dates = fourth + pd.to_timedelta(7 * (count - 1) - fourth.dt.day_of_week, unit="D")
    elif part == "day":
        dates = _date(year) + pd.to_timedelta(count - 1, unit="D")
    else:
        day = _numbered(cells[finer.pop(0)]) if finer else pd.Series(1, year.index)
        dates, count = _date(year, count, day), count + 0 * day
    if (stuck := dates.isna() & year.notna() & count.notna()).any():
        raise InputError(f"The {', '.join(cells)} in row {stuck.idxmax()} make no date. Correct or remove the row.")
    return dates + _time_of_day(cells[finer])
