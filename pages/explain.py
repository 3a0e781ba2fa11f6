"""Explain: why a model did what it did, one question at a time."""

import streamlit as st

from seqviz.errors import InputError
from seqviz.ui import forms, inputs, selection, shell, sidebar
from seqviz.ui.explain import VIEWS
from seqviz.ui.explain.scene import Scene, setter
from seqviz.ui.explain.tokens import STYLE
from seqviz.ui.text import plain

workspace = shell.enter()
model = sidebar.draw(workspace)
st.html(STYLE)

if (linked := selection.from_link("view")) in VIEWS:
    st.session_state["explain-view"] = linked
elif linked is not None:
    selection.notice("The link names a view that is not here, so another is shown.")
name = st.session_state.setdefault("explain-view", next(iter(VIEWS)))
selection.to_link(view=name)
st.segmented_control(
    "Question",
    list(VIEWS),
    format_func=lambda name: VIEWS[name].tab,
    required=True,
    label_visibility="collapsed",
    width="stretch",
    **forms.bound("explain-pick-view", name, setter("view"), "default"),
)

view = VIEWS[name]
st.header(view.question, anchor=False)
text, options = inputs.ask(model) if view.reads_input else (selection.text(model.task.name, model.card.samples), {})
with st.container(key=f"view-{name}"):
    try:
        view.draw(Scene(workspace, model, text, options))
    except InputError as error:  # mostly a question that has no meaning for this model, which is no one's mistake
        st.info(plain(error), icon=":material/info:")
