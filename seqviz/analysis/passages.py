"""The text, or series, that a corpus question is asked of: a seeded sample, encoded, that can be read back."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch

from seqviz import paths
from seqviz.data.batching import Examples
from seqviz.data.corpora import Source, source, sources
from seqviz.data.corpus import Corpus
from seqviz.data.series import HISTORY, as_typed
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.settings import Settings
from seqviz.tasks.reading import MAX_STEPS, Reading
from seqviz.tasks.writing import WORD_START

Data: TypeAlias = "Passages | Corpus | pd.DataFrame | str | Sequence[Any] | None"
"""A corpus or its name (the test part is read), the task's rows, or a list of inputs. None picks a corpus."""

TOKENS = 100_000
BLOCK = 2_000  # characters: rows are sampled in runs this long, since a text may go on from one row to the next
PARAGRAPH = re.compile(r"(?=\S)(?:[\s\S]{1,400}\Z|[\s\S]{1,400}\n|[\s\S]{1,400}\s|[\s\S]{1,400})")


def corpora_for(model: Model, folder: Path | None = None) -> list[Source]:
    """The corpora of the model's task that load with no network, those that it was trained or scored on first."""
    known = dict(sources())
    with suppress(InputError):  # a generated corpus may carry its size in its name
        known[model.card.data] = source(model.card.data)
    ready = [s for s in known.values() if s.task == model.task.name and s.is_ready(folder or paths.data())]
    named = re.findall(r"[\w-]+", " ".join([model.card.data, *model.card.scores]).lower())
    return sorted(ready, key=lambda s: (s.name not in named, not s.downloads, s.name != model.task.corpus))


def all_rows(corpus: Corpus) -> pd.DataFrame:
    """Its three parts together, for a model that was trained on none of them."""
    rows = pd.concat([corpus.train, corpus.validation, corpus.test], ignore_index=True)
    return rows[~rows[HISTORY]] if HISTORY in rows else rows


def paragraphs(model: Model, text: str) -> list[str]:
    """A long text as inputs of a few hundred characters: a line each, unless the model reads line breaks."""
    whole = model.task.tokenizer is not None and "\n" in model.task.tokenizer.ids
    return [part for line in ([text] if whole else text.splitlines()) for part in PARAGRAPH.findall(line)]


def excerpt(pieces: list[str], step: int, span: int = 1, context: int = 70) -> dict[str, Any]:
    """`span` pieces from `step` on, with about `context` characters before them and half as many after."""
    ends = np.cumsum([max(len(piece), 1.5) for piece in pieces])  # single letters are set wider
    start = min(int(np.searchsorted(ends, ends[step] - context)), step)
    stop = int(np.searchsorted(ends, ends[step + span - 1] + context // 2, "right"))
    parts = {
        "before": ["…"] * bool(start) + pieces[start:step],
        "token": pieces[step : step + span],
        "after": pieces[step + span : stop],
    }
    return {key: "".join(part) for key, part in parts.items()} | {"pieces": pieces[start:stop], "focus": step - start}


@dataclass(frozen=True, repr=False)
class Passages:
    model: Model
    name: str
    examples: Examples
    given: Sequence[Any] | None = None  # each passage as it would be typed, where it has a row to itself
    series: pd.DataFrame | None = None  # the rows, where each is one step
    unscored: str = "These inputs come with no right answers. Choose a corpus, or a file that has them."

    @classmethod
    def of(cls, model: Model, data: Data = None, tokens: int = TOKENS, name: str = "your data") -> "Passages":
        """About `tokens` steps of `data`, or all of it if that is less."""
        if isinstance(data, Passages):
            if data.model.task != model.task:
                raise InputError(f"These passages were encoded for {data.model.name}. Make new ones for {model.name}.")
            return data
        if data is None:
            if not (ready := corpora_for(model)):
                raise InputError(f"No corpus here suits {model.name}. Give a list of inputs as `data`.")
            data = ready[0].name
        if isinstance(data, str):
            data = source(data).load(paths.data())
        if isinstance(data, Corpus):
            if data.task != model.task.name:
                raise InputError(f"{data.name} is for the task {data.task!r}, not {model.task.name!r}. Choose another.")
            return cls.of(model, data.test, tokens, data.name)
        if not len(data):
            raise InputError("There is nothing to read. Give at least one row or input.")
        if not isinstance(data, pd.DataFrame):
            return cls(model, name, *_inputs(model, data, tokens))
        try:
            examples, given = _rows(model, data, tokens)
        except InputError as error:  # text with other labels, or none, can still be read
            if "text" not in data or not model.task.tokenizer:
                raise
            texts = data["text"].dropna().sample(frac=1, random_state=0)
            return replace(cls.of(model, [text for text in texts if text.strip()], tokens, name), unscored=str(error))
        stepwise = not model.task.tokenizer and len(data) == len(examples.inputs)
        series = data.drop(columns=HISTORY, errors="ignore") if stepwise else None
        return cls(model, name, examples.cut(MAX_STEPS), given, series).sample(tokens)

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def tokens(self) -> int:
        return int(self.examples.lengths.sum())

    def select(self, rows: np.ndarray) -> "Passages":
        given = None if self.given is None else [self.given[row] for row in rows]
        return replace(self, examples=self.examples.select(rows), given=given)

    def sample(self, tokens: int) -> "Passages":
        """Passages drawn at random until they hold `tokens` steps."""
        order = np.random.default_rng(0).permutation(len(self))
        return self.select(np.sort(order[: np.searchsorted(self.examples.lengths[order].cumsum(), tokens) + 1]))

    def _steps(self, passage: int) -> slice:
        start = self.examples.starts[passage]
        return slice(start, start + self.examples.lengths[passage])

    def inputs(self, passage: int) -> np.ndarray:
        return self.examples.inputs[self._steps(passage)]

    def original(self, passage: int) -> Any:
        """The passage as it came: its text, array or rows. None if it was cut from a longer text."""
        if self.series is not None:
            return self.series.iloc[self._steps(passage)]
        return None if self.given is None else self.given[passage]

    def pieces(self, passage: int) -> list[str]:
        """The text of each step, with the space before it. As typed where that is known, else as the model has it."""
        inputs, tokenizer, typed = self.inputs(passage), self.model.task.tokenizer, self.original(passage)
        if not self.model.network.architecture.tables:
            names = range(len(inputs)) if typed is None else self.model.read(typed).tokens
            return [f" {name} ·" for name in names]
        ids = inputs.reshape(len(inputs), -1)[:, 0].tolist()
        if tokenizer is None:
            return [f" {index}" for index in ids]
        pieces = _as_typed(tokenizer, typed, ids) if isinstance(typed, str) else []
        known, gap = tokenizer.vocabulary, " " * (tokenizer.kind == "word")
        rest = (known[i] if i < len(known) and i != tokenizer.unknown else "�" for i in ids[len(pieces) :])
        return pieces + [gap + piece.replace(WORD_START, " ") for piece in rest]

    def reading(self, passage: int) -> Reading:
        """One passage as the questions about one input take it."""
        tokens, batch = self.pieces(passage), self.examples.batch(np.array([passage]))
        return Reading(tokens, batch, [True] * len(tokens), list(range(1, len(tokens) + 1)))

    def text(self, passage: int) -> str:
        """What to type into the explorer to see this passage."""
        given = self.original(passage)
        if isinstance(given, str | pd.DataFrame):
            return given if isinstance(given, str) else as_typed(given)
        if self.model.task.tokenizer is None:
            steps = self.inputs(passage) if given is None else given
            return "; ".join(" ".join(f"{value:.9g}" for value in np.ravel(step)) for step in steps)
        return re.sub(r"(?<=\w) (?='(?:s|re|ve|ll|d|m)\b)", "", "".join(self.pieces(passage)))

    def label(self, table: pd.DataFrame) -> pd.DataFrame:
        """Note in `table.attrs` what was read."""
        table.attrs |= {"corpus": self.name, "passages": len(self), "tokens": self.tokens}
        return table


def _as_typed(tokenizer: Tokenizer, text: str, ids: list[int]) -> list[str]:
    """The pieces of `text` that the first of `ids` stand for, with their capitals and unknown words."""
    tokens = tokenizer.split(text)[: len(ids)]
    if [token.id for token in tokens] == ids[: len(tokens)]:
        return [text[a:b] or " " for a, b in pairwise([0, *(token.end for token in tokens)])]
    return [f" {word}" for word in text.split()] if len(text.split()) == len(ids) else []


def _rows(model: Model, rows: pd.DataFrame, tokens: int) -> tuple[Examples, Sequence[Any] | None]:
    """Only as many rows are encoded as `tokens` calls for, judged from the first few."""
    task, settings = model.task, model.settings or Settings(**model.task.defaults)

    def encode(chosen: pd.DataFrame) -> Examples:
        try:
            return task.examples(chosen, settings)
        except KeyError as error:
            raise InputError(f"These rows have no column {error}. They need: {', '.join(task.roles)}.") from None

    columns = [rows[role].astype("str") for role in task.roles if role in rows]
    if task.tokenizer is None or not columns:
        return encode(rows), None
    sizes = sum(column.str.len().to_numpy() for column in columns) + np.ones(len(rows), int)
    block = (sizes.cumsum() - sizes) // BLOCK
    rank = np.random.default_rng(0).permutation(block[-1] + 1)[block]
    order = np.argsort(rank, kind="stable")

    def first(characters: float) -> np.ndarray:
        return np.sort(order[: np.searchsorted(sizes[order].cumsum(), characters) + 1])

    trial = first(10 * BLOCK)
    characters = 1.2 * tokens * sizes[trial].sum() / len(encode(rows.iloc[trial]).inputs)
    chosen = first(max(characters, 10 * BLOCK))
    examples = encode(rows.iloc[chosen])
    if len(examples) != len(chosen):
        return examples, None
    return examples, _typed(model, examples, [column.iloc[chosen].tolist() for column in columns])


def _typed(model: Model, examples: Examples, columns: list[list[str]]) -> list[str]:
    """The rows as inputs: their first column, or all as in "Italian: Rossi", whichever reads more like the examples."""
    forms = [columns[0], [": ".join(cells) for cells in zip(*columns, strict=True)]]
    typed = examples.lengths if examples.handover is None else examples.handover  # a decoder's part is not

    def agreement(form: list[str]) -> int:
        total = 0
        for row in range(min(3, len(form))):
            with suppress(InputError):
                ours = examples.batch(np.array([row])).inputs[0, : typed[row]]
                theirs = model.read(form[row]).batch.inputs[0]
                total += sum(torch.equal(a, b) for a, b in zip(ours, theirs, strict=False))
        return total

    return max(forms, key=agreement)


def _inputs(model: Model, inputs: Sequence[Any], tokens: int) -> tuple[Examples, Sequence[Any]]:
    steps, sequences, handovers = 0, [], []
    for given in inputs:
        batch = model.read(given).batch
        sequences.append(batch.inputs[0].numpy())
        handovers += [] if batch.handover is None else [batch.handover]
        if (steps := steps + len(sequences[-1])) >= tokens:
            break
    handover = torch.cat(handovers).numpy() if handovers else None
    return replace(Examples.of(sequences), handover=handover), list(inputs[: len(sequences)])
