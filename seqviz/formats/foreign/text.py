"""Fitting a vocabulary to a model: which ids, how text is cut, and how it is padded."""

import re
import string
from typing import Any

from seqviz.data.rules import Rules
from seqviz.data.tokenizer import Kind, Tokenizer
from seqviz.errors import InputError
from seqviz.formats.foreign.corrections import Ledger
from seqviz.formats.foreign.vocabulary import Vocabulary

SPARE_IDS = 4
"""A model may have this many ids that its vocabulary does not name: padding, start, end and unknown."""
_SPECIAL = re.compile(r"<.+>|\[.+\]|_+[A-Za-z]+_*|xx[a-z]+|PAD|UNK|SOS|BOS|EOS|OOV|")
_UNKNOWN = re.compile(r"[<\[_]+(unk|unknown|oov)[>\]_]*|xxunk|(?-i:UNK|OOV)", re.IGNORECASE)
_PADDING = re.compile(r"[<\[_]+pad(ding)?[>\]_]*|xxpad|(?-i:PAD)", re.IGNORECASE)


def fits(vocabulary: Vocabulary, rows: int) -> bool:
    spare = rows - max(vocabulary.tokens) - 1
    return vocabulary.open_ended or 0 <= spare <= SPARE_IDS or (0 < spare < min(64, rows / 10) and rows % 8 == 0)


def tokenizer_for(vocabulary: Vocabulary, rows: int, masks_zero: bool | None, ledger: Ledger) -> Tokenizer:
    names = _names(vocabulary, rows, bool(masks_zero), ledger)
    ordinary = [name for name in names if not _SPECIAL.fullmatch(name)]
    ledger.read(f"{len(vocabulary.tokens):,} tokens from {vocabulary.source}.")
    stated = vocabulary.rules
    unknown = next(
        (i for i, n in enumerate(names) if (n == vocabulary.unknown if stated else _UNKNOWN.fullmatch(n))), None
    )
    if vocabulary.subwords:
        return Tokenizer(kind="subword", vocabulary=names, unknown=unknown, subwords=vocabulary.subwords, rules=stated)

    doubt = "Judged from the vocabulary."
    likely = vocabulary.kind or ("character" if all(len(name) == 1 for name in ordinary) else "word")
    cut = ledger.choose("tokens", likely, None if vocabulary.kind or likely == "character" else doubt)
    lower = stated.lowercase if stated else all(name == name.lower() for name in ordinary)
    changes: dict[str, Any] = {"lowercase": ledger.choose("lowercase", lower, doubt if lower and not stated else None)}
    if ledger.corrections.tokens:
        changes["separators"] = string.whitespace if cut == "space" else None
    if not stated and unknown is None:
        ledger.assume("What is not in the vocabulary is skipped, as it has no token for the unknown.")
        changes["skip_unknown"] = True
    kind: Kind = "character" if cut == "character" else "word"
    return Tokenizer(kind=kind, vocabulary=names, unknown=unknown, rules=(stated or Rules()).replace(**changes))


def _names(vocabulary: Vocabulary, rows: int, masks_zero: bool, ledger: Ledger) -> tuple[str, ...]:
    """A token for each of the model's ids."""
    lowest, count = min(vocabulary.tokens), max(vocabulary.tokens) + 1
    if not fits(vocabulary, rows) and (ledger.corrections.first_id is None or vocabulary.subwords):
        ledger.choices["first_id"] = ledger.corrections.first_id
        raise InputError(
            f"The model has {rows:,} ids, but {vocabulary.source} has {count:,}. Give the vocabulary that it was "
            "trained with; or, if this is the one, set first_id to the id of its first token."
        )
    first = lowest
    if not vocabulary.subwords:
        unsure = not vocabulary.numbered and count < rows
        doubt = f"The model has {rows:,} ids, and {vocabulary.source} lists {count:,} tokens." if unsure else None
        first = ledger.choose("first_id", 1 if unsure and masks_zero else lowest, doubt)
    names = tuple(vocabulary.tokens.get(index - first + lowest, f"<{index}>") for index in range(rows))
    if dropped := sum(index - lowest + first >= rows for index in vocabulary.tokens):
        ledger.leave_out(f"{dropped:,} tokens of {vocabulary.source} that lie past the model's last id.")
    return names


def padded(
    tokenizer: Tokenizer | None, rows: int, masks_zero: bool | None, steps: int | None, ledger: Ledger
) -> Tokenizer | None:
    """The tokenizer with the model's padding. `steps` is the length that the model was built for, if it has one."""
    rules = (tokenizer.rules if tokenizer else None) or Rules()
    likely = "masked" if masks_zero else rules.padding if rules.length else "none"
    built = f"It was built for {steps} steps" if steps else "The file does not say"
    doubt = f"{built}; a model that only ever saw padded text may answer differently without it."
    padding = ledger.choose("padding", likely, doubt if likely == "none" else None)
    if padding == "none":
        return tokenizer and tokenizer.replace(rules=rules.replace(length=0))
    names = tokenizer.vocabulary if tokenizer and masks_zero is None else ()
    filler = next((index for index, name in enumerate(names) if _PADDING.fullmatch(name)), 0)
    if padding == "masked":
        ledger.read(f"Id {filler} is padding, which the model skips, so it is no step of an input.")
        ids = Tokenizer(kind="word", vocabulary=tuple(map(str, range(rows))), unknown=None)
        rules = rules if tokenizer else Rules(separators=string.whitespace + ",;")
        return (tokenizer or ids).replace(rules=rules.replace(masked=True, filler=filler))
    if tokenizer is None:
        raise InputError("Only text is padded, and this model has no vocabulary. Give one, or pad the ids yourself.")
    length = ledger.choose("length", rules.length or steps or 100, None if rules.length or steps else f"{built}.")
    ledger.read(f"Text is cut or padded to {length} steps, with id {filler} {padding} it.")
    return tokenizer.replace(rules=rules.replace(length=length, padding=padding, filler=filler))
