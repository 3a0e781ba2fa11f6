"""The one error that people are meant to see, and the base of everything that validates their input."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeVar

import pydantic

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. The message names the cause and the way out."""


def unknown(what: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`."""
    names = list(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none here, so leave it out."
    return InputError(f"There is no {what} {name!r}.{hint} {choices}")


def lookup(table: Mapping[str, T], name: str, what: str) -> T:
    """`table[name]`, or an error that lists the choices."""
    if name not in table:
        raise unknown(what, name, table)
    return table[name]


class Spec(pydantic.BaseModel):
    """Frozen, validated data that can be stored as JSON. A bad field raises InputError."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            name = problem["loc"][0] if problem["loc"] else None
            if problem["type"] == "extra_forbidden":
                raise unknown("setting", name, type(self).model_fields) from None
            if problem["type"] == "value_error":
                raise InputError(str(problem["ctx"]["error"])) from None
            raise InputError(f"{name} cannot be {problem['input']!r:.60}: {problem['msg'].lower()}.") from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)
