"""The interface that every task fills in."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus
from seqviz.data.tables import Sheet, read_sheet
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError, Spec
from seqviz.nets.architecture import Architecture, Dense, Embedding
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.settings import Settings
from seqviz.tasks.reading import Reading, Readout, read

Rerun = Callable[[Batch], Tensor]
"""Gives the network's raw outputs for another batch, under the edits of the trace being made."""


class Role(NamedTuple):
    """A column that a task needs from a person's file."""

    names: tuple[str, ...]  # what else people call it, in lower case
    guess: Callable[[pd.DataFrame], list[str]] | None = None  # the columns whose contents would fit
    optional: bool = False


class Task(Spec):
    """How rows become batches, a loss, metrics and a per-step readout.

    The class says what a task is. An instance holds what was learned from the training rows (the vocabulary, labels,
    scales) and is stored in the model file.
    """

    name: ClassVar[str]
    title: ClassVar[str]  # in the app's task list
    rank: ClassVar[int]  # its place in that list
    prompt: ClassVar[str] = "Your sentence"  # the label of the input box
    metric: ClassVar[str] = "accuracy"  # the score that picks the best checkpoint
    higher_is_better: ClassVar[bool] = True
    corpus: ClassVar[str | None] = None  # what the sidebar trains on at first; None if it cannot be trained
    defaults: ClassVar[Mapping[str, Any]] = {}  # settings that suit the task
    Options: ClassVar[type[Spec]] = Spec  # choices that `read` takes, such as a temperature
    roles: ClassVar[Mapping[str, Role]] = {}
    suffixes: ClassVar[tuple[str, ...]] = ()  # the endings of files that are taken to be for this task
    file_help: ClassVar[str] = ""  # what a person's file should hold

    tokenizer: Tokenizer | None = None

    @classmethod
    def open(cls, content: bytes, name: str) -> Sheet:
        """A person's file as a table."""
        return read_sheet(content, name)

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        """Clean and split a person's rows, whose columns are the `roles` and hold text."""
        raise InputError(f"A model for the task {cls.name!r} cannot be trained on a file.")

    def clean(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A person's rows as `examples` takes them, unsplit, for scoring or fine-tuning a trained model."""
        filled = rows[(rows != "").all(axis=1)].reset_index(drop=True)
        if filled.empty:
            raise InputError(f"No row has both {' and '.join(rows)}. Fill in at least one.")
        return filled

    @classmethod
    @abstractmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        """Learn from the training rows alone. A given `tokenizer` is used as it is."""

    @classmethod
    def sees_answer(cls, settings: Settings) -> str | None:
        """Why a bidirectional network would be cheating here, if it would."""
        return None

    @abstractmethod
    def architecture(self, settings: Settings) -> Architecture:
        """The network for this task; `assemble` does the common part."""

    def assemble(self, settings: Settings, **parts: Any) -> Architecture:
        tables = [Embedding(rows=len(self.tokenizer), width=settings.embedding)] if self.tokenizer else []
        dense = [Dense(units=settings.dense)] if settings.dense else []
        return Architecture(**{"tables": tables, "layers": settings.stack, "dense": dense, **parts})

    @abstractmethod
    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        """Rows, encoded with their targets. Only training examples may be cut to `settings.max_length`."""

    def epoch(self, examples: Examples, rng: np.random.Generator) -> Examples:
        """The training examples for one epoch, always as many. A task may move its windows here."""
        return examples

    @abstractmethod
    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        """The mean loss of a batch."""

    @abstractmethod
    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        """At least "loss" and `metric`. Quick enough to run during training."""

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        """The test metrics. A task may add slow ones and baselines here."""
        return self.score(network, self.examples(rows, settings))

    @abstractmethod
    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """The answers for several inputs."""

    def read(self, network: Network, given: Any, options: Spec) -> Reading:
        """One input as steps. A task that writes text runs the network here and appends what it wrote."""
        return read(given, self.tokenizer, network.architecture)

    @abstractmethod
    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout | None:
        """The prediction at each step, from `top`, the top layer's (steps, width) values."""

    def output_names(self, network: Network) -> Sequence[str]:
        """What each column of `values` stands for."""
        return [f"output {index}" for index in range(network.architecture.outputs)]

    def values(self, outputs: Tensor) -> Tensor:
        """Raw outputs as what people read, such as probabilities: (..., len(output_names)). Differentiable."""
        return outputs

    def preview(self, network: Network) -> dict[str, str]:
        """Samples of the network's own writing to show while it trains, by caption."""
        return {}


@torch.no_grad()
def outputs(network: Network, examples: Examples) -> Tensor:
    """The raw output of each example, in order, for a network that gives one for a whole sequence."""
    found = torch.empty(len(examples), network.architecture.outputs)
    if plan := list(examples.by_length()):
        found[np.concatenate(plan)] = torch.cat([*map(network, examples.batches(plan, network.device))]).cpu().float()
    return found
