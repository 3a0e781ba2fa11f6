"""Text to ids: words, subwords or characters."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import regex

from seqviz.errors import InputError, Spec

if TYPE_CHECKING:
    import tokenizers

UNKNOWN = "<unk>"
Kind = Literal["word", "subword", "character"]

_APOSTROPHES = "'’‘`´ʼ"
_NEGATED = "do|does|did|is|was|are|were|has|have|had|would|could|should|ca|wo|ai"
# "didn't" is "did" + "n't", so one token carries the negation of every verb, typed with any apostrophe or none.
_WORD = regex.compile(
    rf"(?:{_NEGATED})(?=nt\b)|nt\b|can(?=not\b)|\w+?(?=n[{_APOSTROPHES}]t\b)|n[{_APOSTROPHES}]t\b"
    rf"|(?<=\w)[{_APOSTROPHES}](?:s|re|ve|ll|d|m)\b|\w+|\.{{3}}|(?=\S)\X",
    regex.IGNORECASE,
)
_PLAIN = str.maketrans(dict.fromkeys(_APOSTROPHES, "'") | dict.fromkeys("“”„", '"') | dict.fromkeys("–—", "-"))


class Token(NamedTuple):
    text: str  # as typed
    id: int
    end: int  # where it ends in the text
    known: bool


def spelling(word: str) -> str:
    """The form under which a word is looked up."""
    word = unicodedata.normalize("NFKC", word.translate(_PLAIN)).lower()
    return "n't" if word == "nt" else word


def words(text: str) -> list[str]:
    """The words of `text` in their look-up form."""
    return [spelling(word) for word in _WORD.findall(text)]


class Tokenizer(Spec):
    kind: Kind
    vocabulary: tuple[str, ...]
    unknown: int | None = 0  # the id of everything not in the vocabulary; None refuses it
    subwords: str | None = None  # the `tokenizers` library's JSON

    @classmethod
    def fit(cls, texts: Sequence[str], kind: Kind, size: int, specials: Sequence[str] = ()) -> "Tokenizer":
        """Learn the `size` commonest tokens. Id 0 is the unknown token, and `specials` follow it."""
        reserved = [UNKNOWN, *specials]
        if kind == "subword":
            return cls._fit_subwords(texts, size, reserved)
        counts: Counter[str] = Counter()
        if kind == "character":
            counts.update(chain.from_iterable(texts))
        else:  # each distinct run of non-space characters is cut up once
            for chunk, count in Counter(chain.from_iterable(map(str.split, texts))).items():
                for word in words(chunk):
                    counts[word] += count
        common = sorted(counts, key=lambda token: (-counts[token], token))
        return cls(kind=kind, vocabulary=(*reserved, *common[: size - len(reserved)]))

    @classmethod
    def _fit_subwords(cls, texts: Sequence[str], size: int, reserved: list[str]) -> "Tokenizer":
        from tokenizers import Tokenizer as Library
        from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

        library = Library(models.BPE(unk_token=UNKNOWN))
        plain = [normalizers.Replace(chr(fancy), simple) for fancy, simple in _PLAIN.items() if chr(fancy) != simple]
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
            encoding = self._library.encode(text)
            pieces = zip(encoding.tokens, encoding.ids, encoding.offsets, strict=True)
            found = [(" ", index, a) if piece == "▁" else (text[a:b], index, b) for piece, index, (a, b) in pieces]
        elif self.kind == "character":
            found = [(letter, self._id(letter), end) for end, letter in enumerate(text, 1)]
        else:
            found = [(match[0], self._id(spelling(match[0])), match.end()) for match in _WORD.finditer(text)]
        return [Token(typed, index, end, index != self.unknown) for typed, index, end in found]

    def encode(self, texts: Iterable[str]) -> list[np.ndarray]:
        """The ids that `split` gives, for many texts at once."""
        if self.kind == "subword":
            return [np.array(found.ids, np.int32) for found in self._library.encode_batch_fast(list(texts))]
        if self.kind == "character":
            return [np.fromiter(map(self._id, text), np.int32) for text in texts]
        ids = cache(lambda chunk: [self._id(word) for word in words(chunk)])
        return [np.fromiter(chain.from_iterable(map(ids, text.split())), np.int32) for text in texts]

    def _id(self, token: str) -> int:
        index = self.ids.get(token, self.unknown)
        if index is None:
            raise InputError(f"This model has no token for {token!r} and none for unknown ones. Take it out.")
        return index
