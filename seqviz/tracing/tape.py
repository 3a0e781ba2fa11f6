"""A record of every tensor operation of one call: where it ran, what it read and, if that may matter, its result."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import ref

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils._pytree import tree_leaves

from seqviz.errors import InputError
from seqviz.tracing.bytecode import bytecode_of
from seqviz.tracing.calls import Call
from seqviz.tracing.frames import CallStack, Place, Position, Scope
from seqviz.tracing.isolation import Function, call
from seqviz.tracing.names import Name, Namer
from seqviz.tracing.operations import ANY, Kind, Operation, Range, range_of

STUDIED = 16  # the first runs of an operation are looked at closely; later ones are only written down
_taping = ContextVar("taping", default=False)
_OPERATIONS: dict[Any, Operation] = {}
_LEAF, _WRITE = Operation("leaf", Kind.LEAF), Operation("setitem", Kind.JOIN, in_place=True)


def tap(name: str, value: Tensor, *, steps: int | None = None) -> Tensor:
    """Name a tensor in your own code, so that a trace shows it. Outside a trace this only returns `value`.

    Tap it in a loop, once for each step, or once for all steps; `steps` is then their axis, if it is not the usual
    one. Go on with the result, which is what a `Clamp` changes.
    """
    if torch.compiler.is_compiling() or not _taping.get():
        return value
    if not isinstance(value, Tensor):
        raise InputError(f"seqviz.tap takes a name and a tensor, but {name!r} is a {type(value).__name__}.")
    result: Tensor = handle_torch_function(_tapped, (value,), value, str(name), steps)
    return result


def _tapped(value: Tensor, name: str, steps: int | None) -> Tensor:
    return value


@dataclass(eq=False, slots=True)
class Op:
    """An operation at one position in the code. Each time that it runs makes a node of the tape."""

    name: str
    kind: Kind
    position: Position | None = None
    runs: int = 0
    first_node: int = 0
    keeps: bool = False  # its results
    reads_data: bool = False  # by any path: as opposed to weights and constants alone
    learned: bool = False  # it depends on a weight
    looped: bool = False  # it depends on an earlier run of itself
    range: Range = ANY
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    dtype: torch.dtype = torch.float32
    names: dict[Scope, Name] = field(default_factory=dict)
    pieces: dict[int, "Op"] = field(default_factory=dict)  # of an operation with several results, after the first

    @property
    def varies(self) -> bool:
        return self.reads_data or self.looped


Address = tuple[Op, tuple[int, ...], int]
"""A node's identity from run to run: its operation, its loops' iterations, and how many more were there before it."""


@dataclass
class Changes:
    """What to do differently in a run."""

    results: dict[Address, list[Callable[[Tensor], Tensor]]] = field(default_factory=dict)
    operands: dict[Address, list[tuple[int, Callable[[Tensor], Tensor]]]] = field(default_factory=dict)
    calls: dict[Address, Callable[[Call], Any]] = field(default_factory=dict)

    def addresses(self) -> set[Address]:
        return {*self.results, *self.operands, *self.calls}


class Tape(TorchFunctionMode):
    """Sees every torch call of this thread, so it needs no hooks and gets the weights that are really used.

    A node is one tensor, and a number that counts up. To share operations with an earlier run, pass its `root`.
    """

    def __init__(self, root: Scope | None = None, changes: Changes | None = None, grad: bool = False) -> None:
        super().__init__()
        self.root = root or Scope(bytecode_of(Tape.run.__code__, __file__))
        self.changes, self.grad = changes, grad
        self.ops: list[Op] = []
        self.parents: list[list[int]] = []
        self.places: list[Place] = []
        self.values: dict[int, Tensor] = {}
        self.edges: dict[int, GradientEdge] = {}  # of the values, which stay right after an operation in place
        self.arguments: dict[int, tuple[tuple[Any, ...], dict[str, Any], int]] = {}  # see `_NOTED`; and the piece
        self.samples: dict[int, tuple[Any, tuple[Any, ...], dict[str, Any]]] = {}  # calls that can be made again
        self.calls: list[Call] = []
        self.inputs: list[Tensor] = []
        self.returned: list[int] = []
        self.namer = Namer()
        self._nodes: dict[int, tuple[ref[Tensor], int]] = {}
        self._shared: list[int] = []  # the values that are still the module's own memory
        self._writes = False
        self._seen: Counter[tuple[Op, tuple[int, ...]]] = Counter()

    def run(self, function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.stack = CallStack(sys._getframe(), self.root, self.ops)
        self.inputs = list(tensors_in([args, list(kwargs.values())]))
        for tensor in self.inputs:
            self._leaf(tensor)
        token = _taping.set(True)
        try:
            with self:
                output = call(function, args, kwargs)
            self._name()
            known = (self._nodes.get(id(each)) for each in tree_leaves(output) if isinstance(each, Tensor))
            self.returned = [entry[1] for entry in known if entry]
        finally:
            _taping.reset(token)
            self.stack.close()
            self.namer.waiting.clear()
            for op in set(self.ops):
                op.runs = 0
        return output

    def addresses(self) -> list[Address]:
        """Of every node."""
        seen: Counter[tuple[Op, tuple[int, ...]]] = Counter()
        return [_address(op, place, seen) for op, place in zip(self.ops, self.places, strict=True)]

    def names(self, node: int) -> list[Name]:
        """Innermost first."""
        names = self.namer.names.get(node) or self.ops[node].names
        return sorted(names.values(), key=lambda name: (not name.direct, -len(name.position.path())))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operation = _OPERATIONS.get(func) or _OPERATIONS.setdefault(func, Operation.of(func))
        kind = operation.kind
        if kind is _QUERY:
            return func(*args, **kwargs)
        if self.namer.waiting:
            self._name()
        position = self.stack.locate(sys._getframe(1))
        op = position.ops.get(operation) or position.ops.setdefault(operation, Op(operation.name, kind, position))
        operands = [] if kind is _FACTORY else tensors_in([*args, *kwargs.values()] if kwargs else args)
        parents = []
        for tensor in operands[:1] if kind is _MOVE else operands:
            known = self._nodes.get(id(tensor))
            parents.append(known[1] if known and known[0]() is tensor else self._leaf(tensor))
        writes = operation.in_place or (kwargs and (kwargs.get("inplace") or kwargs.get("out") is not None))
        if writes:
            self._copy_values()
        if 0 < op.runs < STUDIED and kind in _REPLAYED:
            self.samples[len(self.ops)] = func, *(_copied(args, kwargs) if self._writes else (args, kwargs))

        if kind is _JOIN and op.runs < STUDIED and self.stack.frames[-1].place:
            self._keep_members(parents, operands)

        if kind is _STANDARD:
            result = self._call_standard(op, func, (*args, *kwargs.values()))
        elif self.changes:
            result = func(*self._changed_operands(op, args), **kwargs)
        else:
            result = func(*args, **kwargs)

        if writes and args:
            self._note_write(op, parents, args[0] if result is None else result, args, kwargs)
        elif isinstance(result, Tensor):
            if kind is _TAP or not (operands and result is operands[0]):
                return self._add(op, parents, result, args, kwargs)
        elif isinstance(result, tuple | list) and result and isinstance(result[0], Tensor):
            return self._add_pieces(op, parents, result, args, kwargs)
        return result

    def _add(self, op: Op, parents: list[int], result: Tensor, args: Any, kwargs: Any, piece: int = 0) -> Tensor:
        node, place = len(self.ops), self.stack.frames[-1].place
        if self.grad and op.kind is Kind.PRODUCT and not result.requires_grad and result.is_floating_point():
            result.requires_grad_()  # its weights are frozen
        if self.changes:
            for change in self.changes.results.get(_address(op, place, self._seen), ()):
                result = change(result)
        self.ops.append(op)
        self.parents.append(parents)
        self.places.append(place)
        self._nodes[id(result)] = ref(result), node
        if op.kind is _CUT or op.kind is _TAP or op.name in _NOTED:
            self.arguments[node] = args[1:], kwargs, piece
        if op.runs < STUDIED:
            self._study(node, result, args, kwargs, piece)
        op.runs += 1
        if op.keeps:
            self._keep(node, result)
        return result

    def _add_pieces(self, op: Op, parents: list[int], results: Any, args: Any, kwargs: Any) -> Any:
        changed = list(results)
        for index, result in enumerate(results):
            if isinstance(result, Tensor):
                if index and index not in op.pieces:
                    op.pieces[index] = Op(op.name, op.kind, op.position)
                changed[index] = self._add(op.pieces[index] if index else op, parents, result, args, kwargs, index)
        return type(results)(changed) if self.changes and type(results) in (tuple, list) else results

    def _note_write(self, op: Op, parents: list[int], target: Any, args: Any, kwargs: Any) -> None:
        """An operation in place makes a new node of its target, and of the tensor that its target is a view of."""
        if not isinstance(target, Tensor):
            return
        changed = self._add(op, parents, target, args, kwargs)
        if changed is not target:
            target.copy_(changed)
            self._nodes[id(target)] = ref(target), len(self.ops) - 1
        base = self._nodes.get(id(target._base))
        if base and base[0]() is target._base is not None and op.position:
            write = op.position.ops.setdefault(_WRITE, Op(_WRITE.name, _WRITE.kind, op.position))
            self._add(write, [base[1], len(self.ops) - 1], target._base, (), {})

    def _call_standard(self, op: Op, func: Any, args: tuple[Any, ...]) -> Any:
        standard = Call.of(op.name, args, node=len(self.ops))
        change = self.changes and self.changes.calls.get(self._next_address(op))
        standard.differentiable = self.grad
        result = change(standard) if change else standard.result() if self.grad else func(*args)
        standard.note(result)
        self.calls.append(standard)
        return result

    def _changed_operands(self, op: Op, args: tuple[Any, ...]) -> tuple[Any, ...]:
        changes = self.changes and self.changes.operands.get(self._next_address(op))
        if not changes:
            return args
        operands = tensors_in(args)
        for index, change in changes:
            operands[index] = change(operands[index])
        return tuple(with_tensors(args, iter(operands)))

    def _next_address(self, op: Op) -> Address:
        numbers = tuple(number for _, number in self.stack.frames[-1].place)
        return op, numbers, self._seen[op, numbers]

    def _leaf(self, tensor: Tensor) -> int:
        node, is_weight = len(self.ops), isinstance(tensor, nn.Parameter)
        op = Op(_LEAF.name, _LEAF.kind, reads_data=not is_weight, learned=is_weight, dtype=tensor.dtype)
        op.shape = tuple(tensor.shape)
        self.ops.append(op)
        self.parents.append([])
        self.places.append(())
        self._nodes[id(tensor)] = ref(tensor), node
        self.values[node] = tensor
        if not is_weight:
            self._shared.append(node)
        return node

    def _study(self, node: int, result: Tensor, args: Any, kwargs: Any, piece: int) -> None:
        op, sources = self.ops[node], [self.ops[parent] for parent in self.parents[node]]
        if not op.runs:
            op.first_node, op.shape, op.dtype = node, tuple(result.shape), result.dtype
            op.strides = result.stride() if result.layout is torch.strided and not result.is_nested else ()
            op.range = range_of(op.name, args, kwargs, [source.range for source in sources])
        if op.runs < 3:
            op.reads_data |= any(source.reads_data for source in sources) or op.name in ("tensor", "as_tensor")
            op.learned |= op.kind in (Kind.PRODUCT, _STANDARD) or any(source.learned for source in sources)
            op.looped |= any(source.looped or source.first_node >= op.first_node > 0 for source in sources)
            op.keeps |= _worth_keeping(op, sources)
        place = self.places[node]
        if piece < STUDIED and (not op.runs or (op.runs < 8 and len(place) > 1 and place[0][1] == 0)):
            self.namer.expect(node, result, self.stack.frames, now=node)
            for parent in self.parents[node][:STUDIED]:
                if self.ops[parent].kind is Kind.LEAF and op.kind is not Kind.PRODUCT and not self.names(parent):
                    self.namer.expect(parent, self.values[parent], self.stack.frames, now=node)

    def _name(self) -> None:
        for node, tensor in self.namer.look(len(self.ops)):
            op = self.ops[node]
            op.names = op.names or self.namer.names[node]
            if op.kind is not Kind.LEAF and op.kind is not Kind.JOIN and (op.varies or len(op.shape) < 2):
                op.keeps = True
            if op.keeps or not self.places[node]:
                self._keep(node, tensor)

    def _keep(self, node: int, tensor: Tensor) -> None:
        if node not in self.values:
            self.values[node] = tensor
            self._shared.append(node)
            if self.grad and tensor.requires_grad:
                self.edges[node] = get_gradient_edge(tensor)

    def _keep_members(self, nodes: list[int], tensors: list[Tensor]) -> None:
        """A state may be packed with others, or written to a buffer, without ever having a name."""
        for node, tensor in zip(nodes[:STUDIED], tensors, strict=False):
            op = self.ops[node]
            if op.varies and op.kind is not _JOIN and op.kind is not Kind.LEAF:
                op.keeps = True
                self._keep(node, tensor)

    def _copy_values(self) -> None:
        """Before anything is overwritten. A module that never writes in place costs no copies."""
        for node in self._shared:
            self.values[node] = self.values[node].detach().clone()
        self._shared.clear()
        self._writes = True


_QUERY, _FACTORY, _MOVE, _CUT, _STANDARD, _TAP = Kind.QUERY, Kind.FACTORY, Kind.MOVE, Kind.CUT, Kind.STANDARD, Kind.TAP
_JOIN = Kind.JOIN
_REPLAYED = (Kind.ARITHMETIC, Kind.MOVE, Kind.PRODUCT, Kind.TAP)
_NOTED = frozenset(["flip", "index_select", "gather", "take_along_dim", "cumsum", "cumprod", "logcumsumexp"])


def _worth_keeping(op: Op, sources: list[Op]) -> bool:
    """Whether an unnamed result may be a gate, or the state that a step received. A wrong no costs a second run."""
    if op.kind in (Kind.TAP, Kind.FACTORY, Kind.ACTIVATION):
        return op.varies or op.kind is not Kind.ACTIVATION or len(op.shape) < 2
    if op.kind is Kind.ARITHMETIC:
        return op.varies and sum(source.learned for source in sources) == 1 and op.range == ANY
    return op.varies and op.kind in (Kind.MOVE, Kind.CUT)


def _address(op: Op, place: Place, seen: Counter[tuple[Op, tuple[int, ...]]]) -> Address:
    key = op, tuple(number for _, number in place)
    seen[key] += 1
    return *key, seen[key] - 1


def _copied(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return tuple(with_tensors(args, (tensor.detach().clone() for tensor in tensors_in(args)))), kwargs


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    """Those among `values` and in their lists and tuples, in order."""
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, (list, tuple)):  # a union would be built anew at each call
            tensors += tensors_in(value)
    return tensors


def with_tensors(values: Iterable[Any], tensors: Iterator[Tensor]) -> list[Any]:
    """`values`, with the next of `tensors` in place of each that `tensors_in` finds."""

    def replaced(value: Any) -> Any:
        if isinstance(value, list | tuple) and tensors_in(value):
            return (list if isinstance(value, list) else tuple)(with_tensors(value, tensors))
        return next(tensors) if isinstance(value, Tensor) else value

    return list(map(replaced, values))
