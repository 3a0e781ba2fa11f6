"""Showing people's text as text, and errors as messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from seqviz.data.corpus import Progress
from seqviz.errors import InputError

# Streamlit turns ":smile:" and "->" into symbols even when escaped. An invisible joiner breaks them up.
_SHORTHAND = re.compile(r":(?=[\w+-]+[:/])|(?<!\S)[<>~-](?=[-=>]{1,2}(?!\S))")


def plain(text: object) -> str:
    """`text` for anywhere that Streamlit reads Markdown: labels, captions, alerts, pills, metrics."""
    unlinked = _SHORTHAND.sub("\\g<0>\u2060", " ".join(str(text).split()))
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", unlinked)


@contextmanager
def friendly() -> Iterator[None]:
    """Show an InputError as its message, and go on after the block."""
    try:
        yield
    except InputError as error:
        st.error(plain(error), icon=":material/error:")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A `Progress` that draws a bar, which goes away after the block."""
    place, shown = st.empty(), [("", -1)]

    def tell(message: str, done: float) -> None:
        if (now := (message, round(50 * done))) != shown[0]:
            shown[0] = now
            place.progress(min(max(done, 0.0), 1.0), plain(message))

    try:
        yield tell
    finally:
        place.empty()


def score_text(metric: str, value: float) -> str:
    return f"{value:.1%}" if "accuracy" in metric else f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
