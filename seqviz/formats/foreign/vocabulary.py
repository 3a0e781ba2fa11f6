"""Vocabularies in the forms that people keep them in."""

import json
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from seqviz.data.rules import Rules
from seqviz.errors import InputError

_ALPHABETS = ("printable", "ascii_letters", "ascii_lowercase", "ascii_uppercase", "digits")
_TOKENS = re.compile(
    r"vocab(?!.*(size|len|path|file))|alphabet|itos|stoi|chars$|characters$|letters$|words$|tokens$|tokenizer$"
    r"|(char|word|token|^c|^w)_?(2|to)?_?(id|ind|int|ix|i$)|(id|idx|index|int|ix|^i)_?(2|to)?_?(char|word|token|c$|w$)",
    re.IGNORECASE,
)
_LABELS = re.compile(r"label|class(es|_names|_to)|categories|tags$|tag_?(2|to)", re.IGNORECASE)
SPECIAL = re.compile(r"<.+>|\[.+\]|_+[A-Za-z]+_*|xx[a-z]+|PAD|UNK|SOS|BOS|EOS|OOV|")
"""A token that stands for no text."""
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
    may_have_heading: bool = False  # it is one column of a table

    def without_heading(self) -> "Vocabulary":
        return listed(list(self.tokens.values())[1:], self.source)


def from_alphabet(typed: str) -> Vocabulary:
    if typed.startswith("string.") and typed[7:] in _ALPHABETS:
        typed = getattr(string, typed[7:])
    elif len(set(typed)) < len(typed) or "\n" not in typed:  # as typed in a box, where a new line cannot be
        typed = re.sub(r"\\([ntr\\])", lambda match: _ESCAPES[match[1]], typed)
    return replace(from_data(list(typed), "the alphabet"), kind="character")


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
        return replace(listed(list(data), source), kind="character")
    if isinstance(data, list | tuple):
        if all(isinstance(token, str) for token in data):
            return listed(list(data), source)
        forms = (_recognise(form, source) for form in data[:4] if isinstance(form, dict))  # as in (stoi, itos)
        return _largest([form for form in forms if form], source)
    if data.get("class_name") == "Tokenizer":
        return _keras(data["config"], source)
    if isinstance(data.get("model"), dict) and "vocab" in data["model"]:
        return _library(data, source)
    if all(_is_id(value) and not isinstance(value, str) for value in data.values()):
        return numbered([(int(index), str(token)) for token, index in data.items()], source)
    if all(_is_id(key) and isinstance(value, str) for key, value in data.items()):
        return numbered([(int(index), token) for index, token in data.items()], source)
    if all(map(_is_id, data.values())):
        return numbered([(int(index), str(token)) for token, index in data.items()], source)
    inside, _ = among({str(name): value for name, value in data.items()})
    return _largest(inside, source)


def _largest(forms: list[Vocabulary], source: str) -> Vocabulary | None:
    """Of the forms in which one vocabulary is kept."""
    if not forms:
        return None
    largest = max(forms, key=lambda form: (len(form.tokens), form.numbered))
    if not all(set(form.tokens.values()) <= set(largest.tokens.values()) for form in forms):
        raise InputError(f"{source} holds several vocabularies. Give only the one that the model reads.")
    return replace(largest, source=source)


def _is_id(value: object) -> bool:
    return isinstance(value, str | int | float) and re.fullmatch(r"\d{1,12}(\.0+)?", str(value), re.ASCII) is not None


def listed(tokens: list[str], source: str) -> Vocabulary:
    places: dict[str, int] = {}
    for index, token in enumerate(tokens):
        if places.setdefault(token, index) != index:
            raise InputError(f"{token!r:.40} is in {source} twice, as tokens {places[token]} and {index}. Keep one.")
    return Vocabulary(source, dict(enumerate(tokens)))


def numbered(pairs: list[tuple[int, str]], source: str) -> Vocabulary:
    tokens: dict[int, str] = {}
    for index, token in pairs:
        if tokens.setdefault(index, token) != token:
            raise InputError(
                f"{source} gives {tokens[index]!r:.40} and {token!r:.40} the same id, {index}. "
                "If these are counts, list the tokens in the order of their ids instead."
            )
    return Vocabulary(source, tokens, numbered=True)


def _keras(config: dict[str, Any], source: str) -> Vocabulary:
    if config.get("analyzer"):
        raise InputError(f"{source} cuts text with a function of your own. Give its word_index as the vocabulary.")
    index = config["word_index"]
    ids = json.loads(index) if isinstance(index, str) else index
    limit = config.get("num_words") or len(ids) + 1
    rules = Rules(lowercase=config["lower"], separators=(config["filters"] or "") + config["split"], skip_unknown=True)
    vocabulary = numbered([(int(number), str(token)) for token, number in ids.items() if number < limit], source)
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
    vocabulary = numbered([(index, token) for token, index in ids.items()], source)
    return replace(vocabulary, kind="subword", rules=Rules(), unknown=data["model"].get("unk_token"), subwords=text)
