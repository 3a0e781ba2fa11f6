"""What marks the explorer when it shows something other than the person's input, as the model reads it."""

import textwrap

import streamlit as st

from seqviz.ui import selection, view
from seqviz.ui.address import Edit
from seqviz.ui.text import plain


def draw() -> Edit | None:
    """Each mark has its way back. Returns the edit that is in force."""
    if (typed := selection.set_aside()) is not None:
        label = plain(f"Back to “{textwrap.shorten(typed, 60, placeholder='…')}”")
        st.button(label, icon=":material/undo:", type="tertiary", on_click=lambda: view.change(text=typed))
    if edit := view.current().edit:
        with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="edited"):
            st.markdown(f":orange-badge[:material/edit: Edited] {plain(edit.label)}", width="content")
            st.button("Undo", icon=":material/undo:", on_click=lambda: view.change(edit=None))
    return edit
