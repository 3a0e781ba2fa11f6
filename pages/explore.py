"""Explore: one model reads one input, a step at a time."""

import streamlit as st

from seqviz.tracing.trace import Trace
from seqviz.ui import live, marks, retrain, shell, sidebar, stepper, view

workspace = shell.enter()
model = sidebar.subject(workspace)
run = retrain.learning(workspace)
text, options = live.ask(retrain.model_so_far(run) or model)
edit = marks.draw()


def traces() -> list[Trace]:
    shown = retrain.model_so_far(run) or model
    return [shown.trace(edit.text or text, edit.clamps, **options) if edit else shown.trace(text, **options)]


if text == "" and view.current().text is None:
    st.info("This model came with no examples. Give it an input above.", icon=":material/edit:")
else:
    stepper.live(traces, learning=run is not None)
