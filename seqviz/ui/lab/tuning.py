"""Fine-tuning a copy of a model on a few typed examples, with its gates before and after."""

from dataclasses import replace
from functools import partial

import streamlit as st

from seqviz.fields import controls
from seqviz.model import Model
from seqviz.runs.run import Run, Status
from seqviz.runs.workspace import Workspace
from seqviz.settings import Settings
from seqviz.training.tuning import check_tunable, tuning_corpus, tuning_settings, typed_rows
from seqviz.ui import caches, forms, inputs, retrain, run_status, selection, stepper, view
from seqviz.ui.text import friendly, plain


def draw(workspace: Workspace, model: Model) -> None:
    with friendly():
        check_tunable(model)
        model_id = selection.entry(workspace).id
        _form(workspace, model, model_id)
        original, _, run_id = view.value("tuned", "").partition(" ")
        if original == model_id and (run := Run.find(workspace, run_id)):
            _before_and_after(model, run)


def _form(workspace: Workspace, model: Model, model_id: str) -> None:
    left, right = st.columns([3, 1], gap="medium")
    with left:
        st.markdown(f"Type a few examples for a copy of **{plain(model.name)}** to learn. The original is not changed.")
        labels = getattr(model.task, "labels", ()) if model.task.tokenizer else ()
        example = f"{model.card.samples[0]} | {labels[-1]}" if labels and model.card.samples else ""
        box = forms.linked(f"examples-{model.task.name}", "")
        typed = st.text_area(plain(model.task.typed_help), placeholder=example, height=130, max_chars=50_000, **box)
    with right:
        usual, chosen = tuning_settings(model), {}
        for control in controls(Settings):
            if control.name in ("epochs", "rate"):
                name = f"tune-{control.name}"
                value = view.value(name, getattr(usual, control.name))
                chosen[control.name] = forms.widget(control, value, name, partial(view.set_value, name))
        pressed = st.button("Fine-tune", type="primary", width="stretch", key="tune")
    if pressed:
        with friendly():
            corpus, settings = tuning_corpus(model, typed_rows(model, typed)), tuning_settings(model, **chosen)
            run = retrain.start(workspace, corpus, settings, model, follow=False, name=f"{model.name}-tuned")
            view.set_value("tuned", f"{model_id} {run.id}")


def _before_and_after(model: Model, run: Run) -> None:
    text, options = inputs.ask(model)

    def show(statuses: dict[Run, Status]) -> None:
        run_status.line(run, statuses[run])
        if run.model_file.exists():
            after = caches.model_at(run.model_file, "after")
            for note in after.card.notes[len(model.card.notes) :]:
                st.caption(plain(note))
            stepper.show([one.trace(text, **options) for one in (replace(model, name="before"), after)])

    run_status.follow([run], show, every=0.5)
