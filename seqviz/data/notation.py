"""Numbers and dates as people write them. A column is read as a whole, since one cell can explain the others."""

import datetime
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from seqviz.errors import InputError

MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "?"}
_ANSWERS = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_DECORATION = re.compile(r"[\s'’$€£¥%]|°[CF]?$|^\+")
_DIGITS = r"-?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"
_POINT = re.compile(_DIGITS.format(point=r"\.", group=","))
_COMMA = re.compile(_DIGITS.format(point=",", group=r"\."))
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d\d)\b(.*)")
_EXCEL_DAY = re.compile(r"[2-6]\d{4}(?:\.\d+)?")


def _bare(cell: str) -> str:
    cell = _DECORATION.sub("", cell.replace("−", "-").replace("–", "-"))
    cell = re.sub(r"^\((.+)\)$|^([\d.,]+)-$", r"-\1\2", cell)  # how accounts write a loss
    return _ANSWERS.get(cell.lower(), cell)


def is_number(cell: str) -> bool:
    return bool(_POINT.fullmatch(bare := _bare(cell)) or _COMMA.fullmatch(bare))


def read_numbers(cells: Sequence[str], column: str) -> np.ndarray:
    """With a decimal point or a decimal comma, and NaN where a value is missing."""
    bare = ["" if cell.strip().lower() in MISSING else _bare(cell) for cell in cells]
    filled = [cell for cell in bare if cell]
    not_point, not_comma = ([cell for cell in filled if not style.fullmatch(cell)] for style in (_POINT, _COMMA))
    if neither := [cell for cell in not_point if not _COMMA.fullmatch(cell)]:
        row = bare.index(neither[0])
        raise InputError(f"{cells[row]!r:.40} in row {row + 1} of {column!r} is not a number. Correct or remove it.")
    if not_point and not_comma:
        raise InputError(f"{column!r} mixes decimal commas ({not_point[0]}) and points ({not_comma[0]}). Use one.")
    marked = [cell for cell in filled if re.fullmatch(r"-?\d+[.,]\d{3}", cell)]
    # Three decimals after a point in every cell are common. Next to whole numbers, or after a comma, they may not be.
    if marked and not (not_point or not_comma) and ("," in marked[0] or len(marked) < len(filled)):
        whole, fraction = re.split("[.,]", marked[0])
        raise InputError(
            f"{marked[0]} in row {bare.index(marked[0]) + 1} of {column!r} could be {whole}{fraction} or "
            f"{whole}.{fraction}0. Write it as one of those, and the others like it."
        )
    plain = (cell.replace(".", "").replace(",", ".") if not_point else cell.replace(",", "") for cell in bare)
    values = np.array([float(cell or "nan") for cell in plain])
    if (huge := np.abs(values) > 1e30).any():
        raise InputError(f"{cells[int(huge.argmax())]!r:.40} in {column!r} is too large. Use a larger unit.")
    return values


def read_dates(cells: Sequence[str]) -> list[pd.DatetimeIndex]:
    """Every way to read the column: two if nothing in it says whether 01/02/2024 is in February or January."""
    try:
        if all(re.match(r"\d{4}-\d\d-\d\d", cell) for cell in cells):
            zoned = any(re.search(r"\d:\d\d.*[Z+-]", cell) for cell in cells)
            return [pd.to_datetime(list(cells), format="ISO8601", utc=zoned).tz_localize(None)]
    except ValueError:
        pass  # the slow way names the cell
    readings, stuck = list[pd.DatetimeIndex](), []
    for day_first in (True, False) if any(map(_DAY_AND_MONTH.match, cells)) else (True,):
        dates = [_date(cell, day_first) for cell in cells]
        if None in dates:
            stuck.append(dates.index(None))
        elif not any(list(other) == dates for other in readings):
            readings.append(pd.DatetimeIndex(dates))
    if not readings:
        raise InputError(
            f"{cells[max(stuck)]!r:.40} in row {max(stuck) + 1} is not a date, or not written like the others. "
            "Write dates as 2024-03-31."
        )
    return readings


def _date(cell: str, day_first: bool) -> datetime.datetime | None:
    from dateutil import parser

    try:
        if _EXCEL_DAY.fullmatch(cell):
            return datetime.datetime(1899, 12, 30) + datetime.timedelta(minutes=round(float(cell) * 24 * 60))
        if match := _DAY_AND_MONTH.match(cell):
            day, month = (int(match[1]), int(match[3])) if day_first else (int(match[3]), int(match[1]))
            year = datetime.datetime.strptime(match[4], "%Y" if len(match[4]) == 4 else "%y").year
            cell = f"{datetime.date(year, month, day)}{match[5]}"
        elif re.fullmatch(r"[A-Za-z]{3}-\d\d", cell):  # Excel's "Mar-24"
            return datetime.datetime.strptime(cell, "%b-%y")
        date = parser.parse(cell, default=datetime.datetime(4, 1, 1), ignoretz=True)
    except (ValueError, OverflowError):
        return None
    return date if date.year > 1000 else None  # else the cell gave no year
