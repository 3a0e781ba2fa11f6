"""Finding the hand-written recurrences on a tape: which loops run along a sequence, and the cells in each."""

from seqviz.tracing.cycles import Cycle, CycleFinder
from seqviz.tracing.describing import LoopCell, NotKept, Unshowable, describe
from seqviz.tracing.frames import Loop
from seqviz.tracing.graph import StepGraph, is_real
from seqviz.tracing.handwritten import HandwrittenLayer
from seqviz.tracing.labels import line_of, place_of
from seqviz.tracing.steps import LoopKinds, Steps, Vertex, nested
from seqviz.tracing.tape import Tape

Known = dict[tuple[object, frozenset[Vertex]], tuple[list[LoopCell], list[str]]]
"""The cells and notes of each loop, by the loop and the operations of a step. An edited run keeps the same cells."""


class Finder:
    def __init__(self, tape: Tape, known: Known) -> None:
        self.tape, self.known, self.kinds = tape, known, LoopKinds(tape)
        self.layers: list[HandwrittenLayer] = []
        self.notes: list[str] = []
        self.complete = True  # False: it takes another run, which keeps more
        self.sizes = {size for x in tape.inputs for size in x.shape} | {len(tape.inputs)}
        self._search(tape.stack.loops)

    def _search(self, loops: list[Loop]) -> None:
        for loop in loops:
            if loop.key not in self.kinds.carrying:
                self._search(loop.inner)
                continue
            along = [each for each in nested(loop.inner[:16]) if each.key in self.kinds.carrying & self.kinds.fed]
            if along and not any(self._is_rather_time(loop, inner) for inner in along):
                self._search(loop.inner)
                self._read(loop, along)
            elif self._read(loop, []):
                self._note_inner(along, "is shown only as it ends")
            else:
                solvers = {each for each in loop.inner if self.kinds.is_inside_a_step(((loop, 0), (each, 0)))}
                self._note_inner([each for each in loop.inner if each in solvers], "counts as part of that step")
                self._search([each for each in loop.inner if each not in solvers])

    def _note_inner(self, loops: list[Loop], fate: str) -> None:
        if loops and (line := line_of(self.tape.ops[loops[0].end - 1])):
            self.notes.append(f"A loop inside each step ({place_of(line)}) {fate}.")

    def _is_rather_time(self, outer: Loop, inner: Loop) -> bool:
        """Of two nested loops that both read data and carry a state, the one that is as long as the input."""
        steps, inner_steps = len(outer.starts), len(inner.starts)
        if steps * inner_steps in self.sizes or steps not in self.sizes:
            return False
        return inner_steps not in self.sizes or inner_steps < steps

    def _read(self, loop: Loop, shown: list[Loop]) -> bool:
        """Add the cells of one run of a loop, apart from those of the `shown` loops inside it. False if it has none."""
        steps = Steps(self.kinds, loop)
        key = loop.key, frozenset(vertex for step in steps.studied for vertex in steps.layouts[step] if is_real(vertex))
        try:
            if len(steps) == 1:  # the end of a sequence that is read in chunks
                earlier = [entry for (each, ops), entry in self.known.items() if each == key[0] and key[1] <= ops]
                cells, notes = earlier[-1] if earlier else ([], [])
            else:
                cells, notes = self.known.get(key) or self.known.setdefault(key, self._describe(steps, shown))
            self.layers += [HandwrittenLayer(cell.spec, cell.owner, cell.stretch(steps)) for cell in cells]
        except NotKept:
            self.complete = False
            return True
        self.notes += [*notes, *(note for cell in cells for note in cell.notes)]
        return bool(cells)

    def _describe(self, steps: Steps, shown: list[Loop]) -> tuple[list[LoopCell], list[str]]:
        graph = StepGraph(steps)
        cycles, cells, notes, complete = CycleFinder(graph).cycles(), [], [], True
        taken = {vertex for cycle in cycles for vertex in cycle.vertices}
        for cycle in cycles:
            try:
                if not self._runs_through(graph, cycle, shown):
                    cells.append(describe(graph, cycle, taken))
            except Unshowable as reason:
                notes.append(f"{reason}, so it is not shown.")
            except NotKept:
                complete = False
        if not complete:
            raise NotKept
        return cells, notes

    def _runs_through(self, graph: StepGraph, cycle: Cycle, shown: list[Loop]) -> bool:
        """Whether a cycle is only the state of an inner loop, handed from one chunk of a sequence to the next."""
        keys = {loop.key for loop in shown}
        inner = {v for v in cycle.vertices if any(loop.key in keys for loop, _ in self.tape.places[graph.sample[v]])}
        outer = [state for state in cycle.entries if state not in inner]
        if inner and outer and (line := line_of(outer[0].op)):
            raise Unshowable(f"The state of line {line.number} is carried from one run of an inner loop to the next")
        return bool(inner)
