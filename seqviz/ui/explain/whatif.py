"""What if? One edit, which becomes part of the view once the person has touched it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from seqviz import analysis
from seqviz.analysis.whatif import typed_steps, unit_count
from seqviz.charts.explain import figure, visible
from seqviz.tracing.edits import Clamp
from seqviz.tracing.trace import Pass, Place
from seqviz.ui import forms, view
from seqviz.ui.address import Edit
from seqviz.ui.explain import outcome
from seqviz.ui.explain.scene import Scene, row

CLAMP, SILENCE, SWAP, PATCH = "Clamp a gate", "Silence units", "Swap a token", "Patch in a state"
ONCE, ONWARD, ALWAYS = "At this step", "From this step on", "At every step"
LARGEST = 100.0  # that a gate with no upper bound is held at
DIGITS = 5  # of a patched state, which travels in the address


@dataclass(frozen=True)
class _Controls:
    """The widgets' values. They live in the view's edit, so a link may have put anything there."""

    values: dict[str, Any]

    def set(self, name: str, value: Any) -> None:
        view.change(edit=Edit(label="", controls=self.values | {name: value}))

    def among(self, name: str, options: Iterable[Any], default: Any = None) -> Any:
        listed = list(options)
        usual = listed[0] if default is None else default
        return next((option for option in listed if option == self.values.get(name)), usual)

    def choose(self, label: str, name: str, options: Iterable[Any], default: Any = None, **box: Any) -> Any:
        chosen = self.among(name, options, default)
        st.selectbox(label, **box, **forms.bound_choice(f"what-if-{name}", chosen, partial(self.set, name), options))
        return chosen

    def typed(self, name: str, default: Any) -> Any:
        value = self.values.get(name)
        return value if type(value) is type(default) else default

    def bound(self, name: str, value: Any, argument: str = "value") -> dict[str, Any]:
        return forms.bound(f"what-if-{name}", value, partial(self.set, name), argument)


def draw(scene: Scene) -> None:
    before, kept = scene.trace, view.current().edit
    controls, typed = _Controls(kept.controls if kept else {}), typed_steps(before, scene.text)
    with row():
        first = st.container(width=160)
        places = {scene.subject.place_name(place): place for place in scene.subject.cells}
        place = scene.place(
            places.get(controls.typed("layer", "")),
            lambda place: controls.set("layer", scene.subject.place_name(place)),
        )
        layer_pass, steps = scene.read_at(place)
        has_gates = any(signal.kind == "gate" for signal in layer_pass.cell.signals)
        offered = {CLAMP: has_gates, SILENCE: True, SWAP: scene.subject.reads_text and typed, PATCH: True}
        with first:
            kind = controls.choose("Edit", "kind", [kind for kind in offered if offered[kind]])
        steps = range(typed[0], typed[-1] + 1) if kind == SWAP else steps
        step = controls.among("step", steps, scene.step(steps, steps[len(steps) * 2 // 3]))
        text, clamps = None, list[Clamp]()
        if kind == SWAP:
            text, label = _swap(scene, controls, step)
        else:
            clamps, label = _clamps(scene, controls, kind, layer_pass, step)
    settled = controls.values | {"kind": kind, "step": step, "layer": scene.subject.place_name(place)}
    edit = Edit.of(clamps, label, text, settled)
    if kept:
        view.change(edit=edit)

    edited = [step] if not clamps else steps if clamps[0].steps is None else clamps[0].steps
    scene.strip(step, steps, focus=edited, active=steps, picked=partial(controls.set, "step"))
    after = scene.subject.record(scene.reading, clamps) if text is None else scene.subject.trace(text, **scene.options)
    notes = ["Type what should stand in its place."] if text == scene.text else []
    notes += ["What the model wrote is kept as it was."] if clamps and before.given else []
    units = list(clamps[0].units) if clamps and clamps[0].units is not None else None
    outcome.draw(before, after, place, units, " ".join([*notes, "Click a token to move the edit."]))
    with row():
        scene.link(place, step=min(step, len(after.tokens) - 1), unit=units[0] if units else None, edit=edit)
        if kept:
            st.button("Undo", icon=":material/undo:", type="tertiary", on_click=lambda: view.change(edit=None))


def _swap(scene: Scene, controls: _Controls, step: int) -> tuple[str, str]:
    """The input with a token swapped, and a label. What was typed for one token is not put in another's place."""
    token, name = scene.trace.tokens[step], f"word-{step}"
    word = controls.typed(name, token)[:200]
    st.text_input("Put in its place", max_chars=200, width=220, **controls.bound(name, word))
    return analysis.swap(scene.trace, scene.text, step, word), f"“{visible(token)}” swapped for “{visible(word)}”"


def _clamps(scene: Scene, controls: _Controls, kind: str, layer_pass: Pass, step: int) -> tuple[list[Clamp], str]:
    place, token = Place(layer_pass.layer, layer_pass.direction), f"“{visible(scene.trace.tokens[step])}”"
    gate, value = _gate(controls, layer_pass) if kind == CLAMP else ("", 0.0)
    units = _units(controls, layer_pass, kind)
    which = "every unit" if units is None else f"unit {units[0]}" if len(units) == 1 else f"{len(units)} units"
    which += f" of {scene.subject.place_name(place)}" if len(scene.subject.cells) > 1 else ""
    if kind == PATCH:
        return _patch(scene, controls, place, units, step), f"another input's state put in {which} at {token}"

    read = scene.read_at(place)[1]
    onward = range(step, read.stop) if place.direction == "forward" else range(read.start, step + 1)
    spans = {ONCE: ([step], f"at {token}"), ONWARD: (list(onward), f"from {token} on"), ALWAYS: (None, "throughout")}
    steps, when = spans[controls.choose("When", "when", spans, width=170)]
    if kind == CLAMP:
        return [Clamp(gate, value, units, steps, *place)], f"{gate} held at {figure(value)} in {which} {when}"
    return analysis.silence(scene.trace, units, steps=steps, **place._asdict()), f"{which} silenced {when}"


def _gate(controls: _Controls, layer_pass: Pass) -> tuple[str, float]:
    gates = {signal.name: signal for signal in layer_pass.cell.signals if signal.kind == "gate"}
    name = controls.choose("Gate", "gate", gates, width=115)
    low, high = np.clip(gates[name].range, -LARGEST, LARGEST).tolist()
    value = float(np.clip(np.nan_to_num(controls.typed("value", 0.0)), low, high))
    st.number_input("Held at", low, high, step=0.25, width=80, **controls.bound("value", value))
    return name, value


def _units(controls: _Controls, layer_pass: Pass, kind: str) -> list[int] | None:
    """None is all of them. Silencing starts on the unit that what follows reads most."""
    every, name = range(unit_count(layer_pass)), "silenced" if kind == SILENCE else "units"
    read_most = [] if layer_pass.influence is None else [int(np.abs(layer_pass.influence).argmax())]
    wanted = controls.typed(name, read_most if kind == SILENCE else [])
    units = list(dict.fromkeys(unit for unit in wanted if type(unit) is int and unit in every))
    st.multiselect("Units", every, placeholder="all", width=140, **controls.bound(name, units, "default"))
    return units or None


def _patch(scene: Scene, controls: _Controls, place: Place, units: list[int] | None, step: int) -> list[Clamp]:
    usual = next((sample for sample in scene.subject.samples if sample != scene.text), scene.text)
    other = controls.typed("donor", usual)
    box = st.text_area if "\n" in usual else st.text_input
    box("From another input", width=320, **controls.bound("donor", other))
    donor = scene.subject.trace(other, **scene.options)
    read = donor.at(*place)
    steps = range(read.start, read.start + read.steps)
    last = 0 if place.direction == "backward" or read.start else min(donor.given or len(steps), len(steps)) - 1
    names = {"format_func": lambda at: f"{at + 1}: {visible(donor.tokens[at])}"}
    source = controls.choose("After", "source", steps, steps[last], width=140, **names)
    clamps = analysis.patch(donor, source, units, steps=[step], **place._asdict())
    return [replace(clamp, value=np.round(np.asarray(clamp.value, float), DIGITS)) for clamp in clamps]
