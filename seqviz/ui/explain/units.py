"""What does this unit do?"""

import numpy as np
import streamlit as st
import torch

from seqviz import analysis
from seqviz.analysis.subject import by_unit
from seqviz.analysis.units import MAX_SPAN, bounded_gates
from seqviz.charts import explain_corpus as charts
from seqviz.charts.explain import figure
from seqviz.tracing.trace import Place
from seqviz.ui import forms, view
from seqviz.ui.explain import corpus, sources
from seqviz.ui.explain.corpus import Scan
from seqviz.ui.explain.scene import Scene, chart, grid, row

PARTS = {"contexts": "Where it fires", "saturation": "Gate saturation", "similar": "Similar passages"}
SHOWN = 6  # passages in a list


def draw(scene: Scene) -> None:
    with row():
        choice, place = sources.pick(scene), scene.place()
        layer_pass, steps = scene.read_at(place)
        cell = layer_pass.cell
        signal = st.selectbox("Signal", width=130, **forms.linked_choice("signal", layer_pass.signals, cell.output))
        values = by_unit(torch.tensor(layer_pass.signals[signal])).numpy()
        units = range(values.shape[1])
        read_most = None if layer_pass.influence is None else int(np.abs(layer_pass.influence).argmax())
        unit = next(unit for unit in (view.current().unit, read_most, 0) if unit is not None and unit in units)
        box = forms.bound_choice("explain-unit", unit, lambda unit: view.change(unit=unit), units)
        st.selectbox("Unit", width=90, **box)
        step = scene.step(steps)
        scene.link(place, step=step, unit=unit)
    top, signed = st.container(), cell.signal(signal).range != (0, 1)
    with row():
        parts = [part for part in PARTS if part != "saturation" or bounded_gates(cell)]
        pills = forms.linked("show", "contexts", "default", among=parts)
        part = st.pills(
            "Show", parts, format_func=PARTS.__getitem__, required=True, label_visibility="collapsed", **pills
        )
        length = 1
        if part == "similar":
            length = st.number_input(
                "Span, in steps", 1, MAX_SPAN, width=130, **forms.linked("span", 3, within=(1, MAX_SPAN))
            )
    span = range(max(steps[0], step + 1 - length), step + 1)
    with top:
        scene.strip(step, steps, np.pad(values[:, unit], (steps[0], 0)), signed=signed, focus=span, active=steps)
    if (scan := corpus.load(scene, choice)) is None:
        return
    if part == "saturation":
        _saturation(scan, place, unit)
    elif part == "similar":
        _similar(scan, place, span)
    else:
        contexts(scan, place, signal, unit, signed)
    scan.credit()


def contexts(scan: Scan, place: Place, signal: str, unit: int, signed: bool = True, count: int = SHOWN) -> None:
    table = scan.run(analysis.contexts, unit, signal=signal, count=count, **place._asdict())
    for end, rows in table.groupby("end"):
        st.markdown(f"**Where unit {unit} is {end}** :gray[({figure(rows['value'].iloc[0], 2)})]")
        scan.contexts(str(end), rows, place, signed, table["value"].abs().max() if signed else 1.0, unit=unit)


def _similar(scan: Scan, place: Place, span: range) -> None:
    scene = scan.scene
    own = (scene.text, *scene.options.items(), span)
    table = scan.run(analysis.similar, scene.trace, span.start, span.stop, own=own, **place._asdict())
    st.markdown(
        f"Where the whole layer does what it does in the marked span, with a likeness from "
        f"**{table['value'].iloc[0]:.2f}** down to {table['value'].iloc[-1]:.2f}. "
        ":gray[Click a token to end the span there.]"
    )
    scan.contexts("similar", table.assign(focus=-1), place, False, 1.0)


def _saturation(scan: Scan, place: Place, unit: int) -> None:
    table = scan.run(analysis.saturation, **place._asdict())
    st.markdown(
        f"A dot for each unit; unit {unit} is orange. Top left is nearly always open, bottom right nearly always "
        "shut, and along the line a gate works as a switch."
    )
    gates = table["gate"].unique()
    for gate, column in zip(gates, grid(len(gates), 3 if len(gates) > 2 else 2), strict=True):
        with column:
            chart(charts.saturation_dots(table, gate, unit))
