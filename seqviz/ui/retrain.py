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
from seqviz.ui import caches, forms, selection, view
from seqviz.ui.text import friendly, plain, score_text

SIZES = (8, 16, 32, 64, 128, 256)
state = st.session_state


def start(
    workspace: Workspace,
    data: Source | Corpus,
    settings: Settings,
    start: Model | None = None,
    *,
    follow: bool = True,
    **plan: Any,
) -> Run:
    """Start a run, which the sidebar then shows. A second click, while the same is still training, starts no other."""
    run, status = _watched()
    if not (run and status.active and (run.plan.data, run.plan.settings) == (data.name, settings) and start is None):
        caches.pool().admit(workspace)
        run = Run.create(workspace, data, settings, start, **plan)
        caches.pool().submit([run])
    state["watched"] = run
    if follow:
        watch(run)
    return run


def watch(run: Run) -> None:
    """Show the run's model as it learns, on an example of its own data, and then its result."""
    state["watched"] = run
    if selection.entry(run.workspace).task != run.plan.task:
        selection.choose(selection.first_of(run.workspace, run.plan.task))
    typed, samples = view.current().text, run.source().samples
    if samples and selection.is_example(typed) and typed not in samples:
        view.change(text=None)
        view.change(text=selection.text(samples))
    view.change(run=run.id)


def settle(workspace: Workspace) -> None:
    """Pick up runs after a reload or a restart, and turn from a run that has ended to its result."""
    if "watched" not in state:
        caches.pool().resume(workspace)
        state["watched"] = next(iter(going(workspace)), None)
    if view.current().run is None:
        return
    run = Run.find(workspace, view.current().run)
    if run is None:
        view.notice("The run that was learning is not here, so another model is shown.")
    elif _status(run).active:
        state["watched"] = run
        return
    elif result := run.model:
        selection.choose(result.id)
        if compared := view.current().compared:
            view.change(compared=list(dict.fromkeys([*compared, result.id])))
    view.change(run=None)


def going(workspace: Workspace) -> list[Run]:
    """The runs that are learning now, newest first."""
    return [run for run, plan, status in survey(workspace)[0] if status.active and not plan.race]


def learning(workspace: Workspace) -> Run | None:
    """The run whose model the pages should show in place of the chosen one."""
    return Run.find(workspace, view.current().run)


def model_so_far(run: Run | None) -> Model | None:
    return caches.model_at(run.model_file, f"{run.plan.name} (learning)") if run and run.model_file.exists() else None


def panel(workspace: Workspace, chosen: Entry) -> None:
    sources = catalogue(workspace, chosen.task)
    if not sources:
        return
    run, status = _watched()
    busy = status.active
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
    if left.button("Train", type="primary", width="stretch", disabled=busy, key="retrain"):
        with friendly():
            start(workspace, sources[name], settings_for(sources[name], cell=cell, hidden=hidden))
            st.rerun()
    if right.button("Stop", width="stretch", disabled=not busy, key="retrain-stop") and run:
        with friendly():
            caches.pool().stop([run])
    if run and (busy or run.plan.task == chosen.task):
        st.fragment(_progress, run_every=0.3 if busy else None)(run, busy)


def data_title(workspace: Workspace, source: Source) -> str:
    return source.title if source.is_ready(workspace.data) else f"{source.title} (download)"


def progress(status: Status, run: Run | None = None) -> None:
    """A bar with the time left while a run is going; after it, how it ended."""
    if status.active:
        left = f"{_duration(status.seconds_left)} left" if status.seconds_left is not None else "Training"
        st.progress(status.done, plain(status.message or f"{left} on the {'CPU' if status.device == 'cpu' else 'GPU'}"))
    elif status.state == "failed":
        st.error(plain(status.message))
    else:
        scores = [f"test {name} {score_text(name, value)}" for name, value in list(status.scores.items())[:1]]
        saved = f"Saved as {', '.join([result.name, *scores])}." if run and (result := run.model) else ""
        st.caption(plain(f"{status.message} {saved}"))


def _progress(run: Run, was_going: bool) -> None:
    status = _status(run)
    if was_going and not status.active:
        st.rerun()
    progress(status, run)
    if status.history:
        st.vega_lite_chart(*loss_sparkline(status.history, run.plan.settings.cell), key="retrain-loss")
    previews(status)


def previews(status: Status) -> None:
    """What a model that writes can write so far."""
    for caption, sample in status.previews.items():
        st.caption(f"**{plain(caption)}** {plain(sample)}")


def _watched() -> tuple[Run | None, Status]:
    """The run that this tab last started or followed."""
    run: Run | None = state.get("watched")
    return (run, _status(run)) if run and run.exists else (None, Status(state="done"))


def _status(run: Run) -> Status:
    try:
        return caches.pool().status(run) if run.exists else Status(state="failed", message="The run was deleted.")
    except InputError as error:
        return Status(state="failed", message=str(error))


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
