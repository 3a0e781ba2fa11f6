"""The lessons that step through one cell: the hidden state, the LSTM's gates and the GRU's."""

from dataclasses import replace
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from seqviz.model import Model
from seqviz.runs.workspace import Workspace
from seqviz.tracing.edits import Clamp
from seqviz.ui import caches, stepper
from seqviz.ui.explain.scene import quoted
from seqviz.ui.learn.parts import choice, formula, opening, typed, verdict

EARLY_PRAISE = "the acting was wonderful and we took the bus home"
FREE = "Leave the gates alone"


class Hold(NamedTuple):
    """A gate held at one value, and what follows from the cell's equations whatever the sentence."""

    gate: str
    value: float
    consequence: str

    @property
    def label(self) -> str:
        return f"Hold the {self.gate} gate at {self.value:g}"


LSTM_HOLDS = (
    Hold("forget", 0, "The cell is wiped at every step, so the past gets through only by way of *h*."),
    Hold("input", 0, "Nothing is ever written, so every sentence gets this answer."),
    Hold("output", 0, "The cell still fills up, but none of it is shown."),
)
GRU_HOLDS = (
    Hold("update", 0, "The candidate replaces the whole state at every step, much as in a plain RNN."),
    Hold("update", 1, "The state never changes, so every sentence gets this answer."),
    Hold("reset", 0, "The candidate sees only the current word."),
)


def state(workspace: Workspace) -> None:
    model = caches.model(workspace, "sentiment-rnn")
    units = model.network.architecture.layers[0].units
    card = opening(
        "A recurrent network reads one token at a time and never goes back. All it keeps of the past is a list of "
        f"numbers, the **hidden state** *h*. This one judges reviews with {units} of them, called **units**.",
        f"Each step mixes the new token *x* into the old state: {formula('h = tanh(W·x + U·h + b)')}. The weights are "
        "the same at every step, and the state stays the same size however long the text.",
        "In the heatmap below, each column is the state after one token. The verdict is read from that column alone.",
        attempt="Press play and watch the state change. Then swap “awful” for “great”.",
    )
    with card:
        trace = model.trace(text := typed("Your sentence", "the movie was awful from the start", "state"))
        if len(trace.tokens) == 1 or not trace.positions:
            st.markdown("With one token there is no past to remember. Put a few words in front of it.")
        else:
            alone = model.trace(text[trace.positions[-2] :])
            st.markdown(
                f"Alone, {quoted(trace.tokens[-1])} gets **{verdict(alone)}**. At the end of this sentence it gets "
                f"**{verdict(trace)}**. Whatever differs came through the hidden state."
            )
    stepper.show([trace], "state-player")


def lstm(workspace: Workspace) -> None:
    card = opening(
        "A plain RNN rewrites its whole state at every step. An LSTM adds a memory, the **cell** *c*, that changes "
        "only as far as its **gates** allow. A gate is a number from 0 to 1 for each unit, worked out from the token "
        "and the hidden state.",
        "The **forget** gate *f* says how much of the cell to keep, and the **input** gate *i* how much of a new "
        f"**candidate** *g* to add: {formula('c = f × old c + i × g')}. The **output** gate *o* says how much of it "
        f"to show: {formula('h = o × tanh(c)')}.",
        "While *f* is near 1, a memory is carried forward almost untouched, and its gradient is carried back the "
        "same way. So it need not vanish.",
        attempt="The praise comes early and has to last. Take a gate away and see if it does.",
    )
    _hold_a_gate(card, caches.model(workspace, "sentiment-lstm"), LSTM_HOLDS)


def gru(workspace: Workspace) -> None:
    model, other = (caches.model(workspace, name) for name in ("sentiment-gru", "sentiment-lstm"))
    ours, theirs = (sum(p.numel() for p in each.network.layers.parameters()) for each in (model, other))
    card = opening(
        "A GRU does the LSTM's job with two gates and no separate cell. One **update** gate *z* both keeps and "
        f"writes: {formula('h = z × old h + (1 − z) × n')}. To take in more of the **candidate** *n*, a unit has to "
        "let go of as much of its past.",
        "The **reset** gate *r* says how much of the old state the candidate may look at. One gate fewer means "
        f"fewer weights: {ours:,} in this recurrent layer, against {theirs:,} in the last lesson's.",
        "Here *z* = 1 keeps the old state, as in PyTorch and Keras. Many textbooks write it the other way round.",
        attempt="Hold the update gate at each of its ends. Which one stops all reading?",
    )
    _hold_a_gate(card, model, GRU_HOLDS)


def _hold_a_gate(card: DeltaGenerator, model: Model, holds: tuple[Hold, ...]) -> None:
    by_label = {hold.label: hold for hold in holds}
    with card:
        text = typed("Your sentence", EARLY_PRAISE, model.name)
        hold = by_label.get(choice("Gates", [FREE, *by_label], f"{model.name}-hold"))
        traces = [replace(model.trace(text), name="as trained")]
        if hold is None:
            st.markdown(f"As trained, it ends at **{verdict(traces[0])}**.")
        else:
            held = model.trace(text, [Clamp(hold.gate, hold.value)])
            traces.append(replace(held, name=f"{hold.gate} gate at {hold.value:g}"))
            st.markdown(f"It ends at **{verdict(held)}**; as trained, {verdict(traces[0])}. {hold.consequence}")
    stepper.show(traces, f"{model.name}-player")
