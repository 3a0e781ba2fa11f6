"""Text to ids: words, subwords or characters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from pydantic import model_validator

from seqviz.data.rules import Rules
from seqviz.data.words import PLAIN, WORD, well_formed, with_unspaced, without_html_breaks
from seqviz.errors import InputError, Spec
from seqviz.questions import Ambiguous

if TYPE_CHECKING:
    import tokenizers

UNKNOWN = "<unk>"
Kind = Literal["word", "subword", "character"]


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
def _all_words(texts: tuple[str, ...], pattern: regex.Pattern[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct words, the number of each word of all the texts among them, and where each text ends.

    Arrow finds the runs of non-space characters, and the pattern reads each distinct run only once, one to a line.
    """
    runs = pc.utf8_split_whitespace(pa.array(texts, pa.large_string()))
    coded = runs.flatten().dictionary_encode()
    word_or_end = regex.compile(rf"\n|{pattern.pattern}", pattern.flags)
    typed = pa.array(word_or_end.findall("\n".join([*coded.dictionary.to_pylist(), ""])), pa.large_string())
    at_end = pc.equal(typed, "\n").to_numpy(zero_copy_only=False)
    spelled, numbers = typed.filter(~at_end).dictionary_encode(), dict[str, int]()
    number = [numbers.setdefault(spelling(word), len(numbers)) for word in spelled.dictionary.to_pylist()]
    ends = np.append(0, np.cumsum(~at_end)[at_end])
    pieces = pa.LargeListArray.from_arrays(ends, pa.array(number, pa.int32()).take(spelled.indices)).take(coded.indices)
    return list(numbers), pieces.flatten().to_numpy(), pieces.offsets.to_numpy()[runs.offsets.to_numpy()[1:]]


def framed(tokens: list[Token], rules: Rules) -> list[Token]:
    """With the start and end tokens, and cut or padded to the model's length."""
    if rules.start_id is not None:
        tokens = [Token("<start>", rules.start_id, 0, True), *tokens]
    if rules.end_id is not None:
        tokens = [*tokens, Token("<end>", rules.end_id, tokens[-1].end, True)]
    if rules.length:
        loses_front = (rules.truncate or rules.padding) == "before"
        tokens = tokens[-rules.length :] if loses_front else tokens[: rules.length]
    missing = rules.length - len(tokens)
    if rules.padding == "before":
        tokens = [Token("<pad>", rules.filler, 0, True)] * missing + tokens
    elif rules.padding == "after":
        tokens = tokens + [Token("<pad>", rules.filler, tokens[-1].end, True)] * missing
    return [token for token in tokens if not (rules.masked and token.id == rules.filler)]


class Tokenizer(Spec):
    kind: Kind
    vocabulary: tuple[str, ...]
    unknown: int | None = 0  # the id of everything not in the vocabulary; None refuses it
    subwords: str | None = None  # the `tokenizers` library's JSON
    rules: Rules | None = None  # of an imported vocabulary
    html_breaks: bool = False  # whether <br /> is read as a space
    unspaced: bool = False  # whether scripts without spaces are cut up; if not, a whole clause is one word

    @model_validator(mode="before")
    @classmethod
    def _tell_html_breaks(cls, fields: Any) -> Any:
        """Where it is not stated: words that were learned from text with the tag in it include "br"."""
        if isinstance(fields, dict) and fields.get("kind") == "word" and not fields.get("rules"):
            return {"html_breaks": "br" not in (fields.get("vocabulary") or ())} | fields
        return fields

    @classmethod
    def fit(cls, texts: Sequence[str], kind: Kind, size: int, specials: Sequence[str] = ()) -> "Tokenizer":
        """Learn the `size` commonest tokens. Id 0 is the unknown token, and `specials` follow it."""
        reserved = [UNKNOWN, *specials]
        empty = cls(kind=kind, vocabulary=(), html_breaks=kind != "character", unspaced=kind == "word")
        cleaned = tuple(map(empty.clean, texts))
        if kind == "subword":
            return empty._fit_subwords(cleaned, size, reserved)
        counts: Counter[str] = Counter()
        if kind == "character":
            counts.update(chain.from_iterable(cleaned))
        else:
            distinct, numbers, _ = _all_words(cleaned, empty.pattern)
            counts.update(dict(zip(distinct, np.bincount(numbers, minlength=len(distinct)).tolist(), strict=True)))
        common = sorted(counts, key=lambda token: (-counts[token], token))
        return empty.replace(vocabulary=(*reserved, *common[: size - len(reserved)]))

    def _fit_subwords(self, texts: Sequence[str], size: int, reserved: list[str]) -> "Tokenizer":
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
        return self.replace(vocabulary=tuple(sorted(ids, key=ids.__getitem__)), subwords=library.to_str())

    def __len__(self) -> int:
        return len(self.vocabulary)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    @cached_property
    def _library(self) -> "tokenizers.Tokenizer":
        import tokenizers

        return tokenizers.Tokenizer.from_str(self.subwords or "")

    @cached_property
    def pattern(self) -> regex.Pattern[str]:
        """What finds the words of a cleaned text, unless there are `rules`."""
        return with_unspaced(WORD, self.vocabulary) if self.unspaced else WORD

    def clean(self, text: str) -> str:
        """The text as it is cut into tokens. It keeps its length."""
        return well_formed(without_html_breaks(text) if self.html_breaks else text)

    def split(self, text: str) -> list[Token]:
        """The tokens of one text, each as it was typed."""
        tokens = self.unframed(text)
        if self.rules is None:
            return tokens
        ids, skips = [token.id for token in tokens], self.unknown is None
        if any(self.rules.depends_on(question, text, self.ids, ids, skips=skips) for question in self.rules.questions):
            raise Ambiguous(*self.rules.questions)
        return tokens and framed(tokens, self.rules)

    def unframed(self, text: str) -> list[Token]:
        """The tokens of the text itself, with no padding and no start or end."""
        text = self.clean(text)
        if self.kind == "subword":
            return self._subwords(text)
        if self.rules:
            skips = self.rules.skip_unknown and self.unknown is None
            pieces = self.rules.pieces(text, self.ids, "character" if self.kind == "character" else None)
            return [self._token(*piece) for piece in pieces if piece.form in self.ids or not skips]
        if self.kind == "character":
            return [self._token(letter, letter, end) for end, letter in enumerate(text, 1)]
        words = ((word, run.start()) for run in re.finditer(r"\S+", text) for word in self.pattern.finditer(run[0]))
        return [self._token(word[0], spelling(word[0]), start + word.end()) for word, start in words]

    def _token(self, typed: str, form: str, end: int) -> Token:
        return Token(typed, self._id(form), end, form in self.ids)

    def _subwords(self, text: str) -> list[Token]:
        try:
            encoding = self._library.encode(text)
        except Exception as error:  # the library has no narrower kind
            raise InputError(f"This model's tokenizer cannot read this text ({error}). Try other words.") from None
        tokens: list[Token] = []
        for piece, index, (start, end) in zip(encoding.tokens, encoding.ids, encoding.offsets, strict=True):
            if not end:  # added by the tokenizer, such as [SEP]
                typed, end = piece, tokens[-1].end if tokens else 0
            else:
                typed, end = (" ", start) if piece == "▁" else (text[start:end], end)
            tokens.append(Token(typed, index, end, index != self.unknown))
        return tokens

    def unmasked(self, ids: np.ndarray) -> np.ndarray:
        """`ids` without the padding that the model skips."""
        if self.rules is None:
            return ids
        if 0 in ids and any(question.key == "mask_zero" for question in self.rules.questions):
            raise Ambiguous(*self.rules.questions)
        return ids[ids != self.rules.filler] if self.rules.masked else ids

    def encode(self, texts: Iterable[str]) -> list[np.ndarray]:
        """The ids that `split` gives, for many texts at once."""
        if self.rules:
            return [np.array([token.id for token in self.split(text)], np.int32) for text in texts]
        cleaned = tuple(map(self.clean, texts))
        if self.kind == "subword":
            return [np.array(encoding.ids, np.int32) for encoding in self._library.encode_batch_fast(list(cleaned))]
        if self.kind == "character":
            return [np.fromiter(map(self._id, text), np.int32) for text in cleaned]
        distinct, numbers, ends = _all_words(cleaned, self.pattern)
        return np.split(np.fromiter(map(self._id, distinct), np.int32)[numbers], ends)[:-1]

    def _id(self, token: str) -> int:
        index = self.ids.get(token, self.unknown)
        if index is None:
            raise InputError(f"This model has no token for {token!r} and none for unknown ones. Take it out.")
        return index
