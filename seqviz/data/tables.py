"""People's files as tables: CSV, TSV, Excel and JSON Lines, however a spreadsheet saved them."""

import io
import json
import zipfile
from dataclasses import replace
from pathlib import PurePath

import pandas as pd

from seqviz.data.delimited import delimited_rows, find_separator
from seqviz.data.layout import Layout, Sheet, distinct_names, find_table, without_units_and_totals
from seqviz.data.words import well_formed
from seqviz.errors import InputError, lookup
from seqviz.questions import Ambiguous, Question

MAX_BYTES = 200_000_000  # of a file, and of a workbook once unpacked
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson")
MIN_SHEET_ROWS = 10  # a shorter sheet beside a longer one is a cover or a note
USUAL = Layout()


def decode(content: bytes, name: str) -> str:
    """The text of a file in any usual encoding, with "\\n" for every line end."""
    import chardet

    eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC
    encoding = chardet.detect(content, encoding_era=eras, max_bytes=MAX_BYTES, prefer_superset=True)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding or "binary").read()
    except (LookupError, UnicodeError):
        raise InputError(f"{name} is not a text file, or is cut short. Save it as CSV in UTF-8, or as .xlsx.") from None


def read_sheet(content: bytes, name: str, layout: Layout = USUAL) -> Sheet:
    suffix = PurePath(name).suffix.lower()
    if suffix == ".xlsx":
        return _workbook(content, name, layout)
    text = decode(content, name)
    if suffix in (".jsonl", ".ndjson"):
        return _json_lines(text, name, layout)
    lines = text.split("\n")
    separator = find_separator(lines, name, numbers=layout.numbers)
    sheet = find_table(delimited_rows(lines, separator), name, layout)
    sheet.cells.attrs["separator"] = separator  # a semicolon hints at decimal commas
    return sheet


def from_frame(frame: pd.DataFrame | pd.Series, *, numbers: bool = False) -> Sheet:
    """For a task that reads `numbers`, an index that is more than a row count becomes the first columns."""
    frame = frame.to_frame("value" if frame.name is None else frame.name) if isinstance(frame, pd.Series) else frame
    index = frame.index
    if numbers and (any(index.names) or not pd.api.types.is_integer_dtype(index)):
        unnamed = "date" if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) else "index"
        levels = pd.DataFrame({name or unnamed: index.get_level_values(at) for at, name in enumerate(index.names)})
        levels = levels.loc[:, ~levels.columns.isin(frame.columns)]
        frame = pd.concat([levels.reset_index(drop=True), frame.reset_index(drop=True)], axis=1)
    frame = frame.set_axis(range(1, len(frame) + 1))
    names = distinct_names([_text(name) for name in frame.columns])
    sheet = Sheet(pd.DataFrame({name: _column(frame.iloc[:, at], numbers) for at, name in enumerate(names)}))
    return without_units_and_totals(sheet) if numbers else sheet


def _column(values: pd.Series, numbers: bool) -> pd.Series:
    typed = values.infer_objects() if numbers and values.dtype == object and not _has_text(values) else values
    if numbers and typed.dtype.kind in "biufM":
        return typed
    if isinstance(values.dtype, pd.StringDtype):
        return values.fillna("").str.strip().astype("str")
    return pd.Series([_text(value) for value in values], values.index, dtype="str")


def _has_text(values: pd.Series) -> bool:
    return any(isinstance(value, str) for value in values)


def _text(value: object) -> str:
    if isinstance(value, str):
        return well_formed(value.strip())
    if pd.api.types.is_list_like(value):
        return " ".join(map(_text, value))  # type: ignore[call-overload]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _workbook(content: bytes, name: str, layout: Layout) -> Sheet:
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_BYTES // 10**6} MB")
        options = {"header": None, "dtype": object, "na_filter": False, "nrows": layout.most_rows}
        grids = pd.read_excel(io.BytesIO(content), None, engine="openpyxl", **options)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise InputError(f"{name} could not be read as an Excel workbook: {error}. Save it as CSV.") from None
    title = _only_sheet(grids, name) if layout.sheet is None else layout.sheet
    grid = lookup(grids, title, "sheet")
    rows = enumerate(([_text(value) for value in row] for row in grid.to_numpy()), 1)
    sheet = replace(find_table(rows, name, layout), title=title)
    if layout.numbers:  # a cell that Excel holds as a number leaves no doubt about its decimal mark
        held = grid.iloc[sheet.cells.index - 1, list(sheet.places)].set_axis(sheet.cells.index)
        columns = (_column(values.mask(values == ""), numbers=True) for _, values in held.items())
        return replace(sheet, cells=pd.DataFrame(dict(zip(sheet.cells, columns, strict=True))))
    return sheet


def _only_sheet(grids: dict[str, pd.DataFrame], name: str) -> str:
    lengths = {title: int((grid != "").any(axis=1).sum()) for title, grid in grids.items()}
    least = MIN_SHEET_ROWS if max(lengths.values()) >= MIN_SHEET_ROWS else 1
    titles = [title for title, length in lengths.items() if length >= least] or list(grids)[:1]
    if len(titles) > 1:
        how = "Say it with sheet= or --sheet."
        raise Ambiguous(Question("sheet", f"Which sheet of {name} holds the data?", tuple(titles), how=how))
    return titles[0]


def _json_lines(text: str, name: str, layout: Layout) -> Sheet:
    records, spellings = {}, dict[str, str]()
    for number, line in enumerate(text.split("\n")[: layout.most_rows], 1):
        if line.strip():
            try:
                fields = json.loads(line).items()
            except (ValueError, AttributeError, RecursionError):
                raise InputError(f'Line {number} of {name} is not one JSON object, like {{"text": "…"}}.') from None
            records[number] = {spellings.setdefault(_text(key).casefold(), _text(key)): cell for key, cell in fields}
    if not spellings:
        raise InputError(f"{name} is empty.")
    sheet = from_frame(pd.DataFrame(list(records.values()), dtype=object), numbers=layout.numbers)
    return replace(sheet, cells=sheet.cells.rename(index=dict(enumerate(records, 1))))
