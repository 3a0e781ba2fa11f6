"""The forward and backward passes of one layer, compiled for one cell and one size.

A batch is dealt into parts, which the threads share out. Within a part the sequences are sorted longest first,
so at each step the ones still going are the first few and padding costs nothing. What the backward pass needs is kept
on a tape, a row for each step of each sequence, in the order they were read.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

from seqviz.nets.kernels.arithmetic import Matrix, add_columns, evaluate, flushed, product
from seqviz.nets.kernels.machine import LINE, Code, Compiled, Int, Pointer, Processor, Variable
from seqviz.nets.kernels.symbolic import Equations, Node

_BATCH = ("parts", "rows", "batch", "steps", "order", "lengths", "ids", "input_mask", "mask")
COMMON = (*_BATCH, "memory", "share", "keeping")
FORWARD = (*COMMON, "x", "states", "transposed", "bx", "bh", "output")
BACKWARD = (*COMMON, "d_output", "W", "U", "margin", "table_rows", "d_x", "d_states", "sums")
"""Arguments, in order. `order` and `lengths` are (parts, rows), with length 0 where a part has fewer rows. A part has
`share` floats of `memory`: its scratch, then its tape, which is written over at each step unless `keeping`."""

Source = Literal["steps", "table", "products"]
"""What `x` holds: the input at each step; a vector for each id; or W·x + b for each id, so that `inputs` is 0."""

BLOCK = 96  # tape rows whose weight gradients are summed in one product
PREFETCHED = 640  # floats in the widest tape row that is worth asking for ahead


@dataclass(frozen=True)
class Shape:
    """`inputs` and `units` are whole numbers of vectors."""

    equations: Equations
    inputs: int
    units: int
    processor: Processor
    source: Source
    final: bool  # only the hidden state after each sequence's last step is put out

    @property
    def gates(self) -> int:
        return self.equations.blocks * self.units

    @property
    def stride(self) -> int:
        """Of a row of gates: a cache line longer than it, so that rows do not compete for places in a cache."""
        return self.gates + LINE

    @property
    def tape_width(self) -> int:
        return self.inputs + (1 + len(self.equations.saved)) * self.units + LINE

    def sums(self, table_rows: Any) -> list[Any]:
        """The sizes of the gradients that each part sums: of U, bh, W, bx and the table of products."""
        return [self.gates * self.units, self.gates, self.gates * self.inputs, self.gates, table_rows * self.gates]

    def scratch(self, rows: Any) -> Any:
        """Floats for one part."""
        carried = (1 + len(self.equations.after)) * self.units + self.inputs
        return rows * (2 * self.stride + carried) + 2 * BLOCK * self.stride


class _Part:
    """What both passes know of the part of the batch that they are working on."""

    def __init__(self, code: Code, shape: Shape, arguments: dict[str, Int], index: Int) -> None:
        self.code, self.shape, self.arguments, self.first = code, shape, arguments, index * arguments["rows"]
        self._free = arguments["memory"].floats() + index * arguments["share"]
        self.inputs = Matrix(self._free + shape.scratch(arguments["rows"]), shape.tape_width)
        self.hidden = self.inputs._replace(at=self.inputs.at + shape.inputs)  # as U saw it, after dropout
        self.states = {name: self.scratch(arguments["rows"], shape.units) for name in shape.equations.after}

    def scratch(self, rows: Int, width: int) -> Matrix:
        found, self._free = Matrix(self._free, width), self._free + rows * width
        return found

    def length(self, row: Int | int) -> Int:
        return self.arguments["lengths"].int_at(self.first + row)

    def going(self, step: Int) -> Int:
        count = Variable(self.code, 0)
        with self.code.for_(self.arguments["rows"]) as row:
            count.set(count.get() + (step < self.length(row)))
        found: Int = count.get()
        return found

    def example(self, row: Int, step: Int | None = None) -> Int:
        """A row's place among the batch, or its step's among (batch, steps)."""
        example = self.arguments["order"].int_at(self.first + row)
        return example if step is None else example * self.arguments["steps"] + step

    def of(self, name: str, row: Int, width: int, step: Int | None = None, plane: int = 0) -> Pointer:
        """A row's place in an argument of shape (planes, batch, width) or (batch, steps, width)."""
        return self.arguments[name].floats() + (self.example(row, step) + self.arguments["batch"] * plane) * width

    def looked_up(self, table: Pointer, row: Int, width: int, step: Int) -> Pointer:
        return table + self.arguments["ids"].int_at(self.example(row, step)) * width

    def input_mask(self, row: Int) -> Pointer | None:
        return self.of("input_mask", row, self.shape.inputs) if self.shape.source == "table" else None

    def saved(self, row: Int) -> dict[Node, Pointer]:
        at, units = self.hidden.row(row), self.shape.units
        return {node: at + (1 + index) * units for index, node in enumerate(self.shape.equations.saved)}

    def prefetch(self, row: Int) -> None:
        """A long tape outgrows the caches, so a small layer would spend a quarter of its time waiting for it."""
        if self.shape.tape_width <= PREFETCHED:
            self.inputs.row(row).prefetch(self.shape.tape_width - LINE)

    def clear_padding(self, name: str, row: Int, width: int) -> None:
        length = self.length(row)
        self.code.fill(self.of(name, row, width, length), None, (self.arguments["steps"] - length) * width)


@contextmanager
def _each_part(code: Code, shape: Shape, names: tuple[str, ...]) -> Iterator[tuple[_Part, Int]]:
    arguments = code.arguments(names)
    with code.each_part() as index:
        yield _Part(code, shape, arguments, index), index


def forward(shape: Shape) -> Compiled:
    """`transposed` is W over U, transposed, with rows of `shape.stride`."""
    code, inputs, units = Code(shape.processor), shape.inputs, shape.units
    with _each_part(code, shape, FORWARD) as (part, _):
        arguments, everyone = part.arguments, part.going(code.int(0))
        gates = {kind: part.scratch(arguments["rows"], shape.stride) for kind in (("wx", "uh") if inputs else ("uh",))}
        transposed, table = Matrix(arguments["transposed"].floats(), shape.stride), arguments["x"].floats()
        with code.for_(everyone) as row:
            if not shape.final:
                part.clear_padding("output", row, units)
            for plane, state in enumerate(part.states.values()):
                code.fill(state.row(row), part.of("states", row, units, plane=plane), units)

        written = Variable(code, 0)
        with code.for_(part.length(0)) as step:
            going, top = part.going(step), written.get()
            written.set(top + going * arguments["keeping"])
            with code.for_(going) as row:
                if inputs:
                    by_id = shape.source == "table"
                    x = part.looked_up(table, row, inputs, step) if by_id else part.of("x", row, inputs, step)
                    code.fill(part.inputs.row(top + row), x, inputs, part.input_mask(row))
                code.fill(
                    part.hidden.row(top + row), part.states["hidden"].row(row), units, part.of("mask", row, units)
                )
            for kind, source, weight, bias, width in (
                ("wx", part.inputs, transposed, "bx", inputs),
                ("uh", part.hidden, transposed.from_row(inputs), "bh", units),
            ):
                if width:
                    plus = Matrix(arguments[bias].floats(), 0)
                    product(code, gates[kind], source.from_row(top), weight, plus, (going, width, shape.gates))
            with code.for_(going) as row:
                part.prefetch(written.get() + row)
                rows = {kind: matrix.row(row) for kind, matrix in gates.items()}
                if not inputs:
                    rows["wx"] = part.looked_up(table, row, shape.gates, step)
                output = None if shape.final else part.of("output", row, units, step)
                _unit_values(part, row, rows, part.saved(top + row), output)
        if shape.final:
            with code.for_(everyone) as row:
                code.fill(part.of("output", row, units), part.states["hidden"].row(row), units)
    return code.compile()


def _unit_values(
    part: _Part, row: Int, gates: dict[str, Pointer], saved: dict[Node, Pointer], output: Pointer | None
) -> None:
    code, equations, units = part.code, part.shape.equations, part.shape.units
    leaves = {(kind, n): at + n * units for kind, at in gates.items() for n in range(equations.blocks)}
    states = {name: state.row(row) for name, state in part.states.items()}
    with code.for_(units, code.lanes) as at:
        known: dict[Node, Any] = {leaf: place[at] for leaf, place in leaves.items()}
        known |= {("state", name): place[at] for name, place in states.items()}
        for name, place in states.items():
            place[at] = evaluate(code, equations.after[name], known)
        for node, place in saved.items():
            place[at] = known[node]
        if output:
            output[at] = known[equations.after["hidden"]]


def backward(shape: Shape, with_inputs: bool) -> Compiled:
    """W and U come as PyTorch holds them, with `margin` floats after each row.

    `d_x` is (batch, steps, inputs), also for vectors that were looked up.
    """
    code, equations, inputs, units = Code(shape.processor), shape.equations, shape.inputs, shape.units
    of_gates = {kind: [equations.gradients[kind, n] for n in range(equations.blocks)] for kind in ("wx", "uh")}
    with _each_part(code, shape, BACKWARD) as (part, index):
        arguments, room = part.arguments, part.arguments["rows"] + BLOCK
        pending = {"wx": part.scratch(room, shape.stride)}  # gradients of the gates, filled from the bottom up
        pending["uh"] = pending["wx"] if of_gates["wx"] == of_gates["uh"] else part.scratch(room, shape.stride)
        W, U = (
            Matrix(arguments[name].floats(), arguments["margin"] + width)
            for name, width in (("W", inputs), ("U", units))
        )
        d_hidden, d_inputs = part.scratch(arguments["rows"], units), part.scratch(arguments["rows"], inputs)
        *starts, size = accumulate(shape.sums(arguments["table_rows"]), initial=code.int(0))
        d_U, d_bh, d_W, d_bx, d_products = (arguments["sums"].floats() + index * size + start for start in starts)
        code.fill(d_U, None, size)
        written, everyone = Variable(code, 0), part.going(code.int(0))
        with code.for_(everyone) as row:
            written.set(written.get() + part.length(row))
            for name, state in part.states.items():
                code.fill(
                    state.row(row), part.of("d_output", row, units) if shape.final and name == "hidden" else None, units
                )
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
                part.prefetch(top - going + row)
                d_output = None if shape.final else part.of("d_output", row, units, step)
                _unit_gradients(part, row, part.saved(top + row), d_output, gates)
                if not inputs:
                    code.add_to(part.looked_up(d_products, row, shape.gates, step), gates["wx"].row(row), shape.gates)
            product(code, d_hidden, gates["uh"], U, None, (going, shape.gates, units))
            if with_inputs:
                product(code, d_inputs, gates["wx"], W, None, (going, shape.gates, inputs))
            with code.for_(going) as row:
                carried, through, mask = part.states["hidden"].row(row), d_hidden.row(row), part.of("mask", row, units)
                with code.for_(units, code.lanes) as at:
                    carried[at] = code.multiply_add(through[at], mask[at], carried[at])
                if with_inputs:
                    code.fill(part.of("d_x", row, inputs, step), d_inputs.row(row), inputs, part.input_mask(row))
            with code.if_((code.int(BLOCK) < count) + (step < 1)):
                for weight, bias, kind, source, width in (
                    (d_U, d_bh, "uh", part.hidden, units),
                    (d_W, d_bx, "wx", part.inputs, inputs),
                ):
                    if width:
                        total, size_of = Matrix(weight, width), (shape.gates, count, width)
                        product(code, total, gates[kind].transposed, source.from_row(top), total, size_of)
                        add_columns(code, bias, gates[kind], count, shape.gates)
                waiting.set(0)

        with code.for_(everyone) as row:
            for plane, state in enumerate(part.states.values()):
                code.fill(part.of("d_states", row, units, plane=plane), state.row(row), units)
    return code.compile()


def _unit_gradients(
    part: _Part, row: Int, saved: dict[Node, Pointer], d_output: Pointer | None, gates: dict[str, Matrix]
) -> None:
    code, equations, units = part.code, part.shape.equations, part.shape.units
    states = {name: state.row(row) for name, state in part.states.items()}
    targets = {(kind, n): gates[kind].row(row) + n * units for kind in gates for n in range(equations.blocks)}
    with code.for_(units, code.lanes) as at:
        known: dict[Node, Any] = {node: place[at] for node, place in saved.items()}
        for name, place in states.items():
            arriving = code.builder.fadd(place[at], d_output[at]) if d_output and name == "hidden" else place[at]
            known["gradient", name] = flushed(code, arriving)
        for leaf, place in targets.items():
            place[at] = evaluate(code, equations.gradients[leaf], known)
        for name, place in states.items():
            place[at] = evaluate(code, equations.gradients["state", name], known)
