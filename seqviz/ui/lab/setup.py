"""Choosing data and every setting, with the network that they make."""

import re
from collections.abc import Mapping
from typing import Any

import streamlit as st

from seqviz.data.corpora import Source
from seqviz.data.corpus import Corpus
from seqviz.errors import InputError
from seqviz.fields import controls
from seqviz.runs.datasets import catalogue
from seqviz.runs.workspace import Workspace
from seqviz.settings import Settings
from seqviz.tasks import tasks
from seqviz.tasks.base import Task
from seqviz.training.presets import PRESETS
from seqviz.training.setup import fit_task, input_settings, settings_for
from seqviz.ui import caches, cards, forms, retrain, selection, view, visitor
from seqviz.ui.lab import settings_form
from seqviz.ui.text import friendly, plain


def draw(workspace: Workspace, task: str) -> None:
    sources = catalogue(workspace)
    data = _chosen_data(sources, task)
    source, preset = sources[data], view.value("preset", "", among=PRESETS)
    preset = preset if preset and PRESETS[preset].data == data else ""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        titles = retrain.data_titles(workspace, sources)
        st.selectbox("Data", **forms.named_choice("lab-data", data, use, titles))
        titles = {"": "None"} | {name: each.title for name, each in PRESETS.items()}
        st.selectbox("Textbook preset", **forms.named_choice("lab-preset", preset, lambda n: _preset(data, n), titles))
        pressed = st.button("Train", type="primary", key="lab-train", width=110)
    if preset:
        st.caption(plain(PRESETS[preset].note))
    problem = st.container()
    left, right = st.columns([2, 1], gap="medium")
    with left:
        chosen = settings_form.ask(workspace, source, PRESETS[preset].settings if preset else {})
    with problem, friendly():
        settings = _validated(source, chosen)
        if pressed:
            run = retrain.start(workspace, source, settings, name=preset)
            view.set_value("open-run", run.id)
            view.change(section="runs")
            st.rerun()
        with right:
            _summary(workspace, data, source, settings)


def use(data: str, settings: Mapping[str, Any] | None = None) -> None:
    """Set up for the data with this id, until the sidebar turns to another task. What the person has set stays."""
    view.set_value("data", data)
    view.set_value("data-for", selection.entry(visitor.workspace()).task)
    view.set_value("preset", None)
    if settings is not None:
        view.set_value("settings", settings or None)
    view.change(section=None)


def _preset(data: str, name: str) -> None:
    use(PRESETS[name].data if name else data, {})
    view.set_value("preset", name or None)


def _chosen_data(sources: Mapping[str, Source], task: str) -> str:
    usual = tasks()[task].corpus or "reviews"
    data = view.value("data", usual, among=sources)
    return data if task in (sources[data].task, view.value("data-for", task)) else usual


def _validated(source: Source, chosen: Mapping[str, Any]) -> Settings:
    """A refusal calls the setting what the page calls it."""
    try:
        return settings_for(source, **chosen)
    except InputError as error:
        titles = {control.name: control.title for control in controls(Settings)}
        raise InputError(re.sub(r"^\w+", lambda word: titles.get(word[0], word[0]), str(error))) from None


def _summary(workspace: Workspace, data: str, source: Source, settings: Settings) -> None:
    st.markdown("**The network**")
    if not source.is_ready(workspace.data) and not st.button("Download the data to see it"):
        return
    key = (workspace.home if source.own else None, data, input_settings(settings))
    task, width = _fitted(key, caches.corpus(workspace, source), settings)
    cards.layers(task.architecture(settings.replace(embedding=width) if width else settings))


@st.cache_resource(max_entries=16, show_spinner="Counting the vocabulary…")
def _fitted(key: object, _corpus: Corpus, _settings: Settings) -> tuple[Task, int]:
    task, borrowed = fit_task(_corpus, _settings)
    return task, 0 if borrowed is None else borrowed.shape[1]
