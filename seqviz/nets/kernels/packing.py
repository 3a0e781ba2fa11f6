"""Laying a layer's weights out as its products read them, so that each streams through the caches in order."""

from seqviz.nets.kernels.arithmetic import Matrix, in_panels
from seqviz.nets.kernels.machine import Code, Compiled, Int, Pointer
from seqviz.nets.kernels.shape import Shape


def packed(code: Code, shape: Shape, name: str, transposed: bool) -> Matrix:
    """Where W or U lies in the argument "packed". The forward pass reads it transposed, and the backward pass not."""
    width = shape.matrices[name]
    before = (0 if name == "W" else shape.inputs) + (0 if transposed else shape.inputs + shape.fed_back)
    start = code.arguments["packed"] + before * shape.gates
    return in_panels(start, width, shape.gates) if transposed else in_panels(start, shape.gates, width)


def pack(shape: Shape) -> Compiled:
    code, lanes = Code(shape.processor, shape.packing_signature()), shape.processor.lanes
    bands, parts = shape.gates // lanes, code.arguments["parts"]
    with code.each_part() as part, code.for_((part + 1) * bands // parts, 1, part * bands // parts) as band:
        top = band * lanes
        for name, width in shape.matrices.items():
            weight = Matrix(code.arguments[name], width)
            with code.for_(width, lanes) as left:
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
