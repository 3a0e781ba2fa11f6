"""Where a running program is: in which calls, and in which iteration of which loops."""

from collections.abc import Sized
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

from torch import nn
from torch.overrides import handle_torch_function

from seqviz.tracing.bytecode import Bytecode, LoopBody, bytecode_of

_PLUMBING = {  # frames that say nothing of where a program is
    id(function.__code__) for function in (nn.Module._wrapped_call_impl, nn.Module._call_impl, handle_torch_function)
}
_FUNCTIONAL = vars(nn.functional)
_REPEATING = (str, bool, type(None))  # values that a loop's variable may well have twice in a row
_CONTENTS = ("_parameters", "_modules", "_buffers")


@dataclass(eq=False, slots=True)
class Scope:
    """A function, as called from one position and on one module. It lasts from call to call and from run to run."""

    bytecode: Bytecode
    caller: "Position | None" = None
    module: nn.Module | None = None
    positions: dict[int, "Position"] = field(default_factory=dict)
    start: "Position" = field(init=False)  # before its first instruction

    def __post_init__(self) -> None:
        self.start = Position(self, -1, -1, -1, ())

    def position(self, lasti: int) -> "Position":
        site = self.bytecode.site(lasti)
        if site.offset not in self.positions:
            self.positions[site.offset] = Position(self, *site)
        return self.positions.setdefault(lasti, self.positions[site.offset])

    @property
    def owner(self) -> nn.Module | None:
        """The innermost module that is running."""
        return next((scope.module for scope in reversed(self.path()) if scope.module is not None), None)

    def path(self) -> list["Scope"]:
        """From the outermost call to this one."""
        return [*self.caller.scope.path(), self] if self.caller else [self]


@dataclass(eq=False, slots=True)
class Position:
    """One instruction of a scope, with the fields of its `Site`."""

    scope: Scope
    offset: int
    order: float
    block: int
    bodies: tuple[LoopBody, ...]
    callees: dict[tuple[int, int], Scope] = field(default_factory=dict)
    ops: dict[Any, Any] = field(default_factory=dict)  # the tape's, by operation

    def path(self) -> list["Position"]:
        return [*self.scope.caller.path(), self] if self.scope.caller else [self]

    def callee(self, frame: FrameType) -> Scope:
        code = frame.f_code
        module = frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None
        if scope := self.callees.get((id(code), id(module))):
            return scope
        # A module without weights may be made anew at every step, as in `nn.Sigmoid()(x)`.
        if not (isinstance(module, nn.Module) and any(map(vars(module).get, _CONTENTS))):
            module = None
        key = id(code), id(module)
        if key not in self.callees:
            self.callees[key] = Scope(bytecode_of(code, code.co_filename), self, module)
        return self.callees[key]


@dataclass(eq=False, slots=True)
class Loop:
    """One run of a loop. Its iterations are stretches of the tape."""

    scope: Scope
    body: LoopBody
    level: int  # how many loops are around it
    starts: list[int]
    first_value: Any = None  # of its variable, while it runs
    value: Any = None
    counters: dict[str, tuple[bool, int]] = field(default_factory=dict)  # see `_counters`
    end: int = 0
    inner: list["Loop"] = field(default_factory=list)

    @property
    def key(self) -> tuple[Scope, LoopBody]:
        """The same for every run of this loop."""
        return self.scope, self.body

    def iterations(self) -> list[range]:
        return list(map(range, self.starts, [*self.starts[1:], self.end]))


Place = tuple[tuple[Loop, int], ...]
"""The loops that are running, outermost first, each with its iteration's number."""


@dataclass(eq=False, slots=True)
class Frame:
    frame: FrameType
    scope: Scope
    place: Place
    position: Position  # of its last operation
    landed: Position | None = None  # of its first since it last jumped
    loops: list[Loop] = field(default_factory=list)
    last_called: CodeType | None = None
    has_returned: bool = False


class CallStack:
    """Follows the Python stack from one tensor operation to the next."""

    def __init__(self, root: FrameType, scope: Scope, tape: Sized) -> None:
        self.tape = tape
        self.frames = [Frame(root, scope, (), scope.start)]
        self.by_frame = {root: self.frames[0]}
        self.loops: list[Loop] = []  # the outermost ones
        self.met_hidden_loop = False  # such as `reduce`, too late for its first iteration

    def locate(self, frame: FrameType, calls_again: bool = False) -> Position:
        """Move to where `frame` is now. It may be calling the function that it called last."""
        top = self.frames[-1]
        if frame is not top.frame:
            top = self._enter(frame)
        lasti = top.frame.f_lasti
        position = top.scope.positions.get(lasti) or top.scope.position(lasti)
        if position.order <= top.position.order or position.block != top.position.block:
            self._follow_loops(top, position, calls_again)
        top.position = position
        return position

    def close(self) -> None:
        self._return_to(self.frames[0])
        self.frames, self.by_frame = [], {}

    def _enter(self, innermost: FrameType) -> Frame:
        entered, frame = [], innermost
        while frame not in self.by_frame:
            if id(frame.f_code) not in _PLUMBING and frame.f_globals is not _FUNCTIONAL:
                entered.append(frame)
            frame = frame.f_back or self.frames[0].frame
        top = self._return_to(self.by_frame[frame])
        for frame in reversed(entered):
            scope = self.locate(top.frame, calls_again=frame.f_code is top.last_called).callee(frame)
            top.last_called = frame.f_code
            top = self.by_frame[frame] = Frame(frame, scope, top.place, scope.start)
            self.frames.append(top)
        return top

    def _return_to(self, caller: Frame) -> Frame:
        while self.frames[-1] is not caller:
            left = self.frames.pop()
            left.has_returned = True
            del self.by_frame[left.frame]
            if left.loops:
                self._leave_loops(left, 0)
        return caller

    def _follow_loops(self, top: Frame, position: Position, calls_again: bool) -> None:
        """The frame has jumped. Even a jump forward may have begun an iteration, in another branch of an `if`."""
        variables = top.frame.f_locals
        shared = 0
        while shared < min(len(top.loops), len(position.bodies)) and top.loops[shared].body == position.bodies[shared]:
            shared += 1
        # One instruction may run several operations, as `sum` does. A new iteration would repeat those before it too.
        is_back, has_stayed = position.order < top.position.order, position is top.position
        may_be_back = is_back or (has_stayed and position is top.landed)
        repeated = _repeated(top.loops[:shared], variables, position, may_be_back, is_back)
        if not has_stayed:
            top.landed = position
        if repeated is None and calls_again and has_stayed:
            position.bodies += (LoopBody(position.offset, position.offset),)
            position.block = -2 - position.offset
            self.met_hidden_loop = True
        self._leave_loops(top, shared if repeated is None else repeated + 1)
        if repeated is not None:
            loop = top.loops[-1]
            top.place = (*top.place[:-1], (loop, len(loop.starts)))
            loop.starts.append(len(self.tape))
        for body in position.bodies[len(top.loops) :]:
            loop = Loop(top.scope, body, len(top.place), [len(self.tape)])
            (top.place[-1][0].inner if top.place else self.loops).append(loop)
            top.loops.append(loop)
            top.place = (*top.place, (loop, 0))
        for loop in top.loops:  # an operation in a loop's head runs before its variable is assigned
            loop.value = variables.get(loop.body.variable or "") if position.offset > loop.body.assigned else None
            loop.first_value = loop.value if len(loop.starts) == 1 else loop.first_value
            if loop.body.counters:
                loop.counters = _counters(loop.body, variables, position)

    def _leave_loops(self, top: Frame, remaining: int) -> None:
        while len(top.loops) > remaining:
            loop = top.loops.pop()
            loop.end, loop.value, loop.first_value = len(self.tape), None, None
            top.place = top.place[:-1]


def _repeated(
    loops: list[Loop], variables: dict[str, Any], position: Position, may_be_back: bool, is_back: bool
) -> int | None:
    """Which of a frame's nested loops has begun another iteration. No operation need have run between their heads."""
    for index, loop in enumerate(loops):
        inner = loops[index + 1] if index + 1 < len(loops) else None
        if loop.counters and _has_come_round(loop, _counters(loop.body, variables, position)):
            return index
        if not isinstance(loop.value, _REPEATING):
            if variables.get(loop.body.variable or "") is not loop.value:
                return index
        elif may_be_back and (inner is None or _has_restarted(inner, variables)):
            return index
    return len(loops) - 1 if loops and is_back else None


def _counters(body: LoopBody, variables: dict[str, Any], position: Position) -> dict[str, tuple[bool, int]]:
    """For each that has a value: whether `position` is past its assignment, and that value's id."""
    return {name: (position.order > at, id(variables[name])) for name, at in body.counters if name in variables}


def _has_come_round(loop: Loop, now: dict[str, tuple[bool, int]]) -> bool:
    """Within one iteration, a counter changes only as the program goes past its assignment."""
    pairs = ((loop.counters[name], now[name]) for name in loop.counters.keys() & now.keys())
    return any(before != after and before[0] >= after[0] for before, after in pairs)


def _has_restarted(loop: Loop, variables: dict[str, Any]) -> bool:
    return loop.first_value is not None and variables.get(loop.body.variable or "") is loop.first_value
