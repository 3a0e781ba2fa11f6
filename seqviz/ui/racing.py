"""The race between cells, and the memory chart."""

from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from seqviz.charts.training import memory_chart, race_curves
from seqviz.runs.datasets import catalogue
from seqviz.runs.races import BIASES, GAPS, Race, gap_of, memory_sweep
from seqviz.runs.run import Run, Status
from seqviz.runs.workspace import Workspace
from seqviz.tasks import tasks
from seqviz.training.race import CLASSIC, Entrant, entrants, verdict
from seqviz.training.setup import settings_for
from seqviz.ui import caches, cards, forms, retrain, run_status, side_by_side, view
from seqviz.ui.text import friendly, plain

_BIAS_TITLES = {"default": "PyTorch's default gate biases", "chrono": "Gate biases set for long memory (chrono)"}
_AXES = {"update": "By updates", "seconds": "By seconds"}


def race(workspace: Workspace) -> None:
    sources = catalogue(workspace)
    data = view.value("data", "recall", among=sources)
    source = sources[data]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        titles = retrain.data_titles(workspace, sources)
        st.selectbox("Data", **forms.named_choice("race-data", data, partial(view.set_value, "data"), titles))
        cells = [cell for cell in forms.CELL_CHOICES if cell in view.value("cells", list(CLASSIC))]
        keep = forms.bound("race-cells", cells, partial(view.set_value, "cells"), "default")
        st.pills("Cells", forms.CELL_CHOICES, selection_mode="multi", format_func=forms.cell_title, wrap=True, **keep)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        about = "Equal parameters gives the simpler cells more units."
        match = st.selectbox("Equal in", help=about, width=130, **forms.linked_choice("match", ["parameters", "units"]))
        seeds = st.number_input("Seeds", step=1, width=110, **forms.linked("seeds", 3, within=(-(10**9), 10**9)))
        keep = forms.linked("holding", settings_for(source).holding)
        holding = st.toggle("Help the simple RNN", help="Start its weights so that they hold the state.", **keep)

        def field() -> list[Entrant]:
            caches.download(workspace, source)
            return entrants([source], cells, seeds, match, holding=holding)

        last = _button(workspace, "race", "Race", field)
    _follow(last, _race_view, "Press Race to train each cell on the same batches, with several seeds.")


def memory(workspace: Workspace) -> None:
    gaps, seeds = (GAPS[1::3], 1) if workspace.shared else (GAPS, 3)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            "**How long a gap can each cell remember across?** It reads a colour, then filler, then names the colour."
        )
        last = _button(workspace, "memory", "Measure", lambda: memory_sweep(gaps, seeds))
    _follow(last, _memory_view, "Press Measure to train each cell at each gap. The chart fills as they finish.")


def _button(workspace: Workspace, kind: str, label: str, field: Callable[[], Sequence[Entrant]]) -> Race | None:
    """Starts a race of this kind or stops the one that is going, and returns the latest."""
    pool, last = caches.pool(), Race.latest(workspace, kind, run_status.status_of)
    pool.warm(pool.size)  # while the person chooses
    if last and last.active:
        if st.button("Stop", key=f"{kind}-stop"):
            pool.stop([run for run, _, _ in last.runs])
    elif st.button(f"{label} again" if last else label, type="primary", key=f"{kind}-start"):
        with friendly():
            pool.admit(workspace, len(entered := field()))
            pool.submit(Race.create(workspace, kind, entered, baseline=kind == "race"))
            st.rerun()
    elif last:
        st.caption("This replaces the results below. Models that you have opened stay.", width="content")
    return last


def _follow(last: Race | None, show: Callable[[Race], None], empty: str) -> None:
    if last is None:
        st.info(empty, icon=":material/flag:")
        return

    def draw(statuses: dict[Run, Status]) -> None:
        now = Race([(run, plan, statuses[run]) for run, plan, _ in last.runs])
        if now.active:
            waiting = now.runs[0][2].message if not now.done else ""
            st.progress(now.done, plain(waiting or f"Training {len(now.runs)} models"))
        show(now)

    run_status.follow([run for run, _, _ in last.runs], draw, every=0.5)


def _race_view(race: Race) -> None:
    plan = race.runs[0][1]
    task, results = tasks()[plan.task], race.results()
    if not race.active:
        st.markdown(f"**{verdict(results, task.metric, task.higher_is_better)}** Data: {plain(plan.data)}.")
    keep = forms.linked("against", "update", "default", among=_AXES)
    against = st.segmented_control(
        "Against", _AXES, required=True, format_func=_AXES.__getitem__, label_visibility="collapsed", **keep
    )
    baseline = next((status.baseline for _, _, status in race.runs if status.baseline is not None), None)
    st.altair_chart(race_curves(race.checks(), task.metric, against, baseline))
    if race.active:
        return
    if race.seeds:
        with st.container(horizontal=True, vertical_alignment="bottom"):
            seed = st.selectbox("Seed", width=90, **forms.linked_choice("seed", race.seeds))
            if st.button("Open the models side by side", type="primary"):
                side_by_side.show(race.keep_models(seed))
                st.rerun()
    shown = results.drop(columns="data").assign(
        cell=results["cell"].map(forms.cell_title),
        units=results["units"].map(str),
        device=[status.device.upper() or None for _, _, status in race.runs],
    )
    details = [name for name in shown if ":" in name or name.endswith("_baseline")]  # by class, or alike in each row
    cards.table(shown.drop(columns=details).dropna(axis=1, how="all").round(3))


def _memory_view(race: Race) -> None:
    results = race.results()
    if "accuracy" not in results:
        return
    results = results.assign(gap=gap_of(results)).dropna(subset="accuracy")
    for column, bias in zip(st.columns(2), BIASES, strict=True):
        column.altair_chart(memory_chart(results[results["gate_bias"] == bias], _BIAS_TITLES[bias]))
    st.caption(
        "Guessing scores 0.25. A simple RNN has no gates, so it is the same in both. Equal lines hide one another."
    )
