"""A record of every tensor operation of one call: where it ran, what it read and, if that may matter, its result."""

import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import ref

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, handle_torch_function
from torch.utils._pytree import tree_leaves

from seqviz.errors import InputError
from seqviz.tracing.bytecode import bytecode_of
from seqviz.tracing.calls import StandardCall
from seqviz.tracing.frames import CallStack, Place, Scope
from seqviz.tracing.isolation import Function, call, modules_of
from seqviz.tracing.names import Name, Namer
from seqviz.tracing.operations import Kind, Operation
from seqviz.tracing.ops import STUDIED, Address, Addresses, Op, tensors_in, with_tensors
from seqviz.tracing.values import DifferentiableValues, Values

_QUERY, _FACTORY, _MOVE, _STANDARD, _TAP = Kind.QUERY, Kind.FACTORY, Kind.MOVE, Kind.STANDARD, Kind.TAP  # for speed
_REPLAYED = (Kind.ARITHMETIC, Kind.MOVE, Kind.PRODUCT, Kind.TAP)
_UNSURE_AT_FIRST = (Kind.ARITHMETIC, Kind.MOVE, Kind.CUT)  # a first step cannot show whether they work on a state
_NO_KEYWORDS: dict[str, Any] = {}
_taping = ContextVar("taping", default=False)
_OPERATIONS: dict[Any, Operation] = {}
_WRITE = Operation("setitem", Kind.JOIN, in_place=True)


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


Change = Callable[[Tensor], Tensor]


@dataclass
class Changes:
    """What to do differently in a run."""

    results: dict[Address, list[Change]] = field(default_factory=dict)
    operands: dict[Address, list[tuple[int, Change]]] = field(default_factory=dict)
    calls: dict[Address, Callable[[StandardCall], Any]] = field(default_factory=dict)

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
        self.values = DifferentiableValues() if grad else Values()
        self.arguments: dict[int, tuple[tuple[Any, ...], dict[str, Any], int]] = {}  # of cuts and taps; the piece
        self.samples: dict[int, tuple[Any, tuple[Any, ...], dict[str, Any]]] = {}  # calls that can be made again
        self.calls: list[StandardCall] = []
        self.inputs: list[Tensor] = []
        self.returned: list[int] = []
        self.namer = Namer()
        self._nodes: dict[int, tuple[ref[Tensor], int]] = {}
        self._copied_calls = 0
        self._writes = False
        self._addresses = Addresses()

    def run(self, function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.stack = CallStack(sys._getframe(), self.root, self.ops)
        self._buffers = {id(each) for module in modules_of(function) for each in module.buffers(recurse=False)}
        self.inputs = list(tensors_in([args, list(kwargs.values())]))
        for tensor in self.inputs:
            self.leaf(tensor)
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
            self.namer.close()
            for op in set(self.ops):
                op.runs = 0
        return output

    def addresses(self) -> list[Address]:
        """Of every node."""
        return list(map(Addresses().take, self.ops, self.places))

    def names(self, node: int) -> list[Name]:
        """Innermost first."""
        names = self.namer.names.get(node) or self.ops[node].names
        return sorted(names.values(), key=lambda name: (not name.direct, -len(name.position.path())))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operation = _OPERATIONS.get(func) or _OPERATIONS.setdefault(func, Operation.of(func))
        kind = operation.kind
        if kind is _QUERY:
            return func(*args, **kwargs) if kwargs else func(*args)
        position = self.stack.locate(sys._getframe(1))
        if self.namer.waiting:
            self._name()
        op = position.ops.get(operation) or position.ops.setdefault(operation, Op(operation.name, kind, position))
        kwargs = kwargs or _NO_KEYWORDS
        read = args[:1] if kind is _MOVE else args
        operands = [] if kind is _FACTORY else tensors_in([*read, *kwargs.values()] if kwargs else read)
        parents, nodes = [], self._nodes
        for tensor in operands:
            known = nodes.get(id(tensor))
            parents.append(known[1] if known and known[0]() is tensor else self.leaf(tensor))
        writes = operation.in_place or (kwargs and (kwargs.get("inplace") or kwargs.get("out") is not None))
        if writes:
            self._before_write(tensors_in([kwargs.get("out", args[:1])]))
        if op.runs < STUDIED:
            self._sample(op, func, args, kwargs, dict(zip(parents[:STUDIED], operands, strict=False)))

        if kind is _STANDARD:
            result = self._call_standard(op, func, (*args, *kwargs.values()))
        else:
            arguments = self._changed_operands(op, args) if self.changes else args
            result = func(*arguments, **kwargs) if kwargs else func(*arguments)

        if writes and args:
            self._note_write(op, parents, args[0] if result is None else result, args, kwargs)
        elif isinstance(result, Tensor):
            if kind is _TAP or not (operands and result is operands[0]):
                return self._add(op, parents, result, args, kwargs)
        elif isinstance(result, (tuple, list)) and result and isinstance(result[0], Tensor):
            return self._add_pieces(op, parents, result, args, kwargs)
        return result

    def _add(self, op: Op, parents: list[int], result: Tensor, args: Any, kwargs: Any, piece: int = 0) -> Tensor:
        node, place = len(self.ops), self.stack.frames[-1].place
        if self.grad and op.kind is Kind.PRODUCT and not result.requires_grad and result.is_floating_point():
            result.requires_grad_()  # its weights are frozen
        if self.changes:
            for change in self.changes.results.get(self._addresses.take(op, place), ()):
                result = change(result)
        self.ops.append(op)
        self.parents.append(parents)
        self.places.append(place)
        self._nodes[id(result)] = ref(result), node
        if op.keeps_arguments:
            self.arguments[node] = args[1:], kwargs, piece
        if op.runs < STUDIED:
            self._study(node, result, args, kwargs, piece)
        op.runs += 1
        if op.keeps:
            self.values.setdefault(node, result)
        return result

    def _add_pieces(self, op: Op, parents: list[int], results: Any, args: Any, kwargs: Any) -> Any:
        changed = list(results)
        for index, result in enumerate(results):
            if isinstance(result, Tensor):
                piece = op.pieces.get(index) or op.piece(index)
                changed[index] = self._add(piece, parents, result, args, kwargs, index)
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
        standard = StandardCall.of(op.name, args, node=len(self.ops))
        change = self.changes and self.changes.calls.get(self._next_address(op))
        standard.differentiable = self.grad
        result = change(standard) if change else standard.result() if self.grad or standard.is_long() else func(*args)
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
        return self._addresses.peek(op, self.stack.frames[-1].place)

    def leaf(self, tensor: Tensor) -> int:
        """A node for a tensor that no operation on the tape made."""
        node, is_weight = len(self.ops), isinstance(tensor, nn.Parameter)
        is_data = not is_weight and id(tensor) not in self._buffers
        op = Op("leaf", Kind.LEAF, reads_data=is_data, learned=is_weight, shape=tuple(tensor.shape), dtype=tensor.dtype)
        self.ops.append(op)
        self.parents.append([])
        self.places.append(())
        self._nodes[id(tensor)] = ref(tensor), node
        self.values.setdefault(node, tensor)
        return node

    def _study(self, node: int, result: Tensor, args: Any, kwargs: Any, piece: int) -> None:
        op, sources = self.ops[node], [self.ops[parent] for parent in self.parents[node]]
        if op.runs < STUDIED // 2 and op.study(node, result, sources, args, kwargs):
            if op.runs or op.kind not in _UNSURE_AT_FIRST:
                op.go_on_keeping()
            self.values.setdefault(node, result)
        place = self.places[node]
        if piece < STUDIED and (not op.runs or (op.runs < STUDIED // 2 and place and place[0][1] == 0)):
            self.namer.expect(node, result, self.stack.frames, now=node)
            for parent in self.parents[node][:STUDIED]:
                if self.ops[parent].kind is Kind.LEAF and op.kind is not Kind.PRODUCT and not self.names(parent):
                    self.namer.expect(parent, self.values[parent], self.stack.frames, now=node)

    def _name(self) -> None:
        for node, tensor in self.namer.look(len(self.ops)):
            op = self.ops[node]
            op.names = op.names or self.namer.names[node]
            op.go_on_keeping()
            self.values.setdefault(node, tensor)

    def _sample(self, op: Op, func: Any, args: Any, kwargs: Any, operands: dict[int, Tensor]) -> None:
        if op.runs and op.kind in _REPLAYED:
            copies = (tensor.detach().clone() if self._writes else tensor for tensor in tensors_in(args))
            self.samples[len(self.ops)] = func, tuple(with_tensors(args, copies)), kwargs
        if op.kind is Kind.JOIN and self.stack.frames[-1].place:  # a state may be packed without ever having a name
            for node, tensor in operands.items():
                if self.ops[node].varies and self.ops[node].kind not in (Kind.JOIN, Kind.LEAF):
                    self.ops[node].keeps = True
                    self.values.setdefault(node, tensor)

    def _before_write(self, targets: list[Tensor]) -> None:
        for target in targets:
            self.values.protect(target)
        for standard in self.calls[self._copied_calls :]:
            standard.copy_tensors()
        self._copied_calls, self._writes = len(self.calls), True
