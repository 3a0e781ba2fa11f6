"""Fine-tuning a copy of a model on a few typed examples, with its gates before and after."""

from dataclasses import replace

import streamlit as st

from seqviz.fields import controls
from seqviz.model import Model
from seqviz.runs.workspace import Workspace
from seqviz.settings import Settings
from seqviz.training.tuning import check_tunable, tuning_corpus, tuning_settings, typed_rows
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
            corpus = tuning_corpus(model, typed_rows(model, typed))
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


def _editor(model: Model) -> str:
    labels = getattr(model.task, "labels", ())
    among = f" The label is one of: {', '.join(labels[:12])}{', …' * (len(labels) > 12)}" if labels else ""
    label = plain(f"One to a line, as: {' | '.join(model.task.roles)}.{among}")
    example = f"{model.card.samples[0]} | {labels[-1]}" if labels and model.card.samples else ""
    key = f"tune-text-{model.task.name}"
    return st.text_area(label, placeholder=example, height=130, max_chars=50_000, key=key, persist_state="session")
