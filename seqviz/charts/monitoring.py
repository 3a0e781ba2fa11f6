"""The gates of somebody's module over the updates of their own training."""

import altair as alt
import numpy as np
import pandas as pd

from seqviz.charts import palette

_PANELS = {  # title, and whether the scale is logarithmic
    "mean": ("Mean of each gate", False),
    "saturation": ("Share of a gate's values that are saturated", False),
    "half_life": ("Half-life of the median unit, in steps", True),
    "dead": ("Share of units that never move", False),
    "gradient": ("Length of the weights' gradient", True),
}


def monitor_chart(table: pd.DataFrame) -> alt.ConcatChart:
    """`table` has update, layer, signal and a column for each measure."""
    signals, layers = list(table["signal"].unique()), list(table["layer"].unique())
    colour = alt.Color("signal:N", scale=alt.Scale(domain=signals, range=list(palette.LINES)), title=None)
    dash = alt.StrokeDash("layer:N", scale=alt.Scale(domain=layers), title=None)
    panels = []
    for measure, (title, is_log) in _PANELS.items():
        rows = table[np.isfinite(table[measure]) & ((table[measure] > 0) | (not is_log))]
        if measure == "mean" and rows["dead"].isna().any():
            rows = rows[rows["dead"].isna()]
        if len(rows):
            scale = alt.Scale(type="log") if is_log else alt.Scale(domain=[0, 1]) if measure != "mean" else alt.Scale()
            shown = rows[["update", "layer", "signal", measure]].to_dict("records")
            chart = alt.Chart(alt.InlineData(values=shown), title=title, width=280, height=180)
            tips = ["update:Q", "layer:N", "signal:N", alt.Tooltip(f"{measure}:Q", format=".3~r")]
            line = chart.mark_line(point=rows["update"].nunique() == 1)
            y = alt.Y(f"{measure}:Q", title=None, scale=scale)
            panels.append(line.encode(alt.X("update:Q"), y, colour, dash, tooltip=tips))
    return alt.concat(*panels, columns=3)
