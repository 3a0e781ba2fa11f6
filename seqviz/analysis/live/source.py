"""The lines of a person's own code, so that a remedy can point at one."""

import inspect
from contextlib import suppress
from typing import Any

from seqviz.nets.anatomy import SourceLine
from seqviz.tracing.isolation import Function, modules_of


def source_of(function: Function) -> list[SourceLine]:
    """Of the function itself and of the methods of its modules, but not of PyTorch's own."""
    owners = [*modules_of(function), getattr(function, "__self__", function)]
    classes = [cls for owner in owners for cls in type(owner).__mro__]
    members: list[Any] = [
        getattr(function, "func", function),
        *(each for cls in classes for each in vars(cls).values()),
    ]
    lines = []
    for member in dict.fromkeys(filter(inspect.isfunction, members)):
        if (member.__module__ or "").partition(".")[0] == "torch":
            continue
        with suppress(OSError, TypeError):  # it was typed at a prompt
            texts, first = inspect.getsourcelines(member)
            file = inspect.unwrap(member).__code__.co_filename
            lines += [SourceLine(file, number, text.strip()) for number, text in enumerate(texts, first)]
    return lines
