"""One operation in somebody's code, and what its first few runs showed of it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from seqviz.tracing.frames import Place, Position, Scope
from seqviz.tracing.names import Name
from seqviz.tracing.operations import ANY, CUMULATIVE, Kind, Range, range_of

STUDIED = 16  # the first runs of an operation are looked at closely; later ones are only written down
_SEQUENCES = (list, tuple)
_PLAIN = {int, float, bool, slice, type(None), torch.dtype}
_REORDERING = ("flip", "index_select", "gather", "take_along_dim")


@dataclass(eq=False, slots=True)
class Op:
    """An operation at one position in the code. Each time that it runs makes a node of the tape."""

    name: str
    kind: Kind
    position: Position | None = None
    part: int = 0  # which of the operation's results
    runs: int = 0
    first_node: int = 0
    keeps: bool = False  # its results
    keeps_arguments: bool = False
    reads_data: bool = False  # by any path: as opposed to weights and constants alone
    learned: bool = False  # it depends on a weight
    looped: bool = False  # it depends on an earlier run of itself
    range: Range = ANY
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    dtype: torch.dtype = torch.float32
    names: dict[Scope, Name] = field(default_factory=dict)
    pieces: dict[int, "Op"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.reads_data |= self.name in ("tensor", "as_tensor")
        self.learned |= self.kind in (Kind.PRODUCT, Kind.STANDARD)
        self.keeps_arguments = self.kind in (Kind.CUT, Kind.TAP) or self.name in _REORDERING + CUMULATIVE

    @property
    def varies(self) -> bool:
        return self.reads_data or self.looped

    @property
    def owner(self) -> nn.Module | None:
        return self.position.scope.owner if self.position else None

    def piece(self, index: int) -> "Op":
        """Of several results. Each of a few may be a gate of its own; further ones are steps, and share one."""
        index = min(index, STUDIED)
        if index and index not in self.pieces:
            self.pieces[index] = Op(self.name, self.kind, self.position, index)
        return self.pieces[index] if index else self

    def study(self, node: int, result: Tensor, sources: list["Op"], args: Any, kwargs: Any) -> bool:
        """Learn from one run. True if its result may be a signal, or the state that a step received."""
        if not self.runs:
            self.first_node, self.shape, self.dtype = node, tuple(result.shape), result.dtype
            self.strides = result.stride() if result.layout is torch.strided and not result.is_nested else ()
            self.range = range_of(self.name, args, kwargs, [source.range for source in sources])
            self.keeps_arguments |= self.name in ("mul", "div", "lerp") and any(isinstance(a, float) for a in args)
        for source in sources:
            self.reads_data |= source.reads_data
            self.learned |= source.learned
            self.looped |= source.looped or source.first_node >= self.first_node > 0
        if self.kind is Kind.ARITHMETIC and not self.names:  # such as `0.1 * h`
            return sum(source.learned for source in sources) <= 1 and self.range == ANY and len(self.shape) < 4
        if self.kind in (Kind.MOVE, Kind.CUT) and not self.names:  # but not a step of what a layer below has made
            return self.runs == 0 or self.looped or not self.learned
        return bool(self.names) or self.kind in (Kind.TAP, Kind.FACTORY, Kind.ACTIVATION)

    def go_on_keeping(self) -> None:
        """Unless it makes a matrix of weights or a growing history. A wrong no costs a second run."""
        is_small_gate = self.range != ANY and len(self.shape) < 2
        self.keeps |= self.kind is not Kind.JOIN and (
            self.varies or self.kind in (Kind.FACTORY, Kind.TAP) or is_small_gate
        )


Address = tuple[Op, tuple[int, ...], int]
"""A node's identity from run to run: its operation, its loops' iterations, and how many more were there before it."""


class Addresses:
    def __init__(self) -> None:
        self._seen: Counter[tuple[Op, tuple[int, ...]]] = Counter()

    def peek(self, op: Op, place: Place) -> Address:
        numbers = tuple(number for _, number in place)
        return op, numbers, self._seen[op, numbers]

    def take(self, op: Op, place: Place) -> Address:
        address = self.peek(op, place)
        self._seen[address[:2]] += 1
        return address


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    """Those among `values` and in their lists and tuples, in order."""
    tensors = []
    for value in values:
        if type(value) in _PLAIN:  # far quicker than to be found no tensor
            continue
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, _SEQUENCES):
            tensors += tensors_in(value)
    return tensors


def with_tensors(values: Iterable[Any], tensors: Iterator[Tensor]) -> list[Any]:
    """`values`, with the next of `tensors` in place of each that `tensors_in` finds."""

    def replaced(value: Any) -> Any:
        if isinstance(value, list | tuple) and tensors_in(value):
            return (list if isinstance(value, list) else tuple)(with_tensors(value, tensors))
        return next(tensors) if isinstance(value, Tensor) else value

    return list(map(replaced, values))
