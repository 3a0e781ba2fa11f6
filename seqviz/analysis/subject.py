"""What an analysis asks of a network: run these inputs, under these edits, and give signals and answers.

A seqviz `Model` provides it through `ModelSubject`, and a person's module or callable through `LiveModule`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from seqviz.data.batching import STEPS_PER_BATCH
from seqviz.nets.anatomy import CellSpec, SourceLine, Weights
from seqviz.nets.network import Batch
from seqviz.tasks.reading import Reading
from seqviz.tracing.edits import Clamp
from seqviz.tracing.trace import Place, Trace

OVERFLOW = "This model's state overflows on this input. Try a shorter one, or retrain with tanh or a lower rate."

Steps: TypeAlias = tuple[Tensor, Tensor]
"""Rows of a batch, and a step of each."""


class Recorded(NamedTuple):
    """One layer in one direction, over a batch."""

    place: Place
    start: Tensor  # (batch,): its first step among the tokens
    lengths: Tensor  # (batch,)
    values: dict[str, Tensor]  # by signal, (batch, steps, *shape), in input order
    inputs: Tensor | None = None  # (batch, steps, width), if they are known
    last_reset: int = 0  # for a batch of one: the last step among the tokens at which it starts its state afresh

    @property
    def real(self) -> Tensor:
        """(batch, steps): which steps are not padding."""
        return torch.arange(next(iter(self.values.values())).shape[1]) < self.lengths[:, None]


class Answer(NamedTuple):
    """One output at one step, for a batch of one."""

    batch: Batch
    step: int
    output: int


class Subject(ABC):
    name: str
    layers: Sequence[str]  # names, in the order they run
    cells: Mapping[Place, CellSpec]
    features: Sequence[str]  # what each number of a step comes from; empty if the steps are tokens
    samples: tuple[str, ...]  # inputs worth trying, as `read` takes them
    weight_count: int  # how many multiplications a step takes, roughly
    width: int  # how many values a signal has at one step, over all layers
    looks_ahead: bool  # whether an answer at one step may depend on later ones
    has_head: bool = True
    reads_text: bool = False
    ranks_outputs: bool = True  # False: they are quantities, such as forecasts, and the largest is not the answer
    deletes_tokens: bool = False  # whether a token can be taken out, and not only blanked

    @property
    @abstractmethod
    def per_step(self) -> bool:
        """Whether it answers at every step, and not once for a whole sequence."""

    @property
    @abstractmethod
    def output_names(self) -> Sequence[str]:
        """What each column of `answers` stands for."""

    @property
    def class_names(self) -> Sequence[str]:
        """What each column of `chances` stands for."""
        return self.output_names

    @property
    def stamp(self) -> int:
        """Changes when its weights do."""
        return 0

    @property
    def source(self) -> Sequence[SourceLine]:
        """The lines of a person's own code."""
        return ()

    @abstractmethod
    def read(self, value: Any, **options: Any) -> Reading:
        """One input as steps."""

    @abstractmethod
    def record(self, reading: Reading, edits: Sequence[Clamp] = ()) -> Trace: ...

    def trace(self, value: Any, edits: Sequence[Clamp] = (), **options: Any) -> Trace:
        return self.record(self.read(value, **options), edits)

    @abstractmethod
    def embed(self, batch: Batch) -> Tensor:
        """What attribution is measured on, (batch, steps, width): the tokens' vectors, or the numbers."""

    @abstractmethod
    def answers(
        self, batch: Batch, at: Steps | None = None, *, x: Tensor | None = None, edits: Sequence[Clamp] = ()
    ) -> Tensor:
        """(count, outputs) in float64: one for each sequence, or if it answers at each step, those `at` some steps.

        By default those are the last. `x` is read in place of `embed(batch)`, and the answers can be differentiated.
        """

    @abstractmethod
    def signals(self, batch: Batch, places: Sequence[Place], gates: bool = True, many: bool = False) -> list[Recorded]:
        """What happened at `places`. Without `gates` it may give only each cell's output, if that is quicker.

        `many` says that enough batches will follow to repay a slow start.
        """

    @abstractmethod
    def state_gradients(self, answers: Sequence[Answer]) -> Iterator[list[Recorded]]:
        """The gradient of each answer in turn, with respect to every state that a cell hands on."""

    def batch_rows(self, steps: int, grad: bool = False) -> int:
        """How many inputs of that length to read at once. With `grad`, what they compute stays in memory."""
        return max(1, STEPS_PER_BATCH // steps // (4 if grad else 1))

    def vary(
        self, batch: Batch, rows: Tensor | None = None, inputs: Tensor | None = None, lengths: Tensor | None = None
    ) -> Batch:
        """Some `rows` of a batch, with other `inputs` for them. With `lengths`, they are cut to the longest."""
        rows = torch.arange(len(batch.lengths)) if rows is None else rows
        inputs = batch.inputs[rows] if inputs is None else inputs
        handover = None if batch.handover is None else batch.handover[rows]
        if lengths is None:
            return Batch(inputs, batch.lengths[rows], handover=handover, scale_of=batch.scale_of)
        return Batch(inputs[:, : int(lengths.max())], lengths, handover=handover)

    def keeping_scale(self, batch: Batch) -> Batch:
        """A batch of one whose input can be faded, without a normalisation of each window undoing that."""
        return batch

    def chances(self, answers: Tensor) -> Tensor:
        """A classifier's answers as the probability of each class."""
        return answers

    def as_answers(self, targets: Tensor) -> Tensor:
        """Numeric targets on the scale of `answers`."""
        return targets.double()

    def weights(self, place: Place) -> Weights | None:
        """A layer that can be stepped from any state, if it is one."""
        return None

    def read_out(self, place: Place, hidden: Tensor) -> Tensor | None:
        """The answers for (count, width) outputs of a layer, if they depend on those alone."""
        return None

    def place(self, layer: int = -1, direction: str | None = None) -> Place:
        return Place.among(self.cells, layer, direction)

    def place_name(self, place: Place) -> str:
        both_ways = sum(other.layer == place.layer for other in self.cells) > 1
        return f"{self.layers[place.layer]}, {place.direction}" if both_ways else self.layers[place.layer]


def last_steps(batch: Batch) -> Steps:
    return torch.arange(len(batch.lengths)), batch.lengths - 1


def real_steps(batch: Batch) -> Tensor:
    """(batch, steps): which steps are not padding."""
    return torch.arange(batch.inputs.shape[1]) < batch.lengths[:, None]


def by_unit(values: Tensor) -> Tensor:
    """(count, *shape) as (count, units). A unit of a matrix is a row, and stands for its mean."""
    if values.dim() > 2:
        return values.flatten(2).mean(2)
    return values if values.dim() == 2 else values[:, None]
