"""The names that an author's variables give to tensors, read from the frames that hold them."""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

from seqviz.nets.anatomy import SourceLine
from seqviz.tracing.frames import Frame, Position, Scope

PATIENCE = 24  # operations, for a result to be assigned
FEW = 8  # items of a list, tuple or dict that are looked at


class Name(NamedTuple):
    text: str
    position: Position  # where the frame was when the tensor was made
    direct: bool = True  # False: only the name of a list, tuple or dict that holds it

    @property
    def line(self) -> SourceLine:
        return self.position.scope.bytecode.line(self.position.offset, self.text)


class _Waiting(NamedTuple):
    node: int
    tensor: weakref.ref[Tensor]
    frames: dict[Frame, Position]
    names: dict[Scope, Name]
    since: int


class Namer:
    """Waits for new tensors to be assigned. A frame that has returned still shows its variables."""

    def __init__(self) -> None:
        self.waiting: dict[int, _Waiting] = {}  # by the tensor's id
        self.names: dict[int, dict[Scope, Name]] = {}  # by node

    def expect(self, node: int, tensor: Tensor, frames: list[Frame], now: int) -> None:
        authors = {
            frame: frame.scope.positions[frame.offset] for frame in frames if not frame.scope.bytecode.is_library
        }
        self.waiting[id(tensor)] = _Waiting(node, weakref.ref(tensor), authors, {}, now)

    def look(self, now: int) -> list[tuple[int, Tensor]]:
        """The nodes that have just got their first name, with their tensors."""
        self.waiting = {key: entry for key, entry in self.waiting.items() if entry.tensor() is not None}
        named = []
        for frame in {frame: None for entry in self.waiting.values() for frame in entry.frames}:
            for text, tensor, direct in _variables(frame):
                entry = self.waiting.get(id(tensor))
                if entry and frame in entry.frames:
                    if not entry.names:
                        named.append((entry.node, tensor))
                        self.names[entry.node] = entry.names
                    name, known = Name(text, entry.frames[frame], direct), entry.names.get(frame.scope)
                    if known is None or (known != name and _rank(name) < _rank(known)):
                        entry.names[frame.scope] = name
        self.waiting = {key: entry for key, entry in self.waiting.items() if now - entry.since < PATIENCE}
        return named


def _rank(name: Name) -> tuple[bool, int]:
    """Of two names in one frame, the one that was assigned first is the better."""
    assigned = name.position.scope.bytecode.assigned_after(name.position.offset)
    return not name.direct, assigned.index(name.text) if name.text in assigned else len(assigned)


def _variables(frame: Frame) -> Iterator[tuple[str, Any, bool]]:
    variables = list(frame.frame.f_locals.items())
    owner = dict(variables).get("self")
    if hasattr(owner, "__dict__"):
        variables += [(name, value) for name, value in vars(owner).items() if not name.startswith("_")]
        variables += owner._buffers.items() if isinstance(owner, nn.Module) else []
    for name, value in variables:
        if name == "_" or name.startswith("."):
            continue
        if isinstance(value, Tensor):
            yield name, value, True
        elif isinstance(value, list):
            yield from ((name, item, False) for item in value[-FEW:])
        elif isinstance(value, tuple) and len(value) <= FEW:
            fields = getattr(value, "_fields", None) or [f"{name}[{index}]" for index in range(len(value))]
            yield from ((field, item, False) for field, item in zip(fields, value, strict=False))
        elif isinstance(value, dict) and len(value) <= FEW:
            yield from ((str(key), item, False) for key, item in value.items())
