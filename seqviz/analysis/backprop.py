"""Backpropagation through time that keeps the gradient of every state at every step, for one sequence."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels.symbolic import equations
from seqviz.nets.network import Site
from seqviz.nets.scan import Signals, observe, previous, signals, unroll

NEGLIGIBLE = 1e-30  # arithmetic on numbers much smaller than this is very slow
BLOCK = 64  # steps between looks at whether the gradient has become that

Report = Callable[[Signals, Tensor], None]
"""Is told a layer's gradients at every step: those of its states, and that of W·x."""


class Backprop:
    """An engine for `Network`. Run the network with it, then ask for the `gradients` of one of its outputs."""

    def __init__(self) -> None:
        self._layers: list[tuple[Site, Signals, dict[str, list[Tensor]]]] = []

    def __call__(self, site: Site, w: Weights, x: Tensor, state: State) -> Signals:
        gradients, steps = Signals(), defaultdict[str, list[Tensor]](list)
        self._layers.append((site, gradients, steps))
        if (graph := equations(w)) and graph.signals:  # apart from its products, each unit works alone
            gradients |= {name: x.new_zeros(1, x.shape[1], w.units) for name in w.cell.states}
            return _unit_wise(w, lambda of_states, _: gradients.update(of_states), x, state)
        if "weight_hr" in w and _starts_from_zero(state):
            return _projected(w, gradients, x)
        if w.cell.parallel:
            return _in_parallel(w, gradients, x, state)

        def keep(step: int, name: str, value: Tensor) -> Tensor:
            if name in w.cell.states:
                steps[name].append(value)
            return value

        return unroll(w, x, state, keep)

    def gradients(self, output: Tensor, x: Tensor) -> list[tuple[Site, Signals]]:
        """For each layer and direction, by state: (1, steps, *shape), in the order it read. `x` is the input."""
        unrolled = [value for *_, steps in self._layers for values in steps.values() for value in values]
        each = iter(torch.autograd.grad(output, [*unrolled, x], materialize_grads=True))
        for _, gradients, steps in self._layers:
            gradients |= {name: torch.stack([next(each) for _ in values], 1) for name, values in steps.items()}
        return [(site, gradients) for site, gradients, _ in self._layers]


def _starts_from_zero(state: State) -> bool:
    return not any(value.requires_grad or value.any() for value in state.values())


def _unit_wise(w: Weights, report: Report, x: Tensor, state: State) -> Signals:
    states = _UnitWise.apply(w, report, x, *(state[name] for name in w.cell.states))
    return dict(zip(w.cell.states, states, strict=True))


def _projected(w: Weights, gradients: Signals, x: Tensor) -> Signals:
    """From a zero state, a projected LSTM is a plain one whose U includes the projection, as does its output."""
    tensors = {name: tensor for name, tensor in w.tensors.items() if name != "weight_hr"}
    plain = replace(w, tensors=tensors | {"weight_hh": w["weight_hh"] @ w["weight_hr"]})
    gradients |= {name: x.new_zeros(1, x.shape[1], *w.shape(name)) for name in w.cell.states}

    def report(of_states: Signals, of_gates: Tensor) -> None:
        gradients["cell"] = of_states["cell"]
        gradients["hidden"][:, :-1] += of_gates[:, 1:] @ w["weight_hh"]

    def from_above(gradient: Tensor) -> None:
        gradients["hidden"] += gradient

    seen = _unit_wise(plain, report, x, plain.zeros(1))
    seen["hidden"] = w.project(seen["hidden"])
    seen["hidden"].register_hook(from_above)
    return seen


def _in_parallel(w: Weights, gradients: Signals, x: Tensor, state: State) -> Signals:
    """The state is a scan of keep × old + write, so its whole gradient is the one that the scan hands to `write`."""
    seen, [name] = signals(w, x, state), w.cell.states
    scan = seen[name].grad_fn
    assert scan is not None
    gradients[name] = torch.zeros_like(seen[name])
    scan.register_hook(lambda of_inputs, _: gradients.update({name: of_inputs[1]}))
    return seen


@dataclass(frozen=True)
class _WithProduct(Weights):
    """Weights that cut the graph at each product, so that no unit depends on another. That with U is made already."""

    product: Any = None
    matrices: list[Tensor] = field(default_factory=list)  # of a product in the middle of the step, if there is one
    operands: list[Tensor] = field(default_factory=list)
    midway: list[Tensor] = field(default_factory=list)

    def U(self, h: Tensor) -> Tensor:
        return self.product

    def times(self, matrix: str, x: Tensor) -> Tensor:
        self.matrices.append(self[matrix])
        self.operands.append(x)
        self.midway.append(super().times(matrix, x).detach().requires_grad_())
        return self.midway[-1]


class _UnitWise(torch.autograd.Function):
    """With the states known, one call of the cell gives every step's slopes. What is left to loop over is linear."""

    @staticmethod
    def forward(ctx: Any, w: Weights, report: Report, x: Tensor, *initial: Tensor) -> tuple[Tensor, ...]:
        state = dict(zip(w.cell.states, initial, strict=True))
        seen = observe(w, x, state)
        before = {name: previous(seen[name], first)[0] for name, first in state.items()}
        ctx.layer = w, report, x.detach()[0], before
        return tuple(seen[name].clone() for name in state)

    @staticmethod
    @torch.enable_grad()
    def backward(ctx: Any, *direct: Tensor) -> tuple[Tensor | None, ...]:
        w, report, x, before = ctx.layer
        U = w["weight_hh"] if w.cell.has_u else x.new_zeros(0, w.units)
        wx, uh = w.W(x), w.U(before["hidden"]) if w.cell.has_u else x.new_zeros(len(x), 0)
        leaves = [each.requires_grad_() for each in (uh, *before.values())]
        weights = _WithProduct(w.cell, w.tensors, w.activation, w.gate_activation, product=uh)
        results = w.cell.step(weights, wx.requires_grad_(), before, lambda _, value: value)
        after, leaves = [*(results[name] for name in before), *weights.operands], leaves + weights.midway

        slopes = x.new_empty(len(x), len(after), len(U) + len(after) * w.units)
        for index, state in enumerate(after):
            of_leaves = torch.autograd.grad(state.sum(), leaves, retain_graph=True, materialize_grads=True)
            slopes[:, index] = torch.cat(of_leaves, 1)
        handed_back = torch.stack([*(each[0] for each in direct), *map(torch.zeros_like, weights.operands)], 1)
        arrays = (handed_back, slopes.unflatten(2, (-1, w.units)), U, *weights.matrices)
        first = _run_backward(list(before).index("hidden"), *(array.numpy() for array in arrays))

        # A sum, since `grad_outputs` would make PyTorch import SymPy, which takes longer than all of this.
        *totals, d_wx = torch.autograd.grad((torch.stack(after, 1) * handed_back).sum(), [*after[: len(before)], wx])
        report({name: total[None] for name, total in zip(before, totals, strict=True)}, d_wx[None])
        return None, None, (d_wx @ w["weight_ih"])[None], *torch.from_numpy(first)[:, None]


def _run_backward(
    hidden: int, gradients: np.ndarray, slopes: np.ndarray, U: np.ndarray, V: np.ndarray | None = None
) -> np.ndarray:
    """Add to each step's `gradients`, (steps, states, units), what later steps hand back. Gives that for the start.

    `slopes`, (steps, states, planes, units), are those of each state against the blocks of U·h, then the old states.
    With a `V`, what it multiplies follows the states, and its product follows the old states.
    """
    blocks, states = slopes.shape[2] - gradients.shape[1], gradients.shape[1] - (V is not None)
    planes = np.zeros(slopes.shape[2:], slopes.dtype)
    through_u, handed = planes[:blocks].ravel(), planes[blocks:][:states]
    to_hidden = handed[hidden]
    with np.errstate(all="ignore"):
        for stop in range(len(gradients), 0, -BLOCK):
            block = slice(max(stop - BLOCK, 0), stop)
            handed[np.abs(handed) < NEGLIGIBLE] = 0
            if not (handed.any() or gradients[block].any()):
                continue
            for gradient, slope in zip(gradients[block][::-1], slopes[block][::-1], strict=True):
                gradient[:states] += handed
                if V is not None:
                    gradient[-1] = np.einsum("su,su->u", slope[:, -1], gradient).dot(V)
                np.einsum("spu,su->pu", slope, gradient, out=planes)
                to_hidden += through_u.dot(U)
    return handed
