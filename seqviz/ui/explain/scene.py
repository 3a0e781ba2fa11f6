"""What every view is drawn from, and the controls that they share: step, layer, unit."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import ArrayLike

from seqviz.analysis.scanning import Place
from seqviz.charts.explain import visible
from seqviz.model import Model
from seqviz.runs.workspace import Workspace
from seqviz.tasks.reading import Reading
from seqviz.tracing.record import record
from seqviz.tracing.trace import Pass, Trace
from seqviz.ui import forms, selection
from seqviz.ui.explain import tokens
from seqviz.ui.explain.cache import cached
from seqviz.ui.text import plain

state = st.session_state


def row() -> Any:
    """A line of controls."""
    return st.container(horizontal=True, vertical_alignment="bottom", gap="small")


def chart(drawn: Any) -> None:
    st.altair_chart(drawn.properties(background="transparent").configure_title(fontSize=14, fontWeight=600, offset=8))


def quoted(token: str) -> str:
    """A token for a sentence in Markdown."""
    return f"“{plain(visible(token))}”"


def chosen(name: str, among: Collection[int], default: int) -> int:
    """The person's step, layer or unit: as they or a link last set it, if it is `among` those in this view."""
    if (linked := selection.from_link(name)) and linked.isdecimal() and len(linked) < 9:
        state[f"explain-{name}"] = int(linked)
    value = state.get(f"explain-{name}")
    selection.to_link(**{name: str(value) if value in among else None})
    return value if isinstance(value, int) and value in among else default


def setter(name: str) -> Callable[[Any], None]:
    return lambda value: state.update({f"explain-{name}": value})


@dataclass(frozen=True)
class Scene:
    workspace: Workspace
    model: Model
    text: str
    options: dict[str, Any]

    @cached_property
    def reading(self) -> Reading:
        key = (self.model, self.text, *self.options.items())
        return cached(self.workspace, key, lambda: self.model.read(self.text, **self.options))

    @cached_property
    def trace(self) -> Trace:
        return record(self.model.network, self.model.task, self.reading, name=self.model.name)

    @property
    def kind(self) -> str:
        """How its tokens are set: letters run together, in a fixed width."""
        tokenizer = self.model.task.tokenizer
        return "letters" if tokenizer and tokenizer.kind == "character" else ""

    def step(self, steps: range, default: int | None = None) -> int:
        """The chosen one of `steps`. At first the last typed, if it has a past; a new input starts afresh."""
        if state.setdefault("explain-input", self.text) != self.text:
            state.update({"explain-input": self.text, "explain-step": None})
        if default is None:
            given = self.reading.given or 0
            default = (given if given > 1 else len(self.reading.tokens)) - 1
        return chosen("step", steps, min(max(default, steps[0]), steps[-1]))

    def strip(
        self,
        step: int,
        steps: range,
        values: ArrayLike = (),
        *,
        signed: bool = False,
        focus: Sequence[int] | None = None,
        active: range | None = None,
    ) -> None:
        """The input tinted by `values`, one for each step from the first. A click chooses among `steps`."""
        titles = [f"step {at}: {value:.3g}" for at, value in enumerate(np.ravel(values), 1)]
        colours, marked = tokens.tints(values, signed=signed), [step] if focus is None else focus
        shown = tokens.markup(self.reading.tokens, colours, marked, kind=self.kind, titles=titles, active=active)
        tokens.strip(shown, step, steps, setter("step"))

    def place(self) -> Place:
        """A choice of layer and direction, if there is more than one."""
        places = Place.all(self.model)
        layer = chosen("layer", range(places[-1].layer + 1), places[-1].layer)
        if linked := selection.from_link("direction"):
            state["explain-direction"] = linked
        directions = [each.direction for each in places if each.layer == layer]
        wanted = state.get("explain-direction")
        place = Place.of(self.model, layer, wanted if wanted in directions else None)
        selection.to_link(direction=place.direction if place.direction == "backward" else None)
        if len(places) > 1:
            names = {self.place_name(each): each for each in places}
            keep = forms.bound_choice(
                "explain-pick-place", self.place_name(place), lambda name: self.go_to(names[name]), names
            )
            st.selectbox("Layer", width=160, **keep)
        return place

    def place_name(self, place: Place) -> str:
        a = self.model.network.architecture
        return a.layer_names[place.layer] + f", {place.direction}" * (len(a.recurrent[place.layer].directions) > 1)

    @staticmethod
    def go_to(place: Place) -> None:
        state.update({"explain-layer": place.layer, "explain-direction": place.direction})

    def read_at(self, place: Place) -> tuple[Pass, range]:
        """What one layer did with the input, and at which steps."""
        found = self.trace.at(*place)
        return found, range(found.start, found.start + found.steps)

    def link(self, place: Place | None = None, **cursor: int | None) -> None:
        """A button to the explorer, on this input."""
        if st.button("Open in Explore", icon=":material/open_in_new:", type="tertiary"):
            self.open(None, place, **cursor)

    def open(self, given: str | None, place: Place | None = None, **cursor: int | None) -> None:
        where = {name: int(value) for name, value in cursor.items() if value is not None}
        selection.open_explorer(
            self.model.name, given, self.model.task.name, **where, **place._asdict() if place else {}
        )
