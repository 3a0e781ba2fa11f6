"""Vocabularies in files: text, tables, JSON and pickles."""

import csv
import io
import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from seqviz.data.tables import decode
from seqviz.errors import InputError
from seqviz.formats.foreign import pickles, torch_files
from seqviz.formats.foreign.limits import MAX_TEXT_BYTES, Archive, check_size
from seqviz.formats.foreign.pickles import PickledObject
from seqviz.formats.foreign.vocabulary import SPECIAL, Vocabulary, from_data, listed, numbered

MAX_DEPTH = 6
PICKLES = (".pkl", ".pickle", ".p", ".pt", ".pth")
_NUMBER = re.compile(r"-?\d{1,15}([.,]\d+)?(e-\d+)?", re.ASCII)
_TITLE = re.compile(r"^$|\S \S|^sep=|^```")  # a line above the heading
_TITLE_LINES = 6
_HEADING = re.compile(r"(token|word|term|char|character|symbol)s?|vocab(ulary)?|itos|text|0", re.IGNORECASE)


def from_file(content: bytes, name: str, limit: int = MAX_TEXT_BYTES) -> Vocabulary:
    check_size(len(content), name, limit)
    if not content.strip():
        raise InputError(f"{name} is empty. Give one token on each line, or JSON.")
    if name.lower().endswith(PICKLES) or content.startswith((b"\x80", b"PK\x03\x04")):
        return from_data(_unpickled(content, name, limit), name)
    try:
        text = decode(content, name)
    except InputError:
        raise InputError(f"{name} is not a text file. Give one token on each line, or JSON, in UTF-8.") from None
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        if name.lower().endswith(".json"):
            raise InputError(f"{name} is not valid JSON ({error}). Save it again.") from None
        return _from_text(text, name)
    return from_data(data, name) if isinstance(data, str | list | dict) else _from_text(text, name)


def _unpickled(content: bytes, name: str, limit: int) -> Any:
    """What `pickle.dump` or `torch.save` wrote, as data. Nothing in it runs."""
    try:
        if content.startswith(b"PK"):
            archive = Archive(content, limit)
            content = archive.read(torch_files.pickle_in(archive))
        file = io.BytesIO(content)
        root = pickles.load(file, [])
        if root == torch_files.LEGACY_MAGIC:
            _, _, root = (pickles.load(file, []) for _ in range(3))
    except InputError:
        raise
    except Exception:  # a damaged pickle can fail in any way
        raise InputError(f"{name} is damaged, or is not a pickle. Give one token on each line, or JSON.") from None
    return _plain(root, set())


def _plain(value: Any, seen: set[int], depth: int = 0) -> Any:
    """An object as the mapping of its attributes, and Keras's tokenizer as its JSON would have it.

    A pickle may refer to one container many times, or within itself, so each is taken once.
    """
    if not isinstance(value, PickledObject | dict | list | tuple):
        return value
    if id(value) in seen or depth > MAX_DEPTH:
        return None
    seen.add(id(value))
    if isinstance(value, dict):
        return {key: _plain(item, seen, depth + 1) for key, item in value.items()}
    if not isinstance(value, PickledObject):
        return [_plain(item, seen, depth + 1) for item in value]
    attributes = _plain(value.items or value.state, seen, depth + 1)
    if (
        value.name.endswith("Tokenizer")
        and not value.items
        and isinstance(attributes, dict)
        and "filters" in attributes
    ):
        return {"class_name": "Tokenizer", "config": attributes | {"analyzer": bool(value.state.get("analyzer"))}}
    return attributes


def _from_text(text: str, name: str) -> Vocabulary:
    """One token on each line, perhaps beside its id or its count; or an alphabet, written out."""
    body = text.rstrip("\n")
    if set(body[1::2]) == {"\n"}:  # a character on each line, and the new line may be one of them
        return listed(list(body[::2]), name)
    if len(set(body)) == len(body):
        return listed(list(body), name)
    lines = re.sub(r"(\n\s{2,})+$", "", body).split("\n")
    if len(lines) == 1:
        return listed(body.split() if body.count(" ") > 1 else list(body), name)
    for separator in "\t,;| ":
        if vocabulary := _from_columns(_rows(lines, separator), name):
            return vocabulary
    is_table = name.lower().endswith((".csv", ".tsv"))
    cells = [cell.strip() or cell for cell in (_token_column(lines) if is_table else lines)]
    top = _below_heading(cells, is_table)
    for number, cell in enumerate(cells[top + 1 :], top + 2):  # the first may be empty: it is Keras's padding token
        if not cell.strip() and len(cell) != 1:
            raise InputError(f"Line {number} of {name} is empty, so later ids are unsure. Remove it.")
    doubtful = not top and (is_table or bool(_HEADING.fullmatch(cells[0])))
    return replace(listed(cells[top:], name), may_have_heading=doubtful)


def _token_column(lines: list[str]) -> list[str]:
    """Of a table with no numbers: the column whose heading says so, or else the first."""
    for separator in ",;\t":
        rows = _rows(lines, separator)
        if len(rows) > 1 and min(map(len, rows)) > 1:
            column = next((index for index, cell in enumerate(rows[0]) if _HEADING.fullmatch(cell)), 0)
            return [row[column] if column < len(row) else "" for row in rows]
    with suppress(csv.Error):
        rows = list(csv.reader((f"{line}\n" for line in lines), delimiter="\t", strict=True))
        return ["\t".join(row) for row in rows]
    return lines


def _below_heading(cells: list[str], is_table: bool) -> int:
    """Where the tokens start. Padding and its like come first in a vocabulary, so what stands above them is none."""
    for index, cell in enumerate(cells[:_TITLE_LINES]):
        above_special = any(SPECIAL.fullmatch(below) for below in cells[index + 1 : index + 2] if below)
        is_heading = _HEADING.fullmatch(cell) and not (cell == "0" and "1" in cells[:2])
        if is_heading and (is_table or above_special):
            return index + 1
        if not _TITLE.search(cell):
            return index + 1 if is_table and above_special and not SPECIAL.fullmatch(cell) else 0
    return 0


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    """Quotation marks are tokens too, so they count as quoting only where all of them pair up as CSV's do."""
    rows = [list(filter(None, line.split(" "))) if separator == " " else line.split(separator) for line in lines]
    if separator != " " and any(cell.startswith('"') and cell != '""' for row in rows for cell in row):
        with suppress(csv.Error):
            quoted = list(csv.reader((f"{line}\n" for line in lines), delimiter=separator, strict=True))
            # Marks on different lines are no pair if each line is already a whole row.
            whole = len({len(row) for row in rows if any(row)}) == 1
            rows = rows if whole and len(quoted) < len(rows) else quoted
    return [[cell.strip() or cell for cell in row] for row in rows if any(map(str.strip, row))]


def _from_columns(rows: list[list[str]], name: str) -> Vocabulary | None:
    width = max(Counter(map(len, rows)).items(), key=lambda pair: pair[1], default=(0, 0))[0]
    columns = [[row[index] if index < len(row) else "" for row in rows] for index in range(min(width, 20))]
    columns = [column for column in columns if sum(map(bool, column)) > len(rows) / 2]
    numeric = [column for column in columns if sum(bool(_NUMBER.fullmatch(c)) for c in column) > len(rows) / 2]
    words = next((column for column in columns if column not in numeric), None)
    if not numeric or words is None:
        return None
    top = next(index for index, cell in enumerate(numeric[0]) if _NUMBER.fullmatch(cell))  # below any heading
    named = [column for column in numeric if top and column[top - 1].lower() in ("id", "idx", "index", "token_id")]
    if len(numeric) > 1 and not named:
        raise InputError(f'{name} has several columns of numbers. Put "id" above the one that holds the ids.')
    tokens, cells = words[top:], (named or numeric)[0][top:]
    for row, cell in zip(rows[top:], cells, strict=True):
        if not _NUMBER.fullmatch(cell):
            raise InputError(f"The row {' '.join(row)!r:.60} of {name} has no number, as the others do. Fix it.")
    in_order, values = listed(tokens, name), [float(cell.replace(",", ".")) for cell in cells]
    falling = values == sorted(values, reverse=True) and values != list(range(len(values)))[::-1]
    if not named and (falling or min(values) < 0):  # counts or scores, commonest first
        return in_order
    return numbered(list(zip(map(int, values), tokens, strict=True)), name)
