"""A cell's equations as a graph, found by running the cell's own step on symbols, and that graph's derivative.

So a cell is written once: its compiled kernels, forward and backward, follow from `cells.py`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from seqviz.nets.anatomy import Cell, Weights
from seqviz.nets.kernels.running import readable

Node = tuple[Any, ...]
"""An operation and its operands, for one unit. Leaves are ("wx", block), ("uh", block), ("state", name),
("gradient", name) and ("constant", value)."""

SQUASHES = ("tanh", "sigmoid", "relu")
LEAVES = ("wx", "uh", "state", "gradient", "constant")
ZERO, ONE = ("constant", 0.0), ("constant", 1.0)


class _NotElementwise(Exception):
    pass


@dataclass(frozen=True)
class _Symbol:
    """Stands in for a tensor: one node for each block of units."""

    nodes: tuple[Node, ...]

    def _with(self, operation: str, other: "_Symbol | float") -> "_Symbol":
        others = other.nodes if isinstance(other, _Symbol) else (("constant", float(other)),) * len(self.nodes)
        return _Symbol(tuple((operation, a, b) for a, b in zip(self.nodes, others, strict=True)))

    def __add__(self, other: "_Symbol | float") -> "_Symbol":
        return self._with("add", other)

    def __sub__(self, other: "_Symbol | float") -> "_Symbol":
        return self._with("sub", other)

    def __mul__(self, other: "_Symbol | float") -> "_Symbol":
        return self._with("mul", other)

    def __rsub__(self, other: float) -> "_Symbol":
        return _Symbol(tuple(("sub", ("constant", float(other)), node) for node in self.nodes))

    __radd__, __rmul__ = __add__, __mul__

    def chunk(self, count: int, _: int) -> list["_Symbol"]:
        return [_Symbol((node,)) for node in self.nodes]


@dataclass(frozen=True)
class _Weights:
    """Stands in for `Weights`."""

    blocks: int
    activation: str

    def U(self, h: _Symbol) -> _Symbol:
        if h.nodes != (("state", "hidden"),):
            raise _NotElementwise
        return _Symbol(tuple(("uh", block) for block in range(self.blocks)))

    def gate(self, x: _Symbol) -> _Symbol:
        return _Symbol(tuple(("sigmoid", node) for node in x.nodes))

    def squash(self, x: _Symbol) -> _Symbol:
        return _Symbol(tuple((self.activation, node) for node in x.nodes))

    def project(self, h: _Symbol) -> _Symbol:
        return h


@dataclass(frozen=True, eq=False)
class Equations:
    blocks: int
    signals: dict[str, Node]  # all that the step taps
    after: dict[str, Node]  # each state after the step
    gradients: dict[Node, Node]  # of each leaf, from the gradients of the states after the step
    saved: tuple[Node, ...]  # what the backward pass needs kept from the forward pass


@cache
def _derive(step: Any, blocks: int, states: tuple[str, ...], activation: str) -> Equations | None:
    wx = _Symbol(tuple(("wx", block) for block in range(blocks)))
    before = {name: _Symbol((("state", name),)) for name in states}
    tapped: dict[str, _Symbol] = {}
    try:
        symbols = step(_Weights(blocks, activation), wx, before, tapped.setdefault)
    except (_NotElementwise, AttributeError, TypeError):  # the cell uses more of PyTorch than the symbols offer
        return None
    after = {name: cast(_Symbol, symbols[name]).nodes[0] for name in states}
    found = _differentiate(after)
    leaves = [(kind, block) for kind in ("wx", "uh") for block in range(blocks)] + [("state", name) for name in states]
    gradients = {leaf: found.get(leaf, ZERO) for leaf in leaves}
    # Squashed values and leaves are kept; sums and products of them are cheaper to compute again.
    kept = (*SQUASHES, "wx", "uh", "state")
    saved = tuple(node for node in _in_order(gradients.values(), stop=kept) if node[0] in kept)
    return Equations(blocks, {name: value.nodes[0] for name, value in tapped.items()} | after, after, gradients, saved)


def equations(cell: Cell, activation: str) -> Equations | None:
    """None if the step is more than one product with U followed by work on each unit alone."""
    return _derive(cell.step, len(cell.blocks), cell.states, activation) if activation in SQUASHES else None


def suits(w: Weights) -> bool:
    """Whether there are kernels for this layer."""
    plain = w.cell.torch_layout and w.gate_activation == "sigmoid" and "weight_hr" not in w
    return plain and readable(w["weight_hh"]) and equations(w.cell, w.activation) is not None


def _in_order(roots: Iterable[Node], stop: tuple[str, ...] = ()) -> list[Node]:
    """Each node once, after its operands. The operands of `stop` operations are not looked at."""
    seen: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in seen:
            for operand in () if node[0] in LEAVES + stop else node[1:]:
                visit(operand)
            seen[node] = None

    for root in roots:
        visit(root)
    return list(seen)


def _differentiate(after: dict[str, Node]) -> dict[Node, Node]:
    """Reverse mode."""
    gradient: dict[Node, Node] = {node: ("gradient", name) for name, node in after.items()}
    for node in reversed(_in_order(after.values())):
        if node[0] in LEAVES:
            continue
        d, a, b = gradient[node], node[1], node[-1]
        shares: list[Node] = {
            "add": [d, d],
            "sub": [d, ("sub", ZERO, d)],
            "mul": [("mul", d, b), ("mul", d, a)],
            "sigmoid": [("mul", d, ("mul", node, ("sub", ONE, node)))],
            "tanh": [("mul", d, ("sub", ONE, ("mul", node, node)))],
            "relu": [("where_positive", node, d)],
        }[node[0]]
        for operand, share in zip(node[1:], shares, strict=True):
            gradient[operand] = ("add", gradient[operand], share) if operand in gradient else share
    return gradient
