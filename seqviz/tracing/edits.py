"""Edits: values forced on a network while it reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from seqviz.errors import InputError
from seqviz.nets.anatomy import spread


@dataclass(frozen=True)
class Clamp:
    """Hold a signal at `value`. What is left out means all; steps count the trace's tokens, in input order.

    `value` is one number, or one for each of the chosen units, such as a state taken from another trace.
    """

    signal: str
    value: ArrayLike
    units: Sequence[int] | None = None
    steps: Sequence[int] | None = None
    layer: int | None = None
    direction: str | None = None

    def reaches(self, layer: int, direction: str, signals: Sequence[str]) -> bool:
        return self.signal in signals and self.layer in (None, layer) and self.direction in (None, direction)

    def apply(self, values: Tensor, rows: Tensor) -> Tensor:
        """`values`, (batch, units, …), with the chosen units of the chosen rows replaced."""
        units = slice(None) if self.units is None else indices(self.units, values.shape[1], "unit")
        edited = values.clone()
        try:
            forced = torch.tensor(np.asarray(self.value, dtype=float)).to(values)
            edited[:, units] = spread(forced, values[0])
        except (RuntimeError, TypeError, ValueError):
            raise InputError(f"The value for {self.signal!r} must be one number, or one for each unit.") from None
        if not forced.isfinite().all():
            raise InputError(f"The value for {self.signal!r} must be finite.")
        return torch.where(spread(rows, values), edited, values)


def indices(chosen: Sequence[int], count: int, what: str) -> list[int]:
    """`chosen` as a list, if all are among the first `count`."""
    listed = np.ravel(chosen).tolist()
    for index in listed:
        if not isinstance(index, int) or not 0 <= index < count:
            raise InputError(f"There is no {what} {index!r}. They are numbered from 0 to {count - 1}.")
    return list(listed)
