"""What every view is drawn from, and the controls that they share: step, layer, unit, output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import streamlit as st
from numpy.typing import ArrayLike

from seqviz import analysis
from seqviz.analysis.passages import as_shown
from seqviz.analysis.subject import Subject
from seqviz.analysis.subjects import as_subject
from seqviz.analysis.target import answering_steps
from seqviz.charts.explain import figure, visible
from seqviz.model import Model
from seqviz.runs.workspace import Workspace
from seqviz.tasks.reading import Reading
from seqviz.tracing.trace import Pass, Place, Trace
from seqviz.ui import forms, selection, view
from seqviz.ui.explain import tokens
from seqviz.ui.explain.cache import cached
from seqviz.ui.text import plain

MOST_OUTPUTS = 48


def row() -> Any:
    """A line of controls."""
    return st.container(horizontal=True, vertical_alignment="bottom", gap="small")


def grid(count: int, across: int) -> list[Any]:
    """Places for charts, row by row, so that they keep their order when a phone stacks them."""
    return [column for _ in range(0, count, across) for column in st.columns(across)][:count]


def chart(drawn: Any) -> None:
    titles = {"fontSize": 14, "fontWeight": 600, "offset": 8}
    st.altair_chart(drawn.properties(background="transparent").configure_title(**titles))


def quoted(token: str) -> str:
    """A token for a sentence in Markdown."""
    return f"“{plain(visible(token))}”"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


@dataclass(frozen=True)
class Scene:
    workspace: Workspace
    model: Model | Subject  # a subject is a person's live module
    text: str
    options: dict[str, Any]

    @cached_property
    def subject(self) -> Subject:
        return as_subject(self.model)

    @cached_property
    def reading(self) -> Reading:
        key = (self.model, self.text, *self.options.items())
        reading = cached(self.workspace, key, lambda: self.subject.read(self.text, **self.options))
        return replace(reading, tokens=as_shown(reading.tokens)) if self.subject.features else reading

    @cached_property
    def trace(self) -> Trace:
        return self.subject.record(self.reading)

    @property
    def kind(self) -> str:
        """How its tokens are set: letters run together, in a fixed width."""
        tokenizer = self.model.task.tokenizer if isinstance(self.model, Model) else None
        return "letters" if tokenizer and tokenizer.kind == "character" else ""

    def step(self, steps: range, default: int | None = None) -> int:
        """The chosen one of `steps`. At first the last that was typed, if it has a past."""
        if (chosen := view.current().step) is not None and chosen in steps:
            return chosen
        if default is None:
            typed = self.reading.given or 0
            default = (typed if typed > 1 else len(self.reading.tokens)) - 1
        return min(max(default, steps[0]), steps[-1])

    def output(self) -> tuple[range, int, int]:
        """The steps that have an output, the chosen one, and a choice among its largest outputs."""
        steps, words = answering_steps(self.reading), self.reading.tokens
        # What a full stop is tagged or followed by is seldom the question.
        skips_last = self.subject.per_step and not self.reading.given and words[-1] in ".!?"
        step = self.step(steps, len(words) - 2 if skips_last else None)
        table = analysis.outputs(self.subject, self.reading, step=step)
        wanted = table.index[table["output"] == view.value("output", "")]
        number = int([*wanted, *table.index][0])
        listed = table.loc[list(dict.fromkeys([*table.index[:MOST_OUTPUTS], number]))]
        names = {index: f"{visible(name)}  ({figure(value, 2)})" for index, name, value in listed.itertuples()}

        def choose(index: int) -> None:
            view.set_value("output", table["output"][index])

        st.selectbox("Output", width=230, **forms.named_choice("explain-output", number, choose, names))
        return steps, step, number

    def when(self, step: int) -> str:
        token = quoted(self.reading.tokens[step])
        return f"at {token}" if self.subject.per_step else f"after {token}"

    def strip(
        self,
        step: int,
        steps: range,
        values: ArrayLike = (),
        *,
        signed: bool = False,
        focus: Sequence[int] | None = None,
        active: range | None = None,
        picked: Callable[[int], None] | None = None,
    ) -> None:
        """The input tinted by `values`, one for each step from the first. A click chooses among `steps`."""
        shown = tokens.markup(
            self.trace.tokens if steps[-1] >= len(self.reading.tokens) else self.reading.tokens,
            tokens.tints(values, signed=signed),
            [step] if focus is None else focus,
            kind=self.kind,
            titles=[f"step {at}: {figure(value)}" for at, value in enumerate(np.ravel(values), 1)],
            active=active,
            unknown=[at for at, known in enumerate(self.reading.known) if not known],
        )
        tokens.strip(shown, step, steps, picked or (lambda step: view.change(step=step)))

    def place(self, place: Place | None = None, changed: Callable[[Place], None] | None = None) -> Place:
        """A choice of layer and direction, if there is more than one. By default it is the view's."""
        subject, now = self.subject, view.current()
        if place not in subject.cells:
            layer = now.layer if now.layer is not None and now.layer < len(subject.layers) else -1
            place = subject.place(layer)
            place = next((other for other in subject.cells if other == (place.layer, now.direction)), place)
        assert place is not None
        if len(subject.cells) > 1:
            places = {subject.place_name(each): each for each in subject.cells}
            choose = changed or (lambda place: view.change(**place._asdict()))
            box = forms.bound_choice("explain-place", subject.place_name(place), lambda n: choose(places[n]), places)
            st.selectbox("Layer", width=170, **box)
        return place

    def read_at(self, place: Place) -> tuple[Pass, range]:
        """What one layer did with the input, and at which steps."""
        layer_pass = self.trace.at(*place)
        return layer_pass, range(layer_pass.start, layer_pass.start + layer_pass.steps)

    def link(self, place: Place | None = None, **changes: Any) -> None:
        """A button to the explorer, on this input."""
        if st.button("Open in Explore", icon=":material/open_in_new:", type="tertiary"):
            self.open(place, **changes)

    def open(self, place: Place | None = None, **changes: Any) -> None:
        where = place._asdict() if place else {}
        selection.open_explorer(view.current().model or "", **where, **changes)

    def open_passage(self, text: str, place: Place | None = None, **cursor: int) -> None:
        """The explorer on another input, with nothing written after it. It offers the way back to what was typed."""
        writes_on = isinstance(self.model, Model) and "length" in self.model.task.Options.model_fields
        changes: dict[str, Any] = {"options": view.current().options | {"length": 0}} if writes_on else {}
        where = place._asdict() if place else {}
        selection.open_explorer(view.current().model or "", text, keep_typed=True, **changes, **where, **cursor)
