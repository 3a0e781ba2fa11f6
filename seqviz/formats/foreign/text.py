"""Fitting a vocabulary to a model: which token has which id, and how text is cut into tokens."""

import re
from functools import lru_cache
from typing import Any, get_args

import regex

from seqviz.data.rules import Cut, Rules
from seqviz.data.tokenizer import Kind, Tokenizer
from seqviz.data.words import UNSPACED
from seqviz.errors import InputError
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.vocabulary import SPECIAL, Vocabulary

SPARE_IDS = 4
"""A model may have this many ids that its vocabulary does not name: padding, start, end and unknown."""
MANY_WORDS = 500
"""A vocabulary of this size would hold punctuation, had its maker kept any."""
_WORD_CUTS: tuple[Cut, ...] = tuple(cut for cut in get_args(Cut) if cut not in ("character", "unspaced"))
_KEEPING = ("word", "space", "symbols", "basic-english")  # these keep punctuation
_ROLES = {
    role: re.compile(rf"[<\[_]+({names})[>\]_]*|xx({names})|(?-i:{capitals})", re.IGNORECASE)
    for role, names, capitals in [
        ("unknown", "unk|unknown|oov", "UNK|OOV"),
        ("padding", "pad|padding", "PAD"),
        ("start", "s|sos|bos|start|cls", "SOS|BOS"),
        ("end", "/s|eos|end|sep", "EOS"),
    ]
}


def fits(vocabulary: Vocabulary, rows: int) -> bool:
    spare = rows - max(vocabulary.tokens) - 1
    return vocabulary.open_ended or 0 <= spare <= SPARE_IDS or (0 < spare < min(64, rows / 10) and rows % 8 == 0)


@lru_cache(maxsize=8)
def special_ids(names: tuple[str, ...]) -> dict[str, int]:
    """The ids of those of "unknown", "padding", "start" and "end" that a vocabulary names."""
    special = [(index, name) for index, name in enumerate(names) if SPECIAL.fullmatch(name)]
    return {role: index for index, name in special[::-1] for role, form in _ROLES.items() if form.fullmatch(name)}


def unnamed_ids(names: tuple[str, ...]) -> list[int]:
    """The few ids at either end for which the vocabulary has no token."""
    ends = dict.fromkeys([*range(len(names))[:SPARE_IDS], *range(len(names))[-SPARE_IDS:]])
    return [index for index in ends if names[index] == f"<{index}>"]


def checked_id(index: int | str, rows: int) -> int | None:
    if isinstance(index, int) and index >= rows:
        raise InputError(f"This model has no id {index}. Its ids run from 0 to {rows - 1}.")
    return index if isinstance(index, int) else None


def tokenizer_for(vocabulary: Vocabulary, rows: int, ledger: Ledger) -> Tokenizer:
    """It neither pads nor marks the start and end; `padding.frame` adds that."""
    if vocabulary.may_have_heading and len(vocabulary.tokens) == rows + 1:
        vocabulary = vocabulary.without_heading()
    names, stated = _names(vocabulary, rows, ledger), vocabulary.rules
    ledger.read(f"{len(vocabulary.tokens):,} tokens from {vocabulary.source}.")
    if stated:
        unknown = names.index(vocabulary.unknown) if vocabulary.unknown in names else None
    else:
        unknown = special_ids(names).get("unknown")
    if vocabulary.subwords:
        return Tokenizer(kind="subword", vocabulary=names, unknown=unknown, subwords=vocabulary.subwords, rules=stated)

    changes: dict[str, Any] = {"skip_unknown": True}
    if stated:
        cut = ledger.choose("tokens", vocabulary.kind)
        changes |= {"cut": cut, "separators": None} if ledger.corrections.tokens else {}
        changes["lowercase"] = ledger.choose("lowercase", stated.lowercase)
        unknown = checked_id(ledger.choose("unknown_id", "none" if unknown is None else unknown), rows)
    else:
        cuts, lower = _evidence(names)
        changes["cut"] = cut = _cut(("character",) if vocabulary.kind == "character" else cuts, ledger)
        changes["lowercase"] = ledger.choose("lowercase", lower, (True, False))
        if lower and ledger.choices["lowercase"].source == "file":
            ledger.infer("Text is put in lower case, as the vocabulary has no capitals.")
        unknown = checked_id(_unknown_id(names, unknown, ledger), rows)
    kind: Kind = "character" if cut == "character" else "word"
    return Tokenizer(kind=kind, vocabulary=names, unknown=unknown, rules=(stated or Rules()).replace(**changes))


def _names(vocabulary: Vocabulary, rows: int, ledger: Ledger) -> tuple[str, ...]:
    """A token for each of the model's ids."""
    lowest, count = min(vocabulary.tokens), max(vocabulary.tokens) + 1
    if not fits(vocabulary, rows) and (ledger.choose("first_id", None) is None or vocabulary.subwords):
        raise InputError(
            f"The model has {rows:,} ids, but {vocabulary.source} has {count:,}. Give the vocabulary that it was "
            "trained with; or, if this is the one, set first_id to the id of its first token."
        )
    if vocabulary.subwords:
        first = lowest
    elif vocabulary.numbered or count >= rows or _ROLES["padding"].fullmatch(vocabulary.tokens[0] or "PAD"):
        first = ledger.choose("first_id", lowest, range(lowest, lowest + min(rows - count, SPARE_IDS) + 1))
    else:
        question = (
            f"The model has {rows:,} ids, and {vocabulary.source} lists {count:,} tokens. "
            f"Which id has the first, {vocabulary.tokens[0]!r:.40}?"
        )
        first = ledger.ask("first_id", "gates", question, range(min(rows - count, SPARE_IDS) + 1))
    names = tuple(vocabulary.tokens.get(index - first + lowest, f"<{index}>") for index in range(rows))
    if dropped := sum(index - lowest + first >= rows for index in vocabulary.tokens):
        ledger.leave_out(f"{dropped:,} tokens of {vocabulary.source} that lie past the model's last id.")
    return names


def _cut(plausible: tuple[Cut, ...], ledger: Ledger) -> Cut:
    rare = () if plausible == ("character",) else _WORD_CUTS
    if len(plausible) == 1:
        return ledger.choose("tokens", plausible[0], rare)
    return ledger.ask("tokens", "text", "How does your code cut text that is more than plain words?", plausible, rare)


def _unknown_id(names: tuple[str, ...], named: int | None, ledger: Ledger) -> int | str:
    usual: list[int | str] = list(dict.fromkeys(["none", 0, *unnamed_ids(names)]))
    rare = [*usual, min(1, len(names) - 1), len(names) - 1]
    if named is not None:
        return ledger.choose("unknown_id", named, rare)
    question = "Which id does your code give to what is not in the vocabulary? none skips it."
    return ledger.ask("unknown_id", "text", question, usual, rare)


@lru_cache(maxsize=4)
def _evidence(names: tuple[str, ...]) -> tuple[tuple[Cut, ...], bool]:
    """The cuts that could have made these tokens, and whether all are in lower case."""
    words = [name for name in names if not SPECIAL.fullmatch(name)]
    lower = all(word == word.lower() for word in words)
    if all(len(word) == 1 for word in words):
        return ("character",), lower
    telling = [word for word in words if not (word.isascii() and word.isalpha())][:2000]
    known, rules = dict.fromkeys(telling, 0), Rules()
    broken = {
        cut: sum([piece.form for piece in rules.pieces(word, known, cut)] != [word] for word in telling)
        for cut in _WORD_CUTS
    }
    cuts = [cut for cut in _WORD_CUTS if broken[cut] == min(broken.values())]
    if {".", ",", "!", "?"} & known.keys():
        attached = any(word[:-1].isalpha() and word[-1] in ",!?" for word in telling)
        cuts = ["space", "word"] if attached else ["word", *(cut for cut in cuts if cut not in ("word", "space"))]
    elif len(words) >= MANY_WORDS:
        cuts = [cut for cut in cuts if cut not in _KEEPING] or list(_WORD_CUTS)
    if regex.search(f"[{UNSPACED}]", "".join(telling)):
        cuts.append("unspaced")
    return tuple(cuts), lower
