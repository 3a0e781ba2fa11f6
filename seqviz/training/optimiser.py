"""PyTorch's optimisers and clipping, applied to all the weights as one vector.

For networks this small, going through the tensors one by one costs more than the arithmetic does, and the optimiser
classes take a second to import.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from seqviz.nets.kernels import add_rows
from seqviz.settings import Settings


class Optimiser:
    def __init__(self, parameters: Sequence[Tensor], settings: Settings) -> None:
        """From here on `parameters` are views of one vector."""
        self.parameters, self.settings = parameters, settings
        self.weights = torch.cat([parameter.detach().flatten() for parameter in parameters])
        self.gradient = torch.empty_like(self.weights)
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, part in zip(parameters, self.weights.split(sizes), strict=True):
            parameter.data = part.view_as(parameter)
        self.parts = [part.view_as(p) for p, part in zip(parameters, self.gradient.split(sizes), strict=True)]
        self.state = [torch.zeros_like(self.weights), torch.zeros_like(self.weights), self.weights.new_zeros(())]

    def differentiate(self, loss: Tensor) -> Tensor:
        """Set `gradient`, clipped. Returns its norm before clipping, still on the device."""
        s, gradient = self.settings, self.gradient
        for part, computed in zip(self.parts, torch.autograd.grad(loss, self.parameters), strict=True):
            if computed.is_sparse:  # an embedding's: a row for each token read
                add_rows(part.zero_(), computed._indices()[0], computed._values())
            else:
                part.copy_(computed)
        norm = torch.dot(gradient, gradient).sqrt()
        if s.clip and not (norm.is_cpu and norm.item() < s.clip):  # to ask a GPU would mean waiting for it
            gradient.mul_((s.clip / (norm + 1e-6)).clamp_(max=1))
        return norm

    def step(self, rate: float) -> None:
        """Move the weights along `gradient`."""
        s, weights, gradients, (mean, square, count) = self.settings, [self.weights], [self.gradient], self.state
        common: dict[str, Any] = {"lr": rate, "weight_decay": s.weight_decay, "maximize": False, "foreach": False}
        if s.optimizer == "adam":
            adamw: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "decoupled_weight_decay": True}
            adam(weights, gradients, [mean], [square], [], [count], fused=True, amsgrad=False, **adamw, **common)
        elif s.optimizer == "rmsprop":
            rmsprop(
                weights, gradients, [square], [], [], [count], alpha=0.9, eps=1e-8, momentum=0, centered=False, **common
            )
        else:
            sgd(weights, gradients, [mean], momentum=0.9, dampening=0, nesterov=False, **common)
