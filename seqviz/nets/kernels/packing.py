"""Laying a layer's weights out as its products read them, so that each streams through the caches in order."""

import math

from seqviz.nets.kernels.arithmetic import Matrix, in_panels
from seqviz.nets.kernels.machine import Code, Compiled, Int, Pointer
from seqviz.nets.kernels.shape import Shape


def packed(code: Code, shape: Shape, name: str, transposed: bool) -> Matrix:
    """Where a matrix lies in the argument "packed". The forward pass reads it transposed, and the backward pass not."""
    rows, width = shape.matrices[name]
    earlier = list(shape.matrices.values())[: list(shape.matrices).index(name)]
    start = code.arguments["packed"] + sum(map(math.prod, earlier))
    return in_panels(start, width, rows) if transposed else in_panels(start + shape.packed // 2, rows, width)


def pack(shape: Shape) -> Compiled:
    code, lanes = Code(shape.processor, shape.packing_signature()), shape.processor.lanes
    with code.each_part() as part:
        for name, (rows, width) in shape.matrices.items():
            weight, bands, parts = Matrix(code.arguments[name], width), rows // lanes, code.arguments["parts"]
            first, end = (index * bands // parts * lanes for index in (part, part + 1))
            with code.for_(end, lanes, first) as top, code.for_(width, lanes) as left:
                square = [weight.row(top + offset)[left] for offset in range(lanes)]
                _store(_place(packed(code, shape, name, True), left, top), code.transpose(square))
                with code.if_(code.arguments["keeping"]):
                    _store(_place(packed(code, shape, name, False), top, left), square)
    return code.compile()


def _place(panels: Matrix, row: Int, column: Int) -> Matrix:
    first = column // panels.down * panels.down
    at: Pointer = panels.row(row) + first * panels.across + (column - first)
    return Matrix(at, panels.down)


def _store(place: Matrix, vectors: list[object]) -> None:
    for offset, vector in enumerate(vectors):
        place.row(offset)[0] = vector
