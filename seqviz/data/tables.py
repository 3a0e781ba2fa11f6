"""People's files as tables of text: CSV, TSV, Excel and JSON Lines, however a spreadsheet saved them."""

import csv
import io
import json
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath

import charset_normalizer
import pandas as pd

from seqviz.errors import InputError

MAX_BYTES = 200_000_000  # of a file, and of a workbook once unpacked
_SEPARATORS = "\t;,|"

csv.field_size_limit(MAX_BYTES)


@dataclass(frozen=True)
class Sheet:
    """Every cell is stripped text, "" where it is empty: "NA" is a word, and "007" keeps its zeros."""

    cells: pd.DataFrame
    skipped: dict[str, int] = field(default_factory=dict)  # why -> how many rows


def decode(content: bytes, name: str) -> str:
    """UTF-8, UTF-16 or Windows-1252, with "\\n" for every line end."""
    match = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(f"{name} is not a text file. Save it as CSV in UTF-8, or as .xlsx.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_sheet(content: bytes, name: str) -> Sheet:
    suffix = PurePath(name).suffix.lower()
    if suffix == ".xlsx":
        return _sheet(_workbook_rows(content, name), name)
    if suffix in (".jsonl", ".ndjson"):
        return _json_lines(decode(content, name), name)
    return _sheet(_delimited_rows(decode(content, name), name), name)


def from_frame(frame: pd.DataFrame) -> Sheet:
    cells = pd.DataFrame({index: frame.iloc[:, index].map(_text).astype("str") for index in range(frame.shape[1])})
    return Sheet(cells.set_axis(_names([_text(name) for name in frame.columns]), axis=1).reset_index(drop=True))


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(_text, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _names(header: list[str]) -> list[str]:
    """Distinct column names."""
    counts = Counter(header)
    return [name if name and counts[name] == 1 else f"{name or 'column'} {n}" for n, name in enumerate(header, 1)]


def _workbook_rows(content: bytes, name: str) -> list[list[str]]:
    """The rows of the fullest sheet, since a cover sheet or notes may come first."""
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES // 10**6} MB")
        sheets = pd.read_excel(io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{name} could not be read as an Excel workbook: {error}. Save it as CSV.") from None
    return [[_text(value) for value in row] for row in max(sheets.values(), key=len).to_numpy()]


def _json_lines(text: str, name: str) -> Sheet:
    records, spellings = [], dict[str, str]()
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                records.append({spellings.setdefault(k.strip().casefold(), k): v for k, v in json.loads(line).items()})
            except (ValueError, AttributeError, RecursionError):
                raise InputError(f'Line {number} of {name} is not one JSON object, like {{"text": "…"}}.') from None
    if not records:
        raise InputError(f"{name} is empty.")
    return from_frame(pd.DataFrame(records, dtype=object))


def _delimited_rows(text: str, name: str) -> list[list[str]]:
    def evenness(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(io.StringIO(text[:200_000]), delimiter=separator))
        return max((count for width, count in widths.items() if width > 1), default=0)

    separator = max(_SEPARATORS, key=evenness)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True, skipinitialspace=True)
    try:
        return [[cell.strip() for cell in row] for row in reader]
    except csv.Error:
        if separator == "\t":  # many TSV files quote nothing, so a quotation mark is just text
            return [[cell.strip() for cell in line.split("\t")] for line in text.split("\n")]
        raise InputError(f"A quotation mark in {name} is not closed, at or before line {reader.line_num}.") from None


def _sheet(rows: list[list[str]], name: str) -> Sheet:
    rows = [row for row in rows if any(row)]
    if not rows:
        raise InputError(f"{name} is empty.")
    # A title above the header fills fewer cells than the rows of the table do.
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(filled).most_common(1)[0][0]
    top = next(index for index, count in enumerate(filled) if count >= usual or count == usual - 1 > 1)
    header, body = rows[top], [row for row in rows[top + 1 :] if row != rows[top]]
    width = len(header)
    even = [(row + [""] * width)[:width] for row in body if not any(row[width:])]
    skipped = {"more cells than the header has (a separator in unquoted text?)": len(body) - len(even)}
    if not _is_header(header, even):
        header, even = [""] * width, [header, *even]
    cells = pd.DataFrame(even, columns=_names(header), dtype="str")
    used = [bool(title) or (cells[column] != "").any() for title, column in zip(header, cells, strict=True)]
    return Sheet(cells.loc[:, used], {why: count for why, count in skipped.items() if count})


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """A header has words in it, and none of them comes back as a value of its own column more than once."""
    repeats = [
        sum(row[index].casefold() == cell.casefold() for row in body) for index, cell in enumerate(first) if cell
    ]
    return any(letter.isalpha() for letter in "".join(first)) and max(repeats) < 2
