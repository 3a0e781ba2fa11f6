"""A declaration of settings, described so that a page or a command line can offer it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from seqviz.errors import Spec


@dataclass(frozen=True)
class Control:
    name: str
    title: str
    help: str
    kind: str  # "boolean", "integer", "number", "string", or "sizes" for one or several whole numbers
    default: Any
    choices: tuple[Any, ...] = ()
    low: float | None = None
    high: float | None = None
    group: str = ""
    suggested: Any = None  # what a page starts at, if not the default


@cache
def controls(declared: type[Spec]) -> tuple[Control, ...]:
    described = []
    for name, schema in declared.model_json_schema().get("properties", {}).items():
        kinds = [option.get("type") for option in schema.get("anyOf", [schema])]
        described.append(
            Control(
                name,
                schema["title"],
                schema.get("description", ""),
                "sizes" if "array" in kinds else kinds[0],
                schema.get("default"),
                tuple(schema.get("enum", ())),
                schema.get("minimum", schema.get("exclusiveMinimum")),
                schema.get("maximum"),
                schema.get("group", ""),
                schema.get("suggested", schema.get("default")),
            )
        )
    return tuple(described)
