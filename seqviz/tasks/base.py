"""The interface that every task fills in."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus
from seqviz.data.layout import Sheet
from seqviz.data.tables import from_frame
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError, Spec
from seqviz.nets.architecture import Architecture, Dense, Embedding
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.settings import SPECIAL, TEXT, Settings
from seqviz.tasks import rehearsal
from seqviz.tasks.columns import Columns, Role, find_columns
from seqviz.tasks.reading import Reading, Readout, channel_names, read

Rerun = Callable[[Batch], Tensor]
"""Gives the network's raw outputs for another batch, under the edits of the trace being made."""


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
    uses: ClassVar[frozenset[str]] = TEXT  # of the settings that not every task has a use for
    Options: ClassVar[type[Spec]] = Spec  # choices that `read` takes, such as a temperature
    roles: ClassVar[Mapping[str, Role]] = {}
    suffixes: ClassVar[tuple[str, ...]] = ()  # the endings of files that are taken to be for this task
    file_help: ClassVar[str] = ""  # what a person's file should hold
    reads_numbers: ClassVar[bool] = False  # its files are tables of numbers, not of text
    takes_arrays: ClassVar[bool] = False  # it has `from_arrays`
    baselines: ClassVar[Mapping[str, str]] = {}  # the ending of a baseline's scores, as in "mae_as_today" -> its name

    tokenizer: Tokenizer | None = None

    @classmethod
    def ignores(cls) -> frozenset[str]:
        return (TEXT | SPECIAL) - cls.uses

    @classmethod
    def open(cls, content: bytes, name: str) -> Sheet | None:
        """A file in a format of the task's own as a table. None leaves it to the reader of usual tables."""
        return None

    @classmethod
    def from_arrays(cls, inputs: Any, targets: Any) -> pd.DataFrame:
        """`(X, y)` as the table that a person's file would hold."""
        raise InputError("This task learns from a file or a DataFrame, not from a pair of arrays.")

    @classmethod
    def suits(cls, cells: pd.DataFrame) -> bool:
        """Whether the first rows of a table look like data for this task, when the person has named none."""
        return False

    @classmethod
    def find_columns(cls, cells: pd.DataFrame, chosen: Columns) -> Columns:
        """`chosen`, with columns for the other roles. Two candidates for one raise `Ambiguous`."""
        return find_columns(cells, cls.roles, chosen, cls.roles)

    @classmethod
    def select(cls, cells: pd.DataFrame, columns: Columns) -> pd.DataFrame:
        """The rows that `gather` and `clean` take: the chosen columns, named by their roles."""
        return pd.DataFrame({role: cells[name] for role, name in columns.items() if name}).reset_index(drop=True)

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        """Clean and split a person's rows, whose columns are the `roles` and hold text."""
        raise InputError(f"A model for the task {cls.name!r} cannot be trained on a file.")

    @property
    def own_roles(self) -> Mapping[str, Role]:
        """The roles that a file may fill for this trained task."""
        return self.roles

    def rows_from(self, cells: pd.DataFrame, chosen: Columns) -> tuple[pd.DataFrame, Columns]:
        """A person's table as cleaned rows for this trained task, and the columns that they came from.

        The rows' `attrs` may hold "skipped" (why -> how many) and "notes" for the report.
        """
        columns = self.find_columns(cells, chosen)
        selected = self.select(cells, columns)
        rows = self.clean(selected)
        rows.attrs["skipped"] = {"an empty cell": len(selected) - len(rows)}
        return rows, columns

    @property
    def typed_help(self) -> str:
        """How to type examples for fine-tuning."""
        return f"One to a line, as: {' | '.join(self._typed_roles)}."

    def typed_examples(self, text: str) -> pd.DataFrame:
        """Examples as `typed_help` asks for them, as the table that a file would hold."""
        roles = self._typed_roles
        if len(roles) == 1:
            return pd.DataFrame({roles[0]: text.splitlines()})
        rows = [
            [cell.strip() for cell in line.rsplit("|", len(roles) - 1)] for line in text.splitlines() if line.strip()
        ]
        for row in rows:
            if len(row) < len(roles) or not all(row):
                raise InputError(f"The line {' | '.join(row)!r:.60} is not written as {' | '.join(roles)}.")
        return pd.DataFrame(rows, columns=roles)

    @property
    def _typed_roles(self) -> list[str]:
        return [name for name, role in self.roles.items() if not role.optional]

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
    def restore(cls, fitted: dict[str, Any]) -> "Task":
        """A task from its stored fields."""
        return cls(**fitted)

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

    def initialise(self, network: Network) -> None:
        """Set starting weights that the task knows better than chance does."""

    def token_evidence(self, examples: Examples) -> np.ndarray | None:
        """(tokens, any number): what the training examples say of each token, for its vector to start from."""
        return None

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

    def merit(self, scores: Mapping[str, float]) -> float:
        """What the best checkpoint has the most of."""
        return scores[self.metric] * (1 if self.higher_is_better else -1)

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        """The test metrics. A task may add slow ones and baselines here."""
        return self.score(network, self.examples(rows, settings))

    @classmethod
    def caveats(cls, scores: Mapping[str, float]) -> list[str]:
        """Sentences on what these scores could hide."""
        return []

    def inputs(self, data: Any, columns: Columns) -> list[Any]:
        """What a person passed to `Model.predict`, as inputs. `columns` are those that the model was trained on."""
        if isinstance(data, str) or (isinstance(data, pd.DataFrame) and not self.tokenizer):
            return [data]
        if isinstance(data, pd.Series) and self.tokenizer and not data.map(pd.api.types.is_list_like).any():
            return from_frame(data).cells.iloc[:, 0].tolist()
        if not isinstance(data, pd.DataFrame):
            return list(data)
        cells = from_frame(data).cells
        roles = self.roles or {"text": Role(())}
        role = next(iter(roles))
        known = columns.get(role, "") if cells.shape[1] > 1 else cells.columns[0]
        return cells[find_columns(cells, roles, {role: known} if known in cells else {}, [role])[role]].tolist()

    @abstractmethod
    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """The answers for several inputs."""

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        """One input as steps. A task that writes text runs the network here and appends what it wrote."""
        return read(sequence, self.tokenizer, network.architecture)

    @abstractmethod
    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout | None:
        """The prediction at each step, from `top`, the top layer's (steps, width) values."""

    def as_input(self, rows: pd.DataFrame, examples: Examples, index: int) -> Any:
        """Example `index` of `examples(rows)` as `read` takes it. None if it was cut from a longer text."""
        return rows[next(iter(self.roles), "text")].iloc[index]

    def as_text(self, sequence: Any) -> str:
        """An input as a person would type it."""
        if isinstance(sequence, str):
            return sequence
        return "; ".join(" ".join(f"{value:.9g}" for value in np.ravel(step)) for step in sequence)

    def input_names(self, network: Network) -> Sequence[str]:
        """For each number that a step carries, the column that it comes from. Several may come from one."""
        return channel_names(network.architecture.features)

    def output_names(self, network: Network) -> Sequence[str]:
        """What each column of `values` stands for."""
        return [f"output {index}" for index in range(network.architecture.outputs)]

    def values(self, outputs: Tensor) -> Tensor:
        """Raw outputs as what people read, such as probabilities: (..., len(output_names)). Differentiable."""
        return outputs

    def invent(self, network: Network, examples: Examples, rng: np.random.Generator) -> Examples:
        """Inputs, with no targets, whose answers should stay as they are while `examples` are learned."""
        if tables := network.architecture.tables:
            return Examples.of(rehearsal.random_tokens(tables[0].rows, rng))
        return Examples.of(rehearsal.random_numbers(examples, rng))

    def drift(self, before: Tensor, after: Tensor) -> Tensor:
        """How far apart two networks' raw outputs are: (..., outputs) to (...)."""
        return (after - before).square().mean(-1)

    def preview(self, network: Network) -> dict[str, str]:
        """Samples of the network's own writing to show while it trains, by caption."""
        return {}


@torch.no_grad()
def outputs(network: Network, examples: Examples) -> Tensor:
    """The raw output of each example, in order, for a network that gives one for a whole sequence."""
    raw = torch.empty(len(examples), network.architecture.outputs, dtype=torch.float32)
    if plan := list(examples.by_length()):
        raw[np.concatenate(plan)] = torch.cat([*map(network, examples.batches(plan, network.device))]).cpu().float()
    return raw
