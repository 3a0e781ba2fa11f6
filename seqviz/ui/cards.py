"""A model on the page: its layers, its scores and its card."""

import html
from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from seqviz.charts import palette
from seqviz.fields import controls
from seqviz.nets.architecture import Architecture
from seqviz.nets.summary import summary
from seqviz.runs.workspace import Entry
from seqviz.settings import Settings
from seqviz.tasks import tasks
from seqviz.tasks.scores import score_table, shortfall
from seqviz.ui import files
from seqviz.ui.forms import cell_title, idle_settings
from seqviz.ui.text import plain, score_text

_LETTER = 6  # pixels, in a table


def layers(architecture: Architecture) -> None:
    """The layers as a diagram, with the shape that each hands to the next."""
    stages, blocks = summary(architecture), []
    for stage in stages:
        edge = palette.cell_colour(stage.cell) if stage.cell else palette.MUTED
        count = f"{stage.parameters:,}" if stage.parameters else ""
        blocks.append(
            f'<div class="layer" style="--edge:{edge}"><b>{html.escape(stage.name)}</b><span>{count}</span></div>'
            f'<div class="shape">↓ {stage.shape}</div>'
        )
    st.html(f'<div class="layers">{"".join(blocks)}<b>{sum(s.parameters for s in stages):,} parameters</b></div>')


def overview(entries: Sequence[Entry], *, each_test: bool = False) -> pd.DataFrame:
    """A row for each model: its size, and its task's main score on its test sets."""
    rows = []
    for entry in entries:
        stack, stages = entry.architecture.recurrent, summary(entry.architecture)
        # A translator's checkpoint is picked by its loss, since chrF is too slow for that.
        metric = "chrf" if any("chrf" in test for test in entry.card.scores.values()) else tasks()[entry.task].metric
        scores = {data: score_text(metric, test[metric]) for data, test in entry.card.scores.items() if metric in test}
        row = {
            "model": entry.name,
            "layers": ", ".join(f"{'Bi' * (len(x.directions) > 1)}{cell_title(x.cell)} {x.units}" for x in stack),
            "parameters": sum(stage.parameters for stage in stages),
        }
        if each_test:
            row["recurrent parameters"] = sum(stage.parameters for stage in stages if stage.cell)
            row |= {f"{data} test {metric}": score for data, score in scores.items()}
        else:
            by_data = ", ".join(f"{score} on {data}" for data, score in scores.items())
            row["test score"] = by_data and f"{metric} {by_data}"
        rows.append(row)
    return pd.DataFrame(rows).fillna("–")


def table(rows: pd.DataFrame, **arguments: Any) -> None:
    columns = {name: st.column_config.NumberColumn(format="localized") for name in rows if "parameters" in name}
    if "test score" in rows:  # Streamlit sizes a column by its usual cell, and cuts the few with several scores
        letters = max([10, *map(len, rows["test score"])])
        columns["test score"] = st.column_config.TextColumn(width=_LETTER * (letters + 4))
    st.dataframe(rows, hide_index=True, column_config=columns, placeholder="–", **arguments)


def settings(chosen: Settings, task: str) -> None:
    """Those that had an effect, a line for each group."""
    groups: dict[str, list[str]] = {}
    idle = tasks()[task].ignores() | idle_settings(dict(chosen))
    for control in controls(Settings):
        if control.name not in idle:
            value = getattr(chosen, control.name)
            shown = ("yes" if value else "no") if control.kind == "boolean" else cell_title(str(value or 0))
            groups.setdefault(control.group, []).append(
                f"{control.title} **{plain('none' if value is None else shown)}**"
            )
    for group, members in groups.items():
        st.markdown(f":gray[{group}:] {' · '.join(members)}")


def _scores(task: str, data: str, scores: dict[str, float]) -> None:
    """One test set's scores beside their baselines. Those by class or step are folded away."""
    rows = score_table(tasks()[task], scores)
    for column in rows.columns.drop(["measure", "part"]):
        pairs = zip(rows["measure"], rows[column], strict=True)
        rows[column] = [None if pd.isna(value) else score_text(measure, value) for measure, value in pairs]
    is_overall = rows["part"] == ""
    st.markdown(f"**Test scores on {plain(data)}**")
    table(rows[is_overall].drop(columns="part"))
    if warning := shortfall(tasks()[task], scores):
        st.warning(plain(warning))
    if not is_overall.all():
        with st.expander("In detail"):
            table(rows[~is_overall].dropna(axis=1, how="all"))


def card(entry: Entry, trained_with: Settings | None) -> None:
    about = entry.card
    left, right = st.columns([3, 2], gap="medium")
    with left:
        size = f"{entry.path.stat().st_size / 1e6:.2f} MB"
        st.markdown(plain(f"Trained on {about.data}; {size}." if about.data else f"{size}."))
        if about.credit:
            st.caption(plain(about.credit))
        for data, scores in about.scores.items():
            _scores(entry.task, data, scores)
        if about.report:
            files.report(about.report)
        if about.notes:
            st.markdown("**Good to know**\n" + "".join(f"\n- {plain(note)}" for note in about.notes))
        if trained_with:
            with st.expander("Settings"):
                settings(trained_with, entry.task)
    with right:
        layers(entry.architecture)
