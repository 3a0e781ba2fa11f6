"""The input box, with its examples and options."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import streamlit as st

from seqviz.errors import InputError
from seqviz.fields import controls
from seqviz.model import Model
from seqviz.tasks.numeric import NumericTask
from seqviz.ui import forms, picking, selection, view
from seqviz.ui.text import plain


def ask(model: Model) -> tuple[str, dict[str, Any]]:
    """The input and its options, ready for `model.trace(text, **options)`."""
    task, samples = model.task, model.card.samples
    text = selection.text(samples)
    if isinstance(task, NumericTask):
        return _ask_for_numbers(model, text)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="ask"):
        text_box(task.prompt, text, samples)
        options = _options(model)
        examples(samples)
    return text, options


def text_box(label: str, text: str, samples: Sequence[str]) -> None:
    box: dict[str, Any] = {"label": label, "placeholder": label, "label_visibility": "collapsed"}
    if any("\n" in example for example in (text, *samples)):
        st.text_area(**box, height=68, **forms.bound("box-lines", text, _set_text))
    else:
        st.text_input(**box, icon=":material/edit:", **forms.bound("box", text, _set_text))


def examples(samples: Sequence[str], title: Callable[[str], str] | None = None) -> None:
    if samples:
        picked = st.menu_button("Examples", samples, format_func=lambda sample: plain((title or _shorten)(sample)))
        if picked is not None and picked != view.current().text:
            _set_text(picked)
            st.rerun()


def _set_text(text: str | None) -> None:
    view.change(text=text)


def _ask_for_numbers(model: Model, text: str) -> tuple[str, dict[str, Any]]:
    """A stretch or a recording of the model's data or of a file. With neither, or if the person likes, typed rows."""
    task, samples = model.task, model.card.samples
    row = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall", key="ask")
    left = row.container(horizontal=True, vertical_alignment="bottom")
    with row.popover("Your own", icon=":material/upload:"):
        rows = picking.uploaded(model)
        rows = picking.own_data(model) if rows is None else rows
        typed = view.current().text is not None and not picking.is_place(text)
        if rows is not None and not typed:
            st.text_area("Or paste rows", help=plain(task.prompt), **forms.bound("box-paste", "", _set_text))
    with left:
        if rows is not None and not typed:
            return picking.pick(model, rows)
        if picking.is_place(text):  # from a link, or from a model that had its data here
            text = samples[0] if samples else ""
        text_box(task.prompt, text, ["\n"])
        examples(samples, lambda sample: f"Example {samples.index(sample) + 1}")
        if rows is not None:
            st.button("Pick from the data", on_click=_set_text, args=(None,))
    return text, selection.options(task.name)


def _options(model: Model) -> dict[str, Any]:
    task = model.task
    declared, kept = controls(task.Options), selection.options(task.name)
    a = model.network.architecture
    if not declared or not a.tables or a.looks_ahead:  # such a model cannot read back what it writes
        return {}

    def changed(name: str, value: Any) -> None:
        try:
            task.Options(**{**kept, name: value})
        except InputError as error:
            st.toast(plain(str(error)))
        else:
            view.change(options={**kept, name: value})

    chosen = {control.name: kept.get(control.name, control.suggested) for control in declared}
    with st.popover("Writing", icon=":material/tune:"):
        for control in declared:
            key = f"option-{task.name}-{control.name}"
            forms.widget(control, chosen[control.name], key, partial(changed, control.name))
    return chosen


def _shorten(text: str) -> str:
    return text if len(text) <= 70 else f"{text[:69]}…"
