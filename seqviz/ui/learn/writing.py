"""Sampling and temperature."""

import html

import streamlit as st

from seqviz.charts import lessons as charts
from seqviz.lessons import sampling
from seqviz.runs.workspace import Workspace
from seqviz.ui import caches, forms, view
from seqviz.ui.explain.scene import chart, quoted
from seqviz.ui.learn.parts import opening, typed

PROMPT = "What say you, my "
LENGTH = 280  # characters to write


def draw(workspace: Workspace) -> None:
    model = caches.model(workspace, "shakespeare-lstm")
    card = opening(
        "This LSTM was trained on Shakespeare to give each character a chance of coming next. To write, it draws one "
        "by those chances, reads it, and draws again.",
        "**Temperature** divides the network's scores before they become chances. Below 1, the likely characters get "
        "likelier; at 0 the likeliest always wins, and the text tends to go round in circles. Above 1, the chances "
        "even out, and the spelling falls apart.",
        "The network is the same at every temperature. Only the draw changes.",
        attempt="Turn the temperature down to 0, then up to 2.",
    )
    with card:
        prompt = typed("Your prompt", PROMPT, "prompt")
        heat = st.slider("Temperature", 0.0, 2.0, step=0.1, format="%.1f", **forms.linked("heat", 0.7, within=(0, 2)))
        table = sampling.next_chances(model, prompt, heat)
        best, count = table.iloc[0], sampling.contenders(table["drawn"])
        st.markdown(
            f"The likeliest next character, {quoted(best['token'])}, has a chance of **{best['drawn']:.0%}**; as "
            f"learned, {best['learned']:.0%}. Nine draws in ten fall on **{count}** of the {len(table)} characters."
        )
    left, right = st.columns(2, gap="medium")
    with left:
        chart(charts.chance_bars(table))
    with right:
        seed = view.value("draw", 0, within=(0, 10**6))
        st.button(
            "Draw again", icon=":material/casino:", disabled=not heat, on_click=view.set_value, args=("draw", seed + 1)
        )
        text = model.read(prompt, length=LENGTH, temperature=heat, seed=seed).text
        st.html(f'<div class="written"><b>{html.escape(prompt)}</b>{html.escape(text[len(prompt) :])}</div>')
