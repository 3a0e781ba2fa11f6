"""The cycles in a step's data flow are its cells, and what closes them are their states."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import networkx as nx

from seqviz.tracing import flow
from seqviz.tracing.graph import StepGraph, Use, closure, is_real, scopes
from seqviz.tracing.operations import Kind
from seqviz.tracing.steps import Steps, Vertex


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
        return _shared_start(scopes(vertex) for vertex in working), _shared_start(vertex.layers for vertex in working)


class CycleFinder:
    def __init__(self, step: StepGraph) -> None:
        self.step, self.graph, self.steps, self.tape = step, step.graph, step.steps, step.tape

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
            return bool(cycle.vertices & self.step.escaping)
        feeders = closure(cycle.vertices, lambda vertex: [] if self.step.mixes(vertex) else self.step.sources(vertex))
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
        return max((self.step.sample[vertex] for vertex in vertices), default=0)

    def _components(self, graph: nx.DiGraph) -> list[set[Vertex]]:
        return [
            component
            for component in nx.strongly_connected_components(graph)
            if any(source in component for vertex in component for source in self.step.sources(vertex, "carried"))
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
        for vertex in sorted(filter(is_real, vertices - touches), key=self.step.sample.__getitem__):
            for source, edge in self.graph.pred[vertex].items():
                paths = [([source], "carried" in edge)] if source in vertices else []
                while paths:
                    path, carried = paths.pop()
                    if path[-1] in touches or not is_real(path[-1]):
                        before = [each for each in self.graph.pred[path[-1]].items() if each[0] in vertices]
                        paths += [([*path, v], carried or "carried" in e) for v, e in before if v not in path]
                    elif carried:
                        routes.append((path, edge.get("carried", edge.get("within"))))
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
            if vertex in touches or vertex in self.step.members or forms[-1] not in self.step.sources(vertex):
                break
            forms.append(vertex)
        tapped = [vertex for vertex in forms if vertex.op.kind is Kind.TAP]
        return next(filter(self.step.is_named, tapped + forms), forms[0])

    def _is_touch(self, vertex: Vertex, cycle: set[Vertex]) -> bool:
        """Whether it only masks, scales or resets a state between two steps, as `h * (1 - done)` does."""
        inside = [source for source in self.graph.pred[vertex] if source in cycle]
        if vertex.op.name not in ("mul", "div", "where", "masked_fill", "setitem") or len(inside) != 1:
            return False
        parents = self.tape.parents[self.step.sample[vertex]]
        if vertex.op.name in ("mul", "div") and sum(self.tape.ops[parent].learned for parent in parents) > 1:
            return False
        if vertex.op.name == "setitem" and any(self.steps.vertex(parent) in cycle for parent in parents[1:]):
            return False
        source, depth = inside[0], len(scopes(vertex))
        users = [user for user in self.graph.succ[vertex] if user in cycle]
        stands_alone = self.step.is_named(vertex) or all(len(scopes(user)) > depth for user in users)
        is_read = any(user not in cycle for user in self.graph.succ[source]) or source in self.step.escaping
        after_the_step = len(scopes(source)) > depth or (is_read and self.step.is_named(source))
        handed_on = bool(self.step.users(vertex, "carried")) and not self.step.users(vertex)
        return (stands_alone and self._is_carried(source, vertex)) or (handed_on and after_the_step)

    def _is_carried(self, source: Vertex, vertex: Vertex) -> bool:
        if "carried" in self.graph.edges[source, vertex]:
            return True
        return not is_real(source) and any(self._is_carried(each, source) for each in self.graph.pred[source])

    def _belong_together(self, cell: Cycle, cycle: Cycle) -> bool:
        """States of one function or module that do not feed each other are one cell, unless each has its own matrix."""
        if _call_of(cell) != _call_of(cycle) or (cell.multiplies and cycle.multiplies):
            return False
        return _runs_backward(self.steps, cell.entries) == _runs_backward(self.steps, cycle.entries)


def _shared_start(sequences: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*sequences, strict=False))
    return tuple(column[0] for column in columns)


def _runs_backward(steps: Steps, states: Iterable[Vertex]) -> bool:
    nodes = [node for node in steps.column((next(iter(states)),)) if node is not None]
    return len(nodes) > 1 and flow.runs_backward(steps.tape, *nodes[-2:])


def _call_of(cycle: Cycle) -> tuple[object, ...]:
    """Its home, less the helpers of its module."""
    calls, layers = cycle.home
    owner = calls[-1].owner if calls else None
    own = [index for index, scope in enumerate(calls) if scope.module is owner is not None]
    return calls[: own[0] + 1] if own else calls, layers
