"""Rows of numbers that are typed or pasted, and rows as text that reads back the same."""

import csv
import re
from collections.abc import Sequence

import pandas as pd

from seqviz.data.clock import time_text
from seqviz.data.notation import MISSING, is_number
from seqviz.data.series import DATE
from seqviz.errors import InputError

_SEPARATORS = (r"\t", ";", r"\|", r",\s+", r"\s+", ",")


def typed_rows(text: str, columns: Sequence[str]) -> pd.DataFrame:
    """A table of text. Under a header the columns may be any; with none they are a date if you like, then `columns`.

    Rows go on lines of their own, or on one line with semicolons between them.
    """
    lines = [line.strip(" \r") for line in text.splitlines() if line.strip()]
    if len(lines) > 1 and (cells := _under_header(lines, columns)) is not None:
        return cells
    lines = [line.strip() for line in (lines[1:] if lines and not re.search(r"\d", lines[0]) else lines)]
    layouts = [lines]
    if len(lines) == 1:
        layouts += [[part.strip() for part in re.split(mark, lines[0]) if part.strip()] for mark in _SEPARATORS]
    for layout in layouts:
        for separator in _SEPARATORS:
            rows = [[cell.strip() for cell in re.split(separator, line)] for line in layout]
            if rows and all(_fits(row, len(columns)) for row in rows):
                cells = _table([row[-len(columns) :] for row in rows], columns)
                dates = [" ".join(row[: -len(columns)]) for row in rows]
                return cells.assign(**{DATE: dates}) if any(dates) else cells
    raise InputError(
        f"Give one row for each step: a date if you like, then {', '.join(columns)}. "
        f"For example: 2024-03-31 {' '.join(['1.5'] * len(columns))}. Or paste rows with their header."
    )


def _under_header(lines: list[str], columns: Sequence[str]) -> pd.DataFrame | None:
    """The first line is a header if it names one of `columns`."""
    wanted = {name.casefold() for name in columns}
    for separator in "\t;|, ":
        header, *rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        header = [name.strip() for name in header]
        if not wanted & {name.casefold() for name in header} or len(set(header)) < len(header):
            continue
        if len(header) == 1:
            rows = [[line.strip('"')] for line in lines[1:]]
        elif separator in " ," and header[0].casefold() not in wanted:  # a date may have the separator in it
            rows = [[" ".join(row[: 1 - len(header)]), *row[1 - len(header) :]] for row in rows]
        if all(len(row) == len(header) for row in rows):
            return _table([[cell.strip() for cell in row] for row in rows], header)
    return None


def _table(rows: list[list[str]], names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(rows, range(1, len(rows) + 1), list(names), dtype="str")


def _fits(row: list[str], count: int) -> bool:
    """Whether a row ends in `count` values, with nothing before them or something that may be a date."""
    date, values = row[:-count], row[-count:]
    numbers = all(cell.lower() in MISSING or (is_number(cell) and " " not in cell) for cell in values)
    plain = all(map(is_number, date)) and not re.fullmatch(r"(19|20)\d\d(\d{4})?|\d+\.\d+\.\d+", " ".join(date))
    return len(values) == count and numbers and not (date and plain) and ";" not in "".join(date)


def as_typed(rows: pd.DataFrame) -> str:
    """Rows as `typed_rows` reads them. A fourth decimal keeps 1.234 from being taken for a thousand and more."""
    cells = rows.copy()
    for name, values in rows.items():
        if name == DATE:
            cells[name] = time_text(values)
        elif values.dtype.kind == "f":
            cells[name] = [re.sub(r"\.\d{3}$", r"\g<0>0", f"{value:.9g}") for value in values]
    return str(cells.to_csv(index=False, lineterminator="\n")).strip("\n")
