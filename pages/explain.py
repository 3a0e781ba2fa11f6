"""Explain: why a model did what it did, one question at a time."""

import streamlit as st

from seqviz.analysis.subjects import as_subject
from seqviz.errors import InputError
from seqviz.ui import live, selection, shell, sidebar
from seqviz.ui.explain import VIEWS, choose_view, reach
from seqviz.ui.explain.scene import Scene
from seqviz.ui.explain.tokens import STYLE
from seqviz.ui.text import plain

workspace = shell.enter()
model = sidebar.subject(workspace)
st.html(STYLE)

name = choose_view(model)
if VIEWS[name].reads_input:
    text, options = live.ask(reach.with_long_example(model) if name == "reach" else model)
else:
    text, options = selection.text(as_subject(model).samples), {}
with st.container(key=f"view-{name}"):
    try:
        VIEWS[name].draw(Scene(workspace, model, text, options))
    except InputError as error:  # mostly a question that has no meaning for this model, which is no one's mistake
        st.info(plain(error), icon=":material/info:")
