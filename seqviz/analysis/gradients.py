"""How far back does it look? Backpropagation through time, from one output."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.target import Target, as_reading
from seqviz.model import Model
from seqviz.nets.anatomy import State, Weights
from seqviz.nets.network import Site
from seqviz.nets.scan import Signals, unroll


@torch.enable_grad()
def gradients(
    model: Model, given: Any, *, step: int | None = None, output: str | int | None = None, **options: Any
) -> pd.DataFrame:
    """How much one output moves when an earlier state is nudged.

    One row for each state that a cell hands on, at each step: `layer`, `direction`, `signal`, `step`, `token`,
    `distance` (steps before the output) and `gradient`, the length of the gradient over the units.
    """
    target = Target.of(model, as_reading(model, given, **options), step, output)
    watched: dict[tuple[int, str, str], dict[int, Tensor]] = defaultdict(dict)

    def engine(site: Site, w: Weights, x: Tensor, state: State) -> Signals:
        steps = range(int(site.start[0]), int(site.start[0] + site.lengths[0]))
        order = steps if site.direction == "forward" else steps[::-1]

        def watch(read: int, name: str, value: Tensor) -> Tensor:
            if name in w.cell.states:
                watched[site.layer, site.direction, name][order[read]] = value
            return value

        return unroll(w, x, state, watch)

    chosen = target.measure(target.x.requires_grad_(), engine)
    places = [(*key, at) for key in sorted(watched) for at in sorted(watched[key])]
    states = [watched[layer, direction, name][at] for layer, direction, name, at in places]
    slopes = torch.autograd.grad(chosen.sum(), states, materialize_grads=True)
    table = pd.DataFrame(places, columns=["layer", "direction", "signal", "step"])
    table["token"] = [target.reading.tokens[at] for at in table["step"]]
    table["distance"] = target.step - table["step"]
    table["gradient"] = [float(np.linalg.norm(slope.numpy().astype(float))) for slope in slopes]
    return target.label(table)


def influence(
    model: Model, given: Any, *, step: int | None = None, output: str | int | None = None, **options: Any
) -> pd.DataFrame:
    """How much one output moves when each input is nudged.

    One row for each step: `step`, `token`, `gradient` (its length over the input vector) and `share` of their sum.
    """
    target = Target.of(model, as_reading(model, given, **options), step, output)
    lengths = input_slopes(target, target.x)[1][0].norm(dim=-1).numpy()
    return target.table(gradient=lengths, share=lengths / (lengths.sum() or 1))


@torch.enable_grad()
def input_slopes(target: Target, x: Tensor) -> tuple[Tensor, Tensor]:
    """The target for each of the inputs `x`, and its gradient with respect to them, in float64."""
    x = x.detach().requires_grad_()
    values = target.measure(x)
    return values.detach(), torch.autograd.grad(values.sum(), x)[0].double()


def reach(influences: pd.DataFrame, share: float = 0.9) -> int:
    """How many of the steps nearest to the output hold `share` of the table that `influence` gave."""
    distance = (influences["step"] - influences.attrs["step"]).abs()
    held = influences["share"].groupby(distance).sum().cumsum()
    return min(int((held < share).sum()) + 1, len(held))
