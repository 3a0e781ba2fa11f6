"""Encoded examples, and the batches cut from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.network import Batch

IGNORE = -100
"""The target of a step that has none."""

CPU = torch.device("cpu")

STEPS_PER_BATCH = 16_384
"""Bounds the memory of a batch that is only read, whatever the length of its sequences."""


@dataclass(frozen=True)
class Examples:
    """Sequences as spans of one flat array, so that they need no padding and windows may overlap."""

    inputs: np.ndarray  # (all steps, ...)
    starts: np.ndarray  # (examples,)
    lengths: np.ndarray  # (examples,)
    targets: np.ndarray | None = None  # (examples, ...), or beside `inputs` if `per_step`
    per_step: bool = False
    handover: np.ndarray | None = None  # (examples,)
    # Arrays with their copies on a GPU, shared by all that is selected from these examples.
    copies: dict[tuple[torch.device, str], tuple[np.ndarray, Tensor]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        for name in ("inputs", "targets"):  # PyTorch shares neither read-only nor reversed memory
            values = getattr(self, name)
            if values is not None and (not values.flags.writeable or min(values.strides) < 0):
                object.__setattr__(self, name, values.copy())

    @classmethod
    def of(cls, sequences: Sequence[np.ndarray], targets: np.ndarray | None = None) -> "Examples":
        lengths = np.array([len(sequence) for sequence in sequences])
        return cls(np.concatenate(sequences), np.cumsum(lengths) - lengths, lengths, targets)

    @classmethod
    def stepwise(cls, sequences: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> "Examples":
        """Sequences with a target at each step."""
        return replace(cls.of(sequences), targets=np.concatenate(targets), per_step=True)

    def cut(self, steps: int) -> "Examples":
        """Each sequence up to its first `steps` steps."""
        return replace(self, lengths=np.minimum(self.lengths, steps))

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            starts=self.starts[rows],
            lengths=self.lengths[rows],
            targets=self.targets if self.per_step or self.targets is None else self.targets[rows],
            handover=None if self.handover is None else self.handover[rows],
        )

    def batch(self, rows: np.ndarray) -> Batch:
        return next(self.batches([rows]))

    def batches(self, plan: Sequence[np.ndarray], device: torch.device = CPU, multiple: int = 1) -> Iterator[Batch]:
        """A batch for each array of rows, with a `multiple` of that many steps.

        The data goes to `device` once and is cut there, so no batch waits for a copy.
        """
        chosen, sizes = self.select(np.concatenate(plan)), [len(rows) for rows in plan]
        inputs, starts, lengths = (chosen._on(device, name) for name in ("inputs", "starts", "lengths"))
        targets = None if self.targets is None else chosen._on(device, "targets")
        widths = np.maximum.reduceat(chosen.lengths, np.cumsum(sizes) - sizes)
        widths += -widths % multiple
        offsets, absent = torch.arange(int(widths.max()), device=device), [None] * len(plan)
        for width, first, last, length, answers, handover in zip(
            widths.tolist(),
            starts[:, None].split(sizes),
            (starts + lengths - 1)[:, None].split(sizes),
            lengths.long().split(sizes),
            absent if targets is None or self.per_step else _usual(targets).split(sizes),
            absent if self.handover is None else chosen._on(device, "handover").long().split(sizes),
            strict=True,
        ):
            wanted = first + offsets[:width]
            index = wanted.minimum(last)  # padding repeats the last step
            if targets is not None and self.per_step:
                answers = _gather(targets, index)
                answers.masked_fill_((wanted != index).view(index.shape + (1,) * (answers.dim() - 2)), IGNORE)
            yield Batch(_gather(inputs, index), length, answers, handover)

    def _on(self, device: torch.device, name: str) -> Tensor:
        """One of the arrays, copied only if it is not there already."""
        values = getattr(self, name)
        if device == CPU:
            return torch.from_numpy(values)
        if (device, name) not in self.copies or self.copies[device, name][0] is not values:
            self.copies[device, name] = values, _usual(torch.from_numpy(values)).to(device)
        return self.copies[device, name][1]

    def shuffled(self, size: int, rng: np.random.Generator) -> list[np.ndarray]:
        """One epoch of batches in random order, each of similar lengths so that little of it is padding."""
        order = np.argsort(self.lengths * rng.uniform(0.9, 1.1, len(self)))
        if self.handover is not None:  # an encoder and its decoder are padded apart
            order = order[np.argsort((self.handover + rng.integers(2, size=len(self)))[order] // 2, kind="stable")]
        batches = np.split(order, range(size, len(self), size))
        return [batches[index] for index in rng.permutation(len(batches))]

    def by_length(self, steps: int = STEPS_PER_BATCH) -> Iterator[np.ndarray]:
        """Every row once, longest first, in batches of at most `steps` steps (or one sequence)."""
        order = np.argsort(-self.lengths, kind="stable")
        while len(order):
            rows, order = np.split(order, [max(1, steps // self.lengths[order[0]])])
            yield rows


def _gather(values: Tensor, index: Tensor) -> Tensor:
    return _usual(values.index_select(0, index.view(-1))).view(index.shape + values.shape[1:])


def _usual(values: Tensor) -> Tensor:
    return values.float() if values.is_floating_point() else values.long()
