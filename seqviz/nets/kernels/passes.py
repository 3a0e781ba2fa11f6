"""The forward and backward passes of one layer, compiled for one cell and one size.

A batch is dealt into parts, which threads take one at a time. Within a part the sequences are sorted longest first,
so at each step the ones still going are the first few and padding costs nothing. What the backward pass needs is kept
on a tape, a row for each step of each sequence, in the order they were read.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from seqviz.nets.kernels.arithmetic import Matrix, evaluate, flushed, product
from seqviz.nets.kernels.machine import Code, Compiled, Int, Pointer, Processor, Variable
from seqviz.nets.kernels.symbolic import Equations, Node

COMMON = ("ticket", "parts", "rows", "batch", "steps", "order", "lengths", "mask", "tape", "tape_rows", "scratch")
FORWARD = (*COMMON, "x", "states", "W", "U", "bx", "bh", "output")
BACKWARD = (*COMMON, "d_output", "W", "U", "d_x", "d_states", "d_weights")
"""Arguments, in order. `order` and `lengths` are (parts, rows), with length 0 where a part has fewer rows."""

BLOCK = 96  # tape rows whose weight gradients are summed in one product


@dataclass(frozen=True)
class Shape:
    """`inputs` and `units` are whole numbers of vectors."""

    equations: Equations
    inputs: int
    units: int
    processor: Processor

    @property
    def gates(self) -> int:
        return self.equations.blocks * self.units

    @property
    def stride(self) -> int:
        """Of a row of gates: a little longer than it, so that rows do not compete for the same cache lines."""
        return self.gates + self.processor.lanes

    @property
    def tape_width(self) -> int:
        return self.inputs + (1 + len(self.equations.saved)) * self.units + self.processor.lanes

    @property
    def weights(self) -> int:
        """W, U and both biases."""
        return self.gates * (self.inputs + self.units + 2)

    def scratch(self, rows: Any) -> Any:
        """Floats for one part."""
        carried = (1 + len(self.equations.after)) * self.units + self.inputs
        return rows * (2 * self.stride + carried) + 2 * BLOCK * self.stride


class _Part:
    """What both passes know of the part of the batch that they are working on."""

    def __init__(self, code: Code, shape: Shape, given: dict[str, Int], index: Int) -> None:
        self.code, self.shape, self.given, self.first = code, shape, given, index * given["rows"]
        self.inputs = Matrix(given["tape"].floats() + index * given["tape_rows"] * shape.tape_width, shape.tape_width)
        self.hidden = self.inputs._replace(at=self.inputs.at + shape.inputs)  # as U saw it, after dropout
        self._free = given["scratch"].floats() + index * shape.scratch(given["rows"])
        self.states = {name: self.scratch(given["rows"], shape.units) for name in shape.equations.after}

    def scratch(self, rows: Int, width: int) -> Matrix:
        found, self._free = Matrix(self._free, width), self._free + rows * width
        return found

    def length(self, row: Int | int) -> Int:
        return self.given["lengths"].int_at(self.first + row)

    def going(self, step: Int) -> Int:
        count = Variable(self.code, 0)
        with self.code.for_(self.given["rows"]) as row:
            count.set(count.get() + (step < self.length(row)))
        found: Int = count.get()
        return found

    def of(self, name: str, row: Int, width: int, step: Int | None = None, plane: int = 0) -> Pointer:
        """A row's place in an argument of shape (planes, batch, width) or (batch, steps, width)."""
        example = self.given["order"].int_at(self.first + row) + self.given["batch"] * plane
        return self.given[name].floats() + (example if step is None else example * self.given["steps"] + step) * width

    def saved(self, row: Int) -> dict[Node, Pointer]:
        at, units = self.hidden.row(row), self.shape.units
        return {node: at + (1 + index) * units for index, node in enumerate(self.shape.equations.saved)}

    def fill(self, target: Pointer, source: Pointer | None, count: Int | int) -> None:
        with self.code.for_(count, self.code.lanes) as at:
            target[at] = source[at] if source else self.code.constant(0)

    def clear_padding(self, name: str, row: Int, width: int) -> None:
        self.fill(self.of(name, row, width, self.length(row)), None, (self.given["steps"] - self.length(row)) * width)


@contextmanager
def _each_part(code: Code, shape: Shape, names: tuple[str, ...]) -> Iterator[tuple[_Part, Int]]:
    given = {name: code.arguments.int_at(index) for index, name in enumerate(names) if index}
    ticket = Variable(code, code.take_ticket())
    with code.while_(lambda: ticket.get() < given["parts"]):
        yield _Part(code, shape, given, ticket.get()), ticket.get()
        ticket.set(code.take_ticket())


def forward(shape: Shape) -> Compiled:
    """W and U come transposed, with rows of `shape.stride`. A tape of only `rows` rows is written over at each step."""
    code, equations, inputs, units = Code(shape.processor), shape.equations, shape.inputs, shape.units
    with _each_part(code, shape, FORWARD) as (part, _):
        given = part.given
        gates = {kind: part.scratch(given["rows"], shape.stride) for kind in ("wx", "uh")}
        with code.for_(part.going(code.int(0))) as row:
            part.clear_padding("output", row, units)
            for plane, (_, state) in enumerate(part.states.items()):
                part.fill(state.row(row), part.of("states", row, units, plane=plane), units)

        written, keeping = Variable(code, 0), given["rows"] < given["tape_rows"]
        with code.for_(part.length(0)) as step:
            going, top = part.going(step), written.get()
            with code.for_(going) as row:
                part.fill(part.inputs.row(top + row), part.of("x", row, inputs, step), inputs)
                h, mask, masked = (
                    part.states["hidden"].row(row),
                    part.of("mask", row, units),
                    part.hidden.row(top + row),
                )
                with code.for_(units, code.lanes) as at:
                    masked[at] = code.builder.fmul(h[at], mask[at])
            for kind, source, weight, bias, width in (
                ("wx", part.inputs, "W", "bx", inputs),
                ("uh", part.hidden, "U", "bh", units),
            ):
                matrix, plus = Matrix(given[weight].floats(), shape.stride), Matrix(given[bias].floats(), 0)
                product(code, gates[kind], source.from_row(top), matrix, plus, (going, width, shape.gates))
            with code.for_(going) as row:
                leaves = {
                    (kind, n): gates[kind].row(row) + n * units for kind in gates for n in range(equations.blocks)
                }
                states = {name: state.row(row) for name, state in part.states.items()}
                output, saved = part.of("output", row, units, step), part.saved(top + row)
                with code.for_(units, code.lanes) as at:
                    known: dict[Node, Any] = {leaf: place[at] for leaf, place in leaves.items()}
                    known |= {("state", name): place[at] for name, place in states.items()}
                    for name, place in states.items():
                        place[at] = evaluate(code, equations.after[name], known)
                    for node, place in saved.items():
                        place[at] = known[node]
                    output[at] = known[equations.after["hidden"]]
            written.set(top + going * keeping)
    return code.compile()


def backward(shape: Shape, with_inputs: bool) -> Compiled:
    """W and U come as PyTorch holds them. Each part sums its own `d_weights`: W, U, bx and bh, one after another."""
    code, equations, inputs, units = Code(shape.processor), shape.equations, shape.inputs, shape.units
    of_gates = {kind: [equations.gradients[kind, n] for n in range(equations.blocks)] for kind in ("wx", "uh")}
    with _each_part(code, shape, BACKWARD) as (part, index):
        given, room = part.given, part.given["rows"] + BLOCK
        pending = {"wx": part.scratch(room, shape.stride)}  # gradients of the gates, filled from the bottom up
        pending["uh"] = pending["wx"] if of_gates["wx"] == of_gates["uh"] else part.scratch(room, shape.stride)
        d_hidden, d_inputs = part.scratch(given["rows"], units), part.scratch(given["rows"], inputs)
        d_weights = given["d_weights"].floats() + index * shape.weights
        part.fill(d_weights, None, shape.weights)
        written, everyone = Variable(code, 0), part.going(code.int(0))
        with code.for_(everyone) as row:
            written.set(written.get() + part.length(row))
            for state in part.states.values():
                part.fill(state.row(row), None, units)
            if with_inputs:
                part.clear_padding("d_x", row, inputs)

        waiting = Variable(code, 0)
        with code.for_(part.length(0)) as back:
            step = part.length(0) - back - 1
            going = part.going(step)
            written.set(top := written.get() - going)
            waiting.set(count := waiting.get() + going)
            gates = {kind: matrix.from_row(room - count) for kind, matrix in pending.items()}
            with code.for_(going) as row:
                _unit_gradients(part, row, part.saved(top + row), part.of("d_output", row, units, step), gates)
            product(code, d_hidden, gates["uh"], Matrix(given["U"].floats(), units), None, (going, shape.gates, units))
            if with_inputs:
                product(
                    code, d_inputs, gates["wx"], Matrix(given["W"].floats(), inputs), None, (going, shape.gates, inputs)
                )
            with code.for_(going) as row:
                carried, through, mask = part.states["hidden"].row(row), d_hidden.row(row), part.of("mask", row, units)
                with code.for_(units, code.lanes) as at:
                    carried[at] = code.multiply_add(through[at], mask[at], carried[at])
                if with_inputs:
                    part.fill(part.of("d_x", row, inputs, step), d_inputs.row(row), inputs)
            with code.if_((code.int(BLOCK) < count) + (step < 1)):
                _sum_weight_gradients(part, d_weights, gates, top, count)
                waiting.set(0)

        with code.for_(everyone) as row:
            for plane, state in enumerate(part.states.values()):
                part.fill(part.of("d_states", row, units, plane=plane), state.row(row), units)
    return code.compile()


def _unit_gradients(
    part: _Part, row: Int, saved: dict[Node, Pointer], d_output: Pointer, gates: dict[str, Matrix]
) -> None:
    code, equations, units = part.code, part.shape.equations, part.shape.units
    states = {name: state.row(row) for name, state in part.states.items()}
    targets = {(kind, n): gates[kind].row(row) + n * units for kind in gates for n in range(equations.blocks)}
    with code.for_(units, code.lanes) as at:
        known: dict[Node, Any] = {node: place[at] for node, place in saved.items()}
        for name, place in states.items():
            arriving = code.builder.fadd(place[at], d_output[at]) if name == "hidden" else place[at]
            known["gradient", name] = flushed(code, arriving)
        for leaf, place in targets.items():
            place[at] = evaluate(code, equations.gradients[leaf], known)
        for name, place in states.items():
            place[at] = evaluate(code, equations.gradients["state", name], known)


def _sum_weight_gradients(part: _Part, sums: Pointer, gates: dict[str, Matrix], top: Int, count: Int) -> None:
    code, shape = part.code, part.shape
    for kind, source, width in (("wx", part.inputs, shape.inputs), ("uh", part.hidden, shape.units)):
        total = Matrix(sums, width)
        product(code, total, gates[kind].transposed, source.from_row(top), total, (shape.gates, count, width))
        sums += shape.gates * width
    for kind in ("wx", "uh"):
        with code.for_(count) as row, code.for_(shape.gates, code.lanes) as at:
            sums[at] = code.builder.fadd(sums[at], gates[kind].row(row)[at])
        sums += shape.gates
