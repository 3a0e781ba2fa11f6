"""Retraining from the sidebar, and the run that the pages follow while it learns."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import streamlit as st

from seqviz.data.corpora import Source
from seqviz.data.corpus import Corpus
from seqviz.model import Model
from seqviz.runs.datasets import catalogue, trained_on
from seqviz.runs.run import Run, Status
from seqviz.runs.workspace import Entry, Workspace
from seqviz.settings import Settings
from seqviz.tasks import tasks
from seqviz.training.setup import settings_for
from seqviz.ui import caches, forms, run_status, selection, view
from seqviz.ui.text import friendly, plain

SIZES = (8, 16, 32, 64, 128, 256)
state = st.session_state


def start(
    workspace: Workspace,
    data: Source | Corpus,
    settings: Settings,
    tuned: Model | None = None,
    *,
    follow: bool = True,
    **plan: Any,
) -> Run:
    """Start a run, which the sidebar then shows. A second click, while the same is still training, starts no other."""
    run, status = _watched()
    if not run or not status.active or tuned or (run.plan.data, run.plan.settings) != (data.name, settings):
        caches.pool().admit(workspace)
        run = Run.create(workspace, data, settings, tuned, **plan)
        caches.pool().submit([run])
    state["watched"] = run
    if follow:
        watch(run)
    return run


def resume(run: Run) -> None:
    caches.pool().admit(run.workspace)
    run.reopen()
    caches.pool().submit([run])
    watch(run)


def watch(run: Run) -> None:
    """Show the run's model as it learns, on an example of its own data, and then its result."""
    state["watched"] = run
    if selection.entry(run.workspace).task != run.plan.task:
        selection.choose(selection.first_of(run.workspace, run.plan.task))
    if selection.is_example(text := view.current().text) and text not in run.source().samples:
        view.change(text=None)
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
    elif run_status.status_of(run).active:
        state["watched"] = run
        if selection.entry(workspace).task != run.plan.task:  # a link that names only the run
            watch(run)
        return
    elif result := run.model:
        selection.choose(result.id)
        if compared := view.current().compared:
            view.change(compared=list(dict.fromkeys([*compared, result.id])))
    view.change(run=None)


def going(workspace: Workspace) -> list[Run]:
    """The runs that are learning now, newest first."""
    queued = filter(caches.pool().holds, Run.all(workspace))  # so that no rerun reads every past run's curves
    return [run for run in queued if run_status.status_of(run).active and not run.plan.race]


def learning(workspace: Workspace) -> Run | None:
    """The run whose model the pages should show in place of the chosen one."""
    return Run.find(workspace, view.current().run)


def model_so_far(run: Run | None) -> Model | None:
    return caches.model_at(run.model_file, f"{run.plan.name} (learning)") if run and run.model_file.exists() else None


def panel(workspace: Workspace, chosen: Entry) -> None:
    """The controls, if the task can be trained, and the run that is going or that this task last had."""
    run, status = _watched()
    if sources := catalogue(workspace, chosen.task):
        st.subheader("Retrain", anchor=False)
        source, cell, hidden = _ask(workspace, chosen, sources, run)
        left, right = st.columns(2, gap="xsmall")
        with friendly():
            pressed = left.button("Train", type="primary", width="stretch", disabled=status.active, key="retrain")
            if right.button("Stop", width="stretch", disabled=not status.active, key="retrain-stop") and run:
                caches.pool().stop([run])
            if pressed:
                horizon = _horizon(workspace, chosen, source)
                start(workspace, source, settings_for(source, cell=cell, hidden=hidden, **horizon))
                st.rerun()
    if run and (status.active or run.plan.task == chosen.task):
        is_elsewhere = status.active and view.current().run != run.id
        if is_elsewhere and st.button(plain(f"Watch {run.plan.name} learn"), icon=":material/visibility:"):
            watch(run)
            view.go("explore")
        draw = partial(_progress, run, run.plan.settings.cell, had_model=run.model_file.exists())
        run_status.follow([run], draw, every=0.3)


def data_titles(workspace: Workspace, sources: Mapping[str, Source]) -> dict[str, str]:
    return {
        data_id: source.title if source.is_ready(workspace.data) else f"{source.title} (download)"
        for data_id, source in sources.items()
    }


def _ask(
    workspace: Workspace, chosen: Entry, sources: Mapping[str, Source], run: Run | None
) -> tuple[Source, str, int]:
    """The data, cell and units. At first, the chosen model's data if that needs no download, and the run's network."""
    own = trained_on(workspace, chosen.card)
    ready = [own.id] if own and own.is_ready(workspace.data) else []
    key = f"retrain-data-{chosen.task}"
    wanted = [state.get(key, ""), *ready, tasks()[chosen.task].corpus or "", *sources]
    data = next(data_id for data_id in wanted if data_id in sources)
    left, right = st.columns(2, gap="xsmall")
    cells, usual = forms.CELL_CHOICES, run.plan.settings.cell if run else "lstm"
    cell = left.selectbox("Cell", cells, cells.index(usual), forms.cell_title, "retrain-cell", persist_state="session")
    titles = data_titles(workspace, sources)
    st.selectbox("Data", **forms.named_choice("retrain-data", data, lambda new: state.update({key: new}), titles))
    suited = settings_for(sources[data]).stack[0].units
    units = run.plan.settings.stack[0].units if run and run.plan.data == sources[data].name else suited
    sizes = sorted({*SIZES, suited, units})
    hidden = right.selectbox("Units", sizes, sizes.index(units), key=f"retrain-units-{suited}", persist_state="session")
    return sources[data], cell, hidden


def _horizon(workspace: Workspace, chosen: Entry, source: Source) -> dict[str, int]:
    """On a forecaster's own data, the new model forecasts as far as it does, so that the two can be compared."""
    own, settings = trained_on(workspace, chosen.card), caches.model(workspace, chosen.id).settings
    if not settings or not own or own.id != source.id or "horizon" not in tasks()[source.task].uses:
        return {}
    return {"horizon": settings.horizon, "window": settings.window}


def _progress(run: Run, cell: str, statuses: dict[Run, Status], *, had_model: bool) -> None:
    """The page turns to the learner's examples and options when it has a first model, and then to its result."""
    status = statuses[run]
    if view.current().run == run.id and (not status.active or (run.model_file.exists() and not had_model)):
        st.rerun()
    run_status.line(run, status)
    if status.history:
        from seqviz.charts.training import loss_sparkline  # the first page does not wait for Altair

        st.vega_lite_chart(*loss_sparkline(status.history, cell), key="retrain-loss")
    run_status.previews(status)


def _watched() -> tuple[Run | None, Status]:
    """The run that this tab last started or followed."""
    run: Run | None = state.get("watched")
    return (run, run_status.status_of(run)) if run and run.exists else (None, Status(state="done"))
