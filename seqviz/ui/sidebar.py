"""The sidebar: which model to look at, and retraining."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import streamlit as st

from seqviz.model import Model
from seqviz.runs.workspace import Entry, Workspace
from seqviz.tasks import tasks
from seqviz.ui import caches, forms, live, retrain, selection, view

if TYPE_CHECKING:
    from seqviz.analysis import LiveModule


def subject(workspace: Workspace) -> "LiveModule | Model":
    """`draw`, for the pages that can also show a live module."""
    return live.picker() if live.is_on() else draw(workspace)


def draw(workspace: Workspace, picker: Callable[[Entry], None] | None = None, *, retraining: bool = True) -> Model:
    """Draw it, and return the chosen model. `picker` draws another way to choose models in place of the usual."""
    selection.entry(workspace)
    retrain.settle(workspace)
    known, chosen = selection.entries(workspace), selection.entry(workspace)
    with st.sidebar:
        there = [name for name in tasks() if any(entry.task == name for entry in known.values())]
        keep = forms.bound_choice(
            "pick-task", chosen.task, lambda task: selection.choose(selection.first_of(workspace, task)), there
        )
        st.selectbox("Task", format_func=lambda name: tasks()[name].title, **keep)
        if picker:
            picker(chosen)
        else:
            _model_picker(workspace, known, chosen)
        if retraining:
            retrain.panel(workspace, chosen)
    return caches.model(workspace, chosen.id)


def _model_picker(workspace: Workspace, known: dict[str, Entry], chosen: Entry) -> None:
    """The task's models and, where the page can show them, those that are learning."""
    names = {model_id: entry.name for model_id, entry in known.items() if entry.task == chosen.task}
    going = retrain.going(workspace) if view.current().page == "explore" else []
    learners = {run.id: run for run in going if run.plan.task == chosen.task}
    names |= {run.id: f"{run.plan.name} (learning)" for run in learners.values()}

    def pick(picked: str) -> None:
        if picked not in learners:
            selection.choose(picked)
        elif learners[picked].exists:
            retrain.watch(learners[picked])

    shown = view.current().run if view.current().run in learners else chosen.id
    st.selectbox("Model", **forms.named_choice("pick-model", shown, pick, names))
