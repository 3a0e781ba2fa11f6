"""Which of a hand-written cell's tensors are worth showing, and what their author calls them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from seqviz.nets.anatomy import SourceLine
from seqviz.tracing import flow
from seqviz.tracing.cycles import Cycle
from seqviz.tracing.graph import StepGraph, Use, closure, is_real, scopes
from seqviz.tracing.labels import label, line_of, looks_like_gate
from seqviz.tracing.operations import ANY, Kind
from seqviz.tracing.ops import Op
from seqviz.tracing.sources import Computed, Operand, Sliced, Source, upstream
from seqviz.tracing.steps import Vertex

_SCALING = ("mul", "multiply", "lerp", "addcmul", "where", "einsum")


@dataclass(eq=False)
class Candidate:
    """A tensor that may become a signal."""

    node: int  # a sample of it
    source: Source
    is_gate: bool
    name: str = ""
    line: SourceLine | None = None
    authored: bool = True  # False: the name is ours
    inputs: list["Candidate"] = field(default_factory=list)  # of one from before the loop


class Chooser:
    """Picks the signals of one cycle: states, output, gates, and the named values that are written to a state."""

    def __init__(self, graph: StepGraph, cycle: Cycle, taken: set[Vertex]) -> None:
        self.graph, self.tape, self.cycle = graph, graph.tape, cycle
        self.home, self.layers = cycle.home
        self.taken = taken - cycle.vertices
        downstream = closure(cycle.vertices, self._followers)
        taps = {vertex for vertex in graph.graph if vertex.op.kind is Kind.TAP and self._at_home(vertex)} - self.taken
        self.owned = closure(downstream | taps, self._feeders)
        self.output = self._output(downstream)
        self.written = closure([*cycle.entries, self.output], self._addends)
        self.is_learned = any(vertex.op.learned for vertex in cycle.vertices)
        self.inside: dict[Vertex, Candidate] = {}
        self.outside: dict[Use, Candidate] = {}  # by the operands that they are, or are cut to make
        self.spare: list[Candidate] = []  # constants, which are shown only if a state is kept by them
        self._before_loop: dict[object, Candidate] = {}
        for vertex in sorted(self.owned, key=graph.sample.__getitem__):
            is_cut = self._look_outside(vertex)
            if vertex in cycle.entries or vertex == self.output or (not is_cut and self._is_shown(vertex)):
                self._add(vertex)

    def candidates(self) -> list[Candidate]:
        """In the order they are computed, under names that differ."""
        chosen = sorted({*self._before_loop.values()} - {*self.spare}, key=lambda each: each.node)
        chosen += dict.fromkeys(self.inside.values())
        states = [self.inside[vertex] for vertex in self.cycle.entries]
        counts, seen = Counter(each.name for each in chosen), Counter[str]()
        keepers = {each.name: each for each in [*chosen, *states] if each.authored}
        for each in chosen:  # in `reads`, "x" stands for the input
            if each.name == "x" or (counts[each.name] > 1 and keepers.get(each.name) is not each):
                seen[each.name] += 1
                each.name = f"{each.name}_{seen[each.name]}"
        return chosen

    def reads(self, candidate: Candidate, shown: list[Candidate]) -> tuple[str, ...]:
        vertex = next((vertex for vertex, each in self.inside.items() if each is candidate), None)
        if vertex is None:
            made_from = [each.name for each in candidate.inputs if each in shown]
            op = self.tape.ops[candidate.node]
            is_from_input = op.reads_data and op.shape and not (made_from and candidate.is_gate)
            return (*made_from, "x") if is_from_input else tuple(made_from)
        entries = {use: state for state, uses in self.cycle.entries.items() for use in uses}
        reads: dict[str, None] = {}

        def operands(user: Vertex) -> Iterator[Vertex]:
            """Notes those that are signals, and gives the others to be followed further."""
            parents = self.tape.parents[self.graph.sample[user]]
            for index, parent in enumerate(parents):
                use, source = Use.of(user, index, len(parents)), self.graph.steps.vertex(parent)
                is_input = user.op.kind is Kind.CUT or not self.graph.is_weight(parent)
                if use in entries:
                    reads[f"{self.inside[entries[use]].name}.prev"] = None
                elif use in self.outside and self.outside[use] in shown:
                    reads[self.outside[use].name] = None
                elif source in self.cycle.between or (source in self.inside and source not in self.graph.sources(user)):
                    state = self._state_behind(source)
                    reads[f"{self.inside[state].name}.prev" if state else "x"] = None
                elif source in self.inside and self.inside[source] in shown:
                    reads[self.inside[source].name] = None
                elif source in self.owned:
                    yield source
                elif is_input and self.tape.ops[parent].reads_data:
                    reads["x"] = None

        closure([vertex], operands)
        return tuple(read for read in reads if read != candidate.name)

    def _state_behind(self, vertex: Vertex) -> Vertex | None:
        behind = closure([vertex], lambda each: self.graph.graph.pred[each] if each in self.cycle.between else [])
        return next((state for state in self.cycle.entries if state in behind), None)

    def _is_mask(self, op: Op) -> bool:
        """Plain data in a cell that has weights, such as padding or the ends of episodes."""
        return self.is_learned and not op.learned and op.kind is not Kind.ACTIVATION

    def _at_home(self, vertex: Vertex) -> bool:
        return scopes(vertex)[: len(self.home)] == self.home and vertex.layers[: len(self.layers)] == self.layers

    def _is_free(self, vertex: Vertex) -> bool:
        return vertex not in self.taken and vertex.op.kind is not Kind.STANDARD

    def _followers(self, vertex: Vertex) -> list[Vertex]:
        users = [user for user in self.graph.graph.succ[vertex] if user.op.kind is not Kind.JOIN]
        return [user for user in users if self._is_free(user) and self._at_home(user) and not self.graph.mixes(user)]

    def _feeders(self, vertex: Vertex) -> list[Vertex]:
        ends_here = self.graph.mixes(vertex) or vertex.op.kind is Kind.JOIN
        sources = filter(self._is_free, self.graph.sources(vertex))
        return [source for source in sources if self._at_home(source) or not ends_here]

    def _addends(self, vertex: Vertex) -> list[Vertex]:
        is_linear = vertex.op.kind in (Kind.ARITHMETIC, Kind.PRODUCT, Kind.MOVE, Kind.TAP)
        return self.graph.sources(vertex) if is_linear and not self.graph.mixes(vertex) else []

    def _output(self, downstream: set[Vertex]) -> Vertex:
        """What the code around the cell goes on with."""

        def rank(vertex: Vertex) -> tuple[int, bool, bool, int]:
            forms = closure([vertex], lambda each: [user for user in self.graph.users(each) if not is_real(user)])
            users = [user for form in forms for user in self.graph.users(form) if is_real(user)]
            others = [user for user in users if user not in self.owned or not self._at_home(user)]
            leaves = forms & self.graph.escaping or any(user.op.kind is not Kind.JOIN for user in others)
            stored = any(self.graph.graph.has_edge(user, user) for user in others)
            is_state = vertex in self.cycle.entries
            use = 3 if leaves else 2 if stored else is_state
            return use, not looks_like_gate(vertex.op), vertex in self.graph.read_after, self.graph.sample[vertex]

        named = [v for v in downstream - self.cycle.between if is_real(v) or v.op.kind is Kind.TAP]
        named = [v for v in named if self.graph.is_named(v) and v.op.shape and v.op.dtype.is_floating_point]
        return max([*self.cycle.entries, *named], key=rank)

    def _scales(self, vertex: Vertex) -> bool:
        """Whether it is a factor of a product, as it is or as one minus it."""
        forms = closure([vertex], lambda each: list(filter(self._is_unary, self.graph.users(each))))
        users = [user for form in forms for user in self.graph.users(form)]
        return any(user.op.name in _SCALING and not self._is_unary(user) for user in users)

    def _is_unary(self, vertex: Vertex) -> bool:
        alone = len(self.tape.parents[self.graph.sample[vertex]]) == 1
        return not is_real(vertex) or (vertex.op.kind is Kind.ARITHMETIC and alone)

    def _is_shown(self, vertex: Vertex) -> bool:
        graph, op = self.graph, vertex.op
        users, sources = graph.users(vertex), graph.sources(vertex)
        if op.kind is Kind.TAP:
            return vertex not in self.cycle.between
        if vertex in self.cycle.between or not op.dtype.is_floating_point or self._is_mask(op):
            return False
        is_weight = not op.varies and (op.range == ANY or len(op.shape) > 1)
        if is_weight or any(user.op.kind is Kind.TAP for user in users):
            return False
        is_copy = any(source in self.inside or source not in self.owned for source in sources) or not sources
        if graph.is_named(vertex):
            is_split = len(users) > 1 and all(user.op.kind is Kind.CUT for user in users)
            if is_split or (op.kind is Kind.MOVE and is_copy):
                return False
            return op.range != ANY or op.kind is Kind.ACTIVATION or vertex in self.written or self._scales(vertex)
        forms = closure([vertex], lambda each: list(filter(self._is_unary, graph.users(each))))
        if op.kind is not Kind.ACTIVATION or any(map(graph.is_named, forms)):
            return False
        of_state = any(each in self.inside or each in self.cycle.between for each in graph.graph.pred[vertex])
        return (self._scales(vertex) or vertex in self.written) and (looks_like_gate(op) or not of_state)

    def _add(self, vertex: Vertex) -> None:
        graph, node = self.graph, self.graph.first[vertex]
        is_state = vertex in self.cycle.entries
        prefer = () if is_state else tuple(scope for state in self.cycle.entries for scope in scopes(state))
        named = label(self.tape, node, prefer)
        if named is None:  # `sigmoid(forget_gate)` goes by its operand, and a state by what it is stored in
            relatives = graph.users(vertex) if is_state else [v for v in graph.sources(vertex) if v not in self.inside]
            relatives = [each for each in relatives if each.op.kind is Kind.JOIN or not is_state]
            borrowed = next(filter(None, (label(self.tape, graph.first[each], prefer) for each in relatives)), None)
            named = borrowed and (borrowed[0], line_of(vertex.op))
        name, line = named or ("state" if is_state else vertex.op.name, line_of(vertex.op))
        layouts = [graph.steps.layouts[step] for step in graph.steps.studied]
        for other, candidate in self.inside.items():
            together = any(vertex in layout and other in layout for layout in layouts)
            if candidate.name == name and named and not together and isinstance(candidate.source, Computed):
                candidate.source = Computed((*candidate.source.vertices, vertex))
                self.inside[vertex] = candidate
                return
        is_gate = looks_like_gate(vertex.op) and not is_state and vertex != self.output
        is_gate = is_gate and (self._scales(vertex) or vertex.op.range[1] <= 1)
        self.inside[vertex] = Candidate(graph.sample[vertex], Computed((vertex,)), is_gate, name, line, bool(named))

    def _look_outside(self, vertex: Vertex) -> bool:
        """Note the operands of `vertex` that were made before the loop. True if it only takes a step of one."""
        tape, steps = self.tape, self.graph.steps
        if vertex in self.cycle.between or self.graph.mixes(vertex):
            return False
        matters = vertex in self.written or vertex.op.name in _SCALING or self._scales(vertex)
        nodes = [node for step in steps.studied[:3] for node in steps.nodes(vertex, step)[-1:]]
        node, other = self.graph.sample[vertex], nodes[-1] if nodes else self.graph.sample[vertex]
        entries = [use for uses in self.cycle.entries.values() for use in uses]
        for index, (parent, later) in enumerate(zip(tape.parents[node], tape.parents[other], strict=False)):
            use = Use.of(vertex, index, len(tape.parents[node]))
            if steps.step_of(parent) is not None or steps.step_of(later) is not None or use in entries:
                continue
            if (axis := flow.cut_axis(tape, node, other)) is not None and index == 0:
                return matters and self._add_sequence(use, Computed((vertex,)), node, axis)
            if (axis := flow.cut_axis(tape, parent, later)) is not None:
                if matters:
                    self._add_sequence(use, Operand((use,)), parent, axis)
            elif matters and tape.ops[parent].dtype.is_floating_point:
                candidate = self._add_outside(use, parent, Operand((use,)))
                is_shown = looks_like_gate(tape.ops[parent]) or tape.ops[parent].kind is Kind.TAP
                if not (is_shown and tape.ops[parent].learned) and candidate not in self.spare:
                    self.spare.append(candidate)
        return False

    def _add_sequence(self, use: Use, cuts: Computed | Operand, cut: int, cut_axis: int) -> bool:
        tape, whole = self.tape, self.tape.parents[cut][0]
        if self._is_mask(tape.ops[whole]) or not tape.ops[whole].dtype.is_floating_point:
            return False
        chain: dict[tuple[int, ...], tuple[Candidate | None, bool]] = {(): (None, False)}
        for node, axis, path, same_values in upstream(tape, whole, cut_axis):
            op, (nearest, is_repeat) = tape.ops[node], chain[path[:-1]]
            is_repeat = is_repeat and same_values
            is_cut = all(tape.ops[each].kind in (Kind.MOVE, Kind.CUT) for each in self._along(cut, path)[:-1])
            wanted = looks_like_gate(op) or op.kind is Kind.TAP or (is_cut and use.vertex in self.written)
            nameable = label(tape, node) or (
                is_cut and op.kind is Kind.ACTIVATION and not self.graph.is_named(use.vertex)
            )
            if wanted and nameable and not is_repeat and op.kind is not Kind.LEAF:
                candidate = self._add_outside(use if is_cut else None, node, Sliced(cuts, cut_axis, path, axis))
                if nearest and candidate not in nearest.inputs:
                    nearest.inputs.append(candidate)
                nearest, is_repeat = candidate, True
            chain[path] = nearest, is_repeat
        if use not in self.outside and tape.ops[whole].kind is Kind.LEAF and not self.is_learned:
            self._add_outside(use, whole, cuts)
        return use in self.outside

    def _along(self, node: int, path: tuple[int, ...]) -> list[int]:
        return [node := self.tape.parents[node][index] for index in path]

    def _add_outside(self, use: Use | None, node: int, source: Source) -> Candidate:
        op = self.tape.ops[node]
        if candidate := self._before_loop.get(node):
            if isinstance(source, Operand) and isinstance(candidate.source, Operand):
                candidate.source = Operand(candidate.source.uses + source.uses)
            if isinstance(source, Computed) and isinstance(candidate.source, Computed):
                candidate.source = Computed(candidate.source.vertices + source.vertices)
        else:
            named = label(self.tape, node)
            name, line = named or (op.name if op.kind is Kind.ACTIVATION else "keep", line_of(op))
            candidate = self._before_loop[node] = Candidate(node, source, looks_like_gate(op), name, line, bool(named))
        if use:
            self.outside[use] = candidate
        return candidate
