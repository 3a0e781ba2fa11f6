"""The charts that only the lessons need."""

import json

import altair as alt
import pandas as pd

from seqviz.charts import Layered, palette
from seqviz.charts.explain import LEGEND, number, visible
from seqviz.charts.training import race_curves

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
