"""Attention: at each step a decoder looks back at all that the encoder put out (Luong, Pham and Manning, 2015)."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear


class Encoded(NamedTuple):
    """The source as attention reads it."""

    values: Tensor  # the encoder's top layer, (batch, source steps, its width)
    keys: Tensor  # (batch, source steps, the decoder's width)
    padding: Tensor | None = None  # (batch, source steps)

    @classmethod
    def of(cls, values: Tensor, lengths: Tensor, weight: Tensor) -> "Encoded":
        padding = torch.arange(values.shape[1], device=values.device) >= lengths[:, None]
        return cls(values, linear(values, weight), padding)

    def alignment(self, hidden: Tensor) -> Tensor:
        """How much each of the decoder's steps reads of each source step: (batch, target steps, source steps)."""
        scores = hidden @ self.keys.transpose(1, 2)
        if self.padding is not None:
            scores = scores.masked_fill(self.padding[:, None], -torch.inf)
        return scores.softmax(-1)

    def attend(self, hidden: Tensor) -> Tensor:
        """The decoder's `hidden`, joined by its context: the source's values, weighted by the alignment."""
        return torch.cat([hidden, self.alignment(hidden) @ self.values], -1)
