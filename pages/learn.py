"""Learn: short lessons, each around one live view."""

import streamlit as st

from seqviz.ui import forms, selection, shell
from seqviz.ui.explain import tokens
from seqviz.ui.learn import LESSONS, STYLE
from seqviz.ui.text import friendly

workspace = shell.enter()
st.html(tokens.STYLE)
st.html(STYLE)
names = list(LESSONS)


def turn_to(name: str) -> None:
    st.session_state["lesson"] = name


if (linked := selection.from_link("lesson")) in LESSONS:
    turn_to(linked)
elif linked is not None:
    selection.notice("The link names a lesson that is not here, so another is shown.")
name = st.session_state.setdefault("lesson", names[0])
selection.to_link(lesson=name)

with st.sidebar:
    keep = forms.bound_choice("learn-list", name, turn_to, names)
    st.radio("Lessons", format_func=lambda name: LESSONS[name].entry, width="stretch", **keep)
    for column, label, move in zip(st.columns(2, gap="xsmall"), ("Previous", "Next"), (-1, 1), strict=True):
        place = names.index(name) + move
        column.button(
            label,
            on_click=turn_to,
            args=(names[place % len(names)],),
            disabled=place not in range(len(names)),
            type="primary" if move > 0 else "secondary",
            width="stretch",
        )

st.header(LESSONS[name].title, anchor=False)
with st.container(key=f"lesson-{name}"), friendly():
    LESSONS[name].draw(workspace)
