"""What a recording needs of each recurrence that it found on a tape."""

from abc import ABC, abstractmethod
from typing import Any, Self

from torch import Tensor, nn

from seqviz.tracing.ops import Address
from seqviz.tracing.passes import BatchPass, Placement
from seqviz.tracing.tape import Changes, Tape


class Recurrence(ABC):
    """One cell or standard layer reading one batch of sequences, in one stretch or several."""

    tape: Tape
    owner: nn.Module | None
    title: str  # for one whose owner has no name
    kind: Any  # equal for two that run the same cell, and so may be stretches of one timeline
    depth = 1  # how many of a trace's layers it is

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    @abstractmethod
    def batch(self) -> int: ...

    @abstractmethod
    def lengths(self) -> Tensor: ...

    @abstractmethod
    def runs_backward(self) -> bool: ...

    @abstractmethod
    def first_states(self) -> list[int]:
        """The nodes that its first step received."""

    @abstractmethod
    def results(self, step: int) -> list[int]:
        """The nodes of the states that its first step (0) or its last (-1) made."""

    @abstractmethod
    def extend(self, later: Self) -> None:
        """Go on with another stretch."""

    @abstractmethod
    def passes(self, where: Placement, row: int | None) -> list[BatchPass]:
        """Of one row, or of the whole batch."""

    @abstractmethod
    def add_edits(self, changes: Changes, where: Placement, addresses: list[Address]) -> None:
        """Say how a next run applies the edits of `where`."""

    def skipped(self) -> int:
        """How many steps of its sequence come before the first that it reads."""
        return 0
