"""PyTorch's own recurrent layers and cells on a tape, called once or again and again."""

import operator
from functools import partial
from itertools import accumulate, pairwise
from typing import Self

import torch
from torch import Tensor

from seqviz.nets.architecture import Direction
from seqviz.nets.scan import Signals
from seqviz.tracing import flow
from seqviz.tracing.calls import StandardCall, Sweep
from seqviz.tracing.frames import Place
from seqviz.tracing.ops import Address
from seqviz.tracing.passes import BatchPass, Handover, Placement, precise, stack_rows
from seqviz.tracing.recurrence import Recurrence
from seqviz.tracing.steps import LoopKinds
from seqviz.tracing.tape import Changes, Tape


def standard_layers(kinds: LoopKinds) -> list["StandardLayer"]:
    """Calls of one module make one layer while each goes on from the last, or while one loop feeds it step by step."""
    layers: list[StandardLayer] = []
    by_kind: dict[object, list[StandardLayer]] = {}
    tape = kinds.tape
    calls = [call for call in tape.calls if not _is_solving(kinds, tape.places[call.node])]
    results = {node for call in calls for node in call.nodes}
    for call in calls:
        same_module = by_kind.setdefault(_kind(call), [])
        earlier = same_module[-8:][::-1] if call.ways == 1 else []
        layer = next((each for each in earlier if each.is_continued_by(call, results)), None)
        if layer is None and (layer := next((each for each in earlier if each.is_looped_on_by(call)), None)):
            layer.afresh.add(call)
        if layer:
            layer.calls.append(call)
        else:
            layers.append(StandardLayer(tape, call))
            same_module.append(layers[-1])
    return layers


def _is_solving(kinds: LoopKinds, place: Place) -> bool:
    """Of a cell's calls on one and the same input, the last is the step."""
    return len(place) > 1 and kinds.is_inside_a_step(place) and place[-1][1] < len(place[-1][0].starts) - 1


def _kind(call: StandardCall) -> object:
    return call.owner if call.owner is not None else call.tensors[0].data_ptr()  # type: ignore[union-attr]


class StandardLayer(Recurrence):
    def __init__(self, tape: Tape, call: StandardCall) -> None:
        self.tape, self.calls, self.afresh = tape, [call], set[StandardCall]()
        self.owner, self.title, self.depth = call.owner, call.cell.name, call.depth
        self.kind = _kind(call) if call.ways == 1 else call

    def is_continued_by(self, call: StandardCall, results: set[int]) -> bool:
        """`results` are those of all standard calls."""
        last = self.calls[-1]
        source = flow.nearest(self.tape, self._state_nodes(call), results.__contains__, last.node)
        if source is None:  # it may have been handed on out of sight, through NumPy
            return all(map(torch.equal, call.initial, last.final))
        return source in last.nodes

    def is_looped_on_by(self, call: StandardCall) -> bool:
        """Whether `call` is the next step of the loop that has been calling this layer once in each iteration."""
        places = [self.tape.places[each.node] for each in (*self.calls[-2:], call)]
        level = _diverging(places[-2], places[-1])
        same_loop = level is not None and (len(places) == 2 or _diverging(places[0], places[1]) in (level, None))
        return same_loop and call.steps == self.calls[-1].steps == 1

    @property
    def steps(self) -> int:
        return sum(call.steps for call in self.calls)

    @property
    def batch(self) -> int:
        return max(call.batch for call in self.calls)

    def lengths(self) -> Tensor:
        return self._present(None).sum(1)

    def runs_backward(self) -> bool:
        inputs = [self.tape.parents[call.node][0] for call in self.calls[-2:]]
        if len(inputs) == 1:
            return flow.is_reversed(self.tape, inputs[0], self.steps)
        return flow.runs_backward(self.tape, *inputs)

    def first_states(self) -> list[int]:
        return self._state_nodes(self.calls[0])

    def results(self, step: int) -> list[int]:
        return list(self.calls[step].nodes)

    def extend(self, later: Self) -> None:
        self.calls += later.calls
        self.afresh |= {later.calls[0], *later.afresh}

    def add_edits(self, changes: Changes, where: Placement, addresses: list[Address]) -> None:
        names = [signal.name for signal in self.calls[0].cell.signals]
        layers = range(where.layer, where.layer + self.depth)
        if any(edit.signal in names and edit.layer in (None, *layers) for edit in where.edits):
            for call, start in zip(self.calls, self._starts(where), strict=True):
                changes.calls[addresses[call.node]] = partial(StandardCall.result, where=where._replace(start=start))

    def passes(self, where: Placement, row: int | None) -> list[BatchPass]:
        first, present = self.calls[0], self._present(row)
        initial = self._states([first], "initial", row)
        afresh = [call in self.afresh for call in self.calls[1:]]
        boundaries = list(accumulate(call.steps for call in self.calls[:-1]))
        left = self._states(self.calls[:-1], "final", row) if boundaries else []
        received = self._states(self.calls[1:], "initial", row) if boundaries else []
        passes = []
        for index, sweep in enumerate(self._sweeps(where, row)):
            depth, way = divmod(index, first.ways)
            direction: Direction = "backward" if way != where.backward else "forward"
            handovers = {
                name: Handover(boundaries, before[:, :, index], after[:, :, index], afresh)
                for name, before, after in zip(first.cell.states, left, received, strict=False)
            }
            passes.append(
                BatchPass(
                    where.layer + depth,
                    direction,
                    first.cell,
                    where.start,
                    sweep.signals,
                    present,
                    {name: values[:, 0, index] for name, values in zip(first.cell.states, initial, strict=True)},
                    handovers,
                    partial(self._gradients, index, row) if first.differentiable else None,
                    sweep.inputs,
                    sweep.weights,
                )
            )
        return passes

    def _sweeps(self, where: Placement, row: int | None) -> list[Sweep]:
        first, starts = self.calls[0], self._starts(where)
        if len(self.calls) > 1 and all(map(self._is_another_step, self.calls)):
            # Every step's state is known, so the steps can be computed side by side, as rows of one batch.
            x = self._picked(torch.stack([call.inputs for call in self.calls]).flatten(1, -2).transpose(0, 1), row)
            initial = [states.flatten(0, 1).transpose(0, 1) for states in self._states(self.calls, "initial", row)]
            steps = torch.tensor(starts).repeat(len(x))
            sweeps, _ = first.sweeps(x.flatten(0, 1)[:, None], initial, torch.ones_like(steps), steps, where)

            def unfolded(values: Tensor) -> Tensor:
                return values[:, 0].unflatten(0, x.shape[:2])

            return [Sweep(w, unfolded(read), {k: unfolded(v) for k, v in seen.items()}) for w, read, seen in sweeps]
        stretches = []
        for call, start in zip(self.calls, starts, strict=True):
            x, lengths = (self._picked(values, row, call) for values in (call.sequences(), call.lengths()))
            states = [self._picked(each.transpose(0, 1), row, call) for each in call.by_sweep(call.initial)]
            initial = [each.transpose(0, 1) for each in states]
            stretches.append(
                call.computed or call.sweeps(x, initial, lengths, torch.full_like(lengths, start), where)[0]
            )
        join = partial(stack_rows, batch=self.batch if row is None else 1)
        return [
            Sweep(
                parts[0].weights,
                join([part.inputs for part in parts]),
                {name: join([part.signals[name] for part in parts]) for name in _shared_names(parts)},
            )
            for parts in zip(*stretches, strict=True)
        ]

    def _is_another_step(self, call: StandardCall) -> bool:
        first = self.calls[0]
        same_weights = all(map(operator.is_, call.tensors, first.tensors))
        return same_weights and call.steps == 1 and call.inputs.shape == first.inputs.shape and call.order is None

    def _gradients(self, index: int, row: int | None, scalar: Tensor) -> Signals:
        names, batch = self.calls[0].cell.states, self.batch if row is None else 1
        live = [values for name in names for call in self.calls for values in call.live[index, name]]
        slopes = iter(torch.autograd.grad(scalar, live, retain_graph=True, materialize_grads=True))

        def of_call(call: StandardCall) -> Tensor:
            return self._picked(torch.stack([next(slopes) for _ in range(call.steps)], 1), row, call)

        return {name: stack_rows(list(map(of_call, self.calls)), batch) for name in names}

    def _states(self, calls: list[StandardCall], which: str, row: int | None) -> list[Tensor]:
        """For each of the cell's states, the `which` ones of `calls`: (batch, calls, sweeps, width)."""
        by_state = list(zip(*(getattr(call, which) for call in calls), strict=True))
        batch = self.batch
        if all(call.order is None and call.batch == batch for call in calls):
            stacks = [torch.stack(states).reshape(len(calls), -1, *states[0].shape[-2:]) for states in by_state]
            return [precise(self._picked(stack.permute(2, 0, 1, 3), row)) for stack in stacks]

        def of_call(call: StandardCall, state: Tensor) -> Tensor:
            return precise(self._picked(call.by_sweep([state])[0].transpose(0, 1), row, call))[:, None]

        return [stack_rows(list(map(of_call, calls, states)), batch if row is None else 1) for states in by_state]

    def _present(self, row: int | None) -> Tensor:
        batch = self.batch
        if all(call.sizes is None and call.batch == batch for call in self.calls):
            return torch.ones(batch if row is None else 1, self.steps, dtype=torch.bool)
        flags = [self._picked(torch.arange(call.steps) < call.lengths()[:, None], row, call) for call in self.calls]
        return stack_rows(flags, batch if row is None else 1)

    def _starts(self, where: Placement) -> list[int]:
        """Each call's first step among the trace's."""
        bounds = [0, *accumulate(call.steps for call in self.calls)]
        return [min(where.step(low, bounds[-1]), where.step(high - 1, bounds[-1])) for low, high in pairwise(bounds)]

    def _state_nodes(self, call: StandardCall) -> list[int]:
        first = 1 + (call.sizes is not None)
        return self.tape.parents[call.node][first : first + len(call.initial)]

    @staticmethod
    def _picked(values: Tensor, row: int | None, call: StandardCall | None = None) -> Tensor:
        """The rows in the caller's order, or just one. A row that `call` no longer has is zeros."""
        values = values if call is None or call.order is None else values[call.order.to(values.device)]
        if row is None:
            return values
        return values[row : row + 1] if row < len(values) else torch.zeros_like(values[:1])


def _shared_names(parts: tuple[Sweep, ...]) -> list[str]:
    return [name for name in parts[0].signals if all(name in part.signals for part in parts)]


def _diverging(one: Place, other: Place) -> int | None:
    """The level of the loop in which two places are different iterations."""
    for level, ((loop, number), (other_loop, other_number)) in enumerate(zip(one, other, strict=False)):
        if loop is not other_loop:
            break
        if number != other_number:
            return level
    return None
