"""The data flow of one step of a loop. Its cycles are the cells, and what closes them are the states."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import networkx as nx
import torch

from seqviz.tracing import flow
from seqviz.tracing.frames import Scope
from seqviz.tracing.operations import Kind
from seqviz.tracing.steps import Steps, Vertex

CARRIERS = (Kind.MOVE, Kind.CUT, Kind.TAP)
_PACKED = 32  # the most states that are looked for in one tensor


class Use(NamedTuple):
    """An operand of a vertex."""

    vertex: Vertex
    index: int


@dataclass
class Cycle:
    """The vertices that one cell's states depend on and are made from."""

    vertices: set[Vertex]
    entries: dict[Vertex, list[Use]] = field(default_factory=dict)  # where the next step takes each state in
    between: set[Vertex] = field(default_factory=set)  # what a state passes through on its way there

    @property
    def multiplies(self) -> bool:
        return any(vertex.op.kind is Kind.PRODUCT for vertex in self.vertices)

    @property
    def home(self) -> tuple[Any, ...]:
        """The calls, and the iterations of the loops over layers, that all its arithmetic is in."""
        working = [vertex for vertex in self.vertices - self.between if is_real(vertex)] or self.vertices
        return shared_start(scopes(vertex) for vertex in working), shared_start(vertex.layers for vertex in working)


def is_real(vertex: Vertex) -> bool:
    return vertex.op.kind not in CARRIERS


def scopes(vertex: Vertex) -> tuple[Scope, ...]:
    """The author's functions that it runs in, outermost first."""
    assert vertex.op.position is not None
    return tuple(scope for scope in vertex.op.position.scope.path() if not scope.bytecode.is_library)


def shared_start(sequences: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return tuple(column[0] for column in columns)


class StepGraph:
    """An edge is `carried` if it comes from an earlier step, and `within` if from the same one; it may be both."""

    def __init__(self, steps: Steps) -> None:
        self.steps, self.tape = steps, steps.tape
        self.graph = nx.DiGraph()
        self.sample: dict[Vertex, int] = {}  # a node of each vertex
        self.first: dict[Vertex, int] = {}  # and its earliest, which has its names
        self._members: dict[Vertex, Vertex] = {}
        for step in steps.studied:
            for vertex, offsets in steps.layouts[step].items():
                nodes = [steps.ranges[step].start + offset for offset in offsets]
                self.sample.setdefault(vertex, nodes[-1])
                self.first[vertex] = min(self.first.get(vertex, nodes[0]), nodes[0])
                self.graph.add_node(vertex)
                for node in {nodes[0], nodes[-1]}:
                    self._link(vertex, node, step)
        for cut, member in self._members.items():  # a cut of packed states comes from one of them
            self.graph.remove_edges_from([edge for edge in self.graph.in_edges(cut) if edge[0] != member])

    def _link(self, vertex: Vertex, node: int, step: int) -> None:
        if vertex.op.kind is Kind.STANDARD or vertex.op.dtype is torch.int64:  # a layer of its own; a token
            return
        parents = self.tape.parents[node]
        member = self._unpacked(node) if vertex.op.kind is Kind.CUT and vertex.op.varies else None
        if member is not None and (source := self.steps.vertex(member)):
            parents = [member]
            self._members.setdefault(vertex, source)
        for index, parent in enumerate(parents):
            if source := self.steps.vertex(parent):
                self.graph.add_edge(source, vertex)
                edge = self.graph.edges[source, vertex]
                edge["within" if self.steps.step_of(parent) == step else "carried"] = index

    def _unpacked(self, cut: int) -> int | None:
        """The node that was stacked, joined or written to become the part that `cut` takes, perhaps rescaled."""
        tape, node, members = self.tape, self.tape.parents[cut][0], []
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

    def cycles(self) -> list[Cycle]:
        """One for each cell, in the order they run."""
        parts = [part for whole in self._components(self.graph) for part in self._split(whole)]
        cells: list[Cycle] = []
        for cycle in sorted(map(self._with_states, parts), key=lambda each: self._order(each.entries)):
            if self._is_memory(cycle):
                partner = next((cell for cell in reversed(cells) if self._belong_together(cell, cycle)), None)
                if partner is None:
                    cells.append(cycle)
                else:
                    partner.vertices |= cycle.vertices
                    partner.entries |= cycle.entries
                    partner.between |= cycle.between
        return cells

    def _is_memory(self, cycle: Cycle) -> bool:
        """Not a counter, a list of outputs, a total that is only read at the end, or a mask around a standard cell."""
        real = [vertex for vertex in cycle.vertices if is_real(vertex)]
        if not any(state.op.reads_data or state.op.learned for state in cycle.entries):
            return False
        if all(vertex.op.kind is Kind.JOIN for vertex in real):
            return False
        users = {user for vertex in cycle.vertices for user in self.graph.succ[vertex]} - cycle.vertices
        if all(vertex.op.name in ("add", "sub", "maximum", "max", "where") for vertex in real) and not users:
            return bool(cycle.vertices & self.escaping)
        feeders = closure(cycle.vertices, lambda vertex: [] if self.mixes(vertex) else self.sources(vertex))
        kinds = {vertex.op.kind for vertex in feeders if vertex.op.learned}
        return (
            Kind.STANDARD not in kinds or bool(kinds & {Kind.PRODUCT, Kind.ACTIVATION}) or not self._feeds_back(cycle)
        )

    def _feeds_back(self, cycle: Cycle) -> bool:
        """Whether a standard cell takes its state from this cycle."""
        calls = [call for call in self.tape.calls if self.steps.step_of(call.node) == self.steps.studied[0]]
        states = [node for call in calls for node in self.tape.parents[call.node][1:3]]
        since = self.steps.ranges[max(self.steps.studied[0] - 1, 0)].start
        return (
            flow.nearest(self.tape, states, lambda node: self.steps.vertex(node) in cycle.vertices, since) is not None
        )

    def _order(self, vertices: Iterable[Vertex]) -> int:
        return max((self.sample[vertex] for vertex in vertices), default=0)

    def _components(self, graph: nx.DiGraph) -> list[set[Vertex]]:
        return [
            component
            for component in nx.strongly_connected_components(graph)
            if any(source in component for vertex in component for source in self.sources(vertex, "carried"))
        ]

    def _split(self, component: set[Vertex]) -> list[set[Vertex]]:
        """A decoder that reads its own output is one cycle through all its cells. Each is then a call of its own."""
        shared, shared_layers = Cycle(component).home
        calls: dict[object, set[Vertex]] = {}
        for vertex in filter(is_real, component):
            call = scopes(vertex)[len(shared) : len(shared) + 1], vertex.layers[: len(shared_layers) + 1]
            calls.setdefault(call, set()).add(vertex)
        if len(calls) < 2:
            return [component]
        carriers = {vertex for vertex in component if not is_real(vertex)}
        parts = [part for call in calls.values() for part in self._components(self.graph.subgraph(call | carriers))]
        cells = [part for part in parts if Cycle(part).multiplies]
        return cells if len(cells) > 1 else [component]

    def _with_states(self, vertices: set[Vertex]) -> Cycle:
        """Follow each operand back through moves and touches. If that leads to an earlier step, it is a state."""
        cycle = Cycle(vertices)
        touches = {vertex for vertex in vertices if self._is_touch(vertex, vertices)}
        routes = []
        for vertex in sorted(filter(is_real, vertices - touches), key=self.sample.__getitem__):
            for source, edge in self.graph.pred[vertex].items():
                paths = [([source], "carried" in edge)] if source in vertices else []
                while paths:
                    path, carried = paths.pop()
                    if path[-1] in touches or not is_real(path[-1]):
                        before = [each for each in self.graph.pred[path[-1]].items() if each[0] in vertices]
                        paths += [([*path, v], carried or "carried" in e) for v, e in before if v not in path]
                    elif carried:
                        routes.append((path, Use(vertex, edge.get("carried", edge.get("within")))))
        for path, use in sorted(routes, key=lambda route: len(touches.intersection(route[0]))):
            state = self._named_form(path, touches)
            cycle.entries.setdefault(state, []).append(use)
            cycle.between.update(path[: path.index(state)])
        cycle.between -= cycle.entries.keys()
        return cycle

    def _named_form(self, path: list[Vertex], touches: set[Vertex]) -> Vertex:
        """A state as its author names it: where it is computed, or after a reshaping or a tap that follows at once."""
        forms = [path[-1]]
        for vertex in reversed(path[:-1]):
            if vertex in touches or vertex in self._members or forms[-1] not in self.sources(vertex):
                break
            forms.append(vertex)
        tapped = [vertex for vertex in forms if vertex.op.kind is Kind.TAP]
        return next(filter(self.is_named, tapped + forms), forms[0])

    def _is_touch(self, vertex: Vertex, cycle: set[Vertex]) -> bool:
        """Whether it only masks, scales or resets a state between two steps, as `h * (1 - done)` does."""
        inside = [source for source in self.graph.pred[vertex] if source in cycle]
        if vertex.op.name not in ("mul", "div", "where", "masked_fill", "setitem") or len(inside) != 1:
            return False
        parents = self.tape.parents[self.sample[vertex]]
        if vertex.op.name in ("mul", "div") and sum(self.tape.ops[parent].learned for parent in parents) > 1:
            return False
        if vertex.op.name == "setitem" and any(self.steps.vertex(parent) in cycle for parent in parents[1:]):
            return False
        source, depth = inside[0], len(scopes(vertex))
        users = [user for user in self.graph.succ[vertex] if user in cycle]
        stands_alone = self.is_named(vertex) or all(len(scopes(user)) > depth for user in users)
        is_read = any(user not in cycle for user in self.graph.succ[source]) or source in self.escaping
        after_the_step = len(scopes(source)) > depth or (is_read and self.is_named(source))
        handed_on = bool(self.users(vertex, "carried")) and not self.users(vertex)
        return (stands_alone and self._is_carried(source, vertex)) or (handed_on and after_the_step)

    def _is_carried(self, source: Vertex, vertex: Vertex) -> bool:
        if "carried" in self.graph.edges[source, vertex]:
            return True
        return not is_real(source) and any(self._is_carried(each, source) for each in self.graph.pred[source])

    def _belong_together(self, cell: Cycle, cycle: Cycle) -> bool:
        """States of one function that do not feed each other are one cell, unless each has its own matrix."""
        if cell.home != cycle.home or (cell.multiplies and cycle.multiplies):
            return False
        return runs_backward(self.steps, cell.entries) == runs_backward(self.steps, cycle.entries)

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


def runs_backward(steps: Steps, states: Iterable[Vertex]) -> bool:
    nodes = [node for node in steps.column((next(iter(states)),)) if node is not None]
    return len(nodes) > 1 and flow.runs_backward(steps.tape, *nodes[-2:])


def _ends(nodes: list[int]) -> list[int]:
    return nodes if len(nodes) < 4 else [*nodes[:2], *nodes[-2:]]


def _proportional(one: torch.Tensor, other: torch.Tensor) -> bool:
    return len(one) > 1 and bool(torch.cosine_similarity(one.float(), other.float(), dim=0, eps=1e-30) > 0.9999)
