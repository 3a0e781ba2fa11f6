"""The two views of single units: what one does, and whether there is one for a property."""

from dataclasses import replace

import numpy as np
import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis.scanning import Place
from seqviz.analysis.search import STRONG, testable
from seqviz.analysis.units import MAX_SPAN
from seqviz.charts import explain_corpus as charts
from seqviz.ui import forms
from seqviz.ui.explain import corpus
from seqviz.ui.explain.cache import cached
from seqviz.ui.explain.corpus import Scan
from seqviz.ui.explain.scene import Scene, chart, chosen, row, setter, state
from seqviz.ui.text import plain

CONTEXTS, SATURATION, SIMILAR = "Where it fires", "Gate saturation", "Similar passages"
OWN = "your own pattern"
SHOWN = 6  # passages in a list, and units in a ranking
EXAMPLE_TOKENS = 20_000  # read again for a few examples of the unit that was found


def unit(scene: Scene) -> None:
    with row():
        choice, place = corpus.pick(scene), scene.place()
        found, steps = scene.read_at(place)
        names, kinds = list(found.signals), {each.name: each.kind for each in found.cell.signals}
        signal = state.get("explain-signal") if state.get("explain-signal") in names else "hidden"
        st.selectbox("Signal", width=120, **forms.bound_choice("explain-pick-signal", signal, setter("signal"), names))
        values = found.signals[str(signal)]
        read_most = 0 if found.influence is None else int(np.abs(found.influence).argmax())
        number = chosen("unit", range(values.shape[1]), read_most)
        st.selectbox(
            "Unit", width=90, **forms.bound_choice("explain-pick-unit", number, setter("unit"), range(values.shape[1]))
        )
        step = scene.step(steps)
        scene.link(place, step=step, unit=number)
    top, signed = st.container(), kinds[str(signal)] != "gate"
    with row():
        parts = [CONTEXTS, *[SATURATION] * ("gate" in kinds.values()), SIMILAR]
        part = st.pills("Show", parts, default=CONTEXTS, required=True, label_visibility="collapsed")
        length = st.number_input("Span, in steps", 1, MAX_SPAN, 3, width=130) if part == SIMILAR else 1
    span = range(max(steps[0], step + 1 - length), step + 1)
    with top:
        scene.strip(step, steps, np.pad(values[:, number], (steps[0], 0)), signed=signed, focus=span, active=steps)
    if (scan := corpus.load(scene, choice)) is None:
        return
    if part == SATURATION:
        _saturation(scan, place, number)
    elif part == SIMILAR:
        own = (scene.text, *scene.options.items(), span)
        table = scan.run(analysis.similar, scene.trace, span.start, span.stop, own=own, **place._asdict())
        st.markdown(
            f"Where the whole layer does what it does in the marked span, with a likeness from "
            f"**{table['value'].iloc[0]:.2f}** down to {table['value'].iloc[-1]:.2f}. "
            ":gray[Click a token to end the span there.]"
        )
        scan.contexts("similar", table.assign(focus=-1), place, False, 1.0)
    else:
        _contexts(scan, place, str(signal), number, signed)
    scan.credit()


def _contexts(scan: Scan, place: Place, signal: str, number: int, signed: bool = True, count: int = SHOWN) -> None:
    table = scan.run(analysis.contexts, number, signal=signal, count=count, **place._asdict())
    for end, rows in table.groupby("end"):
        st.markdown(f"**Where unit {number} is {end}** :gray[({rows['value'].iloc[0]:z.2f})]")
        scan.contexts(str(end), rows, place, signed, table["value"].abs().max() if signed else 1.0, unit=number)


def _saturation(scan: Scan, place: Place, number: int) -> None:
    table = scan.run(analysis.saturation, **place._asdict())
    st.markdown(
        f"A dot for each unit; unit {number} is orange. Top left is nearly always open, bottom right nearly always "
        "shut, and along the line a gate works as a switch."
    )
    gates = table["gate"].unique()
    for gate, column in zip(gates, st.columns(max(len(gates), 2)), strict=False):
        with column:
            chart(charts.saturation_dots(table, gate, number))


def search(scene: Scene) -> None:
    with (controls := row()):
        choice = corpus.pick(scene)
    if (scan := corpus.load(scene, choice)) is None:
        return
    names = cached(scan.owner, (scan.key, testable), lambda: testable(scan.passages))
    with controls:
        name = st.selectbox("Property", [*(names if scene.kind else names[::-1]), OWN], width=210)
        if name == OWN:
            name = st.text_input(
                "Regular expression", placeholder="#.*", key="explain-pattern", persist_state="session"
            )
    if not name:
        st.markdown(r"Type a pattern, such as `[A-Z]+:` or `\d+`. The property is to be inside a match.")
        return
    wanted, own = (name, None) if name in names else (analysis.pattern(name), name)
    table = scan.run(analysis.find_units, wanted, own=own)
    best = table.iloc[0]
    place, number, signal = Place(int(best["layer"]), best["direction"]), int(best["unit"]), best["signal"]
    labels = [_label(scene, each) for _, each in table[:SHOWN].iterrows()]
    verdict, (left, right) = st.empty(), st.columns(2 if table.attrs["found"] else [3, 1], gap="medium")
    with left:
        chart(charts.ranking_bars(table, labels))
    scores = f"{abs(best['score']):.2f} on held-out text, against {table.attrs['control']:.2f} for the control"
    if table.attrs["found"]:
        effect = scan.run(
            analysis.silencing, wanted, number, own=own and (own, number), signal=signal, **place._asdict()
        )
        with right:
            chart(charts.silencing_bars(effect))
        used = (
            "Silencing it moves the output clearly more than silencing any of the others tried."
            if effect.attrs["used"]
            else "But silencing it does little more than silencing others, so the network may not depend on it."
        )
        verdict.success(f"**Yes: {plain(labels[0])}.** It correlates {scores}. {used}", icon=":material/check:")
    else:
        probe = table.attrs["probe"]
        spread = f" A whole layer reaches {probe:.2f}, so the property is spread over many units." * (probe >= STRONG)
        verdict.info(
            f"**No single unit tracks this.** The best correlates {scores}.{spread}", icon=":material/search_off:"
        )
    _contexts(replace(scan, passages=scan.passages.sample(EXAMPLE_TOKENS)), place, signal, number, count=3)
    scan.credit()


def _label(scene: Scene, unit: pd.Series) -> str:
    where = scene.place_name(Place(int(unit["layer"]), unit["direction"]))
    return f"unit {unit['unit']}, {unit['signal']}" + f", {where}" * (len(Place.all(scene.model)) > 1)
