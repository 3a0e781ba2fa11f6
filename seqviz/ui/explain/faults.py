"""The two views of what is amiss: its mistakes, and its health."""

import math

import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.charts.explain import figure, visible
from seqviz.charts.explain_corpus import confusion_matrix
from seqviz.tracing.trace import Place
from seqviz.ui.explain import corpus, sources, tokens
from seqviz.ui.explain.scene import Scene, chart, counted, row
from seqviz.ui.text import plain

SHOWN = 10


def mistakes(scene: Scene) -> None:
    with row():
        choice = sources.pick(scene, answers=True)
    if (scan := corpus.load(scene, choice)) is None:
        return
    confusion, worst = scan.run(analysis.errors, count=SHOWN)
    if confusion.empty:
        error, name = confusion.attrs["mean_error"], plain(confusion.attrs["output"])
        st.markdown(f"Its “{name}” misses by **{figure(error)}** on average. These are its largest misses.")
        form = f"z,.{max(0, 1 - math.floor(math.log10(error or 1)))}f"
        notes = [f"said {m.predicted:{form}}; it was {m.actual:{form}}" for m in worst.itertuples()]
        listed = st.container()
    else:
        where = ", each made at the underlined step" if scene.subject.per_step else ""
        more = f"These are its surest mistakes{where}." if len(worst) else "Try harder data."
        answers = counted(confusion["count"].sum(), "answer")
        st.markdown(f"It is right on **{confusion.attrs['accuracy']:.1%}** of {answers}. {more}")
        rows = zip(worst["predicted"], worst["size"], worst["actual"], strict=True)
        notes = [f"said “{visible(said)}” ({size:.1%}); it was “{visible(actual)}”" for said, size, actual in rows]
        matrix, listed = st.columns([2, 3] if len(confusion) <= 16 else 2, gap="medium")
        with matrix:
            chart(confusion_matrix(confusion))
    focus = [1] if scene.subject.per_step else []
    texts = zip(worst["before"], worst["token"], worst["after"], notes, strict=True)
    shown = [
        tokens.markup([a.lstrip(" "), b, c], (), focus, kind=f"passage {scene.kind}", note=n) for a, b, c, n in texts
    ]
    with listed:
        scan.listing("mistakes", worst, shown)
    scan.credit()


def health(scene: Scene) -> None:
    with row():
        choice = sources.pick(scene)
    if (scan := corpus.load(scene, choice)) is None:
        return
    table = scan.run(analysis.health)
    flagged = int(table["flagged"].sum())
    st.markdown(
        f"**{flagged} of {len(table)} checks found a fault.**" if flagged else f"**All {len(table)} checks pass.**"
    )
    for _, finding in table.iterrows():
        told = f"**{finding['check']}.** {plain(finding['evidence'])}"
        if not finding["flagged"]:
            st.markdown(f":green[:material/check:] {told}")
            continue
        with st.container(border=True):
            st.markdown(f":orange[:material/warning:] {told}  \n{plain(finding['remedy'])}")
            if finding["units"]:
                _units(scene, finding)
    scan.credit()


def _units(scene: Scene, finding: pd.Series) -> None:
    with st.container(horizontal=True, gap="xsmall"):
        for unit in finding["units"][:6]:
            if st.button(f"Unit {unit}", key=f"open-{finding['check']}-{unit}", icon=":material/open_in_new:"):
                scene.open(Place(int(finding["layer"]), finding["direction"]), unit=unit)
