"""Sequence to sequence: an encoder reads the source and hands its state to a decoder, which writes the target."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.batching import IGNORE, Examples
from seqviz.data.corpus import Corpus, split
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError, Spec
from seqviz.nets.architecture import Architecture, Dense
from seqviz.nets.network import Batch, Network
from seqviz.settings import TEXT, Settings
from seqviz.tasks.base import Rerun
from seqviz.tasks.columns import Role, complete, letters, nth_of_two, repeats, shortest
from seqviz.tasks.reading import Reading, Readout, read
from seqviz.tasks.rehearsal import random_tokens
from seqviz.tasks.tag import Tag
from seqviz.tasks.writing import END, Writer

START = "<start>"
REFERENCE = " ⇒ "  # in an input, what follows this is read by the decoder in place of its own output
SPARE_STEPS = 12  # the decoder is stopped after twice the source's length and this many more
_LETTERS = re.compile(r"[^\W\d_]+")


class Translate(Writer):
    """Rows have `source` and `target`; a source may come several times. Both sides share one vocabulary."""

    name = "translate"
    title = "Translate"
    rank = 3
    corpus = "dates"
    defaults = {
        "tokens": "subword",
        "vocabulary": 3_000,
        "hidden": 96,
        "embedding": 64,
        "gate_bias": "forget-one",
        "attention": True,
    }
    uses = TEXT | {"attention"}
    roles = {
        "source": Role(("input", "from", "original", "question"), nth_of_two(0)),
        "target": Role(("output", "to", "translation", "answer"), nth_of_two(1)),
    }
    file_help = "A column of short source texts and a column of what each should become."

    tokenizer: Tokenizer
    capitals: dict[str, str] = {}  # how the targets spell the words that keep a capital inside a sentence
    sentence_case: bool = False  # whether most targets start with a capital

    @classmethod
    def suits(cls, cells: pd.DataFrame) -> bool:
        texts = [name for name in cells if letters(cells[name]) > len(cells[name].iloc[:1000])]
        return len(texts) == 2 and not any(repeats(cells[name]) for name in cells) and not Tag.suits(cells)

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        rows, skipped = complete(rows, "source")
        parts = split(rows.rename(columns={"source": "text"}), by=None)
        train, validation, test = (part.rename(columns={"text": "source"}) for part in parts)
        return Corpus(name, cls.name, train, validation, test, samples=shortest(validation["source"]), skipped=skipped)

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        if tokenizer and not {START, END} <= set(tokenizer.vocabulary):
            raise InputError("Those word vectors have no start and end tokens. Borrow them from a translation model.")
        texts = [*rows["source"], *rows["target"]]
        tokenizer = tokenizer or Tokenizer.fit(texts, settings.tokens, settings.vocabulary, (START, END))
        if tokenizer.kind == "character":  # the only kind that keeps case by itself
            return cls(tokenizer=tokenizer)
        sentence_case = bool(rows["target"].str[:1].str.isupper().mean() > 0.5)
        return cls(tokenizer=tokenizer, capitals=_capitals(rows["target"]), sentence_case=sentence_case)

    def architecture(self, settings: Settings) -> Architecture:
        """Only the encoder may read both ways. The head scores each token by its own input vector."""
        decoder = [layer.replace(directions=("forward",)) for layer in settings.stack]
        dense = [Dense(units=settings.dense)] if settings.dense else []
        if settings.embedding:
            dense.append(Dense(units=settings.embedding, activation="linear"))
        parts = {"decoder": decoder, "dense": dense, "tied": bool(settings.embedding), "attention": settings.attention}
        return self.assemble(settings, readout="steps", outputs=len(self.tokenizer), **parts)

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        """One timeline for each pair: the source, the start token, the target."""
        start, end = self.tokenizer.ids[START], self.tokenizer.ids[END]
        most = settings.max_length if training else None
        sources, targets = ([ids[:most] for ids in self.tokenizer.encode(rows[side])] for side in self.roles)
        pairs = list(zip(sources, targets, strict=True))
        if not all(map(len, sources)):
            raise InputError("A source text is empty. Fill it in, or leave that row out.")
        examples = Examples.stepwise(
            [np.array([*source.tolist(), start, *target.tolist()]) for source, target in pairs],
            [np.array([IGNORE] * len(source) + [*target.tolist(), end]) for source, target in pairs],
        )
        return replace(examples, handover=np.array([len(source) for source in sources]))

    def invent(self, network: Network, examples: Examples, rng: np.random.Generator) -> Examples:
        """Random sources, each with the start of the network's own translation."""
        sources = random_tokens(len(self.tokenizer), rng, longest=10)[:1_000]
        batch = Examples.of(sources).batch(np.arange(len(sources)))
        start, written = self.tokenizer.ids[START], self.decode(network, batch)
        pairs = [np.array([*source, start, *target[:12]]) for source, target in zip(sources, written, strict=True)]
        return replace(Examples.of(pairs), handover=batch.lengths.numpy())

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        """Adds chrF against each source's first reference, and the share that equal any of theirs."""
        from sacrebleu.metrics import CHRF

        references = rows.groupby("source", sort=False)["target"].agg(list)
        written = self.predict(network, list(references.index))["translation"].tolist()
        first = [[each[0] for each in references]]
        exact = [_unspaced(text) in map(_unspaced, each) for text, each in zip(written, references, strict=True)]
        return super().evaluate(network, rows, settings) | {
            "exact": float(np.mean(exact)),
            "chrf": CHRF().corpus_score(written, first).score,
            "chrf_copying_the_source": CHRF().corpus_score(list(references.index), first).score,
        }

    @torch.no_grad()
    def decode(self, network: Network, sources: Batch) -> list[list[int]]:
        """For each source, the likeliest token at each step, up to the end token."""
        start, end = self.tokenizer.ids[START], self.tokenizer.ids[END]
        sources = sources.to(network.device)
        (states, source), barred = network.encode(sources), [*self.barred(network), start]
        limits = 2 * sources.lengths + SPARE_STEPS
        steps = [torch.full_like(limits, start)]
        while (steps[-1] != end).any():
            logits, states = network.advance(steps[-1][:, None], states, source)
            logits[:, barred] = -torch.inf
            steps.append(logits.argmax(-1).masked_fill((steps[-1] == end) | (len(steps) > limits), end))
        return [ids[1 : ids.index(end)] for ids in torch.stack(steps, 1).tolist()]

    def text(self, ids: Sequence[int]) -> str:
        """The tokens as a sentence, with the capitals that the vocabulary dropped."""
        text = _LETTERS.sub(lambda word: self.capitals.get(word[0], word[0]), self.join(ids).strip())
        return text[:1].upper() + text[1:] if self.sentence_case else text

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        readings = [read(_sides(each)[0], self.tokenizer, network.architecture) for each in inputs]
        sources = Examples.of([reading.batch.inputs[0].numpy() for reading in readings])
        translations: dict[int, str] = {}
        for rows in sources.by_length(2_048):
            translations.update(zip(rows, map(self.text, self.decode(network, sources.batch(rows))), strict=True))
        return pd.DataFrame({"translation": [translations[row] for row in range(len(sources))]})

    def as_input(self, rows: pd.DataFrame, examples: Examples, index: int) -> str:
        return REFERENCE.join(rows[["source", "target"]].iloc[index])

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        text, reference = _sides(sequence)
        source = read(text, self.tokenizer, network.architecture)
        [written] = (
            [self.tokenizer.encode([reference])[0].tolist()] if reference else self.decode(network, source.batch)
        )
        reading = self.extend(source, [self.tokenizer.ids[START], *written], self.text(written))
        batch = reading.batch._replace(handover=source.batch.lengths)
        return replace(reading, batch=batch, given=len(source.tokens) + 1)

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        assert reading.batch.handover is not None
        first = int(reading.batch.handover[0])
        readout = self.describe(network, reading, network.head(top[first:]), first)
        then = (
            "The decoder also looks back at the source at each step."
            if network.architecture.attention
            else "It is all that the decoder knows of the source."
        )
        return replace(
            readout,
            verdicts=["encoding"] * first + readout.verdicts[first:],
            marks={first: f"The encoder hands over its state. {then}"},
        )


def _sides(typed: Any) -> tuple[Any, str]:
    """The source, and the reference if one was given."""
    return typed.partition(REFERENCE)[::2] if isinstance(typed, str) else (typed, "")


def _capitals(texts: Iterable[str]) -> dict[str, str]:
    spellings = Counter(word for text in texts for word in _LETTERS.findall(text)[1:])
    return {word.lower(): word for word, count in spellings.items() if count > max(1, spellings[word.lower()])}


def _unspaced(text: str) -> str:
    return "".join(text.split())
