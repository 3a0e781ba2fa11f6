"""Gates today: minGRU, sLSTM and Mamba, the parallel scan, and memory beside attention."""

import pandas as pd
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from seqviz.charts import lessons as charts
from seqviz.lessons import gaps, today
from seqviz.nets.cells import CELLS
from seqviz.runs.workspace import Workspace
from seqviz.ui import caches
from seqviz.ui.explain.scene import chart, quoted
from seqviz.ui.learn.parts import choice, formula, opening, typed

SENTENCE = "My sister has a small black cat."

_reader = st.cache_resource(show_spinner="Training a small network…")(today.reader)
_parity = st.cache_data(show_spinner="Training on parity…")(today.parity_checks)


@st.cache_data(show_spinner=False)
def _race() -> today.Timing:
    return today.scan_against_steps(_reader("mingru").network.weights(0))


def draw(workspace: Workspace) -> None:
    card = opening(
        f"Today's recurrent models still do what the LSTM did: {formula('state = keep × old state + write')}. The "
        "**minGRU** is a GRU cut down to one gate. The **sLSTM**'s gates are exponentials, so one token can outweigh "
        "all before it. **Mamba** keeps a small matrix, and its step size Δ decides both keep and write.",
        f"The minGRU and Mamba drop {formula('U·h')}: their gates see the token alone. All gates are then known "
        "before any state is, and a **parallel scan** works out every step at once. The price is that no gate can "
        "depend on what is remembered.",
        "A transformer drops the state too. It keeps every token, and **attention** chooses among them later.",
        attempt="Which cells write at the country alone? Then see what each idea gains and loses.",
    )
    parts = {"Keep and write in four cells": _four_cells, "Without U·h": _without_u, "Memory or attention": _ledger}
    with card:
        part = choice("Part", list(parts), "part")
    parts[part](workspace, card)


def _four_cells(workspace: Workspace, card: DeltaGenerator) -> None:
    text, _ = gaps.example(today.PUZZLE)
    traces = {cell: _reader(cell).trace(text) for cell in today.CELLS}
    tables = {cell: today.keep_and_write(trace) for cell, trace in traces.items()}
    most = {CELLS[cell].title: table["token"][table["write"].idxmax()] for cell, table in tables.items()}
    card.markdown(
        "Each has just learned to name the language of a country. They write most at: "
        + ", ".join(f"{quoted(token)} ({title})" for title, token in most.items())
        + "."
    )
    left, right = st.columns(2, gap="medium")
    with left:
        chart(charts.cell_lines(tables, "keep", "Keep: the mean share of the memory"))
    with right:
        chart(charts.cell_lines(tables, "write", "Write: its mean size, as a share of the largest"))


def _without_u(workspace: Workspace, card: DeltaGenerator) -> None:
    race, runs = _race(), {cell: _parity(cell) for cell in ("single-gate", "mingru")}
    with_u, without = (checks["validation_score"].iloc[-1] for checks in runs.values())
    left, right = st.columns(2, gap="medium")
    with left:
        chart(charts.time_bars({"one step after another": race.stepping, "parallel scan": race.scanning}))
        st.markdown(
            f"**The gain.** A minGRU reads {today.STEPS:,} steps in **{race.rounds} rounds**. On this computer that "
            f"takes {1000 * race.scanning:.1f} ms against {1000 * race.stepping:.0f} ms, both in plain PyTorch, and "
            f"no state differs by more than {race.difference:.7f}."
        )
    with right:
        chart(charts.learning_curves(pd.concat(runs.values()), "The cost: is the number of ones odd?", 0.5))
        st.markdown(
            f"**The cost.** For parity, a 1 must flip the state, so the write has to depend on it. One layer with "
            f"{formula('U·h')} reaches **{with_u:.0%}**; the minGRU, **{without:.0%}**."
        )


def _ledger(workspace: Workspace, card: DeltaGenerator) -> None:
    with card:
        trace = caches.model(workspace, "translate-attention").trace(typed("English", SENTENCE, "attended"))
    ledger, attention = today.ledger(trace), today.alignment(trace)
    source, written = trace.tokens[: trace.at(0).steps], [*trace.tokens[trace.given :], "(end)"]
    last, first = ledger[ledger["row"] == len(source) - 1], attention[attention["column"] == 0]
    card.markdown(
        f"By the end, what {quoted(source[0])} wrote is **{last['share'].iloc[0]:.0%}** of the encoder's memory. "
        f"Attention can go back, and gives it up to **{first['share'].max():.0%}**."
    )
    left, right = st.columns(2, gap="medium")
    with left:
        chart(charts.share_map(ledger, source, source, "Memory: whose words it holds", "after reading"))
    with right:
        chart(charts.share_map(attention, written, source, "Attention: which words it reads", "to write"))
