"""Many to many, shifted by one: at each step, predict the token that comes next."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus
from seqviz.data.layout import Sheet
from seqviz.data.splits import lines, split_in_order
from seqviz.data.tables import TABLE_SUFFIXES, decode
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError, Spec
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks import rehearsal
from seqviz.tasks.base import Rerun
from seqviz.tasks.columns import Role, wordiest
from seqviz.tasks.reading import Reading, Readout, read
from seqviz.tasks.writing import PREVIEW_TEMPERATURES, Sampler, Writer, write
from seqviz.trace_options import SHORT_TEXT, Continuation

SCORED_WINDOW = 256
"""Held-out text is read in windows of this many tokens, each from a zero state."""
MIN_CHARACTERS = 500  # of a person's file


class Generate(Writer):
    """Rows have `text`: the lines of one long text, in order."""

    name = "generate"
    title = "Next character or word"
    rank = 1
    prompt = "Your prompt"
    corpus = "code"
    defaults = {"tokens": "character", "hidden": 128, "max_length": 64, "gate_bias": "default"}
    Options: ClassVar[type[Spec]] = Continuation
    roles = {"text": Role(("line", "sentence", "content", "body"), wordiest)}
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".md", ".py")
    file_help = "Plain text, the more the better; or a table with a column of text."

    opening: str = ""  # the commonest token that starts a line, for `preview` to go on from

    @classmethod
    def open(cls, content: bytes, name: str) -> Sheet | None:
        if PurePath(name).suffix.lower() in TABLE_SUFFIXES:
            return None
        return Sheet(lines(decode(content, name).strip("\n")))

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        text = "\n".join(rows["text"])
        if len(text.strip()) < MIN_CHARACTERS:
            raise InputError(f"Too little text: {len(text.strip())} characters. Give at least {MIN_CHARACTERS}.")
        return Corpus(name, cls.name, *split_in_order(text, 0.8, 0.9), samples=(text.strip()[:SHORT_TEXT],))

    def clean(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Empty lines are part of a text."""
        return rows

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        tokenizer = tokenizer or Tokenizer.fit(["\n".join(rows["text"])], settings.tokens, settings.vocabulary)
        starts = [tokens[0].text for line in rows["text"][:200] if (tokens := tokenizer.split(line.strip()[:40]))]
        return cls(tokenizer=tokenizer, opening=max(starts, key=starts.count, default=""))

    @classmethod
    def sees_answer(cls, settings: Settings) -> str | None:
        return (
            "A bidirectional network would read the very token it is asked to predict, and learn only to copy it. "
            "Turn bidirectional off, or predict from a window, where the answer lies outside what is read."
        )

    def architecture(self, settings: Settings) -> Architecture:
        return self.assemble(settings, readout="steps", outputs=len(self.tokenizer or ()))

    def stream(self, rows: pd.DataFrame) -> np.ndarray:
        """All the rows as one run of ids."""
        if self.tokenizer is None:
            raise InputError("This model has no vocabulary, so it cannot read text. Give it token ids.")
        [ids] = self.tokenizer.encode(["\n".join(rows["text"])])
        if len(ids) < 2:
            raise InputError("Too little text: predicting the next token takes at least two. Give more.")
        return ids

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        ids, window = self.stream(rows), settings.max_length if training else SCORED_WINDOW
        starts = np.arange(0, len(ids) - 1, window)
        return Examples(ids[:-1], starts, np.minimum(window, len(ids) - 1 - starts), ids[1:], per_step=True)

    def epoch(self, examples: Examples, rng: np.random.Generator) -> Examples:
        """The windows, moved along, so that each token is met with another amount of context."""
        window = int(examples.lengths[0])
        starts = (examples.starts + rng.integers(-window // 2, window // 2 + 1)).clip(0, len(examples.inputs) - window)
        return replace(examples, starts=starts, lengths=np.full(len(starts), window))

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        scores = super().evaluate(network, rows, settings)
        return scores | {f"perplexity{end}": math.exp(min(scores[f"loss{end}"], 700)) for end in ("", "_baseline")}

    def as_input(self, rows: pd.DataFrame, examples: Examples, index: int) -> None:
        return None

    def continuation(self, network: Network, ids: list[int], options: Continuation) -> list[int]:
        if network.architecture.looks_ahead:
            raise InputError("This model also reads backward, so it cannot write step by step. Set length to 0.")
        return write(network, ids, Sampler(options, self.barred(network)), options.length)

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        reading = read(sequence, self.tokenizer, network.architecture)
        if not isinstance(options, Continuation) or not options.length:
            return reading
        if not network.architecture.tables:
            raise InputError("This model reads numbers, not tokens, so it cannot read what it writes. Set length to 0.")
        ids = reading.batch.inputs[0].tolist()
        written = self.continuation(network, ids, options)
        prompt = sequence if self.tokenizer and isinstance(sequence, str) else self.join(ids).lstrip(" ")
        return self.extend(reading, written, self.join(written, prompt))

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        return self.describe(network, reading, network.head(top))

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """The likeliest `next` token, its `probability`, and the `text` that always taking the likeliest leads to."""
        a, names, answers = network.architecture, self.output_names(network), []
        greedy = Continuation(length=SHORT_TEXT if a.tables and self.writes(a) else 0, temperature=0)
        for sequence in inputs:
            batch = self.read(network, sequence, Continuation()).batch
            chance, index = self.values(network(batch)).reshape(-1, a.outputs)[-1].max(0)
            answers.append((names[int(index)], float(chance), self.read(network, sequence, greedy).text))
        return pd.DataFrame(answers, columns=["next", "probability", "text"])

    def invent(self, network: Network, examples: Examples, rng: np.random.Generator) -> Examples:
        inputs = super().invent(network, examples, rng)
        if network.architecture.looks_ahead or not network.architecture.tables:
            return inputs
        return Examples.of(list(rehearsal.written(network, inputs.inputs[:400], 60, rng)))

    def writes(self, architecture: Architecture) -> bool:
        """Whether `continuation` can go on from a prompt."""
        return not architecture.looks_ahead

    def preview(self, network: Network) -> dict[str, str]:
        if not self.opening:
            return {}
        options = [Continuation(length=SHORT_TEXT, temperature=heat) for heat in PREVIEW_TEMPERATURES]
        return {f"temperature {each.temperature}": self.read(network, self.opening, each).text for each in options}
