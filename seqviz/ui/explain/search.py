"""Is there a unit for this?"""

from dataclasses import replace

import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis.properties import Property
from seqviz.analysis.search import STRONG, TESTABLE, check_reads_text, testable
from seqviz.charts import explain_corpus as charts
from seqviz.tracing.trace import Place
from seqviz.ui import forms
from seqviz.ui.explain import corpus, sources, units
from seqviz.ui.explain.cache import cached
from seqviz.ui.explain.corpus import Scan
from seqviz.ui.explain.scene import Scene, chart, counted, row
from seqviz.ui.text import plain

OWN = "your own pattern"
SHOWN = 6  # units in the ranking
EXAMPLE_TOKENS = 20_000  # read again for a few examples of the unit that was found


def draw(scene: Scene) -> None:
    check_reads_text(scene.subject)
    with (controls := row()):
        choice = sources.pick(scene)
    if (scan := corpus.load(scene, choice)) is None:
        return
    names = cached(scan.owner, (scan.key, testable), lambda: testable(scan.passages))
    with controls:
        offered = [*(names if scene.kind else names[::-1]), OWN]
        name = st.selectbox("Property", width=210, **forms.linked_choice("property", offered))
        expression = name == OWN and st.text_input(
            "Regular expression", placeholder="#.*", **forms.linked("pattern", "")
        )
    untestable = [each for each in analysis.PROPERTIES if each not in names]
    if untestable and (isinstance(choice, str) or not names):  # a person's own text can be made longer
        st.caption(
            f"Not offered: {', '.join(untestable)}. A property has to change within at least {TESTABLE} passages, "
            f"such as lines or sentences, and this text has {counted(len(scan.passages), 'passage')} in all."
        )
    if name == OWN and not expression:
        st.markdown(r"Type a pattern, such as `[A-Z]+:` or `\d+`. The property is to be inside a match.")
        return
    _answer(scan, analysis.pattern(expression) if expression else name, expression or None)
    scan.credit()


def _answer(scan: Scan, wanted: str | Property, own: str | None) -> None:
    table = scan.run(analysis.find_units, wanted, own=own)
    best = table.iloc[0]
    place, unit, signal = Place(int(best["layer"]), best["direction"]), int(best["unit"]), best["signal"]
    labels = [_label(scan.scene, each) for _, each in table[:SHOWN].iterrows()]
    verdict, (left, right) = st.empty(), st.columns(2 if table.attrs["found"] else [3, 1], gap="medium")
    with left:
        chart(charts.ranking_bars(table, labels))
    scores = f"{abs(best['score']):.2f} on held-out text, against {table.attrs['control']:.2f} for the control"
    if table.attrs["found"]:
        effect = scan.run(analysis.silencing, wanted, unit, own=own and (own, unit), signal=signal, **place._asdict())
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
    units.contexts(replace(scan, passages=scan.passages.sample(EXAMPLE_TOKENS)), place, signal, unit, count=3)


def _label(scene: Scene, unit: pd.Series) -> str:
    where = scene.subject.place_name(Place(int(unit["layer"]), unit["direction"]))
    label = f"unit {unit['unit']}, {unit['signal']}"
    return f"{label}, {where}" if len(scene.subject.cells) > 1 else label
