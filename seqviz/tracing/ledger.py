"""Naming the keep and the write of a hand-written state among its cell's signals."""

from typing import NamedTuple

import torch
from torch import Tensor

from seqviz.nets.anatomy import Memory, Share, spread
from seqviz.tracing.columns import Axes, Batching
from seqviz.tracing.labels import line_of
from seqviz.tracing.operations import Kind
from seqviz.tracing.signals import Candidate, Chooser
from seqviz.tracing.sources import Computed, Implied, Operand
from seqviz.tracing.update import Update, alike, factors_of


class _Split(NamedTuple):
    """A state of one step as keep × old + write, each (rows, *shape)."""

    step: int
    keep: Tensor
    write: Tensor
    factors: dict[int, Tensor]
    path: set[int]


class Ledger:
    """A keep that is not yet one of the `shown` signals is added to them."""

    def __init__(self, chooser: Chooser, batching: Batching, shown: list[Candidate]) -> None:
        self.chooser, self.batching, self.shown = chooser, batching, shown
        self.tape, self.steps = chooser.tape, chooser.graph.steps

    def axes(self, candidate: Candidate, shape: tuple[int, ...]) -> Axes:
        return self.batching.axes_of(self.tape.ops[candidate.node], shape)

    def memory(self, state: Candidate, entry: Operand) -> Memory | None:
        splits = [split for step in self.steps.studied[:3] if step and (split := self._split(state, entry, step))]
        if not splits:
            return None
        step, _, write, factors, _ = splits[0]
        signals = self._values([each for each in self.shown if each is not state], step)
        match = self._named_keep(splits[0], signals) or self._constant_keep(splits, state, entry)
        if match is None:
            return None
        keeper, inverted, values = match
        gates = {each.name: signals[each] for each in signals if each.is_gate} | {keeper.name: values}
        contents = {each.name: signals[each] for each in sorted(signals, key=lambda each: each.is_gate)}
        memory = Memory(state.name, Share(keeper.name, inverted), *factors_of(write, gates, contents, write) or ())
        is_masked = any(self.tape.ops[node].reads_data and not self.tape.ops[node].learned for node in factors)
        if is_masked and self.chooser.is_learned and keeper in self.shown and not self._holds_throughout(memory):
            return None
        keeper.is_gate = True
        if keeper not in self.shown:
            self.shown.insert(self.shown.index(state), keeper)
            if isinstance(keeper.source, Computed):
                self.chooser.inside[keeper.source.vertices[0]] = keeper
        return memory

    def _split(self, state: Candidate, entry: Operand, step: int) -> _Split | None:
        assert isinstance(state.source, Computed)
        tape, steps, chooser = self.tape, self.steps, self.chooser
        new, old = state.source.column(steps).nodes[step], entry.column(steps).nodes[step]
        if new is None or old is None:
            return None
        received = {tape.parents[node][index] for vertex, index in entry.uses for node in steps.nodes(vertex, step)[:1]}
        fixed = [vertex for vertex, each in chooser.inside.items() if each.is_gate or vertex in chooser.cycle.entries]
        update = Update(
            chooser.graph,
            new,
            old={node for node in received if self._same(node, old)},
            fixed={node for vertex in fixed for node in steps.nodes(vertex, step)[-1:]},
        )
        parts = update.keep_and_write(tape.values[old].detach())
        if parts is None:
            return None
        return _Split(step, self._rows(state, parts[0]), self._rows(state, parts[1]), update.factors, update.path)

    def _named_keep(self, split: _Split, signals: dict[Candidate, Tensor]) -> tuple[Candidate, bool, Tensor] | None:
        """A signal if one fits, and the last computed of those; or else a constant; or else a factor with no name."""
        unnamed = {}
        for node, value in split.factors.items():
            if (vertex := self.steps.vertex(node)) and vertex not in self.chooser.inside and value.is_floating_point():
                factor = Candidate(node, Computed((vertex,)), True, "keep", line_of(vertex.op))
                unnamed[factor] = self._rows(factor, value)
        for choices in (dict(reversed(signals.items())), self._values(self.chooser.spare, split.step), unnamed):
            for inverted in (False, True):
                for candidate, values in choices.items():
                    if alike(1 - values if inverted else values, split.keep, split.write):
                        return candidate, inverted, values
        return None

    def _constant_keep(
        self, splits: list[_Split], state: Candidate, entry: Operand
    ) -> tuple[Candidate, bool, Tensor] | None:
        """A plain number, as in `0.9 * h + x`. A state that keeps all of itself has no gate to show."""
        assert isinstance(state.source, Computed)
        keep = splits[0].keep.double().mean().round(decimals=6).to(splits[0].keep).reshape(1, 1)
        is_constant = all(alike(keep, split.keep, split.write) for split in splits)
        is_constant = is_constant and all(map(self._has_fixed_number, splits[0].path))
        if not (is_constant and 0 < keep < 1) or any(self.tape.ops[node].varies for node in splits[0].factors):
            return None
        source = Implied(keep.reshape(()), state.source, entry)
        return Candidate(source.column(self.steps).needs()[0], source, True, "keep", state.line), False, keep

    def _has_fixed_number(self, node: int) -> bool:
        """Whether the plain number that its operation takes, if any, is the same at every step."""
        vertex, arguments = self.steps.vertex(node), self.tape.arguments
        if vertex is None or vertex.op.kind is not Kind.ARITHMETIC or node not in arguments:
            return True
        runs = [arguments[each][0] for each in self.steps.column((vertex,)) if each in arguments]
        return len({arg for args in runs for arg in args if isinstance(arg, int | float)}) <= 1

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

    def _holds_throughout(self, memory: Memory) -> bool:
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
