"""The two kinds of work in a step, as machine code: matrix products, and the cell's equations unit by unit."""

from typing import Any, NamedTuple

from seqviz.nets.kernels.machine import Code, Int, Pointer, Variable
from seqviz.nets.kernels.symbolic import Node

# tanh(x) as x·P(x²)/Q(x²), to 4e-7 on ±8 and 1 beyond. The coefficients are those of the Eigen library.
_P = (
    *(-2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-08),
    *(1.48572235717979e-05, 6.37261928875436e-04, 4.89352455891786e-03),
)
_Q = (1.19825839466702e-06, 1.18534705686654e-04, 2.26843463243900e-03, 4.89352518554385e-03)
_FLAT = 7.99881172180175781


class Matrix(NamedTuple):
    at: Pointer
    down: int  # floats from one row to the next; 0 repeats one row
    across: int = 1

    def row(self, index: Int | int) -> Pointer:
        return self.at + self.at.code.int(index) * self.down

    def from_row(self, index: Int | int) -> "Matrix":
        return self._replace(at=self.row(index))

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.at, self.across, self.down)


def product(
    code: Code, out: Matrix, a: Matrix, b: Matrix, plus: Matrix | None, size: tuple[Int | int, Int | int, int]
) -> None:
    """out = a·b + plus, where `size` is (rows, inner, columns). Each tile of `out` stays in registers throughout."""
    rows, inner, columns = size
    roomy = code.processor.registers > 16
    wide = next(count for count in ((4, 3, 2, 1) if roomy else (3, 2, 1)) if columns % (count * code.lanes) == 0)
    tall = 8 if wide <= 1 + roomy else 4
    offsets = range(0, wide * code.lanes, code.lanes)
    heights = [tall, tall // 2, 1] if isinstance(rows, Int) else [next(n for n in (tall, 4, 1) if rows % n == 0)]
    with code.for_(columns, wide * code.lanes) as column:
        done = Variable(code, 0)
        for height in heights:
            with code.while_(lambda: done.get() + (height - 1) < rows):  # noqa: B023
                top = done.get()
                sums = [
                    [Variable(code, (plus.row(top + r) + column)[c] if plus else code.constant(0)) for c in offsets]
                    for r in range(height)
                ]
                left, right = a.row(top), b.at + column
                with code.for_(inner) as k:
                    here, there = left + k * a.across, right + k * b.down
                    vectors = [there[c] for c in offsets]
                    for r, row in enumerate(sums):
                        factor = (here + r * a.down).spread()
                        for total, vector in zip(row, vectors, strict=True):
                            total.set(code.multiply_add(factor, vector, total.get()))
                for r, row in enumerate(sums):
                    target = out.row(top + r) + column
                    for c, total in zip(offsets, row, strict=True):
                        target[c] = total.get()
                done.set(top + height)


def evaluate(code: Code, node: Node, known: dict[Node, Any]) -> Any:
    """The vector of values for `node`. `known` holds its leaves, and gains all that is computed on the way."""
    if node not in known:
        if node[0] == "constant":
            return code.constant(node[1])
        operands = [evaluate(code, operand, known) for operand in node[1:]]
        x, zero, half = operands[0], code.constant(0), code.constant(0.5)
        match node[0]:
            case "tanh":
                known[node] = _tanh(code, x)
            case "sigmoid":
                known[node] = code.multiply_add(_tanh(code, code.builder.fmul(x, half)), half, half)
            case "relu":
                known[node] = code.where(x, "<", 0, zero, x)
            case "where_positive":
                known[node] = code.where(x, "<=", 0, zero, operands[1])
            case name:
                known[node] = getattr(code.builder, f"f{name}")(*operands)
    return known[node]


def flushed(code: Code, x: Any) -> Any:
    """`x`, or 0 where it is below 1e-19. Vanishing gradients would become denormal numbers, which are slow."""
    return code.where(x, "<", 1e-19, code.where(x, ">", -1e-19, code.constant(0), x), x)


def _tanh(code: Code, x: Any) -> Any:
    x = code.where(x, ">", _FLAT, code.constant(_FLAT), code.where(x, "<", -_FLAT, code.constant(-_FLAT), x))
    square = code.builder.fmul(x, x)

    def polynomial(coefficients: tuple[float, ...]) -> Any:
        total = code.constant(coefficients[0])
        for coefficient in coefficients[1:]:
            total = code.multiply_add(total, square, code.constant(coefficient))
        return total

    return code.builder.fdiv(code.builder.fmul(x, polynomial(_P)), polynomial(_Q))
