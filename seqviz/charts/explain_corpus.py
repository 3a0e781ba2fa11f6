"""Charts that explain a network over a corpus."""

import altair as alt
import numpy as np
import pandas as pd

from seqviz.analysis.space import Space
from seqviz.charts import palette, scales
from seqviz.charts.explain import HEIGHT, highlight, number, numeric_axis, visible

MOST_CLASSES = 18
OTHER = "(other)"


def saturation_dots(table: pd.DataFrame, gate: str, unit: int | None = None) -> alt.LayerChart:
    """One gate's units (Karpathy, Johnson and Fei-Fei, 2015). On the diagonal a gate is a switch."""
    scale, axis = alt.Scale(domain=[0, 1], padding=8, nice=False), alt.Axis(format="%", values=[0, 0.5, 1])
    where = alt.X("shut:Q", title="time under 0.1", scale=scale, axis=axis)
    up = alt.Y("open:Q", title="time over 0.9", scale=scale, axis=axis)
    edge = alt.Chart(pd.DataFrame({"shut": [0, 1], "open": [1, 0]})).mark_line(color=palette.MUTED, strokeWidth=1)
    chosen = alt.datum.unit == (-1 if unit is None else unit)
    rows = table[table["gate"] == gate].sort_values("unit", key=lambda units: units == unit)
    dots = (
        alt.Chart(rows)
        .mark_circle(opacity=0.75)
        .encode(
            color=highlight(chosen, palette.NEGATIVE, palette.GATE),
            size=highlight(chosen, 170, 45),
            tooltip=["unit:Q", number("shut", ".0%"), number("open", ".0%")],
        )
    )
    return alt.layer(edge, dots, height=HEIGHT - 50, title=f"{gate} gate").encode(where, up)


def _ranked_bars(rows: pd.DataFrame, title: str, scale: alt.Scale) -> alt.Chart:
    """From `name`, `value` and `chosen`, top to bottom."""
    chart: alt.Chart = (
        alt.Chart(rows[["name", "value", "chosen"]], height=240, title=title)
        .mark_bar(cornerRadiusEnd=3)
        .encode(
            alt.X("value:Q", title=None, scale=scale, axis=numeric_axis(tickCount=4)),
            alt.Y("name:N", title=None, sort=None, axis=alt.Axis(labelLimit=240, labelOverlap=False)),
            color=highlight(alt.datum.chosen, palette.GATE, palette.faded(palette.MUTED, 0.6)),
            tooltip=["name:N", number("value")],
        )
    )
    return chart


def ranking_bars(table: pd.DataFrame, names: list[str]) -> alt.Chart:
    """The first units from `find_units`, one for each of `names`, between a whole layer and the control."""
    values = [table.attrs["probe"], *table["score"][: len(names)].abs(), table.attrs["control"]]
    rows = pd.DataFrame({"name": ["a whole layer", *names, "shuffled control"], "value": np.clip(values, 0, 1)})
    rows["chosen"] = rows["name"].isin(names)
    return _ranked_bars(rows, "Correlation on held-out text", alt.Scale(domain=[0, 1]))


def silencing_bars(table: pd.DataFrame) -> alt.Chart:
    rows = table.assign(name=[f"unit {unit}" for unit in table["unit"]], value=table["change"])
    return _ranked_bars(rows, "How far silencing moves the output", alt.Scale(zero=True))


def state_map(space: Space, path: pd.DataFrame) -> alt.LayerChart:
    """The corpus's states as a cloud, with the slow points, the line of evidence and one input's path."""
    x, y = (
        channel(f"{field}:Q", title=f"component {rank} ({share:.0%} of the variance)")
        .scale(zero=False, nice=False, padding=24)
        .axis(numeric_axis(grid=False, tickCount=5))
        for channel, field, rank, share in zip((alt.X, alt.Y), "xy", (1, 2), space.shares, strict=True)
    )
    leaning = alt.Scale(
        domain=[0, 0.5, 1], range=[palette.NEGATIVE, palette.MUTED, palette.POSITIVE], interpolate="rgb"
    )
    cloud = alt.Chart(space.cloud).mark_circle(size=16, opacity=0.3, color=palette.MUTED, aria=False)
    if not space.evidence.empty:
        cloud = cloud.encode(alt.Color("value:Q", scale=leaning, legend=None))
    line = alt.Chart(space.evidence).mark_line(color=palette.MUTED, strokeDash=[6, 4], strokeWidth=2)
    slow = alt.Chart(space.slow_points.replace(np.inf, None)).mark_point(
        shape="diamond", size=90, filled=True, color=palette.GATE, opacity=0.9
    )
    rows = path.assign(order=range(len(path)), token=path["token"].map(visible))
    steps = alt.Chart(rows).encode(order="order:Q")
    layers = [
        cloud,
        line.encode(order="value:Q"),
        slow.encode(tooltip=[number("time_constant"), number("speed"), "stable:N"]),
        steps.mark_line(color="currentColor", strokeWidth=1.5, opacity=0.5),
        steps.mark_circle(color="currentColor", size=40, opacity=0.9).encode(tooltip=["token:N"]),
        alt.Chart(_apart(rows, space.cloud))
        .mark_text(color="currentColor", dy=-12, fontSize=14, fontWeight=600)
        .encode(text="token:N"),
    ]
    return alt.layer(*layers, height=470).encode(x, y)


def _apart(path: pd.DataFrame, cloud: pd.DataFrame) -> pd.DataFrame:
    """The steps whose labels would not cover one another, the latest first."""
    places = path[["x", "y"]].to_numpy()
    places = places / (np.ptp(np.vstack([places, cloud[["x", "y"]]]), axis=0) + 1e-12)
    kept: list[int] = []
    for row in reversed(range(len(path))):
        if not (np.abs(places[kept] - places[row]) < (0.04, 0.045)).all(1).any():
            kept.append(row)
    return path.iloc[kept]


def confusion_matrix(confusion: pd.DataFrame) -> alt.LayerChart:
    """Each row is tinted by its share of that right answer. Of many classes, the commonest are shown."""
    counts = confusion.groupby("actual", sort=False)["count"].sum()
    names = sorted({*counts.index, *confusion["predicted"]})
    if len(names) > MOST_CLASSES:
        names = [*counts.nlargest(MOST_CLASSES - 6).index, OTHER]
    pairs = confusion[["actual", "predicted"]]
    rows = pairs.where(pairs.isin(names), OTHER).map(visible).assign(count=confusion["count"])
    rows = rows.groupby(["actual", "predicted"], as_index=False).sum()
    rows = rows[rows["actual"] != OTHER]  # its corner would count right and wrong alike
    rows["share"] = rows["count"] / rows.groupby("actual")["count"].transform("sum")
    shown, few = list(map(visible, names)), len(names) <= 6
    slanted = not few and max(map(len, names[:-1])) > 2
    base = alt.Chart(rows).encode(
        alt.X("predicted:N", title="it said", scale=alt.Scale(domain=shown)).axis(
            labelAngle=-90 * slanted, labelOverlap=False, labelFlush=False
        ),
        alt.Y("actual:N", title="right answer", scale=alt.Scale(domain=[n for n in shown if n != OTHER])).axis(
            labelOverlap=False, labelFlush=False
        ),
        tooltip=["actual:N", "predicted:N", number("count", ",d"), number("share", ".1%")],
    )
    layers = [base.mark_rect(opacity=0.8).encode(alt.Color("share:Q", scale=scales.gate_scale(), legend=None))]
    if few:
        layers.append(base.mark_text(color="currentColor", fontSize=15).encode(alt.Text("count:Q", format=",d")))
    return alt.LayerChart(layer=layers, height=HEIGHT - 60 if few else HEIGHT + 50)
