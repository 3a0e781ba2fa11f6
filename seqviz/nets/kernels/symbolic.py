"""A cell's equations as a graph, found by running the cell's own step on symbols.

So a cell is written once: its compiled kernels, forward and backward, follow from `cells.py`. A state or parameter
with a second, short axis, such as Mamba's modes, becomes one plane of units for each place on that axis.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial, partialmethod, reduce
from typing import Any, cast

import cachetools

from seqviz.nets.anatomy import ACTIVATIONS, Cell, Weights
from seqviz.nets.kernels.graph import ZERO, Node, apply, differentiate, if_less, in_order, leaf, node

UNITS = ("units",)
MIDWAY = leaf("midway", 0)  # the value of `Equations.midway`
MOST_PLANES = 16  # along a second axis; each is a copy of the code


@dataclass(frozen=True, eq=False)
class Equations:
    cell: Cell
    activation: str
    gate_activation: str
    states: dict[str, int | None]  # the length of each one's second axis. "hidden" is first, even if no step reads it
    after: tuple[Node, ...]  # each plane of the states after the step
    parameters: tuple[str, ...]  # those that are read unit by unit
    parameter_planes: int
    products: tuple[tuple[str, Node], ...]  # the cell's own matrices and what each multiplies; see `_Weights.times`
    midway: tuple[str, Node] | None  # a square matrix and what it multiplies, if the step must compute that first
    blocks: int  # W's, and one for each of those products that has a value for every unit
    shared: int  # the values of the other products
    signals: dict[str, Node] | None  # all that the step taps, if each is one value for each unit
    gradients: dict[Node, Node]  # of each node, from those of `after` and then of what `midway` multiplies
    saved: tuple[Node, ...]  # what the backward pass needs kept from the forward pass

    def gradient(self, of: Node) -> Node:
        return self.gradients.get(of, ZERO)


def equations(w: Weights) -> Equations | None:
    """None unless the step is work on each unit alone, around the products that `_Weights` allows."""
    return None if "weight_hr" in w else _derive(w.cell, w.activation, w.gate_activation)


def _identity(cell: Cell, *activations: str) -> Hashable:
    return cell.step, cell.blocks, cell.states, cell.has_u, cell.parameters, *cell.sizes.items(), *activations


@cachetools.cached({}, key=_identity)
def _derive(cell: Cell, activation: str, gate_activation: str) -> Equations | None:
    try:
        return _trace(_Weights(cell, activation, gate_activation))
    except Exception:  # the step uses more of PyTorch than the symbols offer, so PyTorch runs it
        return None


def _trace(w: "_Weights") -> Equations:
    cell, planes = w.cell, list[Node]()
    before = {"hidden": _planes(cell, "state", UNITS, planes)}
    before |= {name: _planes(cell, "state", cell.signal(name).axes, planes) for name in cell.states if name != "hidden"}
    taps: dict[str, _Symbol] = {}

    def tap(name: str, value: _Symbol) -> _Symbol:
        taps[name] = _Symbol(tuple(node("tap", (one,), name) for one in value.nodes), value.axes)
        return taps[name]

    results = cast(Any, cell.step)(w, _leaves("wx", range(len(cell.blocks))), dict(before), tap)
    _need(all(results[name].form == symbol.form for name, symbol in before.items()))
    after = tuple(one for name in before for one in results[name].nodes)
    gradients = differentiate((*after, w.midway[1]) if w.midway else after)
    of_leaves = [gradient for one, gradient in gradients.items() if not one.operands and one.operation != "constant"]
    per_unit = not w.products and all(symbol.form == (1, UNITS) for symbol in (*taps.values(), *before.values()))
    return Equations(
        cell,
        w.activation,
        w.gate_activation,
        states={name: None if symbol.axes == UNITS else len(symbol.nodes) for name, symbol in before.items()},
        after=after,
        parameters=tuple(w.parameters),
        parameter_planes=len(w.parameter_planes),
        products=tuple(w.products),
        midway=w.midway,
        blocks=w.blocks,
        shared=w.shared,
        signals={name: symbol.nodes[0] for name, symbol in taps.items()} if per_unit else None,
        gradients=gradients,
        saved=tuple(filter(_worth_saving, in_order(of_leaves, stop=_worth_saving))),
    )


def _worth_saving(value: Node) -> bool:
    """Squashed values and what a step is given. All else is cheaper to compute again than to store."""
    is_gate_input = {operand.operation for operand in value.operands} == {"wx", "uh"}
    return is_gate_input or value.operation in ("tanh", "sigmoid", "relu", "softplus", "wx", "uh", "midway", "state")


def _need(condition: object) -> None:
    if not condition:
        raise NotImplementedError


def _leaves(kind: str, labels: range, axes: tuple[str, ...] = UNITS) -> "_Symbol":
    return _Symbol(tuple(leaf(kind, label) for label in labels), axes)


def _planes(cell: Cell, kind: str, axes: tuple[str, ...], taken: list[Node]) -> "_Symbol":
    """A symbol for the next planes of its `kind`, which are added to `taken`."""
    count = cell.sizes[axes[1]] if len(axes) == 2 else 1
    _need(axes[0] == "units" and len(axes) <= 2 and count <= MOST_PLANES)
    symbol = _leaves(kind, range(len(taken), len(taken) + count), axes)
    taken += symbol.nodes
    return symbol


@dataclass(frozen=True, eq=False)
class _Symbol:
    """Stands in for a tensor: a node for each block of units, or for each place on its other axis.

    Its methods are PyTorch's of the same names. An axis of length 1, made by indexing with None, is "".
    """

    nodes: tuple[Node, ...]
    axes: tuple[str, ...]

    @property
    def form(self) -> tuple[int, tuple[str, ...]]:
        return len(self.nodes), self.axes

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        return getattr(cls, function.__name__)(*args, **(kwargs or {}))

    def _map(self, function: Callable[[Node], Node]) -> "_Symbol":
        return _Symbol(tuple(map(function, self.nodes)), self.axes)

    def _unary(self, operation: str) -> "_Symbol":
        return self._map(partial(apply, operation))

    def _binary(self, function: Callable[[Node, Node], Node], other: "_Symbol | float") -> "_Symbol":
        if isinstance(other, int | float):
            return self._map(lambda one: function(one, leaf("constant", float(other))))
        pairs = list(zip(self.axes, other.axes, strict=True))
        _need(all(mine == theirs or "" in (mine, theirs) for mine, theirs in pairs))
        count = max(len(self.nodes), len(other.nodes))
        left, right = (x.nodes * (1 if x.axes[-1] else count) for x in (self, other))
        nodes = tuple(function(a, b) for a, b in zip(left, right, strict=True))
        return _Symbol(nodes, tuple(mine or theirs for mine, theirs in pairs))

    exp = partialmethod(_unary, "exp")
    tanh = partialmethod(_unary, "tanh")
    sigmoid = partialmethod(_unary, "sigmoid")
    softplus = partialmethod(_unary, "softplus")
    __add__ = __radd__ = partialmethod(_binary, operator.add)
    __mul__ = __rmul__ = partialmethod(_binary, operator.mul)
    __sub__ = partialmethod(_binary, operator.sub)
    __rsub__ = partialmethod(_binary, lambda a, b: b - a)
    __truediv__ = partialmethod(_binary, operator.truediv)
    __rtruediv__ = partialmethod(_binary, lambda a, b: b / a)
    # Their mean keeps a NaN, and halves the gradient at a tie, as PyTorch does.
    maximum = partialmethod(_binary, lambda a, b: if_less(a, b, b, if_less(b, a, a, (a + b) * 0.5)))

    def __neg__(self) -> "_Symbol":
        return self._map(lambda x: ZERO - x)

    def relu(self, inplace: bool = False) -> "_Symbol":
        return self._unary("relu")

    def silu(self, inplace: bool = False) -> "_Symbol":
        return self._map(lambda x: x * apply("sigmoid", x))

    def clamp(self, min: float | None = None, max: float | None = None) -> "_Symbol":
        raised = self if min is None else self._binary(lambda x, low: if_less(x, low, low, x), min)
        return raised if max is None else raised._binary(lambda x, high: if_less(high, x, high, x), max)

    def chunk(self, chunks: int, dim: int) -> list["_Symbol"]:
        _need(self.axes == UNITS and dim == -1 and not len(self.nodes) % chunks)
        size = len(self.nodes) // chunks
        return [_Symbol(self.nodes[start : start + size], UNITS) for start in range(0, len(self.nodes), size)]

    def sum(self, dim: int) -> "_Symbol":
        _need(dim == -1 and len(self.axes) == 2 and self.axes[0] == "units")
        return _Symbol((reduce(operator.add, self.nodes),), UNITS)

    def __getitem__(self, index: object) -> "_Symbol":
        if self.form == (1, UNITS) and index == (..., None):
            return _Symbol(self.nodes, ("units", ""))
        _need(len(self.axes) == 1 and self.axes != UNITS and index == (..., None, slice(None)))
        return _Symbol(self.nodes, ("", *self.axes))

    def __bool__(self) -> bool:
        raise NotImplementedError  # a step that branches on its values has no one graph


@dataclass
class _Weights:
    """Stands in for `Weights`, and notes which of the cell's own tensors the step reads."""

    cell: Cell
    activation: str
    gate_activation: str
    parameters: dict[str, _Symbol] = field(default_factory=dict)
    parameter_planes: list[Node] = field(default_factory=list)
    products: list[tuple[str, Node]] = field(default_factory=list)
    midway: tuple[str, Node] | None = None
    shared: int = 0

    def __post_init__(self) -> None:
        self.axes, self.blocks = dict(self.cell.parameters), len(self.cell.blocks)
        self.gate, self.squash = ACTIVATIONS[self.gate_activation].apply, ACTIVATIONS[self.activation].apply

    def __getitem__(self, name: str) -> _Symbol:
        if name not in self.parameters:
            self.parameters[name] = _planes(self.cell, "parameter", self.axes[name], self.parameter_planes)
        return self.parameters[name]

    def U(self, h: _Symbol) -> _Symbol:
        _need(h.nodes == (leaf("state", 0),))
        return _leaves("uh", range(self.blocks))

    def times(self, matrix: str, x: _Symbol) -> _Symbol:
        """A product that reads only W·x is left to PyTorch, for all steps at once. The kernel gets it after W·x.

        In a cell with a U, one product may read anything, and the kernel makes it in the middle of each step.
        """
        _need(x.form == (1, UNITS))
        if self.cell.has_u:
            _need(self.midway is None and self.axes[matrix] == ("units", "units"))
            self.midway = matrix, x.nodes[0]
            return _Symbol((MIDWAY,), UNITS)
        reads = [one for one in in_order(x.nodes) if not one.operands and one.operation != "constant"]
        _need(all(one in _leaves("wx", range(len(self.cell.blocks))).nodes for one in reads))
        self.products.append((matrix, x.nodes[0]))
        rows = self.axes[matrix][0]
        if rows == "units":
            self.blocks += 1
            return _leaves("wx", range(self.blocks - 1, self.blocks))
        _need(self.cell.sizes[rows] <= MOST_PLANES)
        first, self.shared = self.shared, self.shared + self.cell.sizes[rows]
        return _leaves("shared", range(first, self.shared), (rows,))

    def project(self, h: _Symbol) -> _Symbol:
        return h
