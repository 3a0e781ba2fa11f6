"""Retraining from the sidebar, and the run that the pages follow while it learns."""

from typing import Any

import streamlit as st

from seqviz.charts.training import loss_sparkline
from seqviz.data.corpora import Source
from seqviz.data.corpus import Corpus
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.runs.datasets import catalogue
from seqviz.runs.run import Run, Status, survey
from seqviz.runs.workspace import Entry, Workspace
from seqviz.settings import TRAINABLE, Settings
from seqviz.tasks import tasks
from seqviz.training.setup import settings_for
from seqviz.ui import caches, forms, selection
from seqviz.ui.text import friendly, plain, score_text

SIZES = (8, 16, 32, 64, 128, 256)
state = st.session_state


def start(
    workspace: Workspace, data: Source | Corpus, settings: Settings, start: Model | None = None, **plan: Any
) -> Run:
    """Start a run, which the sidebar then shows and the explorer follows."""
    caches.pool().admit(workspace)
    run = Run.create(workspace, data, settings, start, **plan)
    caches.pool().submit([run])
    watch(run)
    return run


def watch(run: Run) -> None:
    state.update(run=run, following=True, settled=False)


def settle(workspace: Workspace) -> None:
    """Pick up runs after a reload or a restart, and choose the result of one that has ended."""
    if "run" not in state:
        state["run"] = None
        caches.pool().resume(workspace)
        going = [run for run, plan, status in survey(workspace)[0] if status.active and not plan.race]
        if going:
            watch(going[0])
    status = _status()
    if status and not status.active and not state["settled"]:
        state["settled"] = True
        if state["following"] and status.model:
            selection.choose(status.model)


def learning(task: str) -> Run | None:
    """The run whose model the pages should show in place of the chosen one."""
    status = _status()
    return (
        state["run"]
        if status and state["following"] and not state["settled"] and state["run"].plan.task == task
        else None
    )


def model_so_far(run: Run | None) -> Model | None:
    return caches.model_at(run.model_file, f"{run.plan.name} (learning)") if run and run.model_file.exists() else None


def panel(workspace: Workspace, chosen: Entry) -> None:
    sources = catalogue(workspace, chosen.task)
    if not sources:
        return
    status = _status()
    going = bool(status and status.active)
    st.subheader("Retrain", anchor=False)
    names, usual = list(sources), tasks()[chosen.task].corpus
    first = (
        chosen.card.data
        if chosen.card.data in sources and sources[chosen.card.data].is_ready(workspace.data)
        else usual
    )
    left, right = st.columns(2, gap="xsmall")
    cell = left.selectbox(
        "Cell", TRAINABLE, TRAINABLE.index("lstm"), forms.cell_title, "retrain-cell", persist_state="session"
    )
    name = st.selectbox(
        "Data",
        names,
        names.index(first) if first in sources else 0,
        format_func=lambda name: data_title(workspace, sources[name]),
        key=f"retrain-data-{chosen.task}",
        persist_state="session",
    )
    suited = settings_for(sources[name]).stack[0].units
    sizes = sorted({*SIZES, suited})
    hidden = right.selectbox(
        "Units", sizes, sizes.index(suited), key=f"retrain-units-{suited}", persist_state="session"
    )
    left, right = st.columns(2, gap="xsmall")
    if left.button("Train", type="primary", width="stretch", disabled=going, key="retrain"):
        with friendly():
            start(workspace, sources[name], settings_for(sources[name], cell=cell, hidden=hidden))
            st.rerun()
    if right.button("Stop", width="stretch", disabled=not going, key="retrain-stop"):
        with friendly():
            caches.pool().stop([state["run"]])
    st.fragment(_progress, run_every=0.3 if going else None)(going)


def data_title(workspace: Workspace, source: Source) -> str:
    return source.title if source.is_ready(workspace.data) else f"{source.title} (download)"


def progress(status: Status) -> None:
    """A bar with the time left while a run is going; after it, how it ended."""
    if status.active:
        left = f"{_duration(status.seconds_left)} left" if status.seconds_left is not None else "Training"
        st.progress(status.done, plain(status.message or f"{left} on the {'CPU' if status.device == 'cpu' else 'GPU'}"))
    elif status.state == "failed":
        st.error(plain(status.message))
    else:
        scores = [f"test {name} {score_text(name, value)}" for name, value in list(status.scores.items())[:1]]
        saved = f"Saved as {', '.join([status.model, *scores])}." if status.model else ""
        st.caption(plain(f"{status.message} {saved}"))


def _progress(was_going: bool) -> None:
    if (status := _status()) is None:
        return
    if was_going and not status.active:
        st.rerun()
    progress(status)
    if status.history:
        st.vega_lite_chart(*loss_sparkline(status.history, state["run"].plan.settings.cell), key="retrain-loss")
    previews(status)


def previews(status: Status) -> None:
    """What a model that writes can write so far."""
    for caption, sample in status.previews.items():
        st.caption(f"**{plain(caption)}** {plain(sample)}")


def _status() -> Status | None:
    run: Run | None = state.get("run")
    try:
        return caches.pool().status(run) if run and run.plan else None
    except InputError:  # deleted, or damaged
        state["run"] = None
        return None


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
