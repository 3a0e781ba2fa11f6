"""How a vocabulary that was made elsewhere cuts and pads text."""

import string
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Literal, NamedTuple

import regex
from pydantic import Field

from seqviz.data.words import WORD
from seqviz.errors import Spec
from seqviz.questions import Question

MAX_LENGTH = 5000
Side = Literal["before", "after"]
Cut = Literal[
    "word",
    "space",
    "symbols",
    "no-punctuation",
    "keep-apostrophes",
    "delete-punctuation",
    "letters",
    "basic-english",
    "character",
]
_PATTERNS: dict[Cut, str] = {
    "word": r"<\w+>|\w+(?:'\w+)*|(?=\S)\X",
    "space": r"\S+",
    "symbols": r"\w+|[^\w\s]",
    "no-punctuation": r"\w+",
    "keep-apostrophes": r"[\w']+",
    "delete-punctuation": r"\S+",
    "letters": "[A-Za-z]+",
    "basic-english": r"['.,()!?]|[^\s'.,()!?;:]+",  # torchtext's
    "character": "(?s).",
}
_DELETED = {"delete-punctuation": regex.compile(r"\W"), "basic-english": regex.compile('"')}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Piece(NamedTuple):
    text: str  # as typed
    form: str  # under which it is looked up
    end: int  # where it ends in the text


class Rules(Spec):
    lowercase: bool = False
    ascii_case: bool = False  # only A to Z are lowered, as in TensorFlow
    cut: Cut = "word"
    separators: str | None = None  # in place of `cut`: a word is a run of other characters
    dropped: str = ""  # characters that are deleted before a token is looked up
    skip_unknown: bool = False  # with no unknown token, skip what is not known instead of refusing it
    start_id: int | None = Field(default=None, ge=0)  # put before the text
    end_id: int | None = Field(default=None, ge=0)
    length: int = Field(default=0, ge=0, le=MAX_LENGTH)  # text is cut or padded to this many steps; 0 leaves it
    padding: Side | None = "before"  # None only cuts
    truncate: Side | None = None  # the end that a long text loses; None: the one that is padded
    filler: int = Field(default=0, ge=0)  # the id that pads
    masked: bool = False  # the model skips the filler, so it is no step
    questions: tuple[Question, ...] = ()  # still open, and asked of a text whose ids depend on one

    def pieces(self, text: str, vocabulary: Mapping[str, int], cut: Cut | None = None) -> Iterator[Piece]:
        """`text` as `cut` has it, or else as these rules do."""
        if cut is None and self.separators:
            pattern = regex.compile(f"[^{regex.escape(self.separators, special_only=False)}]+")
        else:
            pattern = _pattern(cut or self.cut, "n't" in vocabulary)
        deleted = _DELETED.get(cut or self.cut)
        for match in pattern.finditer(text):
            if form := self.form(deleted.sub("", match[0]) if deleted else match[0]):
                yield Piece(match[0], form, match.end())

    def form(self, typed: str) -> str:
        if self.lowercase:
            typed = typed.translate(_ASCII_LOWER) if self.ascii_case else typed.lower()
        return "".join(letter for letter in typed if letter not in self.dropped) if self.dropped else typed

    def depends_on(self, question: Question, text: str, vocabulary: Mapping[str, int], cut: Cut | None) -> bool:
        """Whether the answer could change the ids of `text`."""

        def ids(cut: Cut | None) -> list[int | None]:
            return [vocabulary.get(piece.form) for piece in self.pieces(text, vocabulary, cut)]

        usual = ids(cut)
        steps = len(usual) + (self.start_id is not None) + (self.end_id is not None)
        match question.key:
            case "tokens":
                return any(ids(other) != usual for other in _PATTERNS if other in question.choices)
            case "unknown_id":
                return None in usual
            case "truncate":
                return 0 < self.length < steps
            case "length" if question.choices:  # each of them gave the right answers to the owner's examples
                return steps > min(map(int, question.choices))
        return True


@cache
def _pattern(cut: Cut, splits_negation: bool) -> regex.Pattern[str]:
    return WORD if cut == "word" and splits_negation else regex.compile(_PATTERNS[cut])
