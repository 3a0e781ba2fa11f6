"""Pickles as plain data. Nothing that a pickle names is imported or called: a call is only recorded.

PyTorch's own weights-only loader needs each unknown class on a list that the whole process shares.
"""

import pickletools
from dataclasses import dataclass, field
from itertools import islice
from typing import IO, Any

MAX_OPCODES = 5_000_000
_MAPPINGS = {"collections.OrderedDict", "collections.defaultdict", "collections.Counter"}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = ("INT", "LONG", "FLOAT", "STRING", "UNICODE", "BYTE")


@dataclass(eq=False, repr=False)
class PickledObject:
    """A class or function by name, with what the pickle would have given it."""

    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)


def load(file: IO[bytes], references: list[tuple[Any, ...]] | None = None) -> Any:
    """The next pickle in `file`. What it refers to outside itself, such as a tensor's storage, joins `references`."""
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop(count: int | None = None) -> list[Any]:
        """The top `count` values, or those above the last mark."""
        start = marks.pop() if count is None else len(stack) - count
        values, stack[start:] = stack[start:], []
        return values

    for opcode, argument, _ in islice(pickletools.genops(file), MAX_OPCODES):
        match name := opcode.name:
            case "STOP":
                return stack.pop()
            case "PROTO" | "FRAME":
                pass
            case "MARK":
                marks.append(len(stack))
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "POP" | "POP_MARK":
                pop(1 if name == "POP" else None)
            case "EMPTY_LIST" | "EMPTY_SET" | "LIST" | "FROZENSET":
                stack.append([] if name.startswith("EMPTY") else pop())
            case "EMPTY_DICT" | "DICT":
                stack.append(_pairs(pop()) if name == "DICT" else {})
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(pop(None if name == "TUPLE" else int(name[-1]))))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = pop(1 if name == "APPEND" else None)
                if isinstance(stack[-1], list):
                    stack[-1].extend(values)
            case "SETITEM" | "SETITEMS":
                pairs = _pairs(pop(2 if name == "SETITEM" else None))
                (stack[-1].items if isinstance(stack[-1], PickledObject) else stack[-1]).update(pairs)
            case "GLOBAL" | "STACK_GLOBAL":
                stack.append(PickledObject(".".join(str(argument).split(" ") if name == "GLOBAL" else pop(2))[:200]))
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                stack.append(_call(*pop(3 if name == "NEWOBJ_EX" else 2)[:2]))
            case "BUILD":
                state = stack.pop()
                if isinstance(stack[-1], PickledObject):
                    stack[-1].state = state
            case "BINPERSID" if references is not None:
                references.append(reference := stack.pop())
                stack.append(reference[1] if reference[0] == "module" else reference)
            case _ if name in _CONSTANTS or any(kind in name for kind in _LITERALS):
                stack.append(_CONSTANTS.get(name, argument))
            case _:
                raise ValueError(f"its pickle uses {name}, which a saved model does not")
    raise ValueError(f"its pickle has more than {MAX_OPCODES:,} instructions")


def _pairs(values: list[Any]) -> dict[Any, Any]:
    """Only names and small numbers are kept as keys: hashing a deeply nested tuple would crash the interpreter."""
    pairs = zip(values[::2], values[1::2], strict=True)
    return {key: value for key, value in pairs if isinstance(key, str) or (isinstance(key, int) and abs(key) < 2**32)}


def raw_bytes(data: Any) -> bytes:
    """Protocol 2 spells bytes as text."""
    data = next(iter(data.arguments), b"") if isinstance(data, PickledObject) else data
    return data.encode("latin-1") if isinstance(data, str) else data


def _call(function: PickledObject, arguments: tuple[Any, ...]) -> Any:
    if function.name in _MAPPINGS:
        pairs = arguments[0] if arguments and isinstance(arguments[0], list) else []  # Python 2 lists the pairs
        return _pairs([value for key, item in pairs[:10_000] for value in (key, item)])
    if function.name.endswith("multiarray.scalar") and arguments[0].arguments[0][0] in "Uiu":  # NumPy's str and int
        kind, data = arguments[0].arguments[0][0], raw_bytes(arguments[1])
        return (
            data.decode("utf-32-le").rstrip("\0") if kind == "U" else int.from_bytes(data, "little", signed=kind == "i")
        )
    if function.name.endswith("._reconstructor"):
        return PickledObject(arguments[0].name)
    return PickledObject(function.name, arguments)
