"""The input box, with its examples and options."""

import json
from functools import partial
from typing import Any

import streamlit as st

from seqviz.fields import controls
from seqviz.model import Model
from seqviz.ui import forms, selection
from seqviz.ui.text import plain


def ask(model: Model) -> tuple[str, dict[str, Any]]:
    """The input and its options, ready for `model.trace(text, **options)`."""
    task, samples = model.task, model.card.samples
    text, keep = selection.text(task.name, samples), partial(selection.set_text, task.name)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="ask"):
        box: dict[str, Any] = {"label": task.prompt, "placeholder": task.prompt, "label_visibility": "collapsed"}
        if any("\n" in example for example in (text, *samples)):
            st.text_area(**box, height=68, **forms.bound("box-lines", text, keep))
        else:
            st.text_input(**box, icon=":material/edit:", **forms.bound("box", text, keep))
        options = _options(model)
        if samples:
            picked = st.menu_button("Examples", samples, format_func=lambda sample: plain(_shorten(sample)))
            if picked is not None and picked != text:
                keep(picked)
                st.rerun()
    selection.to_link(text=text, options=json.dumps(options, separators=(",", ":")) if options else None)
    return text, options


def _options(model: Model) -> dict[str, Any]:
    task = model.task
    declared, kept = controls(task.Options), selection.options(task.name)
    a = model.network.architecture
    if not declared or not a.tables or a.looks_ahead:  # such a model cannot read back what it writes
        return {}
    with st.popover("Writing", icon=":material/tune:"):
        chosen = {
            c.name: forms.widget(c, kept.get(c.name, c.suggested), f"option-{task.name}-{c.name}") for c in declared
        }
    st.session_state[f"options-{task.name}"] = chosen
    return chosen


def _shorten(text: str) -> str:
    return text if len(text) <= 70 else f"{text[:69]}…"
