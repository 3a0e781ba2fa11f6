"""The two kinds of work in a step, as machine code: matrix products, and the cell's equations unit by unit."""

import math
from typing import Any, NamedTuple, cast

from seqviz.nets.kernels.graph import Node
from seqviz.nets.kernels.machine import Code, Int, Pointer, Variable

# tanh(x) as x·P(x²)/Q(x²), to 4e-7 on ±8 and 1 beyond. The coefficients are those of the Eigen library.
_P = (
    *(-2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-08),
    *(1.48572235717979e-05, 6.37261928875436e-04, 4.89352455891786e-03),
)
_Q = (1.19825839466702e-06, 1.18534705686654e-04, 2.26843463243900e-03, 4.89352518554385e-03)
_FLAT = 7.99881172180175781

# eˣ as 2ⁿ·eʳ with |r| ≤ ln(2)/2, where this polynomial (a Chebyshev fit) is right to 1.2e-7.
_EXP = (0.00833383795, 0.0418985779, 0.166668864, 0.499991426, 1.0, 1.0)
_EXP_RANGE = 40.0  # so that no product of two gates is a denormal number, which is slow
_FLOAT_RANGE = 87.0  # about as far as float32 goes
_ROUNDER = 1.5 * 2**23 + 127  # a sum with it has no bits left for a fraction

_ARTANH = tuple(2 / power for power in range(13, 0, -2))  # the series of 2·artanh(s)/s in s², to 2e-8 for s ≤ 1/3


class Matrix(NamedTuple):
    at: Pointer
    down: Int | int  # floats from one row to the next; 0 repeats one row
    across: Int | int = 1

    def row(self, index: Int | int) -> Pointer:
        return self.at + self.at.code.int(index) * self.down

    def from_row(self, index: Int | int) -> "Matrix":
        return self._replace(at=self.row(index))

    @property
    def transposed(self) -> "Matrix":
        return Matrix(self.at, self.across, self.down)


def panel_width(code: Code, columns: int) -> int:
    """How many columns a product works on at once."""
    vectors = (4, 3, 2, 1) if code.processor.registers > 16 else (3, 2, 1)
    return next(count * code.lanes for count in vectors if columns % (count * code.lanes) == 0)


def in_panels(at: Pointer, rows: int, columns: int) -> Matrix:
    """A product's right factor, laid out in the order it is read: all rows of the first columns, then of the next."""
    return Matrix(at, panel_width(at.code, columns), rows)


def product(
    code: Code, out: Matrix, a: Matrix, b: Matrix, plus: Matrix | None, size: tuple[Int | int, Int | int, int]
) -> None:
    """out = a·b + plus, where `size` is (rows, inner, columns). Each tile of `out` stays in registers throughout.

    `b` is as it lies, or `in_panels`. If `rows` is the number 1, the whole row is one tile.
    """
    rows, inner, columns = size
    roomy = code.processor.registers > 16
    wide = columns // code.lanes if rows == 1 else panel_width(code, columns) // code.lanes
    tall = 8 if wide <= 1 + roomy else 4
    offsets = range(0, wide * code.lanes, code.lanes)
    heights = [tall, tall // 2, 1] if isinstance(rows, Int) else [next(n for n in (tall, 4, 1) if rows % n == 0)]
    if wide == 2 and not roomy:  # twelve sums still fit in sixteen registers, and eight leave the multipliers waiting
        heights = [6, 4, 2, 1]
    with code.for_(columns, wide * code.lanes) as column:
        done = Variable(code, 0)
        for height in heights:
            with code.while_(lambda: done.get() + (height - 1) < rows):  # noqa: B023
                top = done.get()
                sums = [
                    [Variable(code, (plus.row(top + r) + column)[c] if plus else code.constant(0)) for c in offsets]
                    for r in range(height)
                ]
                for r in range(height if plus is out and columns >= 256 else 0):  # sums too large for a cache
                    (out.row(top + height + r) + column).prefetch(wide * code.lanes)
                left, right = a.row(top), b.at + column * b.across
                with code.for_(inner) as k:
                    here, there = left + k * a.across, right + k * b.down
                    vectors = [there[c] for c in offsets]
                    for r, row in enumerate(sums):
                        factor = (here + a.down * r).spread()
                        for total, vector in zip(row, vectors, strict=True):
                            total.set(code.multiply_add(factor, vector, total.get()))
                for r, row in enumerate(sums):
                    target = out.row(top + r) + column
                    for c, total in zip(offsets, row, strict=True):
                        target[c] = total.get()
                done.set(top + height)


def add_columns(code: Code, sums: Pointer, a: Matrix, rows: Int, columns: int) -> None:
    """Add the sum of each column of `a` to `sums`."""
    offsets = range(0, math.gcd(columns, 8 * code.lanes), code.lanes)
    with code.for_(columns, len(offsets) * code.lanes) as column:
        totals = {c: Variable(code, (sums + column)[c]) for c in offsets}
        with code.for_(rows) as row:
            for c, total in totals.items():
                total.set(code.builder.fadd(total.get(), (a.row(row) + column)[c]))
        for c, total in totals.items():
            (sums + column)[c] = total.get()


def evaluate(code: Code, node: Node, known: dict[Node, Any]) -> Any:
    """The vector of values for `node`. `known` holds its leaves, and gains all that is computed on the way."""
    if node.operation == "constant":
        return code.constant(cast(float, node.label))
    if node not in known:
        known[node] = _operate(code, node.operation, *(evaluate(code, operand, known) for operand in node.operands))
    return known[node]


def _operate(code: Code, operation: str, x: Any, *others: Any) -> Any:
    builder, zero, one = code.builder, code.constant(0), code.constant(1)
    match operation:
        case "tap":
            return x
        case "tanh":
            return _tanh(code, x)
        case "sigmoid":
            opening = builder.fdiv(one, builder.fadd(one, exp(code, builder.fneg(x))))
            return code.where(x, "<", -_EXP_RANGE, zero, opening)
        case "exp":
            bounded = code.where(x, "<", -_FLOAT_RANGE, zero, exp(code, x, _FLOAT_RANGE))
            return code.where(x, ">", _FLOAT_RANGE, code.constant(math.inf), bounded)
        case "softplus":
            return _softplus(code, x)
        case "relu":
            return code.where(x, "<", 0, zero, x)
        case "if_less":
            return code.where(x, "<", *others)
    return getattr(builder, f"f{operation}")(x, *others)


def flushed(code: Code, x: Any) -> Any:
    """`x`, or 0 where it is below 1e-19. Vanishing gradients would become denormal numbers, which are slow."""
    return code.where(x, "<", 1e-19, code.where(x, ">", -1e-19, code.constant(0), x), x)


def exp(code: Code, x: Any, limit: float = _EXP_RANGE) -> Any:
    """eˣ, level beyond ±`limit`."""
    x = _clamp(code, x, limit)
    rounded = code.multiply_add(x, code.constant(1 / math.log(2)), code.constant(_ROUNDER))
    rest = code.multiply_add(code.builder.fsub(rounded, code.constant(_ROUNDER)), code.constant(-math.log(2)), x)
    return code.builder.fmul(_polynomial(code, _EXP, rest), code.power_of_two(rounded))


def _tanh(code: Code, x: Any) -> Any:
    x = _clamp(code, x, _FLAT)
    square = code.builder.fmul(x, x)
    return code.builder.fdiv(code.builder.fmul(x, _polynomial(code, _P, square)), _polynomial(code, _Q, square))


def _softplus(code: Code, x: Any) -> Any:
    """max(x, 0) + log(1 + t) with t = exp(−|x|). That logarithm is 2·artanh(t / (2 + t))."""
    builder = code.builder
    t = _operate(code, "exp", code.where(x, "<", 0, x, builder.fneg(x)))
    s = builder.fdiv(t, builder.fadd(t, code.constant(2)))
    return code.multiply_add(s, _polynomial(code, _ARTANH, builder.fmul(s, s)), _operate(code, "relu", x))


def _clamp(code: Code, x: Any, limit: float) -> Any:
    """In two steps, each of which is one instruction on x86. A NaN stays."""
    x = code.where(x, "<", -limit, code.constant(-limit), x)
    return code.where(x, ">", limit, code.constant(limit), x)


def _polynomial(code: Code, coefficients: tuple[float, ...], x: Any) -> Any:
    total = code.constant(coefficients[0])
    for coefficient in coefficients[1:]:
        total = code.multiply_add(total, x, code.constant(coefficient))
    return total
