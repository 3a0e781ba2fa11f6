"""Questions about the flow of values on a tape: what depends on what, and in which order a sequence is read."""

import operator
from collections import deque
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from seqviz.tracing.operations import Kind
from seqviz.tracing.tape import Tape

SEARCHED = 2_000  # pairs of nodes, before a loop is taken to read no sequence
_ONE_AXIS = {slice, int}  # parts of an index that each stand for one


def nearest(tape: Tape, nodes: Iterable[int], wanted: Callable[[int], bool], since: int = 0) -> int | None:
    """The closest `wanted` node among `nodes` and what they were computed from, no earlier than `since`."""
    queue = deque(node for node in nodes if node >= since)
    seen = set(queue)
    while queue:
        node = queue.popleft()
        if wanted(node):
            return node
        for parent in tape.parents[node]:
            if parent >= since and parent not in seen:
                seen.add(parent)
                queue.append(parent)
    return None


def coordinates(tape: Tape, node: int) -> dict[int, int]:
    """Where a cut begins in its operand, along each axis that it narrows."""
    name, (args, kwargs, piece) = tape.ops[node].name, tape.arguments[node]
    shape = tape.ops[tape.parents[node][0]].shape
    starts: dict[int, Any] = {}
    if name == "getitem":
        index = [part for part in (args[0] if isinstance(args[0], tuple) else args) if part is not None]
        skipped = next((at for at, part in enumerate(index) if part is Ellipsis), len(index))
        for at, part in enumerate(index):
            starts[at if at <= skipped else at - len(index)] = part.start if isinstance(part, slice) else part
    elif name in ("select", "narrow"):
        axis, start, *_ = [*args, *kwargs.values()]
        starts[axis] = start
    else:
        axis_at = 0 if name == "unbind" else 1
        starts[kwargs.get("dim", args[axis_at] if len(args) > axis_at else 0)] = piece
    numbers = {axis % len(shape): start for axis, start in starts.items() if shape and _is_number(start)}
    return {axis: _from_start(operator.index(start), shape[axis]) for axis, start in numbers.items()}


def start_along(tape: Tape, node: int, axis: int) -> int:
    """Where a cut begins along one axis. It is asked for every step, so `x[:, t]` has a short way."""
    index = tape.arguments[node][0][0] if tape.ops[node].name == "getitem" else ()
    start = index[axis] if type(index) is tuple and len(index) > axis else None
    if type(start) is int and start >= 0 and _ONE_AXIS.issuperset(map(type, index[:axis])):
        return start
    return coordinates(tape, node).get(axis, 0)


def _is_number(index: Any) -> bool:
    if index is None or type(index) is int:
        return index is not None
    return index.ndim == 0 and index.dtype != torch.bool if isinstance(index, Tensor) else isinstance(index, Integral)


def _from_start(index: int, size: int) -> int:
    return index + size if index < 0 else index


def cut_axis(tape: Tape, one: int, other: int) -> int | None:
    """The axis along which two nodes are different cuts of the same data."""
    if not (tape.ops[one].kind is tape.ops[other].kind is Kind.CUT and tape.ops[one].reads_data):
        return None
    if tape.parents[one][0] != tape.parents[other][0]:
        return None
    first, second = coordinates(tape, one), coordinates(tape, other)
    return next((axis for axis in first if second.get(axis, first[axis]) != first[axis]), None)


def _step_apart(tape: Tape, earlier: int, later: int) -> tuple[int, int, int | None] | None:
    """From two results of the same code, the two steps of a sequence that they read, and its axis if it has one."""
    queue, seen = deque([(earlier, later)]), set[tuple[int, int]]()
    while queue and len(seen) < SEARCHED:
        one, other = pair = queue.popleft()
        if one == other or pair in seen:
            continue
        seen.add(pair)
        if (axis := cut_axis(tape, one, other)) is not None or max(pair) < len(tape.inputs):
            return one, other, axis
        if tape.ops[one].name == tape.ops[other].name:
            queue += zip(tape.parents[one], tape.parents[other], strict=False)
    return None


def runs_backward(tape: Tape, earlier: int, later: int) -> bool:
    """Whether two results of the same code, one step apart, were made from the input's steps in reverse order."""
    one, other, axis = _step_apart(tape, earlier, later) or (0, 0, None)
    if axis is None:
        return other < one
    whole = tape.parents[one][0]
    descends = coordinates(tape, other)[axis] < coordinates(tape, one)[axis]
    return descends != is_reversed(tape, whole, tape.ops[whole].shape[axis])


def length_read(tape: Tape, earlier: int, last: int) -> int:
    """The length of the sequence whose last two steps two results of the same code were made from, or else 0."""
    one, other, axis = _step_apart(tape, earlier, last) or (0, 0, None)
    if axis is None:
        return 0
    length = tape.ops[tape.parents[one][0]].shape[axis]
    return length if (coordinates(tape, one)[axis], coordinates(tape, other)[axis]) == (length - 2, length - 1) else 0


def is_reversed(tape: Tape, node: int, steps: int) -> bool:
    """Whether a sequence of that many steps is in the reverse of the input's order."""
    flipped = False
    while steps > 1:
        op, parents = tape.ops[node], tape.parents[node]
        if op.kind is Kind.JOIN and len(parents) == steps and tape.ops[parents[-1]].name == tape.ops[parents[-2]].name:
            return flipped != runs_backward(tape, parents[-2], parents[-1])
        flipped ^= _reverses(tape, node, steps)
        sequences = [parent for parent in parents if tape.ops[parent].reads_data and steps in tape.ops[parent].shape]
        if op.kind is Kind.STANDARD or op.name in ("pack_padded_sequence", "pad_packed_sequence"):
            sequences = parents  # packed data has no axis of steps
        if not sequences:
            break
        node = sequences[0]
    return flipped


def _reverses(tape: Tape, node: int, steps: int) -> bool:
    op = tape.ops[node]
    if node not in tape.arguments or steps not in op.shape:
        return False
    args, kwargs, _ = tape.arguments[node]
    values = [*args, *kwargs.values()]
    parts = [part for value in values for part in (value if isinstance(value, tuple) else [value])]
    if op.name == "flip":
        axes = {axis % len(op.shape) for part in parts for axis in (part if isinstance(part, list) else [part])}
        return any(op.shape[axis] == steps for axis in axes - {len(op.shape) - 1 if steps in op.shape[:-1] else None})
    for index in parts:
        if isinstance(index, list | range) and len(index) == steps:
            return list(index) == list(range(steps - 1, -1, -1))
        if isinstance(index, Tensor) and steps in index.shape and not index.is_floating_point():
            ordered = index.long().movedim(index.shape.index(steps), -1).reshape(-1, steps)
            return bool((ordered[:, 1] == ordered[:, 0] - 1).any() and (ordered[:, 0] == ordered.amax(1)).any())
    return False
