"""What a forecaster does around its recurrent layers: normalise by the recent past, and add a linear skip.

Every step depends on earlier steps alone, so a window gives a true forecast at each of them.
"""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import conv1d, pad

from seqviz.errors import Spec

FLOOR = 1e-3  # the least that a feature is taken to vary


class Window(Spec):
    """The first feature is forecast: the first `horizon` outputs are its next values, on its own scale."""

    steps: int = Field(ge=2, le=10_000)
    horizon: int = Field(ge=1, le=10_000)
    levels: int = Field(ge=1)  # how many features, from the first, are read relative to their recent past
    skip: bool = True  # add a linear function of the first feature's recent changes

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the skip's weights. The oldest change comes first."""
        return {"weight": (self.horizon, self.steps - 1)} if self.skip else {}

    def normalise(self, x: Tensor) -> Tensor:
        """(batch, steps, features) as the first layer reads them."""
        deviation, spread = self._deviation(x[..., : self.levels])
        return torch.cat([deviation / spread, x[..., self.levels :]], -1)

    def restore(self, x: Tensor, outputs: Tensor, skip: Tensor | None) -> Tensor:
        """The head's (batch, steps, outputs) as forecasts: the last value + the skip + the head at the recent scale."""
        value = x[..., :1]
        forecasts = outputs[..., : self.horizon] * self._deviation(value)[1]
        if skip is not None:
            changes = (value[:, 1:] - value[:, :-1]).transpose(1, 2)
            forecasts = forecasts + conv1d(pad(changes, (self.steps - 1, 0)), skip[:, None]).transpose(1, 2)
        return torch.cat([value + forecasts, outputs[..., self.horizon :]], -1)

    def _deviation(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """From the recent mean, and its recent mean size."""
        x = x - x[:, :1]  # so that a high level costs the sums no precision
        deviation = x - self._recent_mean(x)
        return deviation, self._recent_mean(deviation.abs()) + FLOOR

    def _recent_mean(self, x: Tensor) -> Tensor:
        """Over the window that ends at each step, or as much of it as there is."""
        sums = x.cumsum(1)
        counts = torch.ones_like(x[:1, :, :1]).cumsum(1).clamp(max=self.steps)
        return (sums - pad(sums, (0, 0, self.steps, 0))[:, : -self.steps]) / counts
