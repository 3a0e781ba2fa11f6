"""Which words decided it? For numbers: which column, and when?"""

import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.charts import explain as charts
from seqviz.charts.explain import figure
from seqviz.charts.explain_numbers import feature_bars, feature_map
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.tasks.numeric import NumericTask
from seqviz.ui.explain.scene import Scene, chart, counted, quoted, row
from seqviz.ui.text import plain, progress_bar

MOST_NAMED = 6


def draw(scene: Scene) -> None:
    if not scene.subject.has_head:
        raise InputError("This model has no head, so it decides nothing. Reach shows what its units respond to.")
    with row():
        steps, step, output = scene.output()
        scene.link(step=step)
    with progress_bar() as progress:
        table = analysis.attribution(
            scene.subject,
            scene.reading,
            step=step,
            output=output,
            by="both" if scene.subject.features else "step",
            progress=progress,
        )
    by_step = table.groupby("step")["integrated"].sum()
    scene.strip(step, steps, by_step, signed=True, active=range(len(by_step)))
    facts = table.attrs
    is_standardised = isinstance(scene.model, Model) and isinstance(scene.model.task, NumericTask)
    blank = "average inputs" if is_standardised else "zeros" if scene.subject.features else "blanks"
    change = (
        f"The input takes {quoted(facts['output'])} from {figure(facts['blank'], 2)}, for {blank}, "
        f"to **{figure(facts['value'], 2)}** {scene.when(step)}."
    )
    notes = _columns(scene, table, change) if scene.subject.features else _words(scene, table, change)
    if facts["gap"] > 0.01 + 0.05 * abs(facts["value"] - facts["blank"]):
        notes.append(
            f"The integrated gradients miss the whole change by {figure(facts['gap'], 2)}: read them as rough."
        )
    if notes:
        st.caption(" ".join(notes))


def _words(scene: Scene, table: pd.DataFrame, change: str) -> list[str]:
    best = table.loc[table["integrated"].abs().idxmax()]
    st.markdown(
        f"{change} **{quoted(best['token'])}** counts most ({figure(best['integrated'], 2, '+')}). "
        ":gray[Blue raises it and orange lowers it.]"
    )
    unknown = table.loc[[not known for known in scene.reading.known[: len(table)]], "token"]
    chart(
        charts.attribution_bars(table.assign(token=table["token"].mask(table.index.isin(unknown.index), unknown + "?")))
    )
    if disputed := table.loc[table["disagree"], "token"].unique().tolist():
        st.info(
            f"The two methods disagree on {_listed(disputed)}. "
            "That happens when a token acts together with others, or when another can stand in for it.",
            icon=":material/compare_arrows:",
        )
    notes = []
    if len(unknown):
        notes.append(f"It does not know {_listed(unknown.unique().tolist())}, and reads every such token alike.")
    if table["left_out"].hasnans:
        notes.append(f"Only the {table['left_out'].count()} nearest tokens were left out.")
    return notes


def _columns(scene: Scene, table: pd.DataFrame, change: str) -> list[str]:
    totals = table.groupby("feature", sort=False)["integrated"].sum()
    column = totals.abs().idxmax()
    its_steps = table[table["feature"] == column]
    peak = its_steps.loc[its_steps["integrated"].abs().idxmax()]
    back = table.attrs["step"] - int(peak["step"])
    when = f"{counted(abs(back), 'step')} {'earlier' if back > 0 else 'later'}" if back else "that very step"
    st.markdown(
        f"{change} **{plain(column)}** counts most ({figure(totals[column], 2, '+')}), above all at "
        f"**{plain(peak['token'])}**, {when} ({figure(peak['integrated'], 2, '+')}). "
        ":gray[Blue raises it and orange lowers it.]"
    )
    narrow, wide = st.columns([1, 2], gap="medium")
    with narrow:
        chart(feature_bars(table))
    with wide:
        chart(feature_map(table))
    return []


def _listed(tokens: list[str]) -> str:
    return ", ".join(map(quoted, tokens[:MOST_NAMED])) + (" and more" if len(tokens) > MOST_NAMED else "")
