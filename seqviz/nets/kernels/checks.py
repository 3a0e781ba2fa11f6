"""Holding a newly compiled kernel to PyTorch, on small, seeded inputs."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights, spread
from seqviz.nets.kernels.shape import Shape
from seqviz.nets.kernels.symbolic import Equations
from seqviz.nets.lookup import Lookup, fetch
from seqviz.nets.unroll import unroll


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


def verify(what: str, fast: Tensor, plain: Tensor, tolerance: float = 1e-4) -> None:
    """Raise unless a kernel's values are PyTorch's, to within a share of their size."""
    fast, plain = fast.detach().to_dense(), plain.detach().to_dense()
    if fast.shape != plain.shape or not (fast - plain).norm() <= tolerance * plain.norm() + 1e-5:
        raise ArithmeticError(f"its {what} differs from the plain equations")


def check_layer(run: Callable[..., tuple[Tensor, State]], shape: Shape, learning: bool, with_inputs: bool) -> None:
    """With ragged lengths, dropout and a unit of padding, and enough rows for every height of a product's tiles."""
    samples, batch, steps, inputs, units = Samples(), 26, 3, shape.inputs or 4, shape.units - 1
    w = replace(samples.weights(shape.equations, inputs, units), mask=samples.positive(batch, units))
    state, lengths = samples.state(w, batch), 1 + samples.ids(steps, batch)
    x: Tensor | Lookup = samples.normal(batch, steps, inputs)
    if shape.source == "table":
        mask = samples.positive(batch, 1, inputs) if shape.inputs else None
        x = Lookup(samples.normal(5, inputs), samples.ids(5, batch, steps), mask)
    leaves = [*w.tensors.values(), *state.values(), *([x if isinstance(x, Tensor) else x.table] if with_inputs else [])]
    for tensor in leaves:
        tensor.requires_grad_(learning)

    output, last = run(w, x, state, lengths)
    seen = unroll(w, fetch(x), state)
    ends = {name: values[torch.arange(batch), lengths - 1] for name, values in seen.items()}
    real = spread(torch.arange(steps) < lengths[:, None], seen["hidden"])
    fast = torch.cat([values.flatten() for values in (output, *last.values())])
    plain = [ends["hidden"] if shape.final else seen["hidden"] * real, *(ends[name] for name in last)]
    verify("layer's output", fast, expected := torch.cat([values.flatten() for values in plain]))
    if learning:
        direction = samples.normal(len(fast))
        gradients = (
            torch.autograd.grad(values @ direction, leaves, materialize_grads=True) for values in (fast, expected)
        )
        for ours, theirs in zip(*gradients, strict=True):
            verify("layer's gradient", ours, theirs, 1e-2)  # rounding may put a unit on the other side of a ReLU's bend
