"""The charts that only the lessons need."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd

from seqviz.charts import palette, scales
from seqviz.charts.explain import LEGEND, number, visible
from seqviz.charts.training import Layered, race_curves
from seqviz.nets.cells import CELLS

HEIGHT = 320
DECADES = 8  # either side of 1. The scale stays put, so that the slider is seen to move the line
MOST_TOKENS = 14
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def _series(names: list[str]) -> alt.Color:
    """A grey reference, and the thing that the lesson moves."""
    scale = alt.Scale(domain=names, range=[palette.faded(palette.MUTED, 0.6), palette.POSITIVE])
    return alt.Color("series:N", scale=scale, legend=LEGEND)


def gradient_sizes(table: pd.DataFrame) -> alt.Chart:
    """From `lessons.scaling.gradient_sizes`. Time runs to the right, so the gradient travels left."""
    names = {"linear": "U alone", "measured": "U and tanh: the real gradient"}
    rows = table.rename(columns=names).melt("distance", list(names.values()), "series", "length")
    labels = {
        power: f"10{str(power).translate(_RAISED)}" if power else "1" for power in range(-DECADES, DECADES + 1, 2)
    }
    axis = alt.Axis(
        values=[10.0**power for power in labels], labelExpr=f"{json.dumps(labels)}[round(log(datum.value) / LN10)]"
    )
    scale = alt.Scale(type="log", domain=[10.0**-DECADES, 10.0**DECADES], nice=False)
    chart: alt.Chart = (
        alt.Chart(rows, height=HEIGHT, title="The gradient starts on the right with a length of 1")
        .mark_line(strokeWidth=3, clip=True)
        .encode(
            alt.X("distance:Q", title="steps back", scale=alt.Scale(reverse=True), axis=alt.Axis(tickCount=8)),
            alt.Y("length:Q", title="length, log scale", scale=scale, axis=axis),
            _series(list(names.values())),
            tooltip=["series:N", alt.Tooltip("distance:Q", title="steps back"), number("length")],
        )
    )
    return chart


def learning_curves(checks: pd.DataFrame, title: str, chance: float) -> Layered:
    """A race's curves over a line at the accuracy of a guess."""
    guess = alt.Chart(pd.DataFrame({"mean": [chance]})).encode(alt.Y("mean:Q", title="validation accuracy"))
    return alt.layer(
        race_curves(checks, "accuracy", "update", None).properties(title=title, height=HEIGHT),
        guess.mark_rule(strokeDash=[5, 4], color=palette.MUTED),
        guess.mark_text(text="a guess", align="right", x="width", dy=22, color=palette.MUTED),
    ).configure_legend(symbolOpacity=1)


def chance_bars(table: pd.DataFrame) -> alt.Chart:
    """From `lessons.sampling.next_chances`."""
    names = {"learned": "as learned", "drawn": "at this temperature"}
    likeliest = table[:MOST_TOKENS].assign(token=table["token"].map(visible))
    rows = likeliest.rename(columns=names).melt("token", list(names.values()), "series", "chance")
    chart: alt.Chart = (
        alt.Chart(rows, height=HEIGHT, title="What could come straight after the prompt")
        .mark_bar()
        .encode(
            alt.X("token:N", title=None, sort=None, axis=alt.Axis(labelAngle=0, labelFontSize=15, labelOverlap=False)),
            alt.XOffset("series:N", sort=list(names.values())),
            alt.Y("chance:Q", title=None, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=5)),
            _series(list(names.values())),
            tooltip=["token:N", "series:N", number("chance", ".1%")],
        )
    )
    return chart


def _ranked_bars(rows: pd.DataFrame, title: str, value: alt.X, colour: str) -> alt.Chart:
    """A bar for each `name`, in the order of the rows."""
    names = alt.Y("name:N", title=None, sort=None, axis=alt.Axis(labelFontSize=14, labelLimit=200))
    chart: alt.Chart = (
        alt.Chart(rows, height=HEIGHT, title=title)
        .mark_bar(height=22, color=colour)
        .encode(value, names, tooltip=["name:N", number("value")])
    )
    return chart


def neighbour_bars(table: pd.DataFrame, title: str, *, trained: bool) -> alt.Chart:
    """From `lessons.vectors.neighbours`."""
    rows = pd.DataFrame({"name": table["word"], "value": table["cosine"]})
    cosine = alt.X("value:Q", title="cosine", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(tickCount=5))
    return _ranked_bars(rows, title, cosine, palette.POSITIVE if trained else palette.MUTED)


def time_bars(seconds: Mapping[str, float]) -> alt.Chart:
    rows = pd.DataFrame({"name": list(seconds), "value": [1000 * each for each in seconds.values()]})
    return _ranked_bars(rows, "The gain: the same states, sooner", alt.X("value:Q", title="ms"), palette.POSITIVE)


def quality_by_length(tables: Mapping[str, pd.DataFrame]) -> alt.Chart:
    """Two tables from `lessons.bottleneck.by_length`, by name."""
    rows = pd.concat(table.assign(series=name) for name, table in tables.items())
    chart: alt.Chart = (
        alt.Chart(rows, height=HEIGHT, title="What happens as sentences grow, at equal training")
        .mark_line(strokeWidth=3, point=True)
        .encode(
            alt.X("length:O", title="words in the sentence", axis=alt.Axis(labelAngle=0)),
            alt.Y("right:Q", title="wholly right", scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%")),
            _series(list(tables)),
            tooltip=["series:N", "length:O", number("right", ".0%")],
        )
    )
    return chart


def _tokens(tokens: Sequence[str], **look: Any) -> alt.Axis:
    """For a field of places among `tokens`."""
    labels = json.dumps([visible(token) for token in tokens])
    return alt.Axis(labelExpr=f"{labels}[datum.value]", labelOverlap=False, labelFontSize=13, **look)


def cell_lines(tables: Mapping[str, pd.DataFrame], field: str, title: str) -> alt.Chart:
    """Tables from `lessons.today.keep_and_write`, by cell."""
    titles = [CELLS[cell].title for cell in tables]
    rows = pd.concat(table.assign(cell=name) for name, table in zip(titles, tables.values(), strict=True))
    colours = alt.Scale(domain=titles, range=[palette.cell_colour(cell) for cell in tables])
    tokens = next(iter(tables.values()))["token"].tolist()
    chart: alt.Chart = (
        alt.Chart(rows, height=HEIGHT, title=title)
        .mark_line(strokeWidth=2.5, point=True)
        .encode(
            alt.X("step:O", title=None, axis=_tokens(tokens, labelAngle=-45)),
            alt.Y(f"{field}:Q", title=None, scale=alt.Scale(domain=[0, 1]), axis=alt.Axis(format="%", tickCount=5)),
            alt.Color("cell:N", scale=colours, legend=LEGEND),
            tooltip=["cell:N", "token:N", number(field, ".0%")],
        )
    )
    return chart


def share_map(table: pd.DataFrame, rows: Sequence[str], columns: Sequence[str], title: str, side: str) -> alt.Chart:
    """From `lessons.today.ledger` or `alignment`. Each row adds up to 1."""
    chart: alt.Chart = (
        alt.Chart(table, height=max(HEIGHT, 120 + 18 * len(rows)), title=title)
        .mark_rect()
        .encode(
            alt.X("column:O", title=None, axis=_tokens(columns, labelAngle=-45)),
            alt.Y("row:O", title=side, axis=_tokens(rows)),
            alt.Color("share:Q", scale=scales.gate_scale(), legend=alt.Legend(title=None, format="%")),
            tooltip=[number("share", ".0%")],
        )
    )
    return chart
