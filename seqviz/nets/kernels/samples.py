"""Small, seeded inputs on which a newly compiled kernel is held to PyTorch."""

import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels.symbolic import Equations


class Samples:
    def __init__(self) -> None:
        self.generator = torch.Generator().manual_seed(0)

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32)

    def positive(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator, dtype=torch.float32) + 0.5

    def ids(self, rows: int, *shape: int) -> Tensor:
        return torch.randint(rows, shape, generator=self.generator)

    def weights(self, graph: Equations, inputs: int, units: int) -> Weights:
        shapes = graph.cell.shapes(inputs, units)
        tensors = {name: self.normal(*shape) * shape[-1] ** -0.5 for name, shape in shapes.items()}
        return Weights(graph.cell, tensors, graph.activation, graph.gate_activation)

    def state(self, w: Weights, batch: int) -> State:
        """Positive, since a cell may divide by one."""
        return {name: self.positive(batch, *w.shape(name)) for name in w.cell.states}
