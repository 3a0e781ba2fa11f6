"""The Explain page's views, one for each question."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from seqviz.analysis.subject import Subject
from seqviz.analysis.subjects import as_subject
from seqviz.model import Model
from seqviz.ui import forms, view
from seqviz.ui.explain import faults, inside, reach, search, units, whatif, words
from seqviz.ui.explain.scene import Scene


class View(NamedTuple):
    tab: str
    question: str
    draw: Callable[[Scene], None]
    reads_input: bool = True  # False: it is about the corpus alone


VIEWS = {
    "reach": View("Reach", "How far back does it look?", reach.draw),
    "memory": View("Memory", "What is in memory now?", inside.memory),
    "words": View("Words", "Which words decided it?", words.draw),
    "what-if": View("What if", "What if?", whatif.draw),
    "unit": View("Unit", "What does this unit do?", units.draw),
    "search": View("Search", "Is there a unit for this?", search.draw, reads_input=False),
    "path": View("Path", "Where does the state travel?", inside.path),
    "mistakes": View("Mistakes", "Where is it wrong?", faults.mistakes, reads_input=False),
    "health": View("Health", "Is it healthy?", faults.health, reads_input=False),
}
FOR_NUMBERS = {name: each for name, each in VIEWS.items() if name != "search"}
FOR_NUMBERS["words"] = VIEWS["words"]._replace(tab="Columns", question="Which column mattered, and when?")


def choose_view(model: Model | Subject) -> str:
    """Draw the tabs and the question, and give the name of the view that is open."""
    views = FOR_NUMBERS if as_subject(model).features else VIEWS
    if view.section(list(VIEWS)) not in views:  # it was open for the model before
        view.change(section=None)
    name = view.section(list(views))
    st.segmented_control(
        "Question",
        list(views),
        format_func=lambda name: views[name].tab,
        required=True,
        label_visibility="collapsed",
        width="stretch",
        **forms.bound(f"explain-view-{views['words'].tab}", name, _turn_to, "default"),
    )
    st.header(views[name].question, anchor=False)
    return name


def _turn_to(name: str) -> None:
    """A token means something else in each view, so each keeps its own for as long as the input stays."""
    now = view.current()
    stamp = zlib.crc32(repr((now.model, now.text, now.options)).encode())
    kept = view.value("steps", dict[str, int]())
    steps = kept if kept.pop("input", None) == stamp else {}
    step = steps.pop(name, None)
    if now.step is not None:
        steps[now.section or next(iter(VIEWS))] = now.step
    view.set_value("steps", steps | {"input": stamp} if steps else None)
    view.change(section=name, step=step if isinstance(step, int) and 0 <= step < 10**6 else None)
