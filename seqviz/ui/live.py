"""The pages' side of `seqviz.explore`: modules that live in this process.

Only the person's own call puts one here. A page or a link can choose among them, and nothing else.
"""

from typing import TYPE_CHECKING, Any

import streamlit as st

from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.ui import forms, inputs, selection, view
from seqviz.ui.address import CURSOR

if TYPE_CHECKING:
    from seqviz.analysis import LiveModule

MODULES: dict[str, "LiveModule | Model"] = {}  # by id, oldest first


def is_on() -> bool:
    """Whether this tab belongs to such an app."""
    return bool(st.session_state.get("live"))


def picker() -> "LiveModule | Model":
    """The chosen module, and at first the newest."""
    modules = dict(MODULES)
    if not modules:
        raise InputError("No module is open. Call seqviz.explore again.")
    if (chosen := view.current().model) not in modules:
        if chosen:
            view.notice("That module has been closed, so another is shown.")
        view.change(model=list(modules)[-1])
    chosen = str(view.current().model)
    st.sidebar.selectbox("Module", **forms.bound_choice("pick-module", chosen, _choose, modules))
    st.sidebar.caption("It runs in your own Python process, with the weights that it has now.")
    return modules[chosen]


def ask(subject: "LiveModule | Model") -> tuple[str, dict[str, Any]]:
    """`inputs.ask`, for a live module too. Without `encode`, one can only choose among its examples."""
    if isinstance(subject, Model):
        return inputs.ask(subject)
    text, samples = selection.text(subject.samples), subject.samples

    def keep(new: str) -> None:
        view.change(text=new)

    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="ask"):
        if subject.encode is None:
            choices = dict.fromkeys([*samples, text])  # Explain may open one that is not listed
            st.selectbox("Example", label_visibility="collapsed", **forms.bound_choice("example", text, keep, choices))
        else:
            inputs.text_box("Your input", text, samples)
            inputs.examples(samples)
    return text, {}


def _choose(module_id: str) -> None:
    view.change(model=module_id, text=None, options={}, **dict.fromkeys(CURSOR))
