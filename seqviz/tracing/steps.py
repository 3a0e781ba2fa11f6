"""A loop's iterations as steps of the same code, and what sort of loop it is."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from torch import nn

from seqviz.tracing import flow
from seqviz.tracing.frames import Loop, Place
from seqviz.tracing.operations import Kind
from seqviz.tracing.ops import Op
from seqviz.tracing.tape import Tape


class Vertex(NamedTuple):
    """A place in the code of one step. It has a node in each step, or several if a solver repeats it."""

    op: Op
    layers: tuple[int, ...]  # the iterations of the loops inside the step, other than solvers
    repeat: int = 0  # within one iteration, as with `map`


StepLayout = dict[Vertex, list[int]]
"""Where the nodes of each vertex are, from the start of a step."""


class LoopKinds:
    """Tells loops over layers from those along a sequence and those that refine a state in place."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.longest: dict[object, Loop] = {}  # a loop is judged by its longest run
        for loop in nested(tape.stack.loops):
            if len(loop.starts) > len(self.longest.setdefault(loop.key, loop).starts):
                self.longest[loop.key] = loop
        repeated = {key: loop.iterations()[-4:] for key, loop in self.longest.items() if len(loop.starts) > 1}
        self.over_layers = {key for key, ranges in repeated.items() if self._is_over_layers(self.longest[key], ranges)}
        repeated = {key: ranges for key, ranges in repeated.items() if key not in self.over_layers}
        self.fed = {key for key, ranges in repeated.items() if self._reads_new_data(self.longest[key], ranges)}
        self.carrying = {key for key, ranges in repeated.items() if self._carries(self.longest[key], ranges[-1])}

    def _is_over_layers(self, loop: Loop, iterations: list[range]) -> bool:
        if isinstance(loop.scope.module, nn.Sequential) and loop.scope.bytecode.is_library:
            return True
        one, other = [set(), set(), *filter(None, map(self._weights, iterations))][-2:]
        return 2 * len(one & other) < min(len(one), len(other))

    def _weights(self, nodes: range) -> set[tuple[object, ...]]:
        """Parameters, and the plain tensors that are used as matrices. `weights[k]` is another for each k."""
        tape, weights = self.tape, set()
        made_from_data = {op for op in set(tape.ops[nodes.start : nodes.stop]) if op.reads_data and op.position}
        for node in nodes:
            op = tape.ops[node]
            for parent in tape.parents[node]:
                if tape.ops[parent] in made_from_data:
                    continue
                source, cuts = parent, [node] if op.kind is Kind.CUT else []
                while tape.ops[source].kind in (Kind.CUT, Kind.MOVE) and not tape.ops[source].reads_data:
                    cuts += [source] if tape.ops[source].kind is Kind.CUT else []
                    source = tape.parents[source][0]
                leaf = tape.ops[source]
                as_matrix = len(leaf.shape) == 2 and (op.kind is Kind.PRODUCT or op.name in ("t", "T"))
                if leaf.kind is Kind.LEAF and (leaf.learned or as_matrix):
                    weights.add((source, *(tuple(flow.coordinates(tape, cut).items()) for cut in cuts)))
        return weights

    def _reads_new_data(self, loop: Loop, iterations: list[range]) -> bool:
        tape = self.tape
        earlier, later = ({tape.ops[node]: node for node in nodes} for nodes in iterations[-2:])
        for op in earlier.keys() & later.keys():
            pairs = list(zip(tape.parents[earlier[op]], tape.parents[later[op]], strict=False))
            outside = [pair for pair in pairs if all(is_outside(tape, loop, node) for node in pair)]
            if any(one != other and tape.ops[other].reads_data for one, other in outside):
                return True
            if outside and flow.cut_axis(tape, earlier[op], later[op]) is not None:
                return True
        return False

    def _carries(self, loop: Loop, last: range) -> bool:
        parents = (parent for node in last for parent in self.tape.parents[node])
        return any(parent < last.start and not is_outside(self.tape, loop, parent) for parent in parents)

    def is_inside_a_step(self, place: Place) -> bool:
        """Whether the innermost of these loops only refines a state, within one step of a loop along a sequence."""
        along = [loop for loop, _ in place[:-1] if loop.key in self.fed and loop.key in self.carrying]
        return bool(along) and self.is_solver(place[-1][0])

    def is_solver(self, loop: Loop) -> bool:
        return loop.key in self.carrying and loop.key not in self.fed


def nested(loops: list[Loop]) -> Iterator[Loop]:
    for loop in loops:
        yield loop
        yield from nested(loop.inner)


def drop_last_tests(tape: Tape) -> None:
    """A loop that tests at its top begins one more iteration than it completes. That one is no step."""
    for loop in nested(tape.stack.loops):
        if len(loop.starts) > 1 and _ends_in_a_test(tape, loop):
            last = range(loop.starts.pop(), loop.end)
            loop.end, loop.inner = last.start, [each for each in loop.inner if each.starts[0] < last.start]
            for node in last:
                tape.places[node] = tape.places[node][: loop.level]


def _ends_in_a_test(tape: Tape, loop: Loop) -> bool:
    """Whether its last iteration only repeats how the one before began, with operations that the rest did not read."""
    before, last = (
        [node for node in nodes if tape.ops[node].position]  # no leaves
        for nodes in (range(*loop.starts[-2:]), range(loop.starts[-1], loop.end))
    )
    test, rest = before[: len(last)], before[len(last) :]
    if not rest or [tape.ops[node] for node in test] != [tape.ops[node] for node in last]:
        return False
    return set(test).isdisjoint(parent for node in rest + last for parent in tape.parents[node])


def is_outside(tape: Tape, loop: Loop, node: int) -> bool:
    return node < loop.starts[0] or tape.ops[node].kind is Kind.LEAF


class Steps:
    """One run of a loop. Steps that ran the same operations share a layout, so a long loop costs little."""

    def __init__(self, kinds: LoopKinds, loop: Loop) -> None:
        self.tape, self.kinds, self.loop = kinds.tape, kinds, loop
        self.ranges = loop.iterations()
        self._called: dict[object, Op] = {}
        operations = [tuple(self.tape.ops[nodes.start : nodes.stop]) for nodes in self.ranges]
        first_steps = dict(zip(reversed(operations), reversed(range(len(operations))), strict=True))
        by_operations = {each: self._lay_out(self.ranges[step]) for each, step in first_steps.items()}
        self.layouts = [by_operations[each] for each in operations]
        novel = sorted(first_steps.values())
        studied = {1, 2, len(self) - 1, *novel[:32], *(step + 1 for step in novel[:32])}
        self.studied = [*sorted(step for step in studied if 0 < step < len(self)), 0]  # the first is the least usual
        self.indexes: dict[object, list[int]] = {}  # of the steps that each cut takes, once they are known
        self._columns: dict[object, list[int | None]] = {}
        self._vertices: dict[int, dict[int, Vertex]] = {}

    def __len__(self) -> int:
        return len(self.ranges)

    def nodes(self, vertex: Vertex, step: int) -> list[int]:
        return [self.ranges[step].start + offset for offset in self.layouts[step].get(vertex, ())]

    def column(self, vertices: tuple[Vertex, ...], which: int = -1) -> list[int | None]:
        """For each step, the last node, or the first, of the first of `vertices` that ran."""
        if (vertices, which) not in self._columns:
            layouts = {id(layout): layout for layout in self.layouts}
            offsets = {
                key: [layout[each][which] for each in vertices if each in layout] for key, layout in layouts.items()
            }
            pairs = zip(self.loop.starts, map(offsets.__getitem__, map(id, self.layouts)), strict=True)
            self._columns[vertices, which] = [start + ran[0] if ran else None for start, ran in pairs]
        return list(self._columns[vertices, which])

    def step_of(self, node: int) -> int | None:
        """None for a node from outside the loop."""
        place = self.tape.places[node]
        inside = len(place) > self.loop.level and place[self.loop.level][0] is self.loop
        return place[self.loop.level][1] if inside else None

    def vertex(self, node: int) -> Vertex | None:
        if (step := self.step_of(node)) is None:
            return None
        layout = self.layouts[step]
        if id(layout) not in self._vertices:
            self._vertices[id(layout)] = {offset: each for each, offsets in layout.items() for offset in offsets}
        return self._vertices[id(layout)][node - self.ranges[step].start]

    def _lay_out(self, nodes: range) -> StepLayout:
        layout: StepLayout = {}
        repeats: Counter[object] = Counter()
        ran = set(self.tape.ops[nodes.start : nodes.stop])
        for node in nodes:
            op, inner = self.tape.ops[node], self.tape.places[node][self.loop.level + 1 :]
            if op.kind is not Kind.LEAF:
                op = twin if (twin := self._twin(op)) not in ran else op
                layers = tuple(number for loop, number in inner if not self.kinds.is_solver(loop))
                layout.setdefault(Vertex(op, layers, repeats[op, inner]), []).append(node - nodes.start)
                repeats[op, inner] += 1
        return layout

    def _twin(self, op: Op) -> Op:
        """The same operation of the same cell, as it is called from another branch of an `if`; or else `op`."""
        assert op.position is not None
        calls = op.position.path()[len(self.loop.scope.path()) :]
        if not calls or calls[0].scope.bytecode.is_library or calls[0].scope.module is None:
            return op
        key = op.name, op.part, *((each.scope.bytecode, each.scope.module, each.offset) for each in calls)
        return self._called.setdefault(key, op)
