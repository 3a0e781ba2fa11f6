"""How to find a signal of a hand-written cell in any run of its loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from torch import Tensor

from seqviz.tracing import flow
from seqviz.tracing.columns import AllSteps, Column, ImpliedKeep, PerStep
from seqviz.tracing.graph import Use
from seqviz.tracing.operations import Kind
from seqviz.tracing.steps import Steps, Vertex
from seqviz.tracing.tape import Tape


@dataclass(frozen=True)
class Computed:
    """In the loop. Several vertices are branches of an `if`, or the same part of a tensor taken more than once."""

    vertices: tuple[Vertex, ...]

    def column(self, steps: Steps) -> PerStep:
        return PerStep(steps.column(self.vertices), made_by=partial(self._nodes, steps))

    def _nodes(self, steps: Steps, step: int) -> list[int]:
        return [node for vertex in self.vertices for node in steps.nodes(vertex, step)]


@dataclass(frozen=True)
class Operand:
    """Made before a step reads it: a state, a constant, or an item of a list."""

    uses: tuple[Use, ...]

    def column(self, steps: Steps) -> PerStep:
        nodes: list[int | None] = [None] * len(steps)
        for vertex, index in self.uses:
            for step, user in enumerate(steps.column((vertex,), 0)):
                if nodes[step] is None and user is not None:
                    nodes[step] = steps.tape.parents[user][index]
            if None not in nodes:
                break
        return PerStep(nodes, read_by=partial(self._operands, steps))

    def _operands(self, steps: Steps, step: int) -> list[tuple[int, int]]:
        return [(node, index) for vertex, index in self.uses for node in steps.nodes(vertex, step)]


@dataclass(frozen=True)
class Sliced:
    """Computed for all steps before the loop, which takes `cuts` of it or of something made from it."""

    cuts: Computed | Operand
    cut_axis: int
    path: tuple[int, ...]  # from a cut to the signal: which operand to follow each time
    axis: int

    def column(self, steps: Steps) -> Column:
        cuts = self.cuts.column(steps).needs()
        node = cuts[-1]
        for index in self.path:
            node = steps.tape.parents[node][index]
        indexes = list(_indexes(steps, self.cuts, self.cut_axis))
        stride = indexes[1] - indexes[0] if len(indexes) > 1 else 1
        while len(indexes) < len(steps):  # the first step had a branch of its own
            indexes.insert(0, max(indexes[0] - stride, 0))
        is_computed = steps.tape.ops[node].kind in (Kind.ARITHMETIC, Kind.ACTIVATION)
        return AllSteps(node, self.axis, indexes, is_temporary=is_computed and node not in steps.tape.returned)


@dataclass(frozen=True, eq=False)
class Implied:
    """Never a tensor: the number that a state is multiplied by at each step."""

    keep: Tensor
    state: Computed
    entry: Operand

    def column(self, steps: Steps) -> PerStep:
        nodes: list[int | None] = [steps.tape.leaf(self.keep)] * len(steps)
        return ImpliedKeep(nodes, self.state.column(steps).made_by, self.entry.column(steps).read_by, keep=self.keep)


def _indexes(steps: Steps, cuts: Computed | Operand, axis: int) -> list[int]:
    if (cuts, axis) not in steps.indexes:
        nodes = cuts.column(steps).needs()
        steps.indexes[cuts, axis] = [flow.start_along(steps.tape, node, axis) for node in nodes]
    return steps.indexes[cuts, axis]


Source = Computed | Operand | Sliced | Implied


def upstream(
    tape: Tape, node: int, axis: int, path: tuple[int, ...] = (0,), moved: bool = True
) -> Iterator[tuple[int, int, tuple[int, ...], bool]]:
    """A sequence and what it is made from value by value: each node, its axis of steps and the path to it.

    The last item says whether the node has the same values as the one before it on that path.
    """
    yield node, axis, path, moved
    op = tape.ops[node]
    if op.kind not in (Kind.ARITHMETIC, Kind.ACTIVATION, Kind.MOVE, Kind.CUT, Kind.TAP) or len(path) > 10:
        return
    for index, parent in enumerate(tape.parents[node]):
        source = tape.ops[parent]
        axes = [at for at, size in enumerate(source.shape) if size == op.shape[axis]]
        aligned = axis + len(source.shape) - len(op.shape)
        if op.kind in (Kind.MOVE, Kind.CUT) and len(axes) > 1 and source.strides and op.strides:
            axes = [at for at in axes if source.strides[at] == op.strides[axis]] or axes
        elif op.kind not in (Kind.MOVE, Kind.CUT):
            axes = [aligned] if aligned in axes else []
        if axes and source.reads_data:
            same_values = op.kind in (Kind.MOVE, Kind.CUT, Kind.TAP)
            yield from upstream(tape, parent, aligned if aligned in axes else axes[0], (*path, index), same_values)
