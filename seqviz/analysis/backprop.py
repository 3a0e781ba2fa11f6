"""Backpropagation through time that keeps the gradient of every state at every step."""

from collections import defaultdict

import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.network import Site
from seqviz.nets.scan import Signals, unroll


class Backprop:
    """An engine for `Network`. Run the network with it, then ask for the `gradients` of one of its outputs."""

    def __init__(self) -> None:
        self._layers: list[tuple[Site, dict[str, list[Tensor]]]] = []

    def __call__(self, site: Site, w: Weights, x: Tensor, state: State) -> Signals:
        states: dict[str, list[Tensor]] = defaultdict(list)

        def keep(step: int, name: str, value: Tensor) -> Tensor:
            if name in w.cell.states:
                states[name].append(value)
            return value

        self._layers.append((site, states))
        return unroll(w, x, state, keep)

    def gradients(self, output: Tensor) -> list[tuple[Site, Signals]]:
        """For each layer and direction, by state: (batch, steps, *shape), in the order it read."""
        every = [value for _, states in self._layers for steps in states.values() for value in steps]
        each = iter(torch.autograd.grad(output, every, materialize_grads=True))
        return [
            (site, {name: torch.stack([next(each) for _ in steps], 1) for name, steps in states.items()})
            for site, states in self._layers
        ]
