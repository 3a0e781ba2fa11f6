"""Charts of which column mattered and when, from `attribution(…, by="both")`."""

import math

import altair as alt
import pandas as pd

from seqviz.charts import palette, scales
from seqviz.charts.explain import highlight, number, numeric_axis, titled, token_axis

MOST_FEATURES, MOST_CELLS = 12, 400  # rows, and cells across
ROW = 26  # pixels


def _ranked(table: pd.DataFrame) -> tuple[pd.Series, str]:
    """The totals of the features that count most, and a note if those are not all."""
    totals = table.groupby("feature", sort=False)["integrated"].sum()
    note = f"The {MOST_FEATURES} of {len(totals)} that count most." if len(totals) > MOST_FEATURES else ""
    return totals[totals.abs().nlargest(MOST_FEATURES).index], note


def _features(totals: pd.Series) -> alt.Y:
    return alt.Y("feature:N", title=None, sort=list(totals.index), axis=alt.Axis(labelLimit=110, labelOverlap=False))


def feature_bars(table: pd.DataFrame) -> alt.Chart:
    totals, note = _ranked(table)
    chart: alt.Chart = (
        alt.Chart(totals.reset_index(), height=110 + ROW * len(totals), title=titled("Each column's part", note))
        .mark_bar()
        .encode(
            alt.X("integrated:Q", title=table.attrs["output"], axis=numeric_axis(tickCount=4)),
            _features(totals),
            color=highlight(alt.datum.integrated > 0, palette.POSITIVE, palette.NEGATIVE),
            tooltip=["feature:N", number("integrated")],
        )
    )
    return chart


def feature_map(table: pd.DataFrame) -> alt.Chart:
    totals, _ = _ranked(table)
    tokens = table.groupby("step")["token"].first().tolist()
    span = math.ceil(len(tokens) / MOST_CELLS)
    shown = table[table["feature"].isin(totals.index)]
    cells = shown.groupby(["feature", shown["step"] // span * span]).agg({"integrated": "sum", "token": "first"})
    rows, limit = cells.reset_index(), float(cells["integrated"].abs().max()) or 1.0
    steps = sorted(set(rows["step"]))
    axis = token_axis(tokens, steps[:: math.ceil(len(steps) / 12)])
    if len(set(tokens)) < len(tokens):  # such as the hours of several days
        ticks, back = steps[:: -math.ceil(len(steps) / 7)], f"{table.attrs['step']} - datum.value"
        axis = alt.Axis(title="steps before the output", values=ticks, labelExpr=back, labelAngle=0)
    title = titled("When it counted", f"Each cell sums {span} steps." if span > 1 else "")
    chart: alt.Chart = (
        alt.Chart(rows, height=110 + ROW * len(totals), title=title)
        .mark_rect()
        .encode(
            alt.X("step:O", axis=axis),
            _features(totals),
            alt.Color("integrated:Q", scale=scales.signed_scale(limit), legend=None),
            tooltip=["feature:N", alt.Tooltip("token:N", title="from" if span > 1 else "at"), number("integrated")],
        )
    )
    return chart
