"""What a function's bytecode says of its loops and assignments. It needs no source file, so it works at a prompt."""

import dis
import linecache
import math
import sys
from bisect import bisect_right
from functools import cache, lru_cache
from itertools import pairwise, takewhile
from operator import attrgetter
from pathlib import Path
from types import CodeType
from typing import NamedTuple

import torch

from seqviz.nets.anatomy import SourceLine

_LIBRARIES = tuple(str(Path(file).parent / "_")[:-1] for file in (torch.__file__, __file__))
_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL", "STORE_ATTR")
_ENDS_OF_STATEMENTS = ("STORE", "POP_TOP", "RETURN", "YIELD", "RAISE")


class LoopBody(NamedTuple):
    """The offsets of a loop's instructions."""

    first: int
    last: int
    variable: str | None = None  # one that only the loop itself assigns
    assigned: float = 0  # where
    counters: tuple[tuple[str, int], ...] = ()  # of a `while`: the names assigned at one place, in no inner loop


class Site(NamedTuple):
    """Where an instruction lies among its function's loops and branches."""

    offset: int
    order: float  # its place in the source: the offset, except that a handler comes right after what it guards
    block: int  # two share it only if no loop begins or ends between them, nor any branch in one
    loops: tuple[LoopBody, ...]  # around it, outermost first


class Bytecode:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.is_library = code.co_filename.startswith(_LIBRARIES)  # its variables are not the author's
        self.instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
        self._assignments: dict[str | None, list[int]] = {}
        for each in self.instructions:
            for name in _assigned(each):
                self._assignments.setdefault(name, []).append(each.offset)
        self._handlers = _handlers_out_of_line(code, self.instructions)
        for_loops, while_loops = self._for_loops(), self._while_loops()
        counted = [body._replace(counters=self._counters(body, for_loops + while_loops)) for body in while_loops]
        self.loops = sorted(for_loops + counted, key=lambda body: (body.first, -body.last))
        self._jumps = [each.offset for each in self.instructions if "JUMP" in each.opname]
        ends = [each.offset for each in self.instructions if each.opname.startswith(_ENDS_OF_STATEMENTS)]
        self._ends = [-1, *ends, len(code.co_code)]
        self.site, self.line = cache(self._site), cache(self._line)

    def _site(self, lasti: int) -> Site:
        """Of the instruction that a frame is at. Its `f_lasti` shifts a little as the interpreter specialises calls."""
        offset = self._at(lasti, ahead=int(self._at(lasti).opname == "PRECALL")).offset
        handler = max((start for start in self._handlers if start <= offset), default=None)
        order = offset if handler is None else self._handlers[handler] + offset / len(self.code.co_code)
        loops = tuple(body for body in self.loops if any(body.first <= at <= body.last for at in (offset, int(order))))
        edges = sum((body.first <= offset) + (body.assigned <= offset) + (body.last < offset) for body in self.loops)
        return Site(offset, order, edges + bisect_right(self._jumps, offset) if loops else -1, loops)

    def statement(self, lasti: int) -> range:
        """The offsets around `lasti` at which a frame only works out an expression, and so assigns nothing."""
        after = bisect_right(self._ends, lasti)
        return range(self._ends[after - 1], self._ends[after])

    def next_assignment(self, offset: int, variable: str | None) -> float:
        """The offset of the first to `variable` from here on; infinite if there is none."""
        return next((at for at in self._assignments.get(variable, ()) if at > offset), math.inf)

    def _line(self, offset: int, variable: str | None = None) -> SourceLine:
        """The expression at `offset` on one line, from the assignment to `variable` if that is where it ends."""
        first, last = _lines(self._at(offset))
        stored = self.next_assignment(offset, variable)
        if stored < math.inf and 0 < first - _lines(self._at(stored))[0] <= 8:
            first = _lines(self._at(stored))[0]
        text = ""
        for number in range(first, last + 8):
            text = f"{text} {linecache.getline(self.code.co_filename, number).strip()}".strip()
            if number >= last and text.count("(") <= text.count(")"):
                break
        return SourceLine(self.code.co_filename, first, text.replace("( ", "(").replace(" )", ")"))

    def _at(self, offset: float, ahead: int = 0) -> dis.Instruction:
        return self.instructions[max(bisect_right(self.instructions, offset, key=attrgetter("offset")) - 1, 0) + ahead]

    def _for_loops(self) -> list[LoopBody]:
        loops = []
        for head in self.instructions:
            if head.opname == "FOR_ITER":
                body = [each for each in self.instructions if head.offset < each.offset < head.argval]
                targets = takewhile(lambda each: each.opname.startswith(("UNPACK", *_STORES)), body)
                assigned = [name for each in body for name in _assigned(each)]
                own = [name for each in targets for name in _assigned(each) if assigned.count(name) == 1]
                variable = (own[0], self.next_assignment(head.offset, own[0])) if own else ()
                loops.append(LoopBody(head.offset, head.argval - 1, *variable))
        return loops

    def _while_loops(self) -> list[LoopBody]:
        lasts: dict[int, int] = {}  # of each loop, by its first offset
        for jump in self.instructions:
            if "BACKWARD" not in jump.opname or "NO_INTERRUPT" in jump.opname:
                continue
            if any(jump.argval < handler < jump.offset for handler in self._handlers):
                continue  # a handler jumps back without being a loop
            target = next(each for each in self.instructions if each.offset >= jump.argval)
            if target.opname != "FOR_ITER":
                # An earlier jump over the target is this loop's `continue`, or ends a loop whose last statement it is.
                around = [first for first, last in lasts.items() if first <= target.offset <= last]
                lasts |= dict.fromkeys(around, jump.offset)
                if not any(self._is_only_a_test(first, target.offset) for first in around):
                    lasts[target.offset] = jump.offset
        return [LoopBody(*body) for body in lasts.items()]

    def _is_only_a_test(self, start: int, stop: int) -> bool:
        """Whether no statement ends between these offsets. `:=` copies what it stores, and ends none."""
        between = pairwise(each.opname for each in self.instructions if start <= each.offset < stop)
        return not any(name.startswith(_ENDS_OF_STATEMENTS) and before != "COPY" for before, name in between)

    def _counters(self, body: LoopBody, loops: list[LoopBody]) -> tuple[tuple[str, int], ...]:
        inner = [each for each in loops if each != body and body.first <= each.first <= each.last <= body.last]
        handlers, counters = min(self._handlers, default=math.inf), []
        for name, offsets in self._assignments.items():
            within = [at for at in offsets if body.first <= at <= body.last or at >= handlers > body.last]
            if name and len(within) == 1 and not any(each.first <= within[0] <= each.last for each in inner):
                counters.append((name, within[0]))
        return tuple((name, at) for name, at in counters if at <= body.last)


@lru_cache(maxsize=1024)
def bytecode_of(code: CodeType, file: str) -> Bytecode:
    """`file` is part of the key, since equal code may come from two of a notebook's cells."""
    return Bytecode(code)


def _handlers_out_of_line(code: CodeType, instructions: list[dis.Instruction]) -> dict[int, int]:
    """From Python 3.12, `except` blocks follow the function's end. Where each begins, and where its `try` ends."""
    starts = [each.offset for each in instructions if each.opname == "PUSH_EXC_INFO" and sys.version_info >= (3, 12)]
    entries = dis.Bytecode(code).exception_entries if starts else ()  # type: ignore[attr-defined]
    return {entry.target: entry.end - 2 for entry in entries if entry.target in starts and entry.end <= starts[0]}


def _assigned(instruction: dis.Instruction) -> tuple[str, ...]:
    if not instruction.opname.startswith(_STORES):
        return ()
    if isinstance(instruction.argval, str):
        return (instruction.argval,)
    names: tuple[str, ...] = instruction.argval  # two instructions in one, from Python 3.13
    return names[: instruction.opname.count("STORE")]


def _lines(instruction: dis.Instruction) -> tuple[int, int]:
    positions = instruction.positions or dis.Positions()
    return positions.lineno or 0, positions.end_lineno or 0
