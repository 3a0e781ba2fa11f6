"""Choosing data and every setting, with the network that they make."""

from typing import Any

import streamlit as st
from pandas.util import hash_pandas_object

from seqviz.data.corpora import Source
from seqviz.data.corpus import Corpus
from seqviz.fields import Control, controls
from seqviz.runs.datasets import catalogue
from seqviz.runs.workspace import Entry, Workspace
from seqviz.settings import Settings
from seqviz.tasks import task_named, tasks
from seqviz.tasks.base import Task
from seqviz.training.presets import PRESETS
from seqviz.training.setup import BORROWED, fit_task, input_settings, settings_for
from seqviz.ui import caches, cards, forms, retrain, selection, visitor
from seqviz.ui.text import friendly, plain

state = st.session_state
_NO_VECTORS = "Learn its own"


def draw(workspace: Workspace, task: str) -> None:
    sources = catalogue(workspace)
    if state.get("lab-model-task") != task or state.get("lab-data") not in sources:
        use(tasks()[task].corpus or "reviews")
    source, preset = sources[state["lab-data"]], state["lab-preset"]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        keep = forms.bound_choice("lab-pick-data", source.name, use, sources)
        st.selectbox("Data", format_func=lambda name: retrain.data_title(workspace, sources[name]), **keep)
        keep = forms.bound_choice(
            "lab-pick-preset",
            preset,
            lambda name: use(PRESETS[name].data if name else source.name, name),
            ["", *PRESETS],
        )
        st.selectbox("Textbook preset", format_func=lambda name: PRESETS[name].title if name else "None", **keep)
        pressed = st.button("Train", type="primary", key="lab-train", width=110)
    if preset:
        st.caption(plain(PRESETS[preset].note))
    left, right = st.columns([2, 1], gap="medium")
    with left:
        chosen = _ask(
            workspace,
            source,
            settings_for(source, **PRESETS[preset].settings if preset else {}),
            f"{source.name}-{preset}",
        )
    with right, friendly():
        settings = settings_for(source, **chosen)
        if pressed:
            retrain.start(workspace, source, settings, name=preset)
            forms.open_section("Set up", "Runs")
            st.rerun()
        _summary(workspace, source, settings)


def use(data: str, preset: str = "") -> None:
    """Set up for this data, until the sidebar's task changes."""
    state.update({"lab-data": data, "lab-preset": preset, "lab-model-task": selection.entry(visitor.workspace()).task})


def _ask(workspace: Workspace, source: Source, start: Settings, key: str) -> dict[str, Any]:
    """Every declared setting, a column for each group."""
    groups: dict[str, list[Control]] = {}
    for control in sorted(controls(Settings), key=lambda control: control.kind == "boolean"):
        groups.setdefault(control.group, []).append(control)
    refusal, chosen = task_named(source.task).sees_answer(start), {}
    borrowing = state.get(f"lab-{key}-vectors", start.vectors or _NO_VECTORS) != _NO_VECTORS
    for group, members in groups.items():
        st.markdown(f"**{group}**")
        row = st.container(horizontal=True, vertical_alignment="bottom", gap="xsmall")
        for control in members:
            value, name = getattr(start, control.name), f"lab-{key}-{control.name}"
            with row.container(width=134):
                if control.name == "vectors":
                    entries = selection.entries(workspace).values()
                    lenders = [
                        _NO_VECTORS,
                        *(e.name for e in entries if e.bundled and e.task == source.task and _lends(e)),
                    ]
                    picked = st.selectbox(
                        control.title,
                        lenders,
                        lenders.index(value or _NO_VECTORS),
                        key=name,
                        help=control.help,
                        persist_state="session",
                    )
                    chosen["vectors"] = None if picked == _NO_VECTORS else picked
                else:
                    off = bool(refusal) if control.name == "bidirectional" else borrowing and control.name in BORROWED
                    chosen[control.name] = forms.widget(control, value, name, disabled=off)
        if refusal and any(control.name == "bidirectional" for control in members):
            st.caption(plain(refusal))
    return chosen


def _lends(entry: Entry) -> bool:
    return (
        len(entry.architecture.tables) == 1
        and entry.architecture.tables[0].width > 0
        and not entry.architecture.decoder
    )


def _summary(workspace: Workspace, source: Source, settings: Settings) -> None:
    st.markdown("**The network**")
    if not source.is_ready(workspace.data) and not st.button("Download the data to see it"):
        return
    corpus = caches.corpus(workspace, source)
    key = (str(workspace.home), source.name, int(hash_pandas_object(corpus.train).sum())) if source.own else source.name
    task, width = _fitted((key, input_settings(settings)), corpus, settings)
    cards.layers(task.architecture(settings.replace(embedding=width) if width else settings))


@st.cache_resource(max_entries=16, show_spinner="Counting the vocabulary…")
def _fitted(key: object, _corpus: Corpus, _settings: Settings) -> tuple[Task, int]:
    task, borrowed = fit_task(_corpus, _settings)
    return task, 0 if borrowed is None else borrowed.shape[1]
