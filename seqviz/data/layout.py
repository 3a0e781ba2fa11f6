"""Finding the table among a file's rows: its header, and the titles, units and totals that are not data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import pandas as pd

from seqviz.data.delimited import Row
from seqviz.data.notation import MISSING
from seqviz.errors import InputError
from seqviz.questions import Ambiguous, Question

SAMPLE_ROWS = 1_000  # the layout is told from these
CHUNK_ROWS = 20_000  # held as Python strings at one time
MOST_OVERLONG = 0.05  # the share of rows with too many cells that may be skipped
_FIGURE = re.compile(r"[^\w\s]{0,2}\s?\d[\d\W]*(?:[TQe][\d\W]+Z?)?")  # a number, a date or a time
_TOTAL = r"(?:grand |sub-? ?)?(?:totals?|totale|sum|summe|somme|gesamt|average|mean)\b"


@dataclass(frozen=True)
class Layout:
    """What is known of a file before it is read."""

    sheet: str | None = None
    header: bool | None = None  # whether the first row names the columns; None tells it from the rows
    headings: frozenset[str] = frozenset()  # usual names of columns, in lower case
    numbers: bool = False  # a table of numbers may have units and totals, and an empty row is a missing value
    most_rows: int | None = None


@dataclass(frozen=True)
class Sheet:
    """Cells are stripped text, "" where empty: "NA" is a word, and "007" keeps its zeros.

    Only a task that reads numbers gets the numbers and dates of a DataFrame or a workbook as they are. The index is
    each row's line in the file.
    """

    cells: pd.DataFrame
    skipped: dict[str, int] = field(default_factory=dict)  # why -> how many rows
    title: str = ""  # of a workbook's sheet
    places: tuple[int, ...] = ()  # of the columns in the file, since blank ones are left out


def distinct_names(header: Sequence[str]) -> list[str]:
    counts = Counter(header)
    return [name if name and counts[name] == 1 else f"{name or 'column'} {n}" for n, name in enumerate(header, 1)]


def find_table(rows: Iterable[Row], name: str, layout: Layout) -> Sheet:
    filled = islice((row for row in rows if any(row[1])), layout.most_rows)
    sample = list(islice(filled, SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{name} is empty.")
    top = _first_of_table([cells for _, cells in sample], layout)
    first, below = sample[top][1], [cells for _, cells in sample[top + 1 :]]
    has_header = _is_header(first, below, name, layout) if layout.header is None else layout.header
    header = first if has_header else [""] * len(first)
    cells, overlong = _even_rows(chain(sample[top + has_header :], filled), len(header))
    if len(overlong) > max(1, MOST_OVERLONG * (len(cells) + len(overlong))):
        raise InputError(
            f"Line {overlong[0]} of {name} has more cells than the first row's {len(header)}, as do "
            f"{len(overlong) - 1:,} more. Put quotation marks around text that holds the separator."
        )
    places = [at for at, title in enumerate(header) if title or (cells[at] != "").any()]
    names = distinct_names(header)
    cells = cells[places].set_axis([names[at] for at in places], axis=1)
    repeated = cells.index[(cells == [header[at] for at in places]).all(axis=1)]
    skipped = {"above the table": top, "the header again": len(repeated)}
    if overlong:
        skipped[f"more cells than the header has, first on line {overlong[0]}"] = len(overlong)
    if layout.numbers and len(places) == 1 and len(cells) > 1:
        cells = cells.reindex(range(cells.index[0], cells.index[-1] + 1, _line_spacing(cells.index)), fill_value="")
    cells = cells.drop(index=repeated.union(overlong), errors="ignore")
    sheet = Sheet(cells, {why: count for why, count in skipped.items() if count}, places=tuple(places))
    return without_units_and_totals(sheet) if layout.numbers else sheet


def without_units_and_totals(sheet: Sheet) -> Sheet:
    cells = sheet.cells
    texts = cells.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"])
    has_typed_values = cells.drop(columns=texts.columns).notna().any(axis=1)
    units, totals = _units(texts) & ~has_typed_values, _totals(texts)
    skipped = {why: int(marked.sum()) for why, marked in {"units": units, "a total": totals}.items() if marked.any()}
    return replace(sheet, cells=cells[~(units | totals)], skipped=sheet.skipped | skipped)


def _first_of_table(rows: list[list[str]], layout: Layout) -> int:
    """A title above the header fills fewer cells than the rows of the table do."""
    counts = [sum(map(bool, cells)) for cells in rows]
    usual = Counter(counts).most_common(1)[0][0]
    for at, (cells, count) in enumerate(zip(rows[:20], counts, strict=False)):
        if (count > 1 or usual == 1) and all(_heading(cell) in layout.headings for cell in cells if cell):
            return at
    top = next(at for at, count in enumerate(counts) if count >= usual or count == usual - 1 > 1)
    if layout.numbers and usual == 1:  # a title is as wide as the table, so the header is the last row of words
        figures = next((at for at, cells in enumerate(rows) if _FIGURE.fullmatch("".join(cells))), 0)
        return max(top, figures - 1)
    if top and len(rows[top - 1]) >= usual and counts[top - 1] and not rows[top - 1][0] and layout.numbers:
        return top - 1  # pandas leaves the heading of its index empty
    # With separators in unquoted text, most rows may be wider than the header.
    widths = Counter(counts[top:])
    return next((at for at in range(top) if counts[at] > 1 and widths[counts[at]] > len(rows) / 10), top)


def _heading(cell: str) -> str:
    return cell.casefold().strip("#: ")


def _is_header(first: list[str], below: list[list[str]], name: str, layout: Layout) -> bool:
    """A header is unlike the cells under it. If nothing sets it apart or makes it one of them, the person is asked."""
    body = [cells for cells in below if len(cells) == len(first) and cells != first]
    columns = [(cell, [cells[at] for cells in body if cells[at]]) for at, cell in enumerate(first) if cell]
    if first == [str(at) for at in range(len(first))] and len(first) > 1:  # pandas's names for unnamed columns
        return True
    figures = [cell for cell, column in columns if _share(_FIGURE, column) > 0.8 and cell.casefold() not in MISSING]
    if figures:
        return not all(map(_FIGURE.fullmatch, figures))
    repeats = [sum(other.casefold() == cell.casefold() for other in column) for cell, column in columns]
    if max(repeats) > 1:
        return False
    if any(_heading(cell) in layout.headings for cell in first):
        return True
    if max(repeats) or not any(map(str.isalpha, "".join(first))):
        return False
    if any(len(column) >= 3 * len(set(column)) > 0 for _, column in columns):  # classes, and it is none of them
        return True
    if not all(_could_name(cell) for cell, _ in columns):
        return False
    if 5 * sum(all(map(_could_name, cells)) for cells in body) <= len(body):
        return True
    text = f"Does the first row of {name}, {' | '.join(first)!r:.80}, name the columns?"
    raise Ambiguous(Question("header", text, ("yes", "no"), how="Say it with header=True or False, or --[no-]header."))


def _share(pattern: re.Pattern[str], cells: list[str]) -> float:
    present = [cell for cell in cells if cell.casefold() not in MISSING]
    return sum(bool(pattern.fullmatch(cell)) for cell in present) / max(len(present), 1)


def _could_name(cell: str) -> bool:
    """A few words, with no number among them and no end of a sentence."""
    return len(cell.split()) <= 3 and not re.search(r"\b\d|[.!?。！？]$", cell)


def _even_rows(rows: Iterator[Row], width: int) -> tuple[pd.DataFrame, list[int]]:
    """The rows that fit the header, filled up to its width, and the lines of those that do not."""
    parts, overlong = [pd.DataFrame(columns=range(width), index=pd.Index([], int), dtype="str")], []
    while chunk := list(islice(rows, CHUNK_ROWS)):
        even = {}
        for line, cells in chunk:
            if len(cells) == width:
                even[line] = cells
            elif any(cells[width:]):
                overlong.append(line)
            else:
                even[line] = (cells + [""] * width)[:width]
        parts.append(pd.DataFrame(list(even.values()), pd.Index(even, int), range(width), dtype="str"))
    return pd.concat(parts), overlong


def _line_spacing(lines: pd.Index) -> int:
    """2 if every row is followed by an empty one, as when Python's csv module writes on Windows."""
    return 2 if len(lines) > 2 and not ((lines - lines[0]) % 2).any() else 1


def _units(cells: pd.DataFrame) -> pd.Series:
    """Marks the first row if it has words, and no figure, wherever the rows below it have figures."""
    marked = pd.Series(False, cells.index)
    sample = cells.head(SAMPLE_ROWS)
    heads = [sample[name].iloc[0] for name in sample if _share(_FIGURE, sample[name].iloc[1:].tolist()) > 0.8]
    if any(cell.casefold() not in MISSING for cell in heads) and not any(map(_FIGURE.fullmatch, heads)):
        marked.iloc[0] = True
    return marked


def _totals(cells: pd.DataFrame) -> pd.Series:
    """Marks the rows that say "Total" or the like in a column that otherwise holds figures or dates."""
    marked = pd.Series(False, cells.index)
    for name in cells.columns[:3]:
        if cells[name].head(SAMPLE_ROWS).str.contains(r"\d").mean() > 0.5 or cells[name].nunique() > len(cells) / 2:
            marked |= cells[name].str.contains(rf"\b{_TOTAL}", case=False)
    return marked
