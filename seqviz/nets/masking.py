"""Padding that the lower layers of a network skip and the upper ones read, as in some Keras models."""

from typing import NamedTuple

import torch
from torch import Tensor

from seqviz.errors import InputError
from seqviz.nets.scan import take


class Unpadded(NamedTuple):
    """Moves the steps that are not padding to the front of each sequence, and back."""

    real: Tensor  # (batch, steps)

    @classmethod
    def of(cls, inputs: Tensor, lengths: Tensor, padding: float) -> "Unpadded":
        within = torch.arange(inputs.shape[1], device=inputs.device) < lengths[:, None]
        return cls((inputs != padding).reshape(*inputs.shape[:2], -1).any(-1) & within)

    @property
    def lengths(self) -> Tensor:
        return self.real.sum(1).clamp(min=1)

    @property
    def start(self) -> Tensor:
        return self.real.byte().argmax(1)

    def gather(self, x: Tensor) -> Tensor:
        order = (~self.real).byte().argsort(dim=1, stable=True)
        return take(x, order[:, : int(self.lengths.max())])

    def scatter(self, outputs: Tensor, *, zeros: bool, backward: bool) -> Tensor:
        """At padding there are `zeros`, or else the layer's latest output, which is zero before it has read a step."""
        read = self.real.cumsum(1)
        latest = read - self.real.long() if backward else read - 1
        shown = self.real if zeros else (latest >= 0) & (latest < read[:, -1:])
        return take(outputs, latest) * shown[..., None]

    def check_unbroken(self) -> None:
        """A trace gives each layer one span of steps."""
        first, count = int(self.start[0]), int(self.lengths[0])
        if not self.real[0, first : first + count].all():
            raise InputError("This model can be traced with padding only before or after its input, not within it.")
