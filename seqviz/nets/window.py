"""What a forecaster does around its recurrent layers: normalise by the recent past, and add a linear skip.

Every step depends on earlier steps alone, so a window gives a true forecast at each of them.

An analysis that fades an input towards zero keeps the scale of the real one, `like`. Otherwise normalising would undo
the fading, and no column would seem to matter.
"""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import conv1d, pad

from seqviz.errors import Spec

FLOOR = 1e-3  # the least that a feature is taken to vary
SKIP_UNIT = 0.02
"""What the skip's weights count in. Hundreds act at once, so at the layers' rate they would learn only noise."""


class Window(Spec):
    """The first feature is forecast: the outputs are its next `horizon` values, on its own scale."""

    steps: int = Field(ge=2, le=10_000)
    horizon: int = Field(ge=1, le=10_000)
    levels: int = Field(ge=1)  # how many features, from the first, are read relative to their recent past
    skip: bool = True  # add a linear function of the first feature's window

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the skip's weights. The oldest step comes first."""
        return {"weight": (self.horizon, self.steps)} if self.skip else {}

    def normalise(self, x: Tensor, like: Tensor | None = None) -> Tensor:
        """(batch, steps, features) as the first layer reads them, at the scale of the inputs `like` if given."""
        deviation = self._deviation(x[..., : self.levels])
        spread = self._spread(deviation if like is None else self._deviation(like[..., : self.levels]))
        return torch.cat([deviation / spread, x[..., self.levels :]], -1)

    def restore(
        self, x: Tensor, outputs: Tensor, skip: Tensor | None, first: int = 0, like: Tensor | None = None
    ) -> Tensor:
        """The last value + the skip + the head's `outputs` at the recent scale, for the steps from `first`."""
        value = x[..., :1]
        spread = self._spread(self._deviation(value if like is None else like[..., :1]))
        forecasts = value[:, first:] + outputs * spread[:, first:]
        if skip is None:
            return forecasts
        weights = (skip - skip.mean(1, keepdim=True)) * SKIP_UNIT  # they add up to 0, so the level does not matter
        past = pad((value - value[:, :1]).transpose(1, 2), (self.steps - 1, 0))  # flat before its start
        return forecasts + conv1d(past[..., first:], weights[:, None]).transpose(1, 2)

    def _deviation(self, x: Tensor) -> Tensor:
        x = x - x[:, :1]  # so that a high level costs the sums no precision
        return x - self._recent_mean(x)

    def _spread(self, deviation: Tensor) -> Tensor:
        return self._recent_mean(deviation.abs()) + FLOOR

    def _recent_mean(self, x: Tensor) -> Tensor:
        """Over the window that ends at each step, or as much of it as there is."""
        sums = x.cumsum(1)
        counts = torch.ones_like(x[:1, :, :1]).cumsum(1).clamp(max=self.steps)
        return (sums - pad(sums, (0, 0, self.steps, 0))[:, : -self.steps]) / counts
