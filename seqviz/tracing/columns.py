"""Where on a tape a signal's values are, step by step, and how they are laid out in the author's tensors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from seqviz.tracing import flow
from seqviz.tracing.edits import Clamp
from seqviz.tracing.operations import Kind
from seqviz.tracing.ops import Address, Op
from seqviz.tracing.passes import clamped, stack_rows
from seqviz.tracing.tape import Change, Changes, Tape

Shape = tuple[int, ...]
Lookup = Callable[[int], Tensor]
"""Gives a node's value, or its gradient."""


@dataclass(frozen=True)
class Axes:
    """How one step of a signal is read as (rows, *shape)."""

    batch: int | None  # the axis; None if all rows share the values
    shape: Shape
    heads: int = 1  # how many entries of the batch's axis each row has

    def rows(self, steps: Tensor, row: int | None = None) -> Tensor:
        """(rows, steps, *shape) from the author's tensors, stacked."""
        if self.batch is not None:
            steps = self.narrowed(steps, row, self.batch + 1).movedim(self.batch + 1, 1)
        return steps.reshape(len(steps), -1, *self.shape).transpose(0, 1)

    def narrowed(self, values: Tensor, row: int | None, axis: int) -> Tensor:
        """Just that row. It is empty if a loop has dropped it from the batch."""
        if row is None or (row == 0 and values.shape[axis] == self.heads):
            return values
        first = min(row * self.heads, values.shape[axis])
        return values.narrow(axis, first, min(self.heads, values.shape[axis] - first))

    def clamp(self, edits: Sequence[Clamp], steps: Sequence[int], stacked: Tensor) -> Tensor:
        """The author's tensors of those steps of the trace, stacked, under `edits` of one signal."""
        moved = stacked if self.batch is None else stacked.movedim(self.batch + 1, 1)
        values = moved.reshape(-1, *self.shape)
        step_of_row = torch.tensor(steps).repeat_interleave(len(values) // len(steps))
        edited = clamped(edits, edits[0].signal, values, step_of_row).reshape(moved.shape)
        return edited if self.batch is None else edited.movedim(1, self.batch + 1)

    def clamp_step(self, edits: Sequence[Clamp], step: int, values: Tensor) -> Tensor:
        return self.clamp(edits, [step], values[None])[0]


@dataclass(frozen=True)
class Batching:
    """How a cell's state holds its batch."""

    axis: int | None
    size: int
    state: Shape

    @classmethod
    def of(cls, tape: Tape, node: int, state: Shape, steps: int, others: Sequence[Shape] = ()) -> "Batching":
        """Judged by the input: its batch is the first axis that is not its steps. `others` are the cell's signals."""
        sequences = [list(x.shape) for x in tape.inputs if steps in x.shape and x.ndim <= 8]
        sizes = []
        for shape in sequences:
            shape.remove(steps)
            sizes += shape[:1]
        has_batch = any(len(shape) > 1 for shape in sequences)
        if not has_batch and any(len(shape) == 1 for shape in others) and len(state) > 1 and state[0] != 1:
            return cls(None, 1, state)  # a matrix state, made from vectors
        if len(state) == 2 and state[0] == state[1] and state[0] in sizes and _is_in_columns(tape, node):
            return cls(1, state[1], state)
        for size in sizes:
            if len(state) > 1 and size in (state if has_batch and state[0] > 1 else state[:-1]):
                return cls(state.index(size), size, state)
        if len(state) > 2 and has_batch and state[0] % sizes[0] == 0:  # heads, folded into the batch
            return cls(0, sizes[0], state)
        if len(state) == 1 or (sequences and not has_batch and not sizes):
            return cls(None, 1, state)
        axis = next((axis for axis, size in enumerate(state[:-2]) if size > 1), max(len(state) - 2, 0))
        return cls(axis, state[axis], state) if state else cls(None, 1, state)

    def axes_of(self, op: Op, shape: Shape) -> Axes:
        is_constant = op.kind is Kind.LEAF and op.shape == shape and len(shape) < len(self.state)
        return self.axes(shape, shared=is_constant or not op.varies)

    def axes(self, shape: Shape, shared: bool = False) -> Axes:
        """For a signal of that shape. A `shared` one does not depend on the input."""
        axis, heads = None, 1
        if self.axis is not None and not shared:
            entries = self.state[self.axis]
            if len(shape) == len(self.state) and shape[self.axis] in (entries, self.size):
                axis = self.axis
            else:
                axis = next((at for at, size in enumerate(shape) if size in (entries, self.size)), None)
            heads = 1 if axis is None else shape[axis] // self.size
        sizes = [size for at, size in enumerate(shape) if at != axis]
        state = [size for at, size in enumerate(self.state) if at != self.axis]
        if len(sizes) == len(state):  # an axis of length 1 stays where it lines the signal up with a matrix state
            sizes = [size for size, beside in zip(sizes, state, strict=True) if size > 1 or beside > 1]
        else:
            sizes = [size for size in sizes if size > 1]
        sizes = [heads] * (heads > 1) + sizes
        while len(sizes) > 1 and sizes[-1] == 1:
            sizes.pop()
        return Axes(axis, tuple(sizes) or (1,), heads)


def _is_in_columns(tape: Tape, node: int) -> bool:
    """Whether it was made as `W @ h`, in which each example is a column."""
    product = flow.nearest(tape, [node], lambda each: tape.ops[each].kind is Kind.PRODUCT)
    if product is None or tape.ops[product].name not in ("matmul", "mm"):
        return False
    return [tape.ops[parent].varies for parent in tape.parents[product]] == [False, True]


@dataclass
class PerStep:
    """A node for each step, or None where the loop computed none."""

    nodes: list[int | None]
    made_by: Callable[[int], list[int]] | None = None  # a step's nodes to edit
    read_by: Callable[[int], list[tuple[int, int]]] | None = None  # or else the operands to edit, by node and index

    def needs(self) -> list[int]:
        return [node for node in self.nodes if node is not None]

    def shapes(self, tape: Tape) -> list[Shape]:
        """The largest first."""
        return sorted(map(tuple, {tape.values[node].shape for node in self.needs()}), key=math.prod, reverse=True)

    def gaps(self) -> list[int]:
        return [step for step, node in enumerate(self.nodes) if node is None]

    def at(self, step: int, lookup: Lookup) -> Tensor | None:
        node = self.nodes[step]
        return None if node is None else lookup(node)

    def rows(self, lookup: Lookup, axes: Axes, row: int | None) -> Tensor:
        """(rows, steps, *shape), with zeros for what is missing."""
        blank = torch.zeros_like(lookup(self.needs()[-1]))
        values = [blank if node is None else lookup(node) for node in self.nodes]
        shapes = {each.shape for each in values}
        if axes.batch is not None and row is not None and any(shape[axes.batch] > 1 or row for shape in shapes):
            values = [axes.narrowed(each, row, axes.batch) for each in values]
        if len(shapes) == 1 or all(each.shape == values[0].shape for each in values):
            return axes.rows(torch.stack(values))
        steps = [axes.rows(each[None]) if each.numel() else each.new_zeros(0, 1, *axes.shape) for each in values]
        return stack_rows(steps, max(map(len, steps)))

    def add_edits(
        self, changes: Changes, addresses: list[Address], axes: Axes, edits: list[Clamp], steps: list[int]
    ) -> None:
        chosen = {step for edit in edits for step in (steps if edit.steps is None else np.ravel(edit.steps).tolist())}
        for read, step in enumerate(steps):
            if step in chosen:
                self._add_edit(changes, addresses, read, partial(axes.clamp_step, edits, step))

    def _add_edit(self, changes: Changes, addresses: list[Address], read: int, clamp: Change) -> None:
        for node in self.made_by(read) if self.made_by else []:
            changes.results.setdefault(addresses[node], []).append(clamp)
        for node, index in self.read_by(read) if self.read_by else []:
            changes.operands.setdefault(addresses[node], []).append((index, clamp))


@dataclass
class ImpliedKeep(PerStep):
    """A number in the code that a state is kept by. Its edit adds the difference, times the old state, to the new."""

    keep: Tensor = field(kw_only=True)

    def _add_edit(self, changes: Changes, addresses: list[Address], read: int, clamp: Change) -> None:
        assert self.made_by and self.read_by
        old: list[Tensor] = []

        def note(received: Tensor) -> Tensor:
            old[:] = [received.clone()]
            return received

        def correct(new: Tensor) -> Tensor:
            return new + (clamp(self.keep) - self.keep) * old[0].expand_as(new) if old else new

        for (user, index), node in zip(self.read_by(read)[:1], self.made_by(read)[-1:], strict=False):
            changes.operands.setdefault(addresses[user], []).append((index, note))
            changes.results.setdefault(addresses[node], []).insert(0, correct)


@dataclass
class AllSteps:
    """One node that has every step."""

    node: int
    axis: int
    indexes: list[int]  # along that axis, of each step that is read
    is_temporary: bool = False  # the run made it, so a trace may have it without a copy

    def needs(self) -> list[int]:
        return [self.node]

    def shapes(self, tape: Tape) -> list[Shape]:
        return [tuple(tape.values[self.node].select(self.axis, 0).shape)]

    def gaps(self) -> list[int]:
        return []

    def at(self, step: int, lookup: Lookup) -> Tensor | None:
        return lookup(self.node).select(self.axis, self.indexes[step])

    def rows(self, lookup: Lookup, axes: Axes, row: int | None) -> Tensor:
        whole = lookup(self.node)
        rows = axes.rows(whole.movedim(self.axis, 0), row)
        is_all = rows.numel() == whole.numel() and self.indexes == list(range(rows.shape[1]))
        return rows if is_all and self.is_temporary else rows[:, self.indexes]

    def add_edits(
        self, changes: Changes, addresses: list[Address], axes: Axes, edits: list[Clamp], steps: list[int]
    ) -> None:
        def change(values: Tensor) -> Tensor:
            edited = values.clone()
            by_step = edited.movedim(self.axis, 0)
            by_step[self.indexes] = axes.clamp(edits, steps, by_step[self.indexes])
            return edited

        changes.results.setdefault(addresses[self.node], []).append(change)


Column = PerStep | AllSteps
