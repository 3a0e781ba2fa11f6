"""The sidebar: which model to look at, and retraining."""

from collections.abc import Callable

import streamlit as st

from seqviz.model import Model
from seqviz.runs.workspace import Workspace
from seqviz.tasks import tasks
from seqviz.ui import caches, forms, retrain, selection


def draw(workspace: Workspace, picker: Callable[[Model], None] | None = None, *, retraining: bool = True) -> Model:
    """Draw it, and return the chosen model. `picker` draws another way to choose models in place of the usual."""
    retrain.settle(workspace)
    known, chosen = selection.entries(workspace), selection.entry(workspace)
    st.session_state.update({"task": chosen.task, f"last-model-{chosen.task}": chosen.name})
    model = caches.model(workspace, chosen.name)
    with st.sidebar:
        there = [name for name in tasks() if any(entry.task == name for entry in known.values())]
        keep = forms.bound_choice(
            "pick-task", chosen.task, lambda task: selection.choose(selection.first_of(workspace, task)), there
        )
        st.selectbox("Task", format_func=lambda name: tasks()[name].title, **keep)
        if picker:
            picker(model)
        else:
            names = [name for name, entry in known.items() if entry.task == chosen.task]
            run = retrain.learning(chosen.task) if retraining else None
            keep = forms.bound_choice("pick-model", None if run else chosen.name, selection.choose, names)
            st.selectbox("Model", placeholder=f"{run.plan.name} (learning)" if run else "", **keep)
        if retraining:
            retrain.panel(workspace, chosen)
    selection.to_link(model=chosen.name)
    return model
