"""Text to ids: words, subwords or characters."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import regex
from pydantic import model_validator

from seqviz.data.bulk_words import words_of
from seqviz.data.rules import Rules
from seqviz.data.words import PLAIN, WORD, spelling, well_formed, with_unspaced, without_html_breaks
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
    return [token for token in tokens if token.id != rules.filler] if rules.masked else tokens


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
        if kind == "subword":
            return empty._fit_subwords(list(map(empty.clean, texts)), size, reserved)
        if kind == "character":
            counts = dict(Counter(chain.from_iterable(map(empty.clean, texts))))
        else:
            counts = words_of(tuple(texts), empty.pattern, empty.html_breaks).counts()
        common = sorted(sorted(counts), key=counts.__getitem__, reverse=True)  # ties stay in alphabetical order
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
        if self.kind == "word":
            words = words_of(tuple(texts), self.pattern, self.html_breaks)
            return list(words.encoded(np.fromiter(map(self._id, words.spellings), np.int32)))
        cleaned = list(map(self.clean, texts))
        if self.kind == "subword":
            return [np.array(encoding.ids, np.int32) for encoding in self._library.encode_batch_fast(cleaned)]
        return [np.fromiter(map(self._id, text), np.int32) for text in cleaned]

    def _id(self, token: str) -> int:
        index = self.ids.get(token, self.unknown)
        if index is None:
            raise InputError(f"This model has no token for {token!r} and none for unknown ones. Take it out.")
        return index
