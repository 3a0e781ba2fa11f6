"""Why gradients vanish and explode: an untrained RNN whose U stretches every direction by the same factor."""

import numpy as np
import pandas as pd
import torch

from seqviz.nets.anatomy import Weights
from seqviz.nets.cells import RNN
from seqviz.nets.unroll import unroll

UNITS, STEPS = 64, 40
INPUT_SPREAD = 0.1


def network(stretch: float, seed: int = 0) -> tuple[Weights, torch.Tensor]:
    """The weights, with U a random rotation times `stretch`, and noise for them to read: (1, steps + 1, units)."""
    rng = np.random.default_rng(seed)
    rotation = torch.tensor(np.linalg.qr(rng.normal(size=(UNITS, UNITS)))[0])
    zero = torch.zeros(UNITS, dtype=torch.float64)
    x = torch.tensor(rng.normal(0, INPUT_SPREAD, (1, STEPS + 1, UNITS)))
    return Weights.of(RNN, [torch.eye(UNITS, dtype=torch.float64), stretch * rotation, zero, zero]), x


@torch.enable_grad()
def gradient_sizes(stretch: float, seed: int = 0) -> pd.DataFrame:
    """For a gradient of length 1 at the last state, its length at each `distance` back.

    `measured` is what autograd finds. `linear` is what U alone would do, if there were no tanh.
    """
    w, x = network(stretch, seed)
    states: list[torch.Tensor] = []

    def watch(step: int, name: str, value: torch.Tensor) -> torch.Tensor:
        states.append(value)
        return value

    unroll(w, x.requires_grad_(), w.zeros(1), watch)
    slopes = torch.autograd.grad(states[-1].sum() / UNITS**0.5, states[::-1])
    distance = np.arange(STEPS + 1)
    measured = [float(slope.norm()) for slope in slopes]
    return pd.DataFrame({"distance": distance, "measured": measured, "linear": float(stretch) ** distance})
