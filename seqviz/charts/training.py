"""Curves of runs and races."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import altair as alt
import pandas as pd

from seqviz.charts import palette, scales
from seqviz.nets.cells import CELLS
from seqviz.training.history import Row, overfitting_from

Layered = alt.LayerChart | alt.FacetChart
"""What `alt.layer` returns."""
HEIGHT = 300
_LEGEND = alt.Legend(orient="top", title=None, labelLimit=220)


def loss_sparkline(history: Sequence[Row], cell: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Data and specification apart, since it is redrawn several times a second."""
    return pd.DataFrame(history)[["update", "loss"]], dict(_sparkline(cell))


@cache
def _sparkline(cell: str) -> dict[str, Any]:
    chart = alt.Chart(height=180).mark_line(color=palette.cell_colour(cell), strokeWidth=2)
    x, y = alt.X("update:Q", axis=alt.Axis(tickCount=3)), alt.Y("loss:Q", axis=alt.Axis(tickCount=3))
    spec = chart.encode(x, y, tooltip=["update:Q", alt.Tooltip("loss:Q", format=".3f")]).to_dict()
    return {"mark": spec["mark"], "encoding": spec["encoding"], "height": spec["height"], "background": "transparent"}


def run_curves(histories: dict[str, pd.DataFrame], metric: str, cell: str) -> list[Layered]:
    """Loss, score, gradient norm and speed, with a line for each run. The first run has its `cell`'s colour."""
    hues = list(dict.fromkeys([palette.cell_colour(cell), *palette.SERIES[::-1]]))
    rows = pd.concat([history.assign(run=name, speed=_speed(history)) for name, history in histories.items()])
    rows = rows.reindex(columns=rows.columns.union(["validation_loss", "validation_score", "score"]))
    colour = alt.Color("run:N", scale=alt.Scale(domain=list(histories), range=hues), legend=None)
    if len(histories) > 1:
        colour = colour.legend(_LEGEND)

    def line(column: str, title: str, log: bool = False, **style: Any) -> alt.Chart:
        scale = alt.Scale(type="log") if log else alt.Scale(zero=column == "speed")
        shown = rows[["update", "run", column]].dropna()
        chart = alt.Chart(shown[shown[column] > 0] if log else shown, height=HEIGHT).mark_line(**style)
        tips = ["run:N", "update:Q", alt.Tooltip(f"{column}:Q", format=",.4~r")]
        return chart.encode(alt.X("update:Q"), alt.Y(f"{column}:Q", title=title, scale=scale), colour, tooltip=tips)

    def both(training: str, validation: str, title: str) -> list[alt.Chart]:
        return [line(training, title, strokeWidth=1.2, opacity=0.55), line(validation, title, point=True)]

    turns = {name: overfitting_from(history) for name, history in histories.items()}
    marks = pd.DataFrame([(name, at) for name, at in turns.items() if at is not None], columns=["run", "update"])
    marked = alt.Chart(marks).encode(alt.X("update:Q"), colour)
    overfit = [marked.mark_rule(strokeDash=[4, 3]), marked.mark_text(text="overfitting →", align="left", dx=4, y=8)]
    score = alt.layer(*both("score", "validation_score", metric), title=f"Training and validation {metric}")
    is_scored = rows["validation_score"].notna().any()  # not before the first check
    return [
        alt.layer(
            *both("loss", "validation_loss", "loss"), *overfit, title="Loss: training (thin) and validation (dots)"
        ),
        *([score] if is_scored else []),
        alt.layer(line("gradient_norm", "norm", log=True), title="Gradient norm, before clipping"),
        alt.layer(line("speed", "updates a second"), title="Speed"),
    ]


def _speed(history: pd.DataFrame) -> pd.Series:
    return history["update"].diff(5) / history["seconds"].diff(5)


def _by_cell(rows: pd.DataFrame) -> alt.Color:
    names = " : ".join(f"datum.label == '{name}' ? '{cell.title}'" for name, cell in CELLS.items())
    return alt.Color(
        "cell:N",
        scale=scales.cell_scale(rows["cell"]),
        legend=alt.Legend(orient="top", title=None, symbolOpacity=1, labelExpr=f"{names} : ''"),
    )


def _spread(rows: pd.DataFrame, x: alt.X, value: str, title: str, **channels: Any) -> list[alt.Chart]:
    """The mean over seeds as a line, in a band from the worst seed to the best. `rows` has mean, low and high."""
    scale = alt.Scale(domain=[0, 1]) if "accuracy" in title else alt.Scale(zero=False)
    base = alt.Chart(rows, height=420).encode(x, _by_cell(rows))
    tips = ["cell:N", *(alt.Tooltip(f"{name}:Q", format=",.4~r") for name in (value, "mean", "low", "high"))]
    return [
        base.mark_area(opacity=0.18).encode(alt.Y("low:Q", title=title, scale=scale), alt.Y2("high:Q")),
        base.mark_line(strokeWidth=2.5, **channels).encode(alt.Y("mean:Q", title=title, scale=scale), tooltip=tips),
    ]


def race_curves(checks: pd.DataFrame, metric: str, against: str, baseline: float | None) -> Layered:
    """`checks` has cell, update, seconds and validation_score, a row for each run and validation."""
    groups = checks.groupby(["cell", "update"], sort=False)
    score = groups["validation_score"].agg(mean="mean", low="min", high="max")
    rows = score.join(groups["seconds"].mean()).reset_index()
    title = "updates" if against == "update" else "seconds of training"
    layers = _spread(rows, alt.X(f"{against}:Q", title=title), against, f"validation {metric}")
    if baseline is not None:
        level = alt.Chart(pd.DataFrame({"mean": [baseline]})).encode(alt.Y("mean:Q", title=f"validation {metric}"))
        label = level.mark_text(text="bag of words (test)", align="left", x=4, dy=10, color=palette.MUTED)
        layers += [level.mark_rule(strokeDash=[5, 4], color=palette.MUTED), label]
    return alt.layer(*layers, title="The mean over seeds, in a band from the worst to the best")


def memory_chart(results: pd.DataFrame, title: str) -> Layered:
    """`results` has cell, gap and accuracy, a row for each run."""
    rows = (
        results.groupby(["cell", "gap"], sort=False)["accuracy"].agg(mean="mean", low="min", high="max").reset_index()
    )
    axis = alt.Axis(values=sorted(set(rows["gap"].tolist())))
    x = alt.X("gap:Q", title="gap, in tokens", scale=alt.Scale(type="log", nice=False), axis=axis)
    return alt.layer(*_spread(rows, x, "gap", "test accuracy", point=True), title=title)
