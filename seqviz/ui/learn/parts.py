"""What every lesson is made of."""

import re
from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from seqviz.tracing.trace import Trace
from seqviz.ui import forms
from seqviz.ui.text import plain

MAX_CHARACTERS = 200  # of anything typed into a lesson


def opening(*paragraphs: str, attempt: str) -> DeltaGenerator:
    """The lesson's words, and beside them a card for the thing to try: its controls, then what came of it."""
    left, right = st.columns([6, 5], gap="medium")
    left.container(key="prose").markdown("\n\n".join(paragraphs))
    card = right.container(border=True, key="attempt")
    card.markdown(f"**Try it.** {attempt}")
    return card


def formula(text: str) -> str:
    """Its letters in italics, and on one line."""
    return re.sub(r"\b[A-Za-z]\b", r"*\g<0>*", text).replace(" ", "\N{NO-BREAK SPACE}")


def typed(label: str, example: str, name: str, *, shown: bool = False) -> str:
    """A short text of the student's own, kept in the link under `name`. Emptying the box brings the example back."""
    text = st.text_input(
        label,
        max_chars=MAX_CHARACTERS,
        placeholder=example,
        icon=":material/edit:",
        label_visibility="visible" if shown else "collapsed",
        **forms.linked(name, example),
    )
    return text[:MAX_CHARACTERS] if text and text.strip() else example


def choice(label: str, options: Sequence[str], name: str) -> str:
    chosen: str = st.radio(label, label_visibility="collapsed", **forms.linked_choice(name, options))
    return chosen


def verdict(trace: Trace) -> str:
    """The answer after the last token, such as "negative 0.81"."""
    assert trace.readout is not None
    return plain(trace.readout.verdicts[-1])
