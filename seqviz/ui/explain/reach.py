"""How far back does it look?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis import LiveModule
from seqviz.analysis.gradients import fading, over_layers
from seqviz.analysis.subjects import as_subject
from seqviz.analysis.target import answering_steps
from seqviz.charts import explain as charts
from seqviz.data.corpora.reviews import SAMPLES
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.ui import caches, forms, live, selection, view
from seqviz.ui.explain.scene import Scene, chart, counted, quoted, row
from seqviz.ui.text import plain

MOST_OVERLAID = 4
SHORT = 25  # steps, over which a gradient has little time to vanish
FALLS = 10  # times, from where a gradient is said to fall
LONG_REVIEW = (
    "I loved this film. We saw it on a Tuesday at the old cinema by the station, after work, with my sister and two "
    "of her friends, and then we all took the last bus home through the town and talked about the weekend."
)


def with_long_example(model: Model | LiveModule) -> Model | LiveModule:
    """A model of reviews opens here on a verdict that has to last, since no gradient vanishes in one short sentence."""
    if not isinstance(model, Model) or model.card.samples != SAMPLES:
        return model
    return replace(model, card=model.card.replace(samples=(LONG_REVIEW, *SAMPLES)))


def draw(scene: Scene) -> None:
    subject = scene.subject
    # A step in this view's own example has to take that example along.
    pin: dict[str, Any] = {"text": scene.text} if scene.text == LONG_REVIEW else {}
    with row():
        steps, step, output = scene.output()
        others = _overlaid(scene)
        scene.link(step=step, **pin)
    table = analysis.influence(subject, scene.reading, step=step, output=output)
    scene.strip(step, steps, table["share"], active=range(len(table)), picked=lambda at: view.change(**pin, step=at))
    hint = "Click a token to ask about another step." + (" A longer input shows more." if len(table) < SHORT else "")
    if isinstance(scene.model, Model) and (window := scene.model.network.architecture.window) and window.skip:
        hint = f"That counts its linear skip, which reads the input directly; the chart follows the state alone. {hint}"
    influence = f"influence on {quoted(table.attrs['output'])} {scene.when(step)}"
    if table["share"].any():
        nearest = f"**{analysis.reach(table):,} of {counted(len(table), 'step')}**"
        st.markdown(f"Nine tenths of the {influence} comes from the nearest {nearest}. :gray[{hint}]")
    else:
        st.markdown(f"No step has any {influence}. :gray[{hint}]")
    with st.spinner("Following the gradient back…"):
        tables = {subject.name: analysis.gradients(subject, scene.reading, step=step, output=output)}
        for other in list(others):
            try:
                tables[other.name] = _gradients(scene, other, step, table.attrs["output"])
            except InputError as error:
                others.remove(other)
                st.caption(plain(f"{other.name} is left out. {error}"))
    curves = {name: over_layers(each) for name, each in tables.items()}
    cells = {each.name: each.cells[each.place()] for each in (subject, *map(as_subject, others))}
    chart(charts.gradient_lines(curves, cells, scene.reading.tokens))
    models = [model for model in (scene.model, *others) if isinstance(model, Model)]
    st.markdown(" ".join([_how_they_fade(curves), *_special_starts(models)]))


def _how_they_fade(curves: dict[str, pd.DataFrame]) -> str:
    """At the far end of each model's highest line, against its peak."""
    falls = {plain(name): fading(curve) for name, curve in curves.items()}
    told = [
        f"**{name}** has vanished" if fall > 1 / charts.FLOOR else f"**{name}** has fallen **{fall:,.0f}-fold**"
        for name, fall in falls.items()
        if fall >= FALLS
    ]
    if holding := [name for name, fall in falls.items() if fall < FALLS]:
        told.append(f"{' and '.join(holding)} is within a factor of {FALLS} of its peak")
    return f"At the farthest step, the gradient of {'; that of '.join(told)}."


def _special_starts(models: list[Model]) -> list[str]:
    return [
        f":gray[{plain(model.name)} had a special start, with weights set to hold its state. "
        "An ordinary RNN, such as hamlet-rnn, fades far faster.]"
        for model in models
        if model.settings and model.settings.holding and model.settings.cell == "rnn"
    ][:1]


def _gradients(scene: Scene, other: Model, step: int, output: str) -> pd.DataFrame:
    """Another model's gradients, at the same place in the input and for the same output if it has it."""
    assert isinstance(scene.model, Model)
    alike = other.task.tokenizer is not None and other.task == scene.model.task  # then it reads what the first wrote
    reading = scene.reading if alike else other.read(scene.text, **scene.options)
    steps, same = answering_steps(reading), int(np.searchsorted(reading.positions, scene.reading.positions[step]))
    wanted = output if output in other.task.output_names(other.network) else None
    return analysis.gradients(other, reading, step=min(max(same, steps[0]), steps[-1]), output=wanted)


def _overlaid(scene: Scene) -> list[Model]:
    """Other models that can read the same input; at first, those trained on the same data with another cell."""
    if live.is_on():
        return []
    own = selection.entry(scene.workspace)
    entries = selection.entries(scene.workspace).values()
    others = {entry.id: entry for entry in entries if (entry.task, entry.reads) == (own.task, own.reads)}
    del others[own.id]
    if not others:
        return []
    peers = [entry for entry in others.values() if entry.card.data == own.card.data and entry.bundled == own.bundled]
    by_cell = {entry.architecture.layers[0].cell: entry.id for entry in peers}  # one of each
    kin = [key for cell, key in by_cell.items() if cell != own.architecture.layers[0].cell]
    kept = view.value("overlaid", dict[str, list[str]]()).get(own.id, kin)
    chosen = [key for key in others if isinstance(kept, list) and key in kept][:MOST_OVERLAID]
    st.multiselect(
        "Compare with",
        list(others),
        format_func=lambda key: others[key].name,
        max_selections=MOST_OVERLAID,
        **forms.bound("explain-overlaid", chosen, lambda ids: view.set_value("overlaid", {own.id: ids}), "default"),
    )
    return [caches.model(scene.workspace, key) for key in chosen]
