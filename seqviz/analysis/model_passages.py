"""A sample of a corpus, a file or a list of inputs, encoded by a seqviz model's task."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch

from seqviz import paths
from seqviz.analysis.corpora import corpora_for
from seqviz.analysis.model_subject import ModelSubject
from seqviz.analysis.passages import NO_ANSWERS, Data, Passages, numbered_pieces
from seqviz.data.batching import Examples
from seqviz.data.corpora import source
from seqviz.data.corpus import Corpus
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.network import Batch
from seqviz.settings import Settings
from seqviz.tasks.reading import MAX_STEPS, Reading
from seqviz.tasks.writing import WORD_START

BLOCK = 2_000  # characters: rows are sampled in runs this long, since a text may go on from one row to the next
_BEFORE_CLITIC = re.compile(r"(?<=\w) (?='(?:s|re|ve|ll|d|m)\b)")


@dataclass(frozen=True, repr=False)
class ModelPassages(Passages):
    subject: ModelSubject
    as_input: Callable[[int], Any]  # by number: the passage as the model reads it, or None if it was cut from a text

    @property
    def model(self) -> Model:
        return self.subject.model

    def batches(self, steps: int) -> Iterator[tuple[np.ndarray, Batch]]:
        # PyTorch keeps a compiled kernel for each shape of batch it meets, so lengths are rounded up to a few.
        lengths = self.examples.lengths
        grid = 2 ** np.maximum(np.log2(lengths).astype(int) - 2, 0)
        padded = -(-lengths // grid) * grid
        for length in np.unique(padded)[::-1].tolist():
            alike, size = np.flatnonzero(padded == length), max(1, steps // length)
            plan = np.split(alike, range(size, len(alike), size))
            yield from zip(plan, self.examples.batches(plan, multiple=length), strict=True)

    def _original(self, passage: int) -> Any:
        return self.as_input(int(self.numbers[passage]))

    def pieces(self, passage: int) -> list[str]:
        """As typed where that is known, else as the model has it."""
        inputs, tokenizer, original = self.inputs(passage), self.model.task.tokenizer, self._original(passage)
        if self.subject.features:
            return numbered_pieces(self.model.read(original).tokens[-len(inputs) :])
        ids = inputs.reshape(len(inputs), -1)[:, 0].tolist()
        if tokenizer is None:
            return [f" {index}" for index in ids]
        typed = _as_typed(tokenizer, original, ids) if isinstance(original, str) else []
        return typed + [_spelled(tokenizer, index) for index in ids[len(typed) :]]

    def reading(self, passage: int) -> Reading:
        tokens, batch = self.pieces(passage), self.examples.batch(np.array([passage]))
        if self.subject.features:
            return replace(self.model.read(self._original(passage)), tokens=tokens, batch=batch)
        return Reading(tokens, batch, [True] * len(tokens), list(range(1, len(tokens) + 1)))

    def text(self, passage: int) -> str:
        original = self._original(passage)
        return _joined(self.pieces(passage)) if original is None else self.model.task.as_text(original)

    def locate(self, passage: int, step: int) -> int:
        """The text may be cut into other tokens than the corpus was, so there it is the one that ends nearest."""
        reading, inputs = self.model.read(self.text(passage)), self.inputs(passage)[: step + 1]
        if self.subject.features or np.array_equal(reading.batch.inputs[0, : step + 1], inputs):
            return min(step, len(reading.tokens) - 1)
        end = len(_joined(self.pieces(passage)[: step + 1]))
        return min(int(np.searchsorted(reading.positions, end)), len(reading.tokens) - 1)


def _joined(pieces: list[str]) -> str:
    return _BEFORE_CLITIC.sub("", "".join(pieces))


def _as_typed(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[str]:
    """The pieces of `text` that the first of `ids` stand for, with their capitals and unknown words."""
    tokens = tokenizer.split(text)[: len(ids)]
    agreeing = next((at for at, token in enumerate(tokens) if token.id != ids[at]), len(tokens))
    if agreeing < len(ids) == len(text.split()):  # the corpus came cut into words
        return [word if at == 0 else f" {word}" for at, word in enumerate(text.split())]
    return [text[start:end] or " " for start, end in pairwise([0, *(token.end for token in tokens[:agreeing])])]


def _spelled(tokenizer: Tokenizer, index: int) -> str:
    is_known = index < len(tokenizer.vocabulary) and index != tokenizer.unknown
    piece = tokenizer.vocabulary[index].replace(WORD_START, " ") if is_known else "�"
    return f" {piece}" if tokenizer.kind == "word" else piece


def encode(subject: ModelSubject, data: Data, tokens: int, name: str) -> ModelPassages:
    model = subject.model
    if data is None:
        if not (ready := corpora_for(model)):
            raise InputError(f"No corpus here suits {model.name}. Give a list of inputs as `data`.")
        data = ready[0].name
    if isinstance(data, str):
        data = source(data).load(paths.data())
    if isinstance(data, Corpus):
        if data.task != model.task.name:
            raise InputError(f"{data.name} is for the task {data.task!r}, not {model.task.name!r}. Choose another.")
        data, name = data.test, data.name
    if not len(data):
        raise InputError("There is nothing to read. Give at least one row or input.")
    if not isinstance(data, pd.DataFrame):
        return _from_inputs(subject, data, tokens, name, NO_ANSWERS)
    try:
        rows = _enough_rows(model, data, tokens) if subject.reads_text else data
        examples = _examples(model, rows)
    except InputError as error:  # text with other labels, or none, can still be read
        if "text" not in data or not subject.reads_text:
            raise
        texts = [text for text in data["text"].dropna().sample(frac=1, random_state=0) if text.strip()]
        if not texts:
            raise
        return _from_inputs(subject, texts, tokens, name, str(error))
    as_input = partial(model.task.as_input, rows, examples)
    return ModelPassages(subject, name, examples.cut(MAX_STEPS), np.arange(len(examples)), "", as_input).sample(tokens)


def _examples(model: Model, rows: pd.DataFrame) -> Examples:
    try:
        return model.task.examples(rows, model.settings or Settings(**model.task.defaults))
    except KeyError as error:
        raise InputError(f"These rows have no column {error}. They need: {', '.join(model.task.roles)}.") from None


def _enough_rows(model: Model, rows: pd.DataFrame, tokens: int) -> pd.DataFrame:
    """A sample of rows of text that holds `tokens` or a little more, judged by encoding a few."""
    sizes = np.ones(len(rows), int)  # in characters
    for role in rows.columns.intersection(list(model.task.roles)):
        sizes += rows[role].astype("str").str.len().fillna(0).to_numpy(int)
    block = (sizes.cumsum() - sizes) // BLOCK
    order = np.argsort(np.random.default_rng(0).permutation(block[-1] + 1)[block], kind="stable")

    def first(characters: float) -> np.ndarray:
        return np.sort(order[: np.searchsorted(sizes[order].cumsum(), characters) + 1])

    trial = first(10 * BLOCK)
    characters_per_token = sizes[trial].sum() / len(_examples(model, rows.iloc[trial]).inputs)
    return rows.iloc[first(max(1.2 * tokens * characters_per_token, 10 * BLOCK))]


def _from_inputs(subject: ModelSubject, inputs: Sequence[Any], tokens: int, name: str, unscored: str) -> ModelPassages:
    steps, values, sequences, handovers = 0, [], [], []
    for value in inputs:
        batch = subject.read(value).batch
        values.append(value)
        sequences.append(batch.inputs[0].numpy())
        if batch.handover is not None:
            handovers.append(batch.handover)
        if (steps := steps + len(sequences[-1])) >= tokens:
            break
    examples = replace(Examples.of(sequences), handover=torch.cat(handovers).numpy() if handovers else None)
    return ModelPassages(subject, name, examples, np.arange(len(examples)), unscored, values.__getitem__)
