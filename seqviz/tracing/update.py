"""Whether a hand-written state is keep × old + write, found by running its arithmetic again on other old states."""

from collections.abc import Iterator, Mapping
from itertools import product

import torch
from torch import Tensor

from seqviz.nets.anatomy import Share, spread
from seqviz.tracing.graph import StepGraph
from seqviz.tracing.operations import Kind
from seqviz.tracing.ops import tensors_in, with_tensors


class Update:
    """The arithmetic that led from the state that one step received to the one it made. Gates stay as they were."""

    def __init__(self, graph: StepGraph, new: int, old: set[int], fixed: set[int]) -> None:
        self.graph, self.tape, self.new, self.old, self.fixed = graph, graph.tape, new, old, fixed - {new}
        self.path: set[int] = set()  # the nodes that depend on the old state
        self.factors: dict[int, Tensor] = {}  # what the old state meets on the way

    def keep_and_write(self, like: Tensor) -> tuple[Tensor, Tensor] | None:
        """None unless each value of the new state is a straight line in that value of the old one, and in no other."""
        probe = torch.linspace(-1, 2, like.numel()).roll(1).reshape(like.shape).to(like)
        write, both, probed = (self._run(self.new, old, {}) for old in (probe * 0, probe * 0 + 1, probe))
        if write is None or both is None or probed is None or probed.numel() != like.numel():
            return None
        keep = both - write
        return (keep, write) if alike(probed, keep * probe.reshape(keep.shape) + write, write) else None

    def _run(self, node: int, old: Tensor, done: dict[int, Tensor | None]) -> Tensor | None:
        """The node's value for that old state, or None if that does not change it."""
        if node in self.old:
            shape = self.tape.values[node].shape if node in self.tape.values else old.shape
            return old.reshape(shape) if old.numel() == shape.numel() else None
        vertex, steps = self.graph.steps.vertex(node), self.graph.steps
        if node in self.fixed or node not in self.tape.samples or steps.step_of(node) != steps.step_of(self.new):
            return None
        if node not in done and vertex and vertex.op.kind is not Kind.LEAF and not self.graph.mixes(vertex):
            function, args, kwargs = self.tape.samples[node]
            parents, operands = self.tape.parents[node], tensors_in(args)
            changed = [self._run(parent, old, done) for parent in parents[: len(operands)]]
            done[node] = None
            if any(value is not None for value in changed):
                self.path.add(node)
                for index, value in enumerate(changed):
                    if value is None and vertex.op.name not in ("add", "sub"):
                        self.factors[parents[index]] = operands[index].detach()
                    operands[index] = operands[index] if value is None else value.to(operands[index])
                done[node] = function(*with_tensors(args, (each.detach().clone() for each in operands)), **kwargs)
        return done.get(node)


def alike(one: Tensor, other: Tensor, scale: Tensor) -> bool:
    """To within the rounding of sums as large as `scale`. `one` may lack the last axes of `other`."""
    if one.ndim > other.ndim or any(a not in (1, b) for a, b in zip(one.shape, other.shape, strict=False)):
        return False
    rounding = torch.finfo(min(one.dtype, other.dtype, torch.float32, key=lambda each: each.itemsize)).eps
    return bool(((spread(one, other) - other).abs() <= 8 * rounding * (2 + scale.abs() + other.abs())).all())


def shares(signals: Mapping[str, Tensor]) -> Iterator[Share]:
    return (Share(name, inverted) for inverted in (False, True) for name in signals)


def factors_of(
    write: Tensor, gates: Mapping[str, Tensor], others: Mapping[str, Tensor], scale: Tensor
) -> tuple[Share, str] | None:
    """The gate and the content whose product is `write`."""
    for share, (name, content) in product(shares(gates), others.items()):
        gate = share.of(gates)
        fits = gate.ndim <= write.ndim and all(a in (1, b) for a, b in zip(gate.shape, write.shape, strict=False))
        if fits and content.shape == write.shape and alike(spread(gate, content) * content, write, scale):
            return share, name
    return None
