"""What every lesson is made of."""

import re
from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from seqviz.tracing.trace import Trace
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


def typed(label: str, example: str, key: str) -> str:
    """A short text of the student's own. Emptying the box brings the example back."""
    text = st.text_input(
        label,
        example,
        max_chars=MAX_CHARACTERS,
        key=f"learn-{key}",
        placeholder=example,
        icon=":material/edit:",
        label_visibility="collapsed",
        persist_state="session",
    )
    return text[:MAX_CHARACTERS] if text.strip() else example


def choice(label: str, options: Sequence[str], key: str) -> str:
    return st.radio(label, options, key=f"learn-{key}", label_visibility="collapsed", persist_state="session")


def verdict(trace: Trace) -> str:
    """The answer after the last token, such as "negative 0.81"."""
    assert trace.readout is not None
    return plain(trace.readout.verdicts[-1])
