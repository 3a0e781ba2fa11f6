"""A recurrence that somebody wrote out, as a layer. Its signals are the module's own tensors."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor, nn

from seqviz.nets.anatomy import CellSpec, Signal, SourceLine
from seqviz.nets.scan import Signals
from seqviz.tracing import flow
from seqviz.tracing.columns import Axes, Batching, Column, Lookup, PerStep, Shape
from seqviz.tracing.operations import ANY
from seqviz.tracing.ops import Address
from seqviz.tracing.passes import BatchPass, Handover, Placement, clamped, precise, stack_rows
from seqviz.tracing.recurrence import Recurrence
from seqviz.tracing.tape import Changes, Tape


def signal_of(
    tape: Tape, name: str, column: Column, axes: Axes, is_gate: bool, reads: tuple[str, ...], line: SourceLine | None
) -> Signal:
    """A gate's range is what its arithmetic allows; or 0 to 1, if that is all it takes and nothing else is known."""
    bounds = tape.ops[column.needs()[-1]].range
    if is_gate and bounds == ANY:
        values = column.rows(tape.values.__getitem__, axes, None)
        bounds = (0, 1) if 0 <= values.min() <= values.max() <= 1 else ANY
    names = ("units", "columns") if len(axes.shape) == 2 else ("units", "rows", "columns")[: len(axes.shape)]
    names += tuple(f"axis {axis}" for axis in range(len(names), len(axes.shape)))
    declared = (float(bounds[0]), float(bounds[1])) if is_gate and bounds != (0, 1) else None
    return Signal(name, name, "gate" if is_gate else "state", axes=names, bounds=declared, reads=reads, line=line)


@dataclass
class Stretch:
    """The steps of one run of a loop."""

    tape: Tape
    steps: int
    columns: dict[str, Column]
    received: dict[str, PerStep]
    lead: str  # the state that shows how the batch is held

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        """With the whole batch."""
        return {name: column.shapes(self.tape)[0] for name, column in self.columns.items()}

    def batching(self, steps: int) -> Batching:
        varying = [shape for name, shape in self.shapes.items() if self.tape.ops[self.columns[name].needs()[-1]].varies]
        return Batching.of(self.tape, self.columns[self.lead].needs()[-1], self.shapes[self.lead], steps, varying)


class HandwrittenLayer(Recurrence):
    def __init__(self, spec: CellSpec, owner: nn.Module | None, stretch: Stretch) -> None:
        self.tape, self.spec, self.stretches = stretch.tape, spec, [stretch]
        self.owner, self.title = owner, spec.title
        self.kind = owner, spec.signals

    @cached_property
    def batching(self) -> Batching:
        return self.stretches[0].batching(self.steps)

    @cached_property
    def axes(self) -> dict[str, Axes]:
        first = self.stretches[0]
        ops = {name: self.tape.ops[column.needs()[-1]] for name, column in first.columns.items()}
        return {name: self.batching.axes_of(ops[name], shape) for name, shape in first.shapes.items()}

    @property
    def steps(self) -> int:
        return sum(stretch.steps for stretch in self.stretches)

    @property
    def batch(self) -> int:
        return self.batching.size

    def lengths(self) -> Tensor:
        return self._present.sum(1)

    def runs_backward(self) -> bool:
        lead = self.stretches[0].columns[self.spec.states[0]]
        if not isinstance(lead, PerStep):
            return flow.is_reversed(self.tape, lead.node, self.steps)
        return len(nodes := lead.needs()) > 1 and flow.runs_backward(self.tape, *nodes[-2:])

    def skipped(self) -> int:
        nodes = self.stretches[-1].columns[self.spec.states[0]].needs()
        return max(flow.length_read(self.tape, *nodes[-2:]) - self.steps, 0) if len(nodes) > 1 else 0

    def first_states(self) -> list[int]:
        return [node for column in self.stretches[0].received.values() for node in column.nodes[:1] if node is not None]

    def results(self, step: int) -> list[int]:
        return [self.stretches[step].columns[name].needs()[step] for name in self.spec.states]

    def extend(self, later: Self) -> None:
        self.stretches += later.stretches

    def add_edits(self, changes: Changes, where: Placement, addresses: list[Address]) -> None:
        steps = iter(self._trace_steps(where))
        for stretch in self.stretches:
            own = [next(steps) for _ in range(stretch.steps)]
            for name, column in stretch.columns.items():
                if edits := where.edits_of(name):
                    column.add_edits(changes, addresses, self.axes[name], edits, own)

    def passes(self, where: Placement, row: int | None) -> list[BatchPass]:
        signals = {name: self._rows(name, self.tape.values.__getitem__, row) for name in self.axes}
        for name, column in self.stretches[0].columns.items():
            if isinstance(column, PerStep) and column.read_by and (edits := where.edits_of(name)):
                steps = torch.tensor(self._trace_steps(where)).repeat(len(signals[name]))  # edited as it was read
                signals[name] = clamped(edits, name, signals[name].flatten(0, 1), steps).view_as(signals[name])
        initial, handovers = {}, dict[str, Handover]()
        for name in self.spec.states:
            initial[name], handover = self._handover(name, signals[name], row)
            handovers |= {name: handover} if handover else {}
        present = self._present if row is None else self._present[row : row + 1]
        differentiate = partial(self._gradients, row) if self.tape.grad else None
        place = where.layer, where.direction, self.spec, where.start
        return [BatchPass(*place, signals, present, initial, handovers, differentiate)]

    def _trace_steps(self, where: Placement) -> list[int]:
        steps = self.steps
        return [where.step(read, steps) for read in range(steps)]

    def _rows(self, name: str, lookup: Lookup, row: int | None) -> Tensor:
        axes, batch = self.axes[name], self.batch if row is None else 1
        with torch.no_grad():
            parts = [stretch.columns[name].rows(lookup, axes, row) for stretch in self.stretches]
        values = precise(stack_rows(parts, 1 if axes.batch is None else batch))
        return values if len(values) == batch else values.expand(batch, *values.shape[1:])

    def _handover(self, name: str, state: Tensor, row: int | None) -> tuple[Tensor, Handover | None]:
        """The initial state, and the steps that did not receive just what the one before had left."""
        values, axes = self.tape.values, self.axes[name]
        if name not in self.stretches[0].received:
            return torch.zeros_like(state[:, 0]), None
        left, received = (
            [node for stretch in self.stretches for node in getattr(stretch, kind)[name].nodes]
            for kind in ("columns", "received")
        )
        shape = self.stretches[0].shapes[name]

        def as_row(node: int | None) -> Tensor:
            if node is None:
                return torch.zeros_like(state[:, :1])
            value = _shaped(values[node].detach(), shape, axes)
            rows = precise(PerStep([node]).rows(lambda _: value, axes, row)) if value.numel() else state[:0, :1]
            return stack_rows([rows], len(state))

        steps = [
            step
            for step, (before, node) in enumerate(zip(left, received[1:], strict=False), 1)
            if node is not None and before is not None and node != before and not values[node].equal(values[before])
        ]
        if not steps:
            return as_row(received[0])[:, 0], None
        made = set(left)
        since = min(node for node in made if node is not None)
        afresh = [flow.nearest(self.tape, [received[step]], made.__contains__, since) is None for step in steps]
        arrived = torch.cat([as_row(received[step]) for step in steps], 1)
        return as_row(received[0])[:, 0], Handover(steps, state[:, [step - 1 for step in steps]], arrived, afresh)

    @cached_property
    def _present(self) -> Tensor:
        """(batch, steps). A loop may drop the last rows, whose sequences have ended."""
        axes, rows = self.axes[self.spec.states[0]], []
        for stretch in self.stretches:
            column = stretch.columns[self.spec.states[0]]
            if isinstance(column, PerStep) and axes.batch is not None and len(column.shapes(self.tape)) > 1:
                shapes = [None if node is None else self.tape.values[node].shape for node in column.nodes]
                rows += [shape[axes.batch] // axes.heads if shape else self.batch for shape in shapes]
            else:
                rows += [self.batch] * stretch.steps
        return torch.arange(self.batch)[:, None] < torch.tensor(rows)

    def _gradients(self, row: int | None, scalar: Tensor) -> Signals:
        tape = self.tape
        columns = [stretch.columns[name] for stretch in self.stretches for name in self.spec.states]
        nodes = list({node for column in columns for node in column.needs()} & tape.values.edges.keys())
        edges = [tape.values.edges[node] for node in nodes]
        slopes = torch.autograd.grad(scalar, edges, retain_graph=True, allow_unused=True) if edges else ()
        known = {node: slope for node, slope in zip(nodes, slopes, strict=True) if slope is not None}

        def lookup(node: int) -> Tensor:
            return known[node] if node in known else torch.zeros_like(tape.values[node])

        return {name: self._rows(name, lookup, row) for name in self.spec.states}


def _shaped(value: Tensor, shape: Shape, axes: Axes) -> Tensor:
    """A received state in the shape of the state: it may have been reshaped, or be one row for all."""
    if value.numel() == math.prod(shape):
        return value if value.shape == shape else value.reshape(shape)
    fewer_rows = value.ndim == len(shape) and axes.batch is not None and value.shape[axes.batch] > 1
    return value if fewer_rows else value.expand(shape)
