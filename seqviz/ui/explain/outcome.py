"""What an edit changed: the prediction and each signal, before and after it."""

import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis.whatif import ABSENT, align
from seqviz.charts import explain as charts
from seqviz.tracing.trace import Place, Trace
from seqviz.ui.explain.scene import chart, grid, quoted
from seqviz.ui.text import plain

MOST_TOLD = 3  # steps whose answer changed


def draw(before: Trace, after: Trace, place: Place, units: list[int] | None, hint: str) -> None:
    labels = timeline_labels(before, after)
    if before.readout and after.readout:
        table = analysis.prediction_changes(before, after)
        st.markdown(f"{verdict(before, after, table)} :gray[{hint}]")
        chart(charts.before_and_after(table, labels, before.readout.title, before.readout.domain))
    else:
        st.caption(f"This model makes no prediction, so only its signals are compared. {hint}")
    changes, signals = analysis.changes(before, after, units=units, **place._asdict()), before.at(*place).cell.signals
    for signal, column in zip(signals, grid(len(signals), 2 if len(signals) == 4 else 3), strict=True):
        is_share = signal.range == (0, 1)
        over = "mean" if is_share else "mean size"
        if signal.name in changes.attrs["single"]:
            over = f"unit {units[0] if units else 0}"
        rows, domain = changes[changes["signal"] == signal.name], (0.0, 1.0) if is_share else None
        with column:
            chart(charts.before_and_after(rows, labels, f"{signal.name}, {over}", domain, small=True))


def timeline_labels(before: Trace, after: Trace) -> list[str]:
    """The token at each place of the two traces' timeline, or both where they differ."""
    labels = []
    for old, new in zip(*align(before, after), strict=True):
        tokens = [trace.tokens[step] for trace, step in ((before, old), (after, new)) if step != ABSENT]
        labels.append(" → ".join(dict.fromkeys(map(charts.visible, tokens))))
    return labels


def verdict(before: Trace, after: Trace, table: pd.DataFrame) -> str:
    """What the model wrote, if that changed; else the steps that get another label, if it labels each; else the end."""
    assert before.readout and after.readout
    if before.given and (wrote := before.readout.summary) != (writes := after.readout.summary):
        return f"It wrote **{quoted(wrote[-120:])}** and now writes **{quoted(writes[-120:])}**."
    old, new = table["said"].dropna().iloc[-1], table["says"].dropna().iloc[-1]
    end = f"still says **{plain(old)}**" if old == new else f"said **{plain(old)}** and now says **{plain(new)}**"
    turned = _turned(before, after, table)
    if not len(turned) or turned.index.tolist() == [table.index[-1]]:
        return f"At the end it {end}."
    labels = timeline_labels(before, after)
    told = [
        f"At {quoted(labels[step.Index])} it said **{plain(step.said)}** and now says **{plain(step.says)}**."
        for step in turned[:MOST_TOLD].itertuples()
    ]
    if (more := len(turned) - MOST_TOLD) > 0:
        told.append(f"Its answer changes at {more:,} more of the steps.")
    return " ".join(told if table.index[-1] in turned.index[:MOST_TOLD] else [*told, f"At the end it {end}."])


def _turned(before: Trace, after: Trace, table: pd.DataFrame) -> pd.DataFrame:
    """The rows at which the likeliest output is another."""

    def likeliest(trace: Trace, steps: list[int]) -> pd.Series:
        choices = trace.readout.choices if trace.readout else []
        return pd.Series(
            [choices[step][0][0] if 0 <= step < len(choices) and choices[step] else None for step in steps]
        )

    old, new = (
        likeliest(trace, steps.tolist()) for trace, steps in zip((before, after), align(before, after), strict=True)
    )
    return table[old.notna() & new.notna() & (old != new)]
