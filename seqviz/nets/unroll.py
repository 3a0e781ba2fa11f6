"""A cell along a sequence, one step after another. This is the definition that every faster way is held to."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights

Signals = dict[str, Tensor]
"""Values at every step, by signal name: (batch, steps, *shape) each."""

StepTap = Callable[[int, str, Tensor], Tensor]
"""A tap that is also told the step, counted in the order of reading."""

Forced = Mapping[str, Tensor]
"""Values that replace what some signals would have been, shaped like `Signals`. A NaN leaves its value free."""


def unroll(w: Weights, x: Tensor, state: State, tap: StepTap | None = None) -> Signals:
    """Every signal and term, for `x` as (batch, steps, inputs). `tap` may replace any value as it is computed."""
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def record(name: str, value: Tensor) -> Tensor:
        value = tap(len(seen[name]), name, value) if tap else value
        seen[name].append(value)
        return value

    for wx in w.W(x).unbind(1):
        state = w.cell.step(w, wx, state, record)
    return {name: torch.stack(values, 1) for name, values in seen.items()}


def forcing(forced: Forced) -> StepTap:
    return lambda step, name, value: force(value, forced[name][:, step]) if name in forced else value


def force(value: Tensor, forced: Tensor) -> Tensor:
    return torch.where(forced.isnan(), value, forced)
