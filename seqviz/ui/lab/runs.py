"""The runs so far: their curves, their snapshots, and what can be done with each."""

import pandas as pd
import streamlit as st

from seqviz.charts.training import run_curves
from seqviz.runs.run import Plan, Run, Status, survey
from seqviz.runs.workspace import Workspace, free_name
from seqviz.tasks import tasks
from seqviz.ui import caches, cards, forms, inputs, retrain, selection, stepper
from seqviz.ui.text import friendly, plain, score_text

Listed = dict[str, tuple[Run, Plan, Status]]


def draw(workspace: Workspace) -> None:
    sound, damaged = survey(workspace)
    for run, problem in damaged:
        st.warning(plain(problem))
        st.button("Delete that run", on_click=run.delete, key=f"delete-{run.id}")
    listed: Listed = {}
    for run, plan, _ in reversed(sound):
        if not plan.race:
            listed[free_name(plan.name, listed)] = run, plan, caches.pool().status(run)
    if not listed:
        st.info("No runs yet. Start one under Set up.", icon=":material/flag:")
        return
    names = list(listed)[::-1]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Run", names, key=f"run-{listed[names[0]][0].id}-{len(names)}")
        run, plan, status = listed[name]
        alike = [other for other in names if other != name and listed[other][1].task == plan.task]
        overlaid = st.multiselect("Overlay", alike, max_selections=5, placeholder="Other runs")
        view = st.segmented_control(
            "Show", ["Curves", "Snapshots", "List"], default="Curves", required=True, key="run-view"
        )
    _actions(run, plan, status)
    if view == "List":
        cards.table(pd.DataFrame(_row(other, *listed[other][1:]) for other in names))
    elif view == "Snapshots":
        _snapshots(run, plan)
    else:
        shown = {other: listed[other][0] for other in (name, *overlaid)}
        st.fragment(_curves, run_every=1.0 if status.active else None)(shown, plan, status.active)


def _row(name: str, plan: Plan, status: Status) -> dict[str, object]:
    metric = tasks()[plan.task].metric
    score = f"{metric} {score_text(metric, status.scores[metric])}" if metric in status.scores else None
    sizes = {"cell": forms.cell_title(plan.settings.cell), "parameters": status.parameters}
    return {"run": name, "data": plan.data, **sizes, "state": status.state, "test score": score, "model": status.model}


def _actions(run: Run, plan: Plan, status: Status) -> None:
    pool = caches.pool()
    with st.container(horizontal=True, gap="xsmall"):
        if status.active and st.button("Stop", icon=":material/stop:"):
            pool.stop([run])
        if (result := run.model) and not status.active and st.button("Explore", icon=":material/play_arrow:"):
            selection.open_explorer(result.id)
        if status.state in ("stopped", "failed") and st.button("Resume", icon=":material/resume:"):
            pool.admit(run.workspace)
            run.reopen()
            pool.submit([run])
            retrain.watch(run)
            st.rerun()
        with st.popover("Rename", icon=":material/edit:"):
            st.text_input("New name", **forms.bound("run-name", plan.name, run.rename))
        st.download_button("Download", run.archive, f"{plan.name}.zip", icon=":material/download:", on_click="ignore")
        if not status.active and forms.confirmed("Delete", "Delete this run; its model stays in your list"):
            run.delete()
            st.rerun()


def _curves(runs: dict[str, Run], plan: Plan, was_going: bool) -> None:
    with friendly():
        statuses = {name: caches.pool().status(run) for name, run in runs.items()}
        first = next(iter(statuses.values()))
        if was_going and not first.active:
            st.rerun()
        retrain.progress(first)
        if histories := {name: pd.DataFrame(status.history) for name, status in statuses.items() if status.history}:
            charts = run_curves(histories, tasks()[plan.task].metric, plan.settings.cell)
            for column, chart in zip([*st.columns(2), *st.columns(2)], charts, strict=True):
                column.altair_chart(chart)
        retrain.previews(first)


def _snapshots(run: Run, plan: Plan) -> None:
    updates = run.snapshots()
    if len(updates) < 2:
        st.info("No snapshots yet. They appear as the run goes on, unless the model is too large to keep copies of.")
        return
    update = st.select_slider("Update: from random to learned", updates, updates[-1], key=f"snapshot-{run.id}")
    model = run.snapshot(update, caches.model_at(run.model_file, plan.name))
    text, options = inputs.ask(model)
    stepper.show([model.trace(text, **options)])
