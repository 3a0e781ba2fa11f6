"""What is being looked at, as one value, and how that is written in the page's address."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from seqviz.errors import Spec
from seqviz.tracing.edits import Clamp

Index = Annotated[int, Field(ge=0, lt=10**8)]
CURSOR = ("step", "unit", "layer", "direction", "order")
_SECTION_KEYS = {"explain": "view", "learn": "lesson"}  # "section" on the other pages
_AS_JSON = ("options", "edit")


class Held(Spec):
    """A `Clamp` in plain values."""

    signal: str
    value: float | list[Any]
    units: tuple[Index, ...] | None = None
    steps: tuple[Index, ...] | None = None
    layer: Index | None = None
    direction: str | None = None


class Edit(Spec):
    """What was changed in What if."""

    label: str = Field(max_length=300)  # says what, such as "forget held at 0 at “not”"
    held: tuple[Held, ...] = ()
    text: str | None = None  # the input with a token swapped
    controls: dict[str, Any] = {}  # how What if's widgets were set

    @classmethod
    def of(
        cls, clamps: Sequence[Clamp], label: str, text: str | None = None, controls: Mapping[str, Any] | None = None
    ) -> Self:
        held = tuple(Held(**{name: np.asarray(part).tolist() for name, part in vars(each).items()}) for each in clamps)
        return cls(label=label[:300], held=held, text=text, controls=dict(controls or {}))

    @property
    def clamps(self) -> list[Clamp]:
        return [Clamp(**held.model_dump()) for held in self.held]


class View(Spec):
    """None stands for a page's own default. Models and runs are given by id."""

    page: str = "explore"
    section: str | None = None
    model: str | None = None
    compared: tuple[str, ...] | None = None  # side by side
    run: str | None = None  # its model is shown while it learns
    text: str | None = None
    options: dict[str, Any] = {}  # that go with the input, such as a temperature
    step: Index | None = None
    unit: Index | None = None
    layer: Index | None = None
    direction: Literal["forward", "backward"] | None = None
    order: str | None = None  # of the units
    edit: Edit | None = None
    values: dict[str, str] = {}  # the page's own, as the address holds them

    @property
    def cursor(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in CURSOR}

    def address(self) -> dict[str, str]:
        """The query of the address. The page is its path."""
        fields = self.model_dump(exclude_defaults=True)
        query = {key: fields[name] for key, name in _keys(self.page).items() if name in fields}
        if self.compared is not None:
            query["models"] = ",".join(self.compared)
        return {key: as_text(value) for key, value in query.items()} | self.values

    @classmethod
    def at(cls, page: str, query: Mapping[str, str]) -> tuple["View", list[str]]:
        """The view at an address, and the keys whose values could not be read and were left out."""
        keys = _keys(page)
        view, unreadable = cls(page=page, values={key: text for key, text in query.items() if key not in keys}), []
        for key in filter(query.__contains__, keys):
            try:
                view = view.replace(**{keys[key]: _from_text(keys[key], query[key])})
            except (ValueError, TypeError, RecursionError):
                unreadable.append(key)
        return view, unreadable


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _from_text(name: str, text: str) -> Any:
    if name == "compared":
        return list(dict.fromkeys(filter(None, text.split(","))))
    return json.loads(text) if name in _AS_JSON else text


def _keys(page: str) -> dict[str, str]:
    """The field that each key of the address stands for."""
    renamed = {"section": _SECTION_KEYS.get(page, "section"), "compared": "models"}
    return {renamed.get(name, name): name for name in View.model_fields if name not in ("page", "values")}
