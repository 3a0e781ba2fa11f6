"""The runs so far: their curves, their snapshots, and what can be done with each."""

from functools import partial

import pandas as pd
import streamlit as st

from seqviz.charts.training import run_curves
from seqviz.runs.datasets import catalogue
from seqviz.runs.run import Plan, Run, Status, survey
from seqviz.runs.workspace import Workspace, free_name, safe_name
from seqviz.tasks import tasks
from seqviz.training.setup import settings_for
from seqviz.ui import caches, cards, forms, inputs, retrain, run_status, selection, stepper, view
from seqviz.ui.lab import setup
from seqviz.ui.text import friendly, plain, score_text

PANELS = ("Curves", "Snapshots", "Settings", "List")


def draw(workspace: Workspace) -> None:
    sound, damaged = survey(workspace)
    for run, problem in damaged:
        st.warning(plain(problem))
        st.button(plain(f"Delete the run {run.id}"), on_click=run.delete, key=f"delete-{run.id}")
    plans, names = {run: plan for run, plan, _ in sound if not plan.race}, dict[Run, str]()
    for run in reversed(plans):  # format 1 let runs share a name
        names = {run: free_name(plans[run].name, names.values())} | names
    if not names:
        st.info("No runs yet. Start one under Set up.", icon=":material/flag:")
        return
    runs = {run.id: run for run in names}
    run = runs[view.value("open-run", next(iter(runs)), among=runs)]
    view.set_value("open-run", run.id)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        by_id = {each.id: name for each, name in names.items()}
        st.selectbox("Run", **forms.named_choice("open-run", run.id, partial(view.set_value, "open-run"), by_id))
        alike = {each.id: name for each, name in names.items() if each != run and plans[each].task == plans[run].task}
        overlaid = [other for other in alike if other in view.value("overlay", list[str]())]
        keep = forms.named_choices("overlay", overlaid, partial(view.set_value, "overlay"), alike)
        st.multiselect("Overlay", max_selections=max(5, len(overlaid)), placeholder="Other runs", **keep)
        keep = forms.linked("show", PANELS[0], "default", among=PANELS)
        panel = st.segmented_control("Show", PANELS, required=True, **keep)
    with st.container(horizontal=True, gap="xsmall"), friendly():
        _actions(run, names[run])
    if panel == "List":
        run_status.follow(list(names), lambda statuses: _list(names, plans, statuses))
    elif panel == "Settings":
        _settings(run, plans[run])
    elif panel == "Snapshots":
        _snapshots(run, plans[run])
    else:
        shown = [run, *(runs[other] for other in overlaid)]
        run_status.follow(shown, lambda statuses: _curves(names, plans[run], statuses))


def _actions(run: Run, name: str) -> None:
    """Each button's key holds the run's id, so that a click can never reach the run that is shown next."""
    status, result = run_status.status_of(run), run.model
    if status.active and st.button("Stop", icon=":material/stop:", key=f"stop-{run.id}"):
        caches.pool().stop([run])
    if result and not status.active and st.button("Explore", icon=":material/play_arrow:", key=f"explore-{run.id}"):
        selection.open_explorer(result.id)
    if status.can_resume and st.button("Resume", icon=":material/resume:", key=f"resume-{run.id}"):
        retrain.resume(run)
        st.rerun()
    forms.rename(name, run.rename, run.id)
    st.download_button("Download", run.archive, f"{safe_name(name)}.zip", icon=":material/download:", on_click="ignore")
    question = f"Delete the run {name} for good" + (f"; its model {result.name} stays" if result else "")
    if not status.active and forms.confirmed("Delete", question, f"delete-{run.id}"):
        run.delete()
        st.rerun()


def _list(names: dict[Run, str], plans: dict[Run, Plan], statuses: dict[Run, Status]) -> None:
    rows = []
    for run, status in statuses.items():
        plan, metric = plans[run], tasks()[plans[run].task].metric
        score = f"{metric} {score_text(metric, status.scores[metric])}" if metric in status.scores else None
        model = status.model and (result.name if (result := run.model) else "deleted")
        about = {"run": names[run], "data": plan.data, "cell": forms.cell_title(plan.settings.cell)}
        outcome = {"state": status.state, "device": status.device.upper() or None, "test score": score, "model": model}
        rows.append(about | {"parameters": status.parameters} | outcome)
    cards.table(pd.DataFrame(rows))


def _settings(run: Run, plan: Plan) -> None:
    sources = catalogue(run.workspace, plan.task)
    if (data := run.source().id) in sources and not run.start_file.exists():
        usual = settings_for(sources[data]).model_dump()
        changed = {
            name: value or "" if name == "vectors" else value for name, value in plan.settings if value != usual[name]
        }
        st.button("Set up another like this", icon=":material/tune:", on_click=setup.use, args=(data, changed))
    cards.settings(plan.settings, plan.task)


def _curves(names: dict[Run, str], plan: Plan, statuses: dict[Run, Status]) -> None:
    run, status = next(iter(statuses.items()))
    run_status.line(run, status)
    if histories := {names[each]: pd.DataFrame(known.history) for each, known in statuses.items() if known.history}:
        charts = run_curves(histories, tasks()[plan.task].metric, plan.settings.cell)
        for column, chart in zip([*st.columns(2), *st.columns(2)], charts, strict=False):
            column.altair_chart(chart)
    run_status.previews(status)


def _snapshots(run: Run, plan: Plan) -> None:
    updates = run.snapshots()
    if len(updates) < 2:
        st.info("No snapshots yet. They appear as the run goes on, unless the model is too large to keep copies of.")
        return
    if selection.entry(run.workspace).task != plan.task:  # the input belongs to the sidebar's task
        selection.choose(result.id if (result := run.model) else selection.first_of(run.workspace, plan.task))
        if selection.entry(run.workspace).task == plan.task:
            st.rerun()
    keep = forms.linked("update", updates[-1], among=updates)
    update = st.select_slider("Update: from random to learned", updates, **keep)
    model = run.snapshot(update, caches.model_at(run.model_file, plan.name))
    text, options = inputs.ask(model)
    stepper.show([model.trace(text, **options)])
