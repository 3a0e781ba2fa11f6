"""A box for each setting that the task and cell use. The view holds only those that the person has changed."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from seqviz.data.corpora import Source
from seqviz.fields import Control, controls
from seqviz.runs.workspace import Workspace
from seqviz.settings import Settings
from seqviz.tasks import task_named
from seqviz.training.setup import settings_for
from seqviz.ui import forms, selection, view
from seqviz.ui.text import plain


def ask(workspace: Workspace, source: Source, preset: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they are shown: the person's, over the preset's, over what suits the data."""
    task, usual = task_named(source.task), settings_for(source, **preset)
    used = [control for control in controls(Settings) if control.name not in task.ignores()]
    entered = _entered()
    changed = {each.name: entered[each.name] for each in used if forms.can_show(each, entered.get(each.name))}
    values = {control.name: getattr(usual, control.name) for control in used} | changed
    lenders = _lenders(workspace, source.task)
    if "vectors" in values and values["vectors"] not in lenders:
        values["vectors"] = None
    if refusal := task.sees_answer(usual):
        values["bidirectional"] = usual.bidirectional
    idle = forms.idle_settings(values)
    used = [control for control in used if control.name not in idle]

    for group in dict.fromkeys(control.group for control in used):
        members = sorted((each for each in used if each.group == group), key=lambda each: each.kind == "boolean")
        st.markdown(f"**{group}**")
        row = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall")
        for control in members:
            is_locked = bool(refusal) and control.name == "bidirectional"
            with row.container(width=134):
                _box(control, values[control.name], lenders, disabled=is_locked)
        if refusal and any(control.name == "bidirectional" for control in members):
            st.caption(plain(refusal.partition(" Turn ")[0]))  # the reason alone, since it is off already
    if titles := ", ".join(control.title for control in used if control.name in changed):
        reset = partial(view.set_value, "settings", None)
        st.button(plain(f"Reset what you changed: {titles}"), icon=":material/undo:", type="tertiary", on_click=reset)
    return {control.name: values[control.name] for control in used}


def _entered() -> dict[str, Any]:
    return view.value("settings", dict[str, Any]())


def _box(control: Control, value: Any, lenders: list[str], *, disabled: bool) -> None:
    def changed(new: Any) -> None:
        view.set_value("settings", _entered() | {control.name: new})

    key = f"lab-{control.name}"
    if control.name == "vectors":
        names = {"": "Learn its own"} | {name: name for name in lenders}
        st.selectbox(control.title, help=control.help, **forms.named_choice(key, value or "", changed, names))
    else:
        forms.widget(control, value, key, changed, disabled=disabled)


def _lenders(workspace: Workspace, task: str) -> list[str]:
    """The bundled models whose word vectors can be borrowed."""
    return [
        entry.name
        for entry in selection.entries(workspace).values()
        if entry.bundled and entry.task == task and not entry.architecture.decoder
        if [table.width > 0 for table in entry.architecture.tables] == [True]
    ]
