"""Encoded examples, and the batches cut from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from seqviz.nets.network import Batch

IGNORE = -100
"""The target of a step that has none."""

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

    def select(self, rows: np.ndarray) -> "Examples":
        return replace(
            self,
            starts=self.starts[rows],
            lengths=self.lengths[rows],
            targets=self.targets if self.per_step or self.targets is None else self.targets[rows],
            handover=None if self.handover is None else self.handover[rows],
        )

    def batch(self, rows: np.ndarray) -> Batch:
        chosen = self.select(rows)
        steps, lengths = np.arange(chosen.lengths.max()), chosen.lengths[:, None]
        index = chosen.starts[:, None] + np.minimum(steps, lengths - 1)  # padding repeats the last step
        targets = chosen.targets
        if self.per_step and targets is not None:
            targets = targets[index]
            targets[steps >= lengths] = IGNORE
        return Batch._make(map(_tensor, (self.inputs[index], chosen.lengths, targets, chosen.handover)))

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


def _tensor(values: np.ndarray | None) -> torch.Tensor | None:
    if values is None:
        return None
    return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else torch.int64)
