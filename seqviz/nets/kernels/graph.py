"""The arithmetic of one unit as a graph, and that graph's derivative."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Node:
    """Made by `node`, so that equal nodes are one object and are computed once.

    A leaf has a label and no operands: a "constant" its value; "wx" and "uh" a block; "state", its "gradient" and
    "parameter" a plane; and "shared", a value that is the same for every unit, a column. A "tap" has its name.
    "midway" is the one product that is made in the middle of a step.
    """

    operation: str
    operands: tuple["Node", ...]
    label: Hashable

    def __add__(self, other: "Node | float") -> "Node":
        return apply("add", self, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return apply("sub", self, other)

    def __mul__(self, other: "Node | float") -> "Node":
        return apply("mul", self, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return apply("div", self, other)


@cache
def node(operation: str, operands: tuple[Node, ...], label: Hashable, /) -> Node:
    return Node(operation, operands, label)


def leaf(kind: str, label: Hashable) -> Node:
    return node(kind, (), label)


def apply(operation: str, *operands: Node | float) -> Node:
    return node(operation, tuple(x if isinstance(x, Node) else leaf("constant", float(x)) for x in operands), None)


def if_less(a: Node | float, b: Node | float, then: Node | float, otherwise: Node | float) -> Node:
    """A NaN is never less, nor more."""
    return apply("if_less", a, b, then, otherwise)


ZERO, ONE = leaf("constant", 0.0), leaf("constant", 1.0)

# Each operand's share of the gradient `d` of the result `y`. None is no share.
_DERIVATIVES: dict[str, Callable[..., list[Node | None]]] = {
    "tap": lambda d, y, x: [d],
    "add": lambda d, y, a, b: [d, d],
    "sub": lambda d, y, a, b: [d, ZERO - d],
    "mul": lambda d, y, a, b: [d * b, d * a],
    "div": lambda d, y, a, b: [d / b, ZERO - d / b * y],
    "exp": lambda d, y, x: [d * y],
    "sigmoid": lambda d, y, x: [d * (y * (ONE - y))],
    "tanh": lambda d, y, x: [d * (ONE - y * y)],
    "relu": lambda d, y, x: [if_less(0, y, d, 0)],
    "softplus": lambda d, y, x: [d * apply("sigmoid", x)],
    "if_less": lambda d, y, a, b, *_: [None, None, if_less(a, b, d, 0), if_less(a, b, 0, d)],
}


def in_order(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """Each node once, after its operands. The operands of a node that is a `stop` are not looked at."""
    seen: dict[Node, None] = {}

    def visit(current: Node) -> None:
        if current not in seen:
            for operand in () if stop(current) else current.operands:
                visit(operand)
            seen[current] = None

    for root in roots:
        visit(root)
    return list(seen)


def differentiate(results: Iterable[Node]) -> dict[Node, Node]:
    """Reverse mode: the gradient of every node, where that of the n-th result is the leaf ("gradient", n)."""
    gradient: dict[Node, Node] = {}

    def add(target: Node, share: Node) -> None:
        gradient[target] = gradient[target] + share if target in gradient else share

    for plane, result in enumerate(results):
        add(result, leaf("gradient", plane))
    for current in reversed(in_order(gradient)):
        if current.operands and current in gradient:
            shares = _DERIVATIVES[current.operation](gradient[current], current, *current.operands)
            for operand, share in zip(current.operands, shares, strict=True):
                if share is not None:
                    add(operand, share)
    return gradient


def compute(root: Node, leaves: Mapping[Node, Tensor]) -> Tensor:
    """A node's values by PyTorch, for work that is done before a kernel starts."""
    values = dict(leaves)
    for current in in_order([root]):
        operands = [values[operand] for operand in current.operands]
        match current.operation:
            case "constant":
                values[current] = torch.tensor(current.label, dtype=torch.float32)
            case "tap":
                values[current] = operands[0]
            case "if_less":
                values[current] = torch.where(operands[0] < operands[1], operands[2], operands[3])
            case "softplus":
                values[current] = torch.nn.functional.softplus(operands[0])
            case name if operands:
                values[current] = getattr(torch, name)(*operands)
    return values[root]
