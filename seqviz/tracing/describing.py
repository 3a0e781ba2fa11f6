"""From a cycle in a loop's data flow to the description of a cell."""

from dataclasses import dataclass

from torch import nn

from seqviz.nets.anatomy import CellSpec
from seqviz.tracing.columns import Batching, Column, PerStep
from seqviz.tracing.cycles import Cycle
from seqviz.tracing.graph import StepGraph
from seqviz.tracing.handwritten import Stretch, signal_of
from seqviz.tracing.ledger import Ledger
from seqviz.tracing.signals import Candidate, Chooser
from seqviz.tracing.sources import Operand, Source
from seqviz.tracing.steps import Steps, Vertex
from seqviz.tracing.tape import Tape


class NotKept(Exception):
    """A value that is needed was let go. The next run keeps it."""


class Unshowable(Exception):
    """A recurrence that has no heatmap. The message says which, and why."""


@dataclass(frozen=True)
class LoopCell:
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
    """A step that did not compute a state in the usual way left what the next received, or else what it had."""
    assert isinstance(state, PerStep) and state.made_by
    made_by, first = state.made_by, received.nodes[1:2] if state.nodes[0] is None else []
    state.made_by = lambda step: made_by(step) or [node for node in first if node is not None and not step]
    for step, node in enumerate(state.nodes):
        if node is None:
            following = received.nodes[step + 1] if step + 1 < len(state.nodes) else None
            state.nodes[step] = following if following is not None or not step else state.nodes[step - 1]


def describe(graph: StepGraph, cycle: Cycle, taken: set[Vertex]) -> LoopCell:
    """`taken` has the vertices of other cells, and gets those of this one."""
    tape, steps, chooser = graph.tape, graph.steps, Chooser(graph, cycle, taken)
    taken |= chooser.owned
    home = (chooser.home or [steps.loop.scope])[-1]
    owner, function = home.owner, home.bytecode.code.co_name.strip("<>")
    title = function if owner is None else type(owner).__name__
    columns = {each: each.source.column(steps) for each in chooser.candidates()}
    entries = {chooser.inside[vertex]: Operand(tuple(uses)) for vertex, uses in cycle.entries.items()}
    require(tape, [*columns.values(), *(entry.column(steps) for entry in entries.values())])

    output = chooser.inside[chooser.output]
    lead = output if output in entries else max(entries, key=lambda each: len(tape.ops[each.node].shape))
    shapes = {each: column.shapes(tape) for each, column in columns.items()}
    varying = [shapes[each][0] for each in columns if tape.ops[each.node].varies]
    batching = Batching.of(tape, lead.node, shapes[lead][0], len(steps), varying)
    shown = [each for each in columns if _is_steady(shapes[each], batching)]
    states = [each for each in dict.fromkeys([lead, *entries]) if each in shown]
    if not states:
        raise Unshowable(f"{title} carries {_mention(lead)} from step to step, but its shape keeps changing")
    if steps.loop.key not in steps.kinds.fed and _holds_sequence(tape, shapes[lead][0]):
        raise Unshowable(f"{title} updates {_mention(lead)} again and again for all steps at once")
    gaps = {each: columns[each].gaps() for each in shown}
    notes = [f"{_mention(each)} is not shown, since its shape changes" for each in columns if each not in shown]
    notes += [f"{_mention(each)} is 0 where it is not computed" for each in shown if gaps[each] and each not in states]
    complex_ones = [each for each in shown if tape.ops[each.node].dtype.is_complex]
    notes += [f"{_mention(each)} is complex, and its size is shown" for each in complex_ones]

    ledger = Ledger(chooser, batching, shown)
    memories = (ledger.memory(state, entries[state]) for state in sorted(states, key=list(entries).index))
    memory = None if complex_ones or any(map(any, gaps.values())) else next(filter(None, memories), None)
    signals = []
    for each in shown:
        require(tape, [column := columns.get(each) or each.source.column(steps)])
        axes = ledger.axes(each, column.shapes(tape)[0])
        signals.append(signal_of(tape, each.name, column, axes, each.is_gate, chooser.reads(each, shown), each.line))
    spec = CellSpec(
        "custom",
        title,
        signals=tuple(signals),
        states=tuple(state.name for state in states),
        output=(output if output in shown else states[0]).name,
        memory=memory,
    )
    return LoopCell(
        spec,
        owner,
        sources={each.name: each.source for each in shown},
        entries={state.name: entries[state] for state in states},
        notes=tuple(f"In {title}, {note}." for note in notes),
    )


def _mention(candidate: Candidate) -> str:
    return f"`{candidate.name}`" + (f" (line {candidate.line.number})" if candidate.line else "")


def _is_steady(shapes: list[tuple[int, ...]], batching: Batching) -> bool:
    """The batch may shrink, as sequences end."""
    axis = batching.axes(shapes[0]).batch
    return len({tuple(size for at, size in enumerate(shape) if at != axis) for shape in shapes}) == 1


def _holds_sequence(tape: Tape, state: tuple[int, ...]) -> bool:
    sequences = [x for x in tape.inputs if x.ndim == (3 if x.is_floating_point() else 2)]
    return len(state) > 2 and any(sorted(state[:2]) == sorted(x.shape[:2]) for x in sequences)
