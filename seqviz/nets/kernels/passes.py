"""The forward and backward passes of one layer, compiled for one cell and one size.

A batch is dealt into parts, which the threads share out. Within a part the sequences are sorted longest first,
so at each step the ones still going are the first few and padding costs nothing. What the backward pass needs is kept
on a tape, a row for each step of each sequence, in the order they were read.
"""

from itertools import accumulate
from typing import Any

from seqviz.nets.kernels.arithmetic import Matrix, add_columns, evaluate, flushed, product
from seqviz.nets.kernels.graph import Node, leaf
from seqviz.nets.kernels.machine import LINE, Code, Compiled, Int, Pointer, Variable
from seqviz.nets.kernels.packing import packed
from seqviz.nets.kernels.shape import BIASES, BLOCK, Shape
from seqviz.nets.kernels.symbolic import MIDWAY

PREFETCHED = 640  # floats in the widest tape row that is worth asking for ahead


class _Part:
    """What both passes know of the part of the batch that they are working on."""

    def __init__(self, code: Code, shape: Shape, index: Int) -> None:
        self.code, self.shape, self.arguments = code, shape, code.arguments
        self.rows: Int = code.arguments["rows"]
        self._first = index * self.rows
        self._free: Pointer = code.arguments["memory"] + index * code.arguments["share"]
        self.inputs = Matrix(self._free + shape.scratch(self.rows), shape.tape_width)
        self.hidden = self.inputs._replace(at=self.inputs.at + shape.inputs)  # as U saw it, after dropout
        self.operand = self.inputs._replace(at=self.hidden.at + shape.fed_back)  # what V multiplied
        self.states = [self.scratch(self.rows, shape.units) for _ in shape.equations.after]  # the hidden one first

    def scratch(self, rows: Int, width: int) -> Matrix:
        matrix, self._free = Matrix(self._free, width), self._free + rows * width
        return matrix

    def length(self, row: Int | int) -> Int:
        length: Int = self.arguments["lengths"].int_at(self._first + row)
        return length

    def going(self, step: Int) -> Int:
        count = Variable(self.code, 0)
        with self.code.for_(self.rows) as row:
            count.set(count.get() + (step < self.length(row)))
        going: Int = count.get()
        return going

    def example(self, row: Int, step: Int | None = None) -> Int:
        """A row's place among the batch, or its step's among (batch, steps)."""
        example: Int = self.arguments["order"].int_at(self._first + row)
        return example if step is None else example * self.arguments["steps"] + step

    def of(self, name: str, row: Int, width: int, step: Int | None = None, plane: int = 0) -> Pointer:
        """A row's place in an argument of shape (planes, batch, width) or (batch, steps, width)."""
        start: Pointer = self.arguments[name]
        return start + (self.example(row, step) + self.arguments["batch"] * plane) * width

    def input_at(self, start: Pointer, row: Int, step: Int) -> Pointer:
        """A step's row in `x`, or in something of its shape."""
        place = self.example(row, step)
        if self.shape.source == "table":
            place = self.arguments["ids"].int_at(place)
        return start + place * (self.shape.inputs or self.shape.gates)

    def input_mask(self, row: Int) -> Pointer | None:
        return self.of("input_mask", row, self.shape.inputs) if "input_mask" in self.arguments else None

    def leaves(self, kind: str, start: Pointer, count: int) -> dict[Node, Pointer]:
        """Where `count` blocks or planes lie, one after another."""
        return {leaf(kind, index): start + index * self.shape.units for index in range(count)}

    def shared(self, gates: Pointer) -> dict[Node, Pointer]:
        equations = self.shape.equations
        start = gates + equations.blocks * self.shape.units
        return {leaf("shared", column): start + column for column in range(equations.shared)}

    def parameters(self, among: dict[str, Pointer]) -> dict[Node, Pointer]:
        """Their places among the arguments, or their gradients' among the sums."""
        planes = self.shape.equations.parameter_planes
        return self.leaves("parameter", among["parameters"], planes) if planes else {}

    def saved(self, row: Int) -> dict[Node, Pointer]:
        start = self.operand.row(row) + self.shape.midway
        return {node: start + index * self.shape.units for index, node in enumerate(self.shape.equations.saved)}

    def multiply(self, name: str, target: Matrix, source: Matrix, rows: Int) -> None:
        """Rows of `source` times one of the matrices, plus its bias."""
        (height, width), panels = self.shape.matrices[name], packed(self.code, self.shape, name, transposed=True)
        bias = Matrix(self.arguments[BIASES[name]], 0) if name in BIASES else None
        product(self.code, target, source, panels, bias, (rows, width, height))

    def multiply_back(self, name: str, target: Matrix, gradient: Matrix, rows: Int) -> None:
        """The gradient of that `source`, from that of the product."""
        panels = packed(self.code, self.shape, name, transposed=False)
        product(self.code, target, gradient, panels, None, (rows, *self.shape.matrices[name]))

    def prefetch(self, row: Int) -> None:
        """A long tape outgrows the caches, so a small layer would spend a quarter of its time waiting for it."""
        if self.shape.tape_width <= PREFETCHED:
            self.inputs.row(row).prefetch(self.shape.tape_width - LINE)

    def clear_padding(self, name: str, row: Int, width: int) -> None:
        length = self.length(row)
        self.code.fill(self.of(name, row, width, length), None, (self.arguments["steps"] - length) * width)


def forward(shape: Shape) -> Compiled:
    code, inputs, units = Code(shape.processor, shape.forward_signature()), shape.inputs, shape.units
    arguments, equations = code.arguments, shape.equations
    with code.each_part() as index:
        part = _Part(code, shape, index)
        everyone = part.going(code.int(0))
        wx, uh = part.scratch(part.rows, shape.stride), part.scratch(part.rows, shape.stride)
        midway = part.scratch(part.rows, shape.midway)
        with code.for_(everyone) as row:
            if not shape.final:
                part.clear_padding("output", row, units)
            for plane, state in enumerate(part.states):
                code.fill(state.row(row), part.of("states", row, units, plane=plane), units)

        written = Variable(code, 0)
        with code.for_(part.length(0)) as step:
            going, top = part.going(step), written.get()
            written.set(top + going * arguments["keeping"])
            with code.for_(going) as row:
                if inputs:
                    x = part.input_at(arguments["x"], row, step)
                    code.fill(part.inputs.row(top + row), x, inputs, part.input_mask(row))
                if shape.fed_back:
                    code.fill(part.hidden.row(top + row), part.states[0].row(row), units, part.of("mask", row, units))
            for name, target, source in (("W", wx, part.inputs), ("U", uh, part.hidden)):
                if name in shape.matrices:
                    part.multiply(name, target, source.from_row(top), going)
            if equations.midway:
                with code.for_(going) as row:
                    operand = [(equations.midway[1], part.operand.row(top + row))]
                    _unit_values(part, row, step, (wx, uh, None), operand)
                part.multiply("V", midway, part.operand.from_row(top), going)
            with code.for_(going) as row:
                part.prefetch(written.get() + row)
                results = [(node, state.row(row)) for node, state in zip(equations.after, part.states, strict=True)]
                results += part.saved(top + row).items()
                if not shape.final:
                    results.append((equations.after[0], part.of("output", row, units, step)))
                _unit_values(part, row, step, (wx, uh, midway if equations.midway else None), results)

        with code.for_(everyone) as row:
            for plane, state in enumerate(part.states if shape.hands_over else ()):
                code.fill(part.of("last", row, units, plane=plane), state.row(row), units)
            if shape.final:
                code.fill(part.of("output", row, units), part.states[0].row(row), units)
    return code.compile()


def _unit_values(
    part: _Part,
    row: Int,
    step: Int,
    products: tuple[Matrix, Matrix, Matrix | None],
    results: list[tuple[Node, Pointer]],
) -> None:
    """Write each node's values to its place. `products` are those with W, U and, once it is made, V."""
    code, shape, (wx, uh, midway) = part.code, part.shape, products
    gates = wx.row(row) if shape.inputs else part.input_at(part.arguments["x"], row, step)
    sources = part.leaves("wx", gates, shape.equations.blocks) | part.parameters(part.arguments)
    sources |= {leaf("state", plane): state.row(row) for plane, state in enumerate(part.states)}
    if shape.fed_back:
        sources |= part.leaves("uh", uh.row(row), shape.equations.blocks)
    if midway:
        sources[MIDWAY] = midway.row(row)
    with code.for_(shape.units, code.lanes) as at:
        known: dict[Node, Any] = {node: place[at] for node, place in sources.items()}
        known |= {node: place.spread() for node, place in part.shared(gates).items()}
        for node, place in results:
            place[at] = evaluate(code, node, known)


def backward(shape: Shape, with_inputs: bool) -> Compiled:
    code, equations = Code(shape.processor, shape.backward_signature(with_inputs)), shape.equations
    arguments, inputs, units, gates = code.arguments, shape.inputs, shape.units, shape.gates
    blocks = range(equations.blocks)
    alike = all(equations.gradient(leaf("wx", block)) is equations.gradient(leaf("uh", block)) for block in blocks)
    with code.each_part() as index:
        part = _Part(code, shape, index)
        room = part.rows + BLOCK
        pending = {"wx": part.scratch(room, shape.stride)}  # gradients of the gates, filled from the bottom up
        if shape.fed_back:
            pending["uh"] = pending["wx"] if alike else part.scratch(room, shape.stride)
        if equations.midway:
            pending["midway"] = part.scratch(room, units)
        d_hidden, d_inputs, d_operand = (part.scratch(part.rows, width) for width in (units, inputs, shape.midway))
        *starts, size = accumulate(shape.sums.values(), initial=0)
        sums = {name: arguments["sums"] + index * size + start for name, start in zip(shape.sums, starts, strict=True)}
        code.fill(arguments["sums"] + index * size, None, size)
        if with_inputs and shape.sums_table:
            d_table = arguments["d_x"] + index * arguments["table_rows"] * gates
            code.fill(d_table, None, arguments["table_rows"] * gates)
        written, everyone = Variable(code, 0), part.going(code.int(0))
        with code.for_(everyone) as row:
            written.set(written.get() + part.length(row))
            for plane, state in enumerate(part.states):
                code.fill(
                    state.row(row), part.of("d_last", row, units, plane=plane) if shape.hands_over else None, units
                )
            if shape.final:
                code.add_to(part.states[0].row(row), part.of("d_output", row, units), units)
            if with_inputs and not shape.sums_table:
                part.clear_padding("d_x", row, inputs or gates)

        waiting = Variable(code, 0)
        with code.for_(part.length(0)) as back:
            step = part.length(0) - back - 1
            going = part.going(step)
            written.set(top := written.get() - going)
            waiting.set(count := waiting.get() + going)
            d_gates = {kind: matrix.from_row(room - count) for kind, matrix in pending.items()}
            if equations.midway:
                with code.for_(going) as row, code.for_(units, code.lanes) as at:
                    known = _arriving(part, row, step, part.saved(top + row), at)
                    d_gates["midway"].row(row)[at] = evaluate(code, equations.gradient(MIDWAY), known)
                part.multiply_back("V", d_operand, d_gates["midway"], going)
            with code.for_(going) as row:
                part.prefetch(top - going + row)
                rows, sources = {kind: matrix.row(row) for kind, matrix in d_gates.items()}, part.saved(top + row)
                if equations.midway:
                    sources[leaf("gradient", len(equations.after))] = d_operand.row(row)
                _unit_gradients(part, row, step, sources, rows, sums)
                if with_inputs and shape.sums_table:
                    code.add_to(part.input_at(d_table, row, step), rows["wx"], gates)
                elif with_inputs and not inputs:
                    code.fill(part.of("d_x", row, gates, step), rows["wx"], gates)
            if shape.fed_back:
                part.multiply_back("U", d_hidden, d_gates["uh"], going)
                with code.for_(going) as row:
                    carried, through, mask = part.states[0].row(row), d_hidden.row(row), part.of("mask", row, units)
                    with code.for_(units, code.lanes) as at:
                        carried[at] = code.multiply_add(through[at], mask[at], carried[at])
            if with_inputs and inputs:
                part.multiply_back("W", d_inputs, d_gates["wx"], going)
                with code.for_(going) as row:
                    code.fill(part.of("d_x", row, inputs, step), d_inputs.row(row), inputs, part.input_mask(row))
            with code.if_((code.int(BLOCK) < count) + (step < 1)):
                for name, (height, width) in shape.matrices.items():
                    source = {"W": part.inputs, "U": part.hidden, "V": part.operand}[name].from_row(top)
                    gradient = d_gates[{"W": "wx", "U": "uh", "V": "midway"}[name]]
                    total = Matrix(sums[name], width)
                    product(code, total, gradient.transposed, source, total, (height, count, width))
                    if name in BIASES:
                        add_columns(code, sums[BIASES[name]], gradient, count, height)
                waiting.set(0)

        with code.for_(everyone) as row:
            for plane, state in enumerate(part.states):
                code.fill(part.of("d_states", row, units, plane=plane), state.row(row), units)
    return code.compile()


def _arriving(part: _Part, row: Int, step: Int, sources: dict[Node, Pointer], at: Int) -> dict[Node, Any]:
    """For a vector of units: `sources`, the parameters, and the gradients of the states that the step left."""
    code, shape = part.code, part.shape
    known: dict[Node, Any] = {node: place[at] for node, place in (sources | part.parameters(part.arguments)).items()}
    for plane, state in enumerate(part.states):
        gradient = state.row(row)[at]
        if plane == 0 and not shape.final:
            gradient = code.builder.fadd(gradient, part.of("d_output", row, shape.units, step)[at])
        known[leaf("gradient", plane)] = flushed(code, gradient)
    return known


def _unit_gradients(
    part: _Part,
    row: Int,
    step: Int,
    sources: dict[Node, Pointer],
    d_gates: dict[str, Pointer],
    sums: dict[str, Pointer],
) -> None:
    code, shape, equations, add = part.code, part.shape, part.shape.equations, part.code.builder.fadd
    targets = {leaf("state", plane): state.row(row) for plane, state in enumerate(part.states)}
    for kind in ("wx", "uh") if shape.fed_back else ("wx",):
        targets |= part.leaves(kind, d_gates[kind], equations.blocks)
    shared = part.shared(part.input_at(part.arguments["x"], row, step))
    d_shared = {node: Variable(code, code.constant(0)) for node in shared}  # summed over the units
    with code.for_(shape.units, code.lanes) as at:
        known = _arriving(part, row, step, sources, at) | {node: place.spread() for node, place in shared.items()}
        for node, place in targets.items():
            place[at] = evaluate(code, equations.gradient(node), known)
        for node, place in part.parameters(sums).items():
            place[at] = add(place[at], evaluate(code, equations.gradient(node), known))
        for node, total in d_shared.items():
            total.set(add(total.get(), evaluate(code, equations.gradient(node), known)))
    for node, place in part.shared(d_gates["wx"]).items():
        place.put(code.across(d_shared[node].get(), add))
