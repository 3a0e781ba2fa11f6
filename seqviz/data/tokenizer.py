"""Text to ids: words, subwords or characters."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from pydantic import Field

from seqviz.errors import InputError, Spec

if TYPE_CHECKING:
    import tokenizers

UNKNOWN = "<unk>"
Kind = Literal["word", "subword", "character"]

_APOSTROPHES = "'’‘`´ʼ"
_NEGATED = "do|does|did|is|was|are|were|has|have|had|would|could|should|ca|wo|ai"
# "didn't" is "did" + "n't", so one token carries the negation of every verb, typed with any apostrophe or none.
WORD = regex.compile(
    rf"(?:{_NEGATED})(?=nt\b)|nt\b|can(?=not\b)|\w+?(?=n[{_APOSTROPHES}]t\b)|n[{_APOSTROPHES}]t\b"
    rf"|(?<=\w)[{_APOSTROPHES}](?:s|re|ve|ll|d|m)\b|\w+|\.{{3}}|(?=\S)\X",
    regex.IGNORECASE,
)
_WORD_OR_END = regex.compile(rf"\n|{WORD.pattern}", WORD.flags)
PLAIN = str.maketrans(dict.fromkeys(_APOSTROPHES, "'") | dict.fromkeys("“”„", '"') | dict.fromkeys("–—", "-"))
_WHOLE_WORD = regex.compile(r"<\w+>|\w+(?:'\w+)*|(?=\S)\X")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
WHITESPACE = string.whitespace


class Token(NamedTuple):
    text: str  # as typed
    id: int
    end: int  # where it ends in the text
    known: bool


def spelling(word: str) -> str:
    """The form under which a word is looked up."""
    if not word.isascii() or "`" in word:
        word = unicodedata.normalize("NFKC", word.translate(PLAIN))
    word = word.lower()
    return "n't" if word == "nt" else word


@lru_cache(maxsize=1)  # the training texts are asked for twice in a row: to count their words, then to encode them
def _all_words(texts: tuple[str, ...]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct words, the number of each word of all the texts among them, and where each text ends.

    Arrow finds the runs of non-space characters, and the pattern reads each distinct run only once, one to a line.
    """
    runs = pc.utf8_split_whitespace(pa.array([text.encode(errors="replace") for text in texts], pa.large_string()))
    coded = runs.flatten().dictionary_encode()
    typed = pa.array(_WORD_OR_END.findall("\n".join([*coded.dictionary.to_pylist(), ""])), pa.large_string())
    at_end = pc.equal(typed, "\n").to_numpy(zero_copy_only=False)
    spelled, numbers = typed.filter(~at_end).dictionary_encode(), dict[str, int]()
    number = [numbers.setdefault(spelling(word), len(numbers)) for word in spelled.dictionary.to_pylist()]
    ends = np.append(0, np.cumsum(~at_end)[at_end])
    pieces = pa.LargeListArray.from_arrays(ends, pa.array(number, pa.int32()).take(spelled.indices)).take(coded.indices)
    return list(numbers), pieces.flatten().to_numpy(), pieces.offsets.to_numpy()[runs.offsets.to_numpy()[1:]]


class Rules(Spec):
    """How a vocabulary that was made elsewhere cuts and pads text."""

    lowercase: bool = False
    ascii_case: bool = False  # only A to Z are lowered, as in TensorFlow
    separators: str | None = None  # a word is a run of other characters; None sets words and punctuation apart
    dropped: str = ""  # characters that are deleted before a token is looked up
    skip_unknown: bool = False  # with no unknown token, skip what is not known instead of refusing it
    length: int = Field(default=0, ge=0, le=5000)  # text is cut or padded to this many steps; 0 leaves it
    padding: Literal["before", "after"] = "before"
    filler: int = Field(default=0, ge=0)  # the id that pads
    masked: bool = False  # the model skips the filler, so it is no step

    def form(self, typed: str) -> str:
        """The form under which a token is looked up."""
        if self.lowercase:
            typed = typed.translate(_ASCII_LOWER) if self.ascii_case else typed.lower()
        return "".join(letter for letter in typed if letter not in self.dropped) if self.dropped else typed

    def pad(self, tokens: list[Token]) -> list[Token]:
        if self.length and tokens:
            before = self.padding == "before"
            tokens = tokens[-self.length :] if before else tokens[: self.length]
            filling = [Token("<pad>", self.filler, 0 if before else tokens[-1].end, True)] * (self.length - len(tokens))
            tokens = filling + tokens if before else tokens + filling
        return [token for token in tokens if not (self.masked and token.id == self.filler)]


class Tokenizer(Spec):
    kind: Kind
    vocabulary: tuple[str, ...]
    unknown: int | None = 0  # the id of everything not in the vocabulary; None refuses it
    subwords: str | None = None  # the `tokenizers` library's JSON
    rules: Rules | None = None  # of an imported vocabulary

    @classmethod
    def fit(cls, texts: Sequence[str], kind: Kind, size: int, specials: Sequence[str] = ()) -> "Tokenizer":
        """Learn the `size` commonest tokens. Id 0 is the unknown token, and `specials` follow it."""
        reserved = [UNKNOWN, *specials]
        if kind == "subword":
            return cls._fit_subwords(texts, size, reserved)
        counts: Counter[str] = Counter()
        if kind == "character":
            counts.update(chain.from_iterable(texts))
        else:
            distinct, found, _ = _all_words(tuple(texts))
            counts.update(dict(zip(distinct, np.bincount(found, minlength=len(distinct)).tolist(), strict=True)))
        common = sorted(counts, key=lambda token: (-counts[token], token))
        return cls(kind=kind, vocabulary=(*reserved, *common[: size - len(reserved)]))

    @classmethod
    def _fit_subwords(cls, texts: Sequence[str], size: int, reserved: list[str]) -> "Tokenizer":
        from tokenizers import Tokenizer as Library
        from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

        library = Library(models.BPE(unk_token=UNKNOWN))
        plain = [normalizers.Replace(chr(fancy), simple) for fancy, simple in PLAIN.items() if chr(fancy) != simple]
        library.normalizer = normalizers.Sequence([*plain, normalizers.NFKC(), normalizers.Lowercase()])
        library.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()]
        )
        library.decoder = decoders.Metaspace()
        trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=reserved, show_progress=False)
        library.train_from_iterator(texts, trainer)
        ids = library.get_vocab()
        return cls(kind="subword", vocabulary=tuple(sorted(ids, key=ids.__getitem__)), subwords=library.to_str())

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    @cached_property
    def _library(self) -> "tokenizers.Tokenizer":
        import tokenizers

        return tokenizers.Tokenizer.from_str(self.subwords or "")

    def split(self, text: str) -> list[Token]:
        """The tokens of one text, each as it was typed."""
        if self.kind == "subword":
            found = self._subwords(text)
        elif self.rules:
            found = self._by_rules(text, self.rules)
        elif self.kind == "character":
            found = [(letter, self._id(letter), end) for end, letter in enumerate(text, 1)]
        else:
            matches = ((chunk.start(), word) for chunk in re.finditer(r"\S+", text) for word in WORD.finditer(chunk[0]))
            found = [(word[0], self._id(spelling(word[0])), start + word.end()) for start, word in matches]
        tokens = [Token(typed, index, end, index != self.unknown) for typed, index, end in found]
        return self.rules.pad(tokens) if self.rules else tokens

    def _subwords(self, text: str) -> list[tuple[str, int, int]]:
        try:
            encoding = self._library.encode(text)
        except Exception as error:  # the library has no narrower kind
            raise InputError(f"This model's tokenizer cannot read this text ({error}). Try other words.") from None
        found: list[tuple[str, int, int]] = []
        for piece, index, (a, b) in zip(encoding.tokens, encoding.ids, encoding.offsets, strict=True):
            if not b:  # added by the tokenizer, such as [SEP]
                found.append((piece, index, found[-1][2] if found else 0))
            else:
                found.append((" ", index, a) if piece == "▁" else (text[a:b], index, b))
        return found

    def _by_rules(self, text: str, rules: Rules) -> list[tuple[str, int, int]]:
        if self.kind == "character":
            pieces = [(letter, end) for end, letter in enumerate(text, 1)]
        else:
            pattern = WORD if "n't" in self.ids else _WHOLE_WORD
            if rules.separators:
                pattern = regex.compile(f"[^{regex.escape(rules.separators, special_only=False)}]+")
            pieces = [(match[0], match.end()) for match in pattern.finditer(text)]
        skips = rules.skip_unknown and self.unknown is None
        forms = ((typed, rules.form(typed), end) for typed, end in pieces)
        return [(typed, self._id(form), end) for typed, form, end in forms if form and (form in self.ids or not skips)]

    def unmasked(self, ids: np.ndarray) -> np.ndarray:
        """`ids` without the padding that the model skips."""
        return ids[ids != self.rules.filler] if self.rules and self.rules.masked else ids

    def encode(self, texts: Iterable[str]) -> list[np.ndarray]:
        """The ids that `split` gives, for many texts at once."""
        if self.rules:
            return [np.array([token.id for token in self.split(text)], np.int32) for text in texts]
        if self.kind == "subword":
            return [np.array(found.ids, np.int32) for found in self._library.encode_batch_fast(list(texts))]
        if self.kind == "character":
            return [np.fromiter(map(self._id, text), np.int32) for text in texts]
        distinct, found, ends = _all_words(tuple(texts))
        return np.split(np.fromiter(map(self._id, distinct), np.int32)[found], ends)[:-1]

    def _id(self, token: str) -> int:
        index = self.ids.get(token, self.unknown)
        if index is None:
            raise InputError(f"This model has no token for {token!r} and none for unknown ones. Take it out.")
        return index
