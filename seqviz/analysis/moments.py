"""Means, spreads and correlations of a stream of rows, in memory that does not grow with it."""

import torch
from torch import Tensor

FLAT = 1e-6
"""A column that varies less than this has no correlation with anything."""


class Moments:
    """Of the columns of `x`, against the columns of `y`. With no `y`, against each other."""

    def __init__(self) -> None:
        self.count = 0
        self._origins: list[Tensor] = []
        self._sums: list[Tensor] = []

    def add(self, x: Tensor, y: Tensor | None = None) -> None:
        if not len(x):
            return
        parts = [x] if y is None else [x, y]
        # Measured from the first rows' mean, so that float32 products do not lose a small spread around a large value.
        self._origins = self._origins or [part.mean(0) for part in parts]
        centred = [part - origin for part, origin in zip(parts, self._origins, strict=True)]
        totals, squares = [part.sum(0) for part in centred], [part.square().sum(0) for part in centred]
        sums = [totals[0], totals[-1], squares[0], squares[-1], centred[0].T @ centred[-1]]
        self._sums = self._sums or [torch.zeros(part.shape, dtype=torch.float64) for part in sums]
        for total, part in zip(self._sums, sums, strict=True):
            total += part
        self.count += len(x)

    @property
    def mean(self) -> Tensor:
        return self._origins[0] + self._sums[0] / self.count

    @property
    def spreads(self) -> tuple[Tensor, Tensor]:
        """The standard deviations of `x` and of `y`."""
        a, b, aa, bb, _ = (total / self.count for total in self._sums)
        return (aa - a * a).clamp(min=0).sqrt(), (bb - b * b).clamp(min=0).sqrt()

    @property
    def covariance(self) -> Tensor:
        a, b, _, _, ab = (total / self.count for total in self._sums)
        return ab - a.outer(b)

    @property
    def correlation(self) -> Tensor:
        a, b = (torch.where(spread > FLAT, spread, torch.inf) for spread in self.spreads)
        return (self.covariance / a.outer(b)).clamp(-1, 1)
