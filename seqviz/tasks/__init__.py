"""What differs by sequence shape. Each module in this package that defines a `Task` adds one."""

import importlib
import pkgutil
from collections.abc import Iterator
from functools import cache

from seqviz.errors import lookup
from seqviz.tasks.base import Task


@cache
def tasks() -> dict[str, type[Task]]:
    """Every task by name, in the order the app lists them."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return {task.name: task for task in sorted(_named(Task.__subclasses__()), key=lambda task: task.rank)}


def task_named(name: str) -> type[Task]:
    return lookup(tasks(), name, "task")


def _named(children: list[type[Task]]) -> Iterator[type[Task]]:
    for child in children:
        if "name" in vars(child):
            yield child
        yield from _named(child.__subclasses__())
