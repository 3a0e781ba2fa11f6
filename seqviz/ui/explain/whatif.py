"""What if? One edit, and the gates and the prediction before and after it."""

import numpy as np
import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis.scanning import Place
from seqviz.analysis.whatif import typed_steps
from seqviz.charts import explain as charts
from seqviz.tracing.edits import Clamp
from seqviz.tracing.record import record
from seqviz.tracing.trace import Pass, Trace
from seqviz.ui.explain.scene import Scene, chart, quoted, row
from seqviz.ui.text import plain

CLAMP, SILENCE, SWAP, PATCH = "Clamp a gate", "Silence units", "Swap a token", "Patch in a state"
WHEN = ("At this step", "From this step on", "At every step")


def draw(scene: Scene) -> None:
    before, units = scene.trace, None
    typed = typed_steps(before, scene.text) if scene.model.task.tokenizer else []
    with row():
        edit, place = st.container(width=155), scene.place()
        found, steps = scene.read_at(place)
        gates = [signal.name for signal in found.cell.signals if signal.kind == "gate"]
        kind = edit.selectbox("Edit", [CLAMP] * bool(gates) + [SILENCE] + [SWAP] * bool(typed) + [PATCH])
        steps = range(typed[0], typed[-1] + 1) if kind == SWAP else steps
        step = scene.step(steps, steps[len(steps) * 2 // 3])
        edited, note = [step], ""
        if kind == SWAP:
            word = st.text_input("Put in its place", before.tokens[step], max_chars=200, width=220)
            after = scene.model.trace(analysis.swap(before, scene.text, step, word), **scene.options)
            note = "Type what should stand in its place." if word == before.tokens[step] else ""
        else:
            clamp = _gate(gates) if kind == CLAMP else None
            units = _units(found, kind)
            if kind != PATCH:
                onward = steps[steps.index(step) :] if place.direction == "forward" else range(steps[0], step + 1)
                edited = list(([step], onward, steps)[WHEN.index(st.selectbox("When", WHEN, width=165))])
            if clamp:
                edits = [Clamp(*clamp, units, edited, *place)]
            elif kind == SILENCE:
                edits = analysis.silence(before, units, steps=edited, **place._asdict())
            else:
                edits = _patch(scene, place, units, step)
            after = record(scene.model.network, scene.model.task, scene.reading, edits)
            note = "What the model wrote is kept as it was." if before.given else ""
    scene.strip(step, steps, focus=edited, active=steps)
    _compare(before, after, place, units, f"{note} Click a token to move the edit.".strip())
    scene.link(place, step=step, unit=units[0] if units else None)


def _gate(gates: list[str]) -> tuple[str, float]:
    return st.selectbox("Gate", gates, width=105), st.number_input("Held at", 0.0, 1.0, 0.0, 0.25, width=75)


def _units(found: Pass, kind: str) -> list[int] | None:
    """None is all of them. Silencing starts on the unit that what follows reads most."""
    count = found.signals[found.cell.states[-1]].shape[1]
    first = [int(np.abs(found.influence).argmax())] if kind == SILENCE and found.influence is not None else []
    return st.multiselect("Units", range(count), first, placeholder="all", width=140) or None


def _patch(scene: Scene, place: Place, units: list[int] | None, step: int) -> list[Clamp]:
    other = next((sample for sample in scene.model.card.samples if sample != scene.text), scene.text)
    box = st.text_area if "\n" in other else st.text_input
    donor = scene.model.trace(box("From another input", other, width=320), **scene.options)
    read = donor.at(*place)
    steps = range(read.start, read.start + read.steps)
    last = 0 if place.direction == "backward" or read.start else min(donor.given or len(steps), len(steps)) - 1
    source = st.selectbox("After", steps, last, lambda at: f"{at}: {charts.visible(donor.tokens[at])}", width=140)
    return analysis.patch(donor, source, units, steps=[step], **place._asdict())


def _compare(before: Trace, after: Trace, place: Place, units: list[int] | None, hint: str) -> None:
    tokens = after.tokens + before.tokens[len(after.tokens) :]
    if before.readout and after.readout:
        table = analysis.prediction_changes(before, after)
        st.markdown(f"{_verdict(before, after, table)} :gray[{hint}]")
        chart(charts.before_and_after(table, tokens, before.readout.title, before.readout.domain))
    else:
        st.caption(f"This model makes no prediction, so only its signals are compared. {hint}")
    found = before.at(*place)
    widest = max(values.shape[1] for values in found.signals.values())
    same = all(values.shape[1] == widest for values in found.signals.values())  # not so with a projection
    changes = analysis.changes(before, after, units=units if same else None, **place._asdict())
    one = f"unit {units[0]}" if same and units and len(units) == 1 else None
    columns = st.columns(min(len(found.signals), 2 if len(found.signals) == 4 else 3))
    for index, signal in enumerate(found.cell.signals):
        rows, domain = changes[changes["signal"] == signal.name], (0.0, 1.0) if signal.kind == "gate" else None
        over = one or ("mean" if signal.kind == "gate" else "mean size")
        with columns[index % len(columns)]:
            chart(charts.before_and_after(rows, tokens, f"{signal.name}, {over}", domain, small=True))


def _verdict(before: Trace, after: Trace, table: pd.DataFrame) -> str:
    """The answer at the end; or, if that stands, at the first step where it names something else."""
    wrote, writes = (trace.readout.summary if trace.readout and trace.given else "" for trace in (before, after))
    if wrote != writes:
        return f"It wrote **{quoted(wrote[-120:])}** and now writes **{quoted(writes[-120:])}**."
    said, says = (table[column].dropna() for column in ("said", "says"))
    where = "At the end"
    old, new = said.iloc[-1], says.iloc[-1]
    if before.readout and before.readout.choices and len(said) == len(says):
        turned = np.flatnonzero(said.str.rpartition(" ")[0] != says.str.rpartition(" ")[0])
        if len(turned) and turned[-1] != len(said) - 1:
            where, old, new = f"At {quoted(after.tokens[turned[0]])}", said[turned[0]], says[turned[0]]
    if old == new:
        return f"{where} it still says **{plain(old)}**."
    return f"{where} it said **{plain(old)}** and now says **{plain(new)}**."
