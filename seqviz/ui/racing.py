"""The race between cells, and the memory chart."""

from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from seqviz.charts.training import memory_chart, race_curves
from seqviz.runs.datasets import catalogue
from seqviz.runs.races import BIASES, GAPS, Race, gap_of, memory_sweep
from seqviz.runs.workspace import Workspace
from seqviz.settings import TRAINABLE
from seqviz.tasks import tasks
from seqviz.training.race import CLASSIC, Entrant, entrants, verdict
from seqviz.training.setup import settings_for
from seqviz.ui import caches, cards, forms, retrain, side_by_side
from seqviz.ui.text import friendly, plain

_BIAS_TITLES = {"default": "PyTorch's default gate biases", "chrono": "Gate biases set for long memory (chrono)"}


def race(workspace: Workspace) -> None:
    sources = catalogue(workspace)
    keep: dict[str, Any] = {"persist_state": "session"}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox(
            "Data",
            sources,
            list(sources).index("recall"),
            lambda n: retrain.data_title(workspace, sources[n]),
            "race-data",
            **keep,
        )
        cells = st.pills(
            "Cells",
            TRAINABLE,
            selection_mode="multi",
            default=CLASSIC,
            format_func=forms.cell_title,
            key="race-cells",
            **keep,
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        about = "Equal parameters gives the simpler cells more units."
        match = st.selectbox("Equal in", ["parameters", "units"], help=about, key="race-match", width=130, **keep)
        seeds = st.number_input("Seeds", 1, 10, 3, key="race-seeds", width=110, **keep)
        usual, about = settings_for(sources[name]).holding, "Start its weights so that they hold the state."
        holding = st.toggle("Help the simple RNN", usual, f"race-holding-{usual}", about, **keep)
        _buttons(workspace, "race", "Race", lambda: entrants([sources[name]], cells, seeds, match, holding=holding))
    _follow(workspace, "race", _race_view, "Press Race to train each cell on the same batches, with several seeds.")


def memory(workspace: Workspace) -> None:
    gaps, seeds = (GAPS[1::3], 1) if workspace.shared else (GAPS, 3)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            "**How long a gap can each cell remember across?** It reads a colour, then filler, then names the colour."
        )
        _buttons(workspace, "memory", "Measure", lambda: memory_sweep(gaps, seeds))
    _follow(
        workspace,
        "memory",
        _memory_view,
        "Press Measure to train each cell at each gap. The chart fills as they finish.",
    )


def _buttons(workspace: Workspace, kind: str, label: str, field: Callable[[], Sequence[Entrant]]) -> None:
    pool, last = caches.pool(), Race.latest(workspace, kind, caches.pool().status)
    pool.warm(pool.size)
    if last and last.active:
        if st.button("Stop", key=f"{kind}-stop"):
            pool.stop([run for run, _, _ in last.runs])
    elif st.button(label, type="primary", key=f"{kind}-start"):
        pool.admit(workspace, len(entered := field()))
        pool.submit(Race.create(workspace, kind, entered, baseline=kind == "race"))
        st.rerun()


def _follow(workspace: Workspace, kind: str, view: Callable[[Race], None], empty: str) -> None:
    first = Race.latest(workspace, kind, caches.pool().status)
    going = bool(first and first.active)

    @st.fragment(run_every=1.0 if going else None)
    def draw() -> None:
        now = Race.latest(workspace, kind, caches.pool().status)
        if now is None:
            st.info(empty, icon=":material/flag:")
        elif going and not now.active:
            st.rerun()
        else:
            with friendly():
                if now.active:
                    waiting = now.runs[0][2].message if not now.done else ""
                    st.progress(now.done, plain(waiting or f"Training {len(now.runs)} models"))
                view(now)

    draw()


def _race_view(race: Race) -> None:
    plan = race.runs[0][1]
    task, results = tasks()[plan.task], race.results()
    if not race.active:
        st.markdown(f"**{verdict(results, task.metric, task.higher_is_better)}** Data: {plain(plan.data)}.")
    against = st.segmented_control(
        "Against",
        ["update", "seconds"],
        default="update",
        required=True,
        key="race-against",
        format_func=lambda axis: f"By {axis.removesuffix('s')}s",
        label_visibility="collapsed",
    )
    baseline = next((status.baseline for _, _, status in race.runs if status.baseline is not None), None)
    st.altair_chart(race_curves(race.checks(), task.metric, against, baseline))
    if race.active:
        return
    if task.metric in results and st.button("Open the models side by side", type="primary"):
        side_by_side.show(race.keep_models())
        st.rerun()
    shown = results.drop(columns="data").assign(
        cell=results["cell"].map(forms.cell_title), units=results["units"].map(str)
    )
    cards.table(shown.dropna(axis=1, how="all").round(3))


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
