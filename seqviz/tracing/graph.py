"""The data flow of one step of a loop."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import torch

from seqviz.tracing.frames import Scope
from seqviz.tracing.operations import Kind
from seqviz.tracing.steps import Steps, Vertex

CARRIERS = (Kind.MOVE, Kind.CUT, Kind.TAP)
_PACKED = 32  # the most states that are looked for in one tensor


class Use(NamedTuple):
    """An operand of a vertex."""

    vertex: Vertex
    operand: int

    @classmethod
    def of(cls, vertex: Vertex, index: int, operands: int) -> "Use":
        """A list that is joined may grow, so its items are counted from its end."""
        return cls(vertex, index - operands if vertex.op.kind is Kind.JOIN else index)


def is_real(vertex: Vertex) -> bool:
    return vertex.op.kind not in CARRIERS


def scopes(vertex: Vertex) -> tuple[Scope, ...]:
    """The author's functions that it runs in, outermost first."""
    assert vertex.op.position is not None
    return tuple(scope for scope in vertex.op.position.scope.path() if not scope.bytecode.is_library)


class StepGraph:
    """An edge is `carried` if it comes from an earlier step, and `within` if from the same one; it may be both."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.tape = steps, steps.tape
        self.graph = nx.DiGraph()
        self.sample: dict[Vertex, int] = {}  # a node of each vertex
        self.first: dict[Vertex, int] = {}  # and its earliest, which has its names
        self.members: dict[Vertex, Vertex] = {}  # what each cut of packed states takes
        for step in steps.studied:
            for vertex, offsets in steps.layouts[step].items():
                nodes = [steps.ranges[step].start + offset for offset in offsets]
                self.sample.setdefault(vertex, nodes[-1])
                self.first[vertex] = min(self.first.get(vertex, nodes[0]), nodes[0])
                self.graph.add_node(vertex)
                for node in {nodes[0], nodes[-1]}:
                    self._link(vertex, node, step)
        for cut, member in self.members.items():  # a cut of packed states comes from one of them
            self.graph.remove_edges_from([edge for edge in self.graph.in_edges(cut) if edge[0] != member])

    def _link(self, vertex: Vertex, node: int, step: int) -> None:
        if vertex.op.kind is Kind.STANDARD or vertex.op.dtype is torch.int64:  # a layer of its own; a token
            return
        parents = self.tape.parents[node]
        member = self._unpacked(node) if vertex.op.kind is Kind.CUT and vertex.op.varies else None
        if member is not None and (source := self.steps.vertex(member)):
            parents = [member]
            self.members.setdefault(vertex, source)
        for index, parent in enumerate(parents):
            if source := self.steps.vertex(parent):
                self.graph.add_edge(source, vertex)
                edge, use = self.graph.edges[source, vertex], Use.of(vertex, index, len(parents))
                edge["within" if self.steps.step_of(parent) == step else "carried"] = use

    def _unpacked(self, cut: int) -> int | None:
        """The node that was stacked, joined or written to become the part that `cut` takes, perhaps rescaled."""
        tape, node, members = self.tape, self.tape.parents[cut][0], list[int]()
        while self.steps.step_of(node) is not None and len(members) < _PACKED:
            op, parents = tape.ops[node], tape.parents[node]
            same_shape = [parent for parent in parents if tape.ops[parent].shape == op.shape]
            if op.name == "setitem":
                members, node = members + parents[1:][-1:], parents[0]
            elif op.kind is Kind.JOIN and op.name != "copy":
                members += parents
                break
            elif op.kind is Kind.MOVE or op.name == "copy":
                node = parents[-1]
            elif op.name in ("mul", "where", "masked_fill") and same_shape:
                node = max(same_shape, key=lambda parent: tape.ops[parent].learned)
            else:
                break
        part = tape.values.get(cut)
        candidates = {each: tape.values[each] for each in members[:_PACKED] if each in tape.values}
        if part is None or not part.is_floating_point() or not part.any():
            return None
        flat = {each: value.flatten().to(part) for each, value in candidates.items() if value.numel() == part.numel()}
        exact = next((each for each, value in flat.items() if torch.equal(value, part.flatten())), None)
        kept = part.flatten() != 0
        alike = (each for each, value in flat.items() if _proportional(value[kept], part.flatten()[kept]))
        return next(alike, None) if exact is None else exact

    def sources(self, vertex: Vertex, how: str = "within") -> list[Vertex]:
        return [source for source, edge in self.graph.pred[vertex].items() if how in edge]

    def users(self, vertex: Vertex, how: str = "within") -> list[Vertex]:
        return [user for user, edge in self.graph.succ[vertex].items() if how in edge]

    def is_named(self, vertex: Vertex) -> bool:
        return vertex.op.kind is Kind.TAP or bool(self.tape.names(self.first[vertex]))

    def is_weight(self, node: int) -> bool:
        """Whether a node is a parameter or a plain matrix, or is made from such alone."""
        tape = self.tape
        while tape.ops[node].kind is Kind.MOVE:
            node = tape.parents[node][0]
        op = tape.ops[node]
        return not op.varies or (op.kind is Kind.LEAF and len(op.shape) > 1)

    def mixes(self, vertex: Vertex) -> bool:
        """Whether it is a product with a matrix of weights."""
        return vertex.op.kind is Kind.PRODUCT and any(map(self.is_weight, self.tape.parents[self.sample[vertex]]))

    @cached_property
    def read_after(self) -> dict[Vertex | None, int]:
        """The vertices that are read after the loop, or returned, each with the earliest step of which it is."""
        tape, steps = self.tape, self.steps
        after = range(steps.loop.end, min(steps.loop.end + 200, len(tape.ops)))
        read = [parent for node in after for parent in _ends(tape.parents[node])] + tape.returned
        inside = sorted((node for node in read if steps.step_of(node) is not None), reverse=True)
        return {steps.vertex(node): steps.step_of(node) or 0 for node in inside}

    @cached_property
    def escaping(self) -> set[Vertex | None]:
        """Those of which more than the last step is."""
        return {vertex for vertex, step in self.read_after.items() if step < len(self.steps) - 1}


def closure(start: Iterable[Vertex], neighbours: Callable[[Vertex], Iterable[Vertex]]) -> set[Vertex]:
    reached = set(start)
    queue = list(reached)
    while queue:
        fresh = set(neighbours(queue.pop())) - reached
        reached |= fresh
        queue += fresh
    return reached


def _ends(nodes: list[int]) -> list[int]:
    return nodes if len(nodes) < 4 else [*nodes[:2], *nodes[-2:]]


def _proportional(one: torch.Tensor, other: torch.Tensor) -> bool:
    return len(one) > 1 and bool(torch.cosine_similarity(one.float(), other.float(), dim=0, eps=1e-30) > 0.9999)
