"""Fine-tuning a copy of a model on a few typed examples, with its gates before and after."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from seqviz.data.tables import from_frame
from seqviz.fields import controls
from seqviz.model import Model
from seqviz.runs.workspace import Workspace
from seqviz.settings import Settings
from seqviz.training.tuning import check_tunable, tuning_corpus, tuning_settings
from seqviz.ui import caches, forms, inputs, retrain, stepper
from seqviz.ui.text import friendly, plain

state = st.session_state


def draw(workspace: Workspace, model: Model) -> None:
    check_tunable(model)
    left, right = st.columns([3, 1], gap="medium")
    with left:
        st.markdown(f"Type a few examples for a copy of **{plain(model.name)}** to learn. The original is not changed.")
        typed = _editor(model)
    with right:
        start = tuning_settings(model)
        asked = [control for control in controls(Settings) if control.name in ("epochs", "rate")]
        chosen = {c.name: forms.widget(c, getattr(start, c.name), f"tune-{c.name}") for c in asked}
        pressed = st.button("Fine-tune", type="primary", width="stretch", key="tune")
    if pressed:
        with friendly():
            corpus = tuning_corpus(model, from_frame(typed).cells)
            run = retrain.start(workspace, corpus, tuning_settings(model, **chosen), model, name=f"{model.name}-tuned")
            state.update(tuning=(model.name, run), following=False)
    name, run = state.get("tuning", (None, None))
    if name == model.name:
        going = caches.pool().status(run).active
        text, options = inputs.ask(model)

        @st.fragment(run_every=0.5 if going else None)
        def before_and_after() -> None:
            with friendly():
                status = caches.pool().status(run)
                if going and not status.active:
                    st.rerun()
                retrain.progress(status)
                if run.model_file.exists():
                    pair = replace(model, name="before"), caches.model_at(run.model_file, "after")
                    stepper.show([one.trace(text, **options) for one in pair])

        before_and_after()


def _editor(model: Model) -> pd.DataFrame:
    roles, labels = list(model.task.roles), getattr(model.task, "labels", None)
    config = {"label": st.column_config.SelectboxColumn(options=list(labels))} if labels else {}
    blank = pd.DataFrame("", index=range(3), columns=roles, dtype="str")
    typed: pd.DataFrame = st.data_editor(
        blank, column_config=config, num_rows="dynamic", hide_index=True, key=f"tune-{model.name}"
    )
    return typed
