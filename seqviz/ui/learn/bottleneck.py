"""The bottleneck, and attention."""

import streamlit as st

from seqviz.charts import lessons as charts
from seqviz.lessons import bottleneck
from seqviz.runs.workspace import Workspace
from seqviz.ui import caches, stepper
from seqviz.ui.explain.scene import chart
from seqviz.ui.learn.parts import opening, typed
from seqviz.ui.text import plain

LONG_SENTENCE = "I would like to visit my grandmother in Paris next summer."
KINDS = {"without attention": False, "with attention": True}

_by_length = st.cache_data(show_spinner="Training a small translator…")(bottleneck.by_length)


def draw(workspace: Workspace) -> None:
    card = opening(
        "To translate, an **encoder** reads the sentence and hands its last state to a **decoder**, which writes. That "
        "one state is all the decoder gets, whether the sentence has three words or thirty. It is the **bottleneck**.",
        "**Attention** keeps the encoder's state at every word. Before each word that it writes, the decoder gives "
        "those states weights that add up to 1, and reads their weighted mean. The weights show where it is looking.",
        "The two translators in the card differ in their training as well: only the second saw long sentences. The "
        "chart below is the fair test.",
        attempt="Shorten the sentence until both get it right. Then step through it and watch where attention goes.",
    )
    with card:
        text = typed("English", LONG_SENTENCE, "english")
        traces = [caches.model(workspace, name).trace(text) for name in ("translate-gru", "translate-attention")]
        for kind, trace in zip(KINDS, traces, strict=True):
            assert trace.readout is not None
            st.markdown(f"**{kind.capitalize()}:** {plain(trace.readout.summary)}")
    tables = {kind: _by_length(attention) for kind, attention in KINDS.items()}
    without, attending = tables.values()
    left, right = st.columns([7, 4], gap="medium", vertical_alignment="center")
    with left:
        chart(charts.quality_by_length(tables))
    right.markdown(
        f"Two GRUs of {bottleneck.UNITS} units have just learned to put “four one nine” into French, from the same "
        f"{without.attrs['updates']} batches. Of sentences of {without['length'].iloc[0]} words, the one without "
        f"attention gets {without['right'].iloc[0]:.0%} right. At {without['length'].iloc[-1]} words it gets "
        f"**{without['right'].iloc[-1]:.0%}**, and the one with attention **{attending['right'].iloc[-1]:.0%}**."
    )
    stepper.show(traces[1:], "bottleneck-player")
