"""Vocabularies in the forms that people keep them in."""

import csv
import json
import re
import string
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from seqviz.data.rules import Rules
from seqviz.data.tables import decode
from seqviz.errors import InputError
from seqviz.formats.foreign.limits import MAX_TEXT_BYTES, check_size

_ALPHABETS = ("printable", "ascii_letters", "ascii_lowercase", "ascii_uppercase", "digits")
_TOKENS = re.compile(
    r"vocab(?!.*(size|len|path|file))|alphabet|itos|stoi|chars$|characters$|letters$|words$|tokens$|tokenizer$"
    r"|(char|word|token|^c|^w)_?(2|to)?_?(id|ind|int|ix|i$)|(id|idx|index|int|ix|^i)_?(2|to)?_?(char|word|token|c$|w$)",
    re.IGNORECASE,
)
_LABELS = re.compile(r"label|class(es|_names|_to)|categories|tags$|tag_?(2|to)", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d{1,15}([.,]\d+)?(e-\d+)?", re.ASCII)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\"}


@dataclass(frozen=True)
class Vocabulary:
    source: str
    tokens: dict[int, str]
    numbered: bool = False  # the ids are given, not counted from the order
    open_ended: bool = False  # its maker uses it with models of any size
    kind: str | None = None  # these four are None unless the file says how it cuts text
    rules: Rules | None = None
    unknown: str | None = None
    subwords: str | None = None


def from_alphabet(typed: str) -> Vocabulary:
    if typed.startswith("string.") and typed[7:] in _ALPHABETS:
        typed = getattr(string, typed[7:])
    elif len(set(typed)) < len(typed) or "\n" not in typed:  # as typed in a box, where a new line cannot be
        typed = re.sub(r"\\([ntr\\])", lambda match: _ESCAPES[match[1]], typed)
    return replace(from_data(list(typed), "the alphabet"), kind="character")


def from_file(content: bytes, name: str) -> Vocabulary:
    check_size(len(content), name, MAX_TEXT_BYTES)
    if not content.strip():
        raise InputError(f"{name} is empty. Give one token on each line, or JSON.")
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


def from_data(data: Any, source: str) -> Vocabulary:
    """A list, a mapping either way round, a tokenizer's JSON, or a mapping with one of those inside."""
    try:
        vocabulary = _recognise(data, source)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        vocabulary = None
    if vocabulary is None or not vocabulary.tokens:
        raise InputError(f'Found no vocabulary in {source}. Give a list of tokens, or JSON like {{"a": 0, "b": 1}}.')
    return vocabulary


def among(values: Mapping[str, Any]) -> tuple[list[Vocabulary], list[tuple[str, ...]]]:
    """What could be the vocabulary and the labels, among the other things that a checkpoint keeps."""
    vocabularies, labels = [], []
    for name, value in values.items():
        is_labels = _LABELS.search(".".join(name.split(".")[-2:]))
        if is_labels or _TOKENS.search(name.rpartition(".")[2]):
            try:
                vocabulary = from_data(value, f"{name!r} in the file")
            except InputError:
                continue
            if not is_labels:
                vocabularies.append(vocabulary)
            elif not isinstance(value, str) or value.startswith(("[", "{")):
                labels.append(tuple(token for _, token in sorted(vocabulary.tokens.items())))
    return vocabularies, labels


def _recognise(data: Any, source: str) -> Vocabulary | None:
    if isinstance(data, str):
        if data.startswith(('{"', '["', "{\n", "[\n")):  # JSON inside JSON, as `json.dump(tokenizer.to_json())` gives
            return _recognise(json.loads(data), source)
        return replace(_listed(list(data), source), kind="character")
    if isinstance(data, list | tuple):
        return _listed(list(data), source) if all(isinstance(token, str) for token in data) else None
    if data.get("class_name") == "Tokenizer":
        return _keras(data["config"], source)
    if isinstance(data.get("model"), dict) and "vocab" in data["model"]:
        return _library(data, source)
    if all(_is_id(value) and not isinstance(value, str) for value in data.values()):
        return _numbered([(int(index), str(token)) for token, index in data.items()], source)
    if all(_is_id(key) and isinstance(value, str) for key, value in data.items()):
        return _numbered([(int(index), token) for index, token in data.items()], source)
    if all(map(_is_id, data.values())):
        return _numbered([(int(index), str(token)) for token, index in data.items()], source)
    inside, _ = among({str(name): value for name, value in data.items()})
    return replace(max(inside, key=lambda vocabulary: len(vocabulary.tokens)), source=source) if inside else None


def _is_id(value: object) -> bool:
    return isinstance(value, str | int | float) and re.fullmatch(r"\d{1,12}(\.0+)?", str(value), re.ASCII) is not None


def _listed(tokens: list[str], source: str) -> Vocabulary:
    places: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if places.setdefault(token, index) != index:
            raise InputError(f"{token!r:.40} is in {source} twice, as tokens {places[token]} and {index}. Keep one.")
    return Vocabulary(source, dict(enumerate(tokens)))


def _numbered(pairs: list[tuple[int, str]], source: str) -> Vocabulary:
    tokens: dict[int, str] = {}
    for index, token in pairs:
        if tokens.setdefault(index, token) != token:
            raise InputError(
                f"{source} gives {tokens[index]!r:.40} and {token!r:.40} the same id, {index}. "
                "If these are counts, list the tokens in the order of their ids instead."
            )
    return Vocabulary(source, tokens, numbered=True)


def _from_text(text: str, name: str) -> Vocabulary:
    """One token on each line, perhaps beside its id or its count; or an alphabet, written out."""
    body = text.rstrip("\n")
    if set(body[1::2]) == {"\n"}:  # a character on each line, and the new line may be one of them
        return _listed(list(body[::2]), name)
    if len(set(body)) == len(body):
        return _listed(list(body), name)
    lines = re.sub(r"(\n\s{2,})+$", "", body).split("\n")
    if len(lines) == 1:
        return _listed(body.split() if body.count(" ") > 1 else list(body), name)
    for separator in "\t,;| ":
        if vocabulary := _from_columns(_rows(lines, separator), name):
            return vocabulary
    if "" in lines[1:]:  # the first may be: it is Keras's padding token
        raise InputError(f"Line {lines.index('', 1) + 1} of {name} is empty, so later ids are unsure. Remove it.")
    return _listed([line.strip() or line for line in lines], name)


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
    in_order, values = _listed(tokens, name), [float(cell.replace(",", ".")) for cell in cells]
    falling = values == sorted(values, reverse=True) and values != list(range(len(values)))[::-1]
    if not named and (falling or min(values) < 0):  # counts or scores, commonest first
        return in_order
    return _numbered(list(zip(map(int, values), tokens, strict=True)), name)


def _keras(config: dict[str, Any], source: str) -> Vocabulary:
    index = config["word_index"]
    ids = json.loads(index) if isinstance(index, str) else index
    limit = config.get("num_words") or len(ids) + 1
    rules = Rules(lowercase=config["lower"], separators=(config["filters"] or "") + config["split"], skip_unknown=True)
    vocabulary = _numbered([(int(number), str(token)) for token, number in ids.items() if number < limit], source)
    kind = "character" if config["char_level"] else "word"
    return replace(vocabulary, open_ended=True, kind=kind, rules=rules, unknown=config.get("oov_token"))


def _library(data: dict[str, Any], source: str) -> Vocabulary:
    """The `tokenizers` library's own file. Its padding depends on the batch, so it is left off."""
    import tokenizers

    text = json.dumps(data | {"padding": None})
    try:
        ids = tokenizers.Tokenizer.from_str(text).get_vocab()
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # the library reports some bad files by a panic, which is no Exception
        raise InputError(f"{source} is not a usable tokenizer.json ({error!s:.100}). Save it again.") from None
    vocabulary = _numbered([(index, token) for token, index in ids.items()], source)
    return replace(vocabulary, kind="subword", rules=Rules(), unknown=data["model"].get("unk_token"), subwords=text)
