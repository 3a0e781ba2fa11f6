"""Text with commas, semicolons, tabs or bars between its cells, as rows."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from seqviz.data.notation import is_number
from seqviz.errors import InputError

Row = tuple[int, list[str]]
"""The number of the line that a row starts on, and its stripped cells."""

SEPARATORS = "\t;,|"
NO_SEPARATOR = "\x1f"  # for a file of one column
SAMPLE_LINES = 1_000
MOST_EVEN_LINES = 10  # a quoted cell over this many lines that each look like a row is taken for rows

csv.field_size_limit(2**31 - 1)


def find_separator(lines: list[str], name: str, *, numbers: bool) -> str:
    """The one that cuts the most rows into the same number of cells."""
    lines = lines[:SAMPLE_LINES]

    def even_rows(separator: str) -> int:
        widths = Counter(len(cells) for _, cells in delimited_rows(lines, separator) if len(cells) > 1)
        return max(widths.values(), default=0)

    separator = max(SEPARATORS, key=even_rows)
    rows = [cells for _, cells in delimited_rows(lines, separator) if any(cells)]
    if 2 * sum(len(cells) > 1 for cells in rows) < len(rows) and len(rows[0]) == 1 and len(rows) > 10:
        return NO_SEPARATOR
    if numbers and separator == "," and _decimal_commas(rows, name):
        return NO_SEPARATOR
    return separator


def _decimal_commas(rows: list[list[str]], name: str) -> bool:
    """Whether rows such as 105,21 are one number each."""
    pairs = [cells for cells in rows if len(cells) > 1]
    if not pairs or not all(len(cells) == 2 and cells[1].isdecimal() and is_number(",".join(cells)) for cells in pairs):
        return False
    if len(pairs) < len(rows) or any(re.fullmatch(r"0\d+", cells[1]) for cells in pairs):
        return True
    raise InputError(f"{','.join(pairs[0])} in {name} could be one number or two. Add a row that names the columns.")


def delimited_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """A quotation mark that does not enclose one cell is part of the text, so it swallows no rows."""
    recent: deque[list[str]] = deque(maxlen=50)
    start = 0
    while start < len(lines):
        line, count = lines[start], 1
        cells = line.split(separator)
        if '"' in line:
            rest = (lines[at] + "\n" for at in range(start, len(lines)))
            reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=True)
            try:
                quoted = next(reader)
                spanned = lines[start : start + reader.line_num]
                if len(spanned) == 1 or not _are_rows(spanned, separator, len(quoted), recent):
                    cells, count = quoted, len(spanned)
            except csv.Error:
                pass
        recent.append(cells := [cell.strip() for cell in cells])
        yield start + 1, cells
        start += count


def _are_rows(lines: Sequence[str], separator: str, width: int, recent: Sequence[list[str]]) -> bool:
    """Whether lines between two quotation marks are rows of their own, and not one cell with line breaks."""
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines if line.strip()]
    if width == 1 or any(len(cells) != width for cells in rows):
        return False
    if separator == "\t" or len(rows) >= MOST_EVEN_LINES:
        return True
    known = [{cells[at] for cells in recent if len(cells) == width} - {""} for at in range(width)]
    return any(all(cells[at] in known[at] for cells in rows) for at in range(width))
