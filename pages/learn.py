"""Learn: short lessons, each around one live view."""

import streamlit as st

from seqviz.ui import forms, shell, view
from seqviz.ui.explain import tokens
from seqviz.ui.learn import LESSONS, STYLE
from seqviz.ui.text import friendly

workspace = shell.enter()
st.html(tokens.STYLE)
st.html(STYLE)
names = list(LESSONS)
name = view.section(names)


def turn_to(name: str) -> None:
    view.change(section=name)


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
