"""From a cycle in a loop's data flow to the description of a cell."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from seqviz.nets.anatomy import CellSpec, Memory, Signal, spread
from seqviz.tracing.columns import Axes, Batching, Column, PerStep
from seqviz.tracing.graph import Cycle, StepGraph
from seqviz.tracing.handwritten import Stretch, signal_of
from seqviz.tracing.ledger import Update, alike, factors_of, shares
from seqviz.tracing.signals import Candidate, Chooser, line_of
from seqviz.tracing.sources import Computed, Operand, Source
from seqviz.tracing.steps import Steps, Vertex
from seqviz.tracing.tape import Tape


class NotKept(Exception):
    """A value that is needed was let go. The next run keeps it."""


class Unshowable(Exception):
    """A recurrence that has no heatmap. The message says which, and why."""


@dataclass(frozen=True)
class FoundCell:
    """A hand-written cell, and where its signals are in any run of its loop."""

    spec: CellSpec
    owner: nn.Module | None
    sources: dict[str, Source]
    entries: dict[str, Operand]  # the states, as the next step takes them in
    notes: tuple[str, ...]

    def stretch(self, steps: Steps) -> Stretch:
        columns = {name: source.column(steps) for name, source in self.sources.items()}
        received = {name: entry.column(steps) for name, entry in self.entries.items()}
        for name, entry in received.items():
            _fill(columns[name], entry)
        require(steps.tape, [*columns.values(), *received.values()])
        return Stretch(steps.tape, len(steps), columns, received, self.spec.states[0])


def require(tape: Tape, columns: list[Column]) -> None:
    missing = {tape.ops[node] for column in columns for node in column.needs() if node not in tape.values}
    for op in missing:
        op.keeps = True
    if missing:
        raise NotKept


def _fill(state: Column, received: PerStep) -> None:
    """A step that did not compute a state left what the next received, or else what it had."""
    assert isinstance(state, PerStep)
    for step, node in enumerate(state.nodes):
        if node is None:
            following = received.nodes[step + 1] if step + 1 < len(state.nodes) else None
            state.nodes[step] = following if following is not None or not step else state.nodes[step - 1]


def describe(graph: StepGraph, cycle: Cycle, taken: set[Vertex]) -> FoundCell:
    """`taken` has the vertices of other cells, and gets those of this one."""
    chooser = Chooser(graph, cycle, taken)
    taken |= chooser.owned
    tape, steps = graph.tape, graph.steps
    shown = chooser.candidates()
    states = {chooser.inside[vertex]: Operand(tuple(uses)) for vertex, uses in cycle.entries.items()}
    output = chooser.inside[chooser.output]
    owners = [scope.module for scope in chooser.home if scope.module is not None]
    title = type(owners[-1]).__name__ if owners else chooser.home[-1].bytecode.code.co_name.strip("<>")
    columns = {each: each.source.column(steps) for each in shown}
    require(tape, [*columns.values(), *(entry.column(steps) for entry in states.values())])

    first_state = max(states, key=lambda each: len(tape.ops[each.node].shape))
    lead = output if output in states else first_state
    shapes = {each: column.shapes(tape) for each, column in columns.items()}
    varying = [shapes[each][0] for each in shown if tape.ops[each.node].varies]
    batching = Batching.of(tape, max(shapes[lead], key=lambda shape: torch.Size(shape).numel()), len(steps), varying)
    growing = [each for each in shown if not _is_steady(shapes[each], batching)]
    if all(state in growing for state in states):
        raise Unshowable(f"{title} carries {_mention(lead)} from step to step, but its shape keeps changing")
    if steps.loop.key not in steps.kinds.fed and _holds_sequence(tape, shapes[lead][0]):
        raise Unshowable(f"{title} updates {_mention(lead)} again and again for all steps at once")
    notes = [f"{title}: {_mention(each)} is not shown, since its shape changes from step to step." for each in growing]
    shown = [each for each in shown if each not in growing]
    states = {state: entry for state, entry in states.items() if state in shown}
    partial = [each for each in shown if isinstance(c := columns[each], PerStep) and None in c.nodes]
    notes += [
        f"{title}: {_mention(each)} is 0 at the steps that do not compute it." for each in partial if each not in states
    ]

    ledger = _Ledger(chooser, batching, shown)
    skips = any(None in columns[each].nodes[1:] for each in partial)  # type: ignore[union-attr]
    memory = (
        None if skips else next(filter(None, (ledger.memory(state, entry) for state, entry in states.items())), None)
    )
    signals: list[Signal] = []
    for each in shown:
        column = columns.get(each) or each.source.column(steps)
        require(tape, [column])
        axes = ledger.axes(each, column.shapes(tape)[0])
        signals.append(signal_of(tape, each.name, column, axes, each.is_gate, chooser.reads(each, shown), each.line))
    names = [state.name for state in sorted(states, key=lambda state: state is not lead)]
    shown_output = output.name if output in shown else names[0]
    spec = CellSpec("custom", title, signals=tuple(signals), states=tuple(names), output=shown_output, memory=memory)
    sources = {each.name: each.source for each in shown}
    entries = {state.name: entry for state, entry in states.items()}
    return FoundCell(spec, owners[-1] if owners else None, sources, entries, tuple(notes))


def _mention(candidate: Candidate) -> str:
    return f"`{candidate.name}`" + (f" (line {candidate.line.number})" if candidate.line else "")


def _is_steady(shapes: list[tuple[int, ...]], batching: Batching) -> bool:
    """The batch may shrink, as sequences end."""
    axis = batching.axes(max(shapes, key=lambda shape: torch.Size(shape).numel())).batch
    return len({tuple(size for at, size in enumerate(shape) if at != axis) for shape in shapes}) == 1


def _holds_sequence(tape: Tape, state: tuple[int, ...]) -> bool:
    sequences = [x for x in tape.inputs if x.ndim == (3 if x.is_floating_point() else 2)]
    return len(state) > 2 and any(sorted(state[:2]) == sorted(x.shape[:2]) for x in sequences)


class _Ledger:
    """Looks for a state's keep and write among the signals, and adds its keep to them if it is not one yet."""

    def __init__(self, chooser: Chooser, batching: Batching, shown: list[Candidate]) -> None:
        self.chooser, self.batching, self.shown = chooser, batching, shown
        self.tape, self.steps = chooser.tape, chooser.graph.steps

    def axes(self, candidate: Candidate, shape: tuple[int, ...]) -> Axes:
        return self.batching.axes_of(self.tape.ops[candidate.node], shape)

    def memory(self, state: Candidate, entry: Operand) -> Memory | None:
        assert isinstance(state.source, Computed)
        step = next((step for step in self.steps.studied if state.source.column(self.steps).nodes[step]), 0)
        new, old = state.source.column(self.steps).nodes[step], entry.column(self.steps).nodes[step]
        if new is None or old is None:
            return None
        received = {self.tape.parents[node][i] for v, i in entry.uses for node in self.steps.nodes(v, step)[:1]}
        received = {node for node in received if self._same(node, old)}
        fixed = [v for v, each in self.chooser.inside.items() if each.is_gate or v in self.chooser.cycle.entries]
        update = Update(self.chooser.graph, new, received, {n for v in fixed for n in self.steps.nodes(v, step)[-1:]})
        if (parts := update.keep_and_write(self.tape.values[old].detach())) is None:
            return None
        keep, write = (self._rows(state, part) for part in parts)
        values = self._values([*self.shown, *self.chooser.spare], step)
        for node, value in update.factors.items():
            if (vertex := self.steps.vertex(node)) and vertex not in self.chooser.inside and value.is_floating_point():
                unnamed = Candidate(node, Computed((vertex,)), True, "keep", line_of(vertex.op))
                values[unnamed] = self._rows(unnamed, value)
        del values[state]
        ranked = sorted(values, key=lambda each: (not each.is_gate or each not in self.shown, each not in self.shown))
        matches = (
            (e, s) for e in ranked for s in shares({e.name: values[e]}) if alike(s.of({e.name: values[e]}), keep, write)
        )
        keeper, share = next(matches, (None, None))
        if keeper is None or share is None:
            return None
        gates = {each.name: values[each] for each in ranked if (each.is_gate and each in self.shown) or each is keeper}
        contents = {each.name: values[each] for each in ranked if each in self.shown and each.name not in gates}
        memory = Memory(state.name, share, *factors_of(write, gates, contents, write) or ())
        masks = [node for node in update.factors if self.tape.ops[node].reads_data and not self.tape.ops[node].learned]
        if self.chooser.is_learned and masks and keeper in self.shown and not self._always(memory):
            return None
        keeper.is_gate = True
        if keeper not in self.shown:
            self.shown.insert(self.shown.index(state), keeper)
            if isinstance(keeper.source, Computed):
                self.chooser.inside[keeper.source.vertices[0]] = keeper
        return memory

    def _same(self, one: int, other: int) -> bool:
        values = self.tape.values
        return one == other or (one in values and torch.equal(values[one].flatten(), values[other].flatten()))

    def _rows(self, candidate: Candidate, value: Tensor) -> Tensor:
        return self.axes(candidate, tuple(value.shape)).rows(value.detach()[None])[:, 0]

    def _values(self, candidates: list[Candidate], step: int) -> dict[Candidate, Tensor]:
        columns = {each: each.source.column(self.steps) for each in candidates}
        kept = {each: column for each, column in columns.items() if column.needs()[-1] in self.tape.values}
        values = {each: column.at(step, self.tape.values.__getitem__) for each, column in kept.items()}
        return {each: self._rows(each, value) for each, value in values.items() if value is not None}

    def _always(self, memory: Memory) -> bool:
        """A mask may hold the state still at some steps, where the gate is then not its keep."""
        if memory.write is None:
            return False
        lookup, rows = self.tape.values.__getitem__, {}
        for each in self.shown:
            column = each.source.column(self.steps)
            rows[each.name] = column.rows(lookup, self.axes(each, column.shapes(self.tape)[0]), None).detach()
        new = rows[memory.state]
        kept = spread(memory.keep.of(rows), new)[:, 1:] * new[:, :-1]
        return alike(kept + (spread(memory.write.of(rows), new) * rows[memory.content])[:, 1:], new[:, 1:], kept)
