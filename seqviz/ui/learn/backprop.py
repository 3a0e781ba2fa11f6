"""Backpropagation through time, one step at a time on two units."""

import numpy as np
import streamlit as st

from seqviz.charts import palette
from seqviz.lessons.backprop import INPUTS, RATE, TARGET, U, V, W, Worked, updated, work
from seqviz.runs.workspace import Workspace
from seqviz.ui import forms
from seqviz.ui.explain.tokens import OPACITY
from seqviz.ui.learn.parts import opening

LAST = len(INPUTS)
STAGES = {LAST + 1: "Forward", **{step: str(step) for step in range(LAST, 0, -1)}, 0: "Update"}
"""By the step that the gradient has come back to."""
_ROWS = ("", "input <i>x</i>", "state <i>h</i> →", "gradient <i>g</i> ←", "share of<br><i>U</i>'s gradient")


def draw(workspace: Workspace) -> None:
    card = opening(
        f"This RNN has two units. It reads {LAST} numbers and should then answer {TARGET:g}. To improve it, we need to "
        "know how the loss *L* would change with each weight: its **gradient**.",
        "Lay the steps side by side, and the error can be passed back through them. At each step the gradient *g* goes "
        "through the tanh, which scales it by 1 − *h*², and then through *U* to the step before.",
        "The same *U* was used at every step, so each step has a share in its gradient, and the shares are added up.",
        attempt=f"Walk the error back from step {LAST} to step 1, then update *U*.",
    )
    worked = work()
    with card:
        stage = st.segmented_control(
            "Stage",
            list(STAGES),
            format_func=STAGES.__getitem__,
            required=True,
            label_visibility="collapsed",
            width="stretch",
            **forms.linked("stage", LAST + 1, "default", among=STAGES),
        )
        st.markdown(_story(worked, stage))
    st.html(_unrolled(worked, stage))
    with st.container(key="sums"):
        for line in _sums(worked, stage):
            st.markdown(f"${line}$")  # inline, so that it wraps on a phone


def _story(worked: Worked, stage: int) -> str:
    if stage > LAST:
        return f"Reading forward, it answers **{worked.answer:.2f}**. That makes a loss of **{worked.loss:.3f}**."
    if not stage:
        after = work(updated(worked))
        return (
            f"A small step against the gradient takes the answer from {worked.answer:.2f} to **{after.answer:.2f}**, "
            f"and the loss from {worked.loss:.3f} to **{after.loss:.3f}**. Training repeats this for all the weights."
        )
    lengths = np.linalg.norm(worked.arriving, axis=1)
    if stage == LAST:
        return f"The error enters through the output weights *V*, as a gradient of length **{lengths[-1]:.2f}**."
    return (
        f"At step {stage} the gradient has a length of **{lengths[stage - 1]:.2f}**, which is "
        f"{lengths[stage - 1] / lengths[-1]:.0%} of what set out."
    ) + " This step's share is zero, since the state before it was zero." * (stage == 1)


def _sums(worked: Worked, stage: int) -> list[str]:
    """The stage's arithmetic, as lines of LaTeX."""
    if stage > LAST:
        return [
            rf"h_t = \tanh(W x_t + U h_{{t-1}}) = \tanh\left({_matrix(W)} x_t + {_matrix(U)} h_{{t-1}}\right)",
            rf"y = V \cdot h_{LAST} = {_matrix(V)} \cdot {_matrix(worked.states[-1])} = {worked.answer:.2f}",
            rf"L = \tfrac12 (y - {TARGET:g})^2 = {worked.loss:.3f}",
        ]
    if not stage:
        return [
            rf"\frac{{\partial L}}{{\partial U}} = \text{{the sum of the shares}} = {_matrix(worked.gradient)}",
            rf"U &\leftarrow {_matrix(U)} - {RATE:g} {_matrix(worked.gradient)} = {_matrix(updated(worked))}",
        ]
    arriving, inside = _matrix(worked.arriving[stage - 1]), _matrix(worked.inside[stage - 1])
    if stage == LAST:
        source = rf"(y - {TARGET:g})\,V = {worked.answer - TARGET:.2f} {_matrix(V)}"
    else:
        source = rf"U^\top d_{stage + 1} = {_matrix(U.T)} {_matrix(worked.inside[stage])}"
    slope, before = _matrix(1 - worked.states[stage] ** 2), _matrix(worked.states[stage - 1][None])
    share = _matrix(worked.shares[stage - 1])
    return [
        rf"\text{{arriving: }} g_{stage} = {source} = {arriving}",
        rf"\text{{through tanh, unit by unit: }} d_{stage} = g_{stage} \odot (1 - h_{stage}^2)"
        rf" = {arriving} \odot {slope} = {inside}",
        rf"\text{{share}} = d_{stage}\, h_{stage - 1}^\top = {inside} {before} = {share}",
    ]


def _matrix(values: np.ndarray) -> str:
    """A vector is a column."""
    rows = (" & ".join(f"{value:z.2f}" for value in row) for row in values.reshape(len(values), -1))
    return r"\begin{bmatrix}" + r"\\".join(rows) + r"\end{bmatrix}"


def _unrolled(worked: Worked, stage: int) -> str:
    cards = ['<div class="legend">' + "".join(f"<div>{row}</div>" for row in _ROWS) + "</div>"]
    for step in range(1, LAST + 1):
        back = "".join(_numbers(values[step - 1], shown=step >= stage) for values in (worked.arriving, worked.shares))
        forward = _numbers(INPUTS[step - 1]) + _numbers(worked.states[step])
        cards.append(f'<div class="{"now" * (step == stage)}"><b>step {step}</b>{forward}{back}</div>')
    return f'<div class="unrolled">{"".join(cards)}</div>'


def _numbers(values: np.ndarray, *, shown: bool = True) -> str:
    def tinted(value: float) -> str:
        text = f"{value:z.2f}".replace("-", "−")
        return f'<span style="background:{palette.signed_colour(value, OPACITY)}">{text}</span>'

    rows = "<br>".join("".join(map(tinted, row)) for row in np.atleast_2d(values))
    return f'<div class="{"" if shown else "waiting"}">{rows}</div>'
