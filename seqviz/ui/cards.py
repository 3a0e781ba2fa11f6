"""A model on the page: its layers, its scores and its card."""

import html
from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from seqviz.charts import palette
from seqviz.nets.architecture import Architecture
from seqviz.nets.summary import summary
from seqviz.runs.workspace import Entry
from seqviz.tasks import tasks
from seqviz.ui.forms import cell_title
from seqviz.ui.text import plain, score_text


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
        stack, metric, stages = entry.architecture.recurrent, tasks()[entry.task].metric, summary(entry.architecture)
        scores = {
            data: score_text(metric, found[metric]) for data, found in entry.card.scores.items() if metric in found
        }
        row = {
            "model": entry.name,
            "layers": ", ".join(f"{'Bi' * (len(x.directions) > 1)}{cell_title(x.cell)} {x.units}" for x in stack),
            "parameters": sum(stage.parameters for stage in stages),
        }
        if each_test:
            row["recurrent parameters"] = sum(stage.parameters for stage in stages if stage.cell)
            row |= {f"{data} test {metric}": score for data, score in scores.items()}
        else:
            row["test score"] = ", ".join(f"{data} {metric} {score}" for data, score in scores.items())
        rows.append(row)
    return pd.DataFrame(rows).fillna("–")


def table(rows: pd.DataFrame, **arguments: Any) -> None:
    counts = {name: st.column_config.NumberColumn(format="localized") for name in rows if "parameters" in name}
    st.dataframe(rows, hide_index=True, column_config=counts, placeholder="–", **arguments)


def card(entry: Entry) -> None:
    about = entry.card
    left, right = st.columns([3, 2], gap="medium")
    with left:
        size = f"{entry.path.stat().st_size / 1e6:.2f} MB"
        st.markdown(plain(f"Trained on {about.data}; {size}." if about.data else f"{size}."))
        if about.credit:
            st.caption(plain(about.credit))
        scores = [
            (data, metric.replace("_", " "), score_text(metric, value))
            for data, found in about.scores.items()
            for metric, value in found.items()
        ]
        if scores:
            table(pd.DataFrame(scores, columns=["test data", "measure", "score"]))
        if about.notes:
            st.markdown("**Good to know**\n" + "".join(f"\n- {plain(note)}" for note in about.notes))
    with right:
        layers(entry.architecture)
