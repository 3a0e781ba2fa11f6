"""The names that an author's variables give to tensors, read from the frames that hold them."""

import re
import weakref
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from torch import Tensor, nn

from seqviz.nets.anatomy import SourceLine
from seqviz.tracing.frames import Frame, Place, Position, Scope

PATIENCE = 24  # operations, for a result to be assigned
FEW = 8  # items of a list, tuple or dict that are looked at
_CONTAINERS = (list, tuple, dict)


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
        self._looked_at: dict[Frame, tuple[range, Place]] = {}  # the frames to watch, and where each was last seen

    def expect(self, node: int, tensor: Tensor, frames: list[Frame], now: int) -> None:
        """Watch for the name of a node. One that is not new may have it already."""
        authors = {frame: frame.position for frame in frames if not frame.scope.bytecode.is_library}
        for frame in authors:
            if node != now or frame not in self._looked_at:
                statement = frame.scope.bytecode.statement(frame.frame.f_lasti) if node == now else range(0)
                self._looked_at[frame] = statement, frame.place
        self.waiting[id(tensor)] = _Waiting(node, weakref.ref(tensor), authors, {}, now)

    def look(self, now: int) -> list[tuple[int, Tensor]]:
        """The nodes that have just got their first name, with their tensors."""
        named: list[tuple[int, Tensor]] = []
        for frame, (statement, place) in list(self._looked_at.items()):
            if frame.frame.f_lasti not in statement or frame.place is not place:
                self._looked_at[frame] = frame.scope.bytecode.statement(frame.frame.f_lasti), frame.place
                named += self._look_in(frame)
            if frame.has_returned:
                del self._looked_at[frame]
        self.waiting = {key: entry for key, entry in self.waiting.items() if now - entry.since < PATIENCE}
        return named

    def _look_in(self, frame: Frame) -> Iterator[tuple[int, Tensor]]:
        for text, tensor, direct in _variables(frame, self.waiting):
            entry = self.waiting[id(tensor)]
            if entry.tensor() is tensor and frame in entry.frames:
                if not entry.names:
                    self.names[entry.node] = entry.names
                    yield entry.node, tensor
                known = entry.names.get(frame.scope)
                if known is None or known.text != text:
                    name = Name(text, entry.frames[frame], direct)
                    entry.names[frame.scope] = name if known is None else min(known, name, key=_rank)

    def close(self) -> None:
        self.waiting, self._looked_at = {}, {}


def _rank(name: Name) -> tuple[bool, bool, float]:
    """Of two names in one frame: the one that the line begins with, or else the one that was assigned first."""
    is_target = re.match(rf"(\w+\.)?{re.escape(name.text)}(\[.*?\])? *=", name.line.text)
    assigned = name.position.scope.bytecode.next_assignment(name.position.offset, name.text)
    return not is_target, not name.direct, assigned


def _variables(frame: Frame, wanted: Container[int]) -> Iterator[tuple[str, Tensor, bool]]:
    """Where the frame, or the object whose method it is, holds a tensor with one of the `wanted` ids."""
    variables = list(frame.frame.f_locals.items())
    owner = variables[0][1] if variables and frame.scope.bytecode.code.co_argcount else None
    if hasattr(owner, "__dict__") and not isinstance(owner, Tensor):
        held = [vars(owner), owner._buffers, owner._parameters] if isinstance(owner, nn.Module) else [vars(owner)]
        mentioned = frame.scope.bytecode.code.co_names
        variables += [(name, attributes[name]) for attributes in held for name in mentioned if name in attributes]
    for name, value in variables:
        if id(value) in wanted:
            if name != "_" and name[0] != ".":
                yield name, value, True
        elif issubclass(type(value), _CONTAINERS):  # `isinstance` is slow to say no
            for key, item in _items(value):
                if id(item) in wanted:
                    yield _item_name(name, value, key), item, False


def _items(container: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(container, list):
        return enumerate(container[-FEW:])
    if len(container) > FEW:
        return ()
    return container.items() if isinstance(container, dict) else enumerate(container)


def _item_name(name: str, container: Any, key: Any) -> str:
    if isinstance(container, tuple):
        return container._fields[key] if hasattr(container, "_fields") else f"{name}[{key}]"
    return name if isinstance(container, list) else str(key)
