"""How a vocabulary that was made elsewhere cuts and pads text."""

import string
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

import regex
from pydantic import Field

from seqviz.data.words import WORD, with_unspaced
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
    "unspaced",
    "character",
]
_WHOLE_WORD = r"<\w+>|\w+(?:'\w+)*|(?=\S)\X"
_PATTERNS: dict[Cut, str] = {
    "word": _WHOLE_WORD,
    "space": r"\S+",
    "symbols": r"\w+|[^\w\s]",
    "no-punctuation": r"\w+",
    "keep-apostrophes": r"[\w']+",
    "delete-punctuation": r"\S+",
    "letters": "[A-Za-z]+",
    "basic-english": r"['.,()!?]|[^\s'.,()!?;:]+",  # torchtext's
    "unspaced": _WHOLE_WORD,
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
    questions: tuple[Question, ...] = ()  # all that are still open, asked of a text whose ids depend on one
    about_text: tuple[str, ...] = ()  # the keys of those on which ids can depend
    sure_steps: int = 0  # a text of up to this many needs no answer about the length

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

    def depends_on(
        self, question: Question, text: str, vocabulary: Mapping[str, int], ids: Sequence[int], *, skips: bool
    ) -> bool:
        """Whether the answer could change what the model reads of `text`, whose unframed `ids` it has for now."""

        def known(cut: Cut | None = None) -> list[int | None]:
            looked_up = [vocabulary.get(piece.form) for piece in self.pieces(text, vocabulary, cut)]
            surely_skips = skips and "unknown_id" not in self.about_text
            return [index for index in looked_up if index is not None or not surely_skips]

        if question.key not in self.about_text:
            return False
        steps = len(ids) + (self.start_id is not None) + (self.end_id is not None)
        match question.key:
            case "tokens":
                return any(known(cut) != known() for cut in _PATTERNS if cut in question.choices)
            case "unknown_id":
                return None in known()
            case "truncate":
                return 0 < self.length < steps
            case "length":
                return steps > self.sure_steps
            case "mask_zero":
                return 0 in ids or (self.padding is not None and steps < self.length)
        return True


@cache
def _pattern(cut: Cut, splits_negation: bool) -> regex.Pattern[str]:
    pattern = WORD if splits_negation and _PATTERNS[cut] == _WHOLE_WORD else regex.compile(_PATTERNS[cut])
    return with_unspaced(pattern) if cut == "unspaced" else pattern
