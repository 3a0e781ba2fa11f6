"""Two to four models on the same input, under one cursor."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.cells import CELLS
from seqviz.runs.workspace import Entry, Workspace
from seqviz.tracing.trace import Trace
from seqviz.ui import caches, cards, forms, inputs, retrain, selection, stepper, view
from seqviz.ui.text import plain

MOST = 4


def picker(workspace: Workspace, chosen: Entry) -> None:
    names = {entry.id: entry.name for entry in _alike(workspace, chosen).values()}
    keep = forms.named_choices("pick-models", [entry.id for entry in _compared(workspace, chosen)], _compare, names)
    st.multiselect("Models", placeholder="Choose two to four", wrap=True, **keep)


def draw(workspace: Workspace, chosen: Model) -> None:
    compared, run = _compared(workspace, selection.entry(workspace)), retrain.learning(workspace)
    text, options = inputs.ask(retrain.model_so_far(run) or chosen)
    if compared and not run and len(_alike(workspace, compared[0])) == 1:
        st.info(plain(f"No other model reads the same input as {chosen.name}. Press Train to make one to compare."))
    elif len(compared) + bool(run) < 2:
        st.info("Choose at least two models in the sidebar.")
        return
    room = MOST - bool(run)
    if left_out := ", ".join(entry.name for entry in compared[:-room]):
        st.caption(plain(f"Only {MOST} models fit side by side, so this leaves out {left_out}."))
    models = [caches.model(workspace, entry.id) for entry in compared[-room:]]

    def traces() -> list[Trace]:
        learner = retrain.model_so_far(run)
        return _traces([*models, learner] if learner else models, text, options)

    stepper.live(traces, learning=run is not None)
    cards.table(cards.overview(compared[-room:], each_test=True))


def show(model_ids: Sequence[str]) -> None:
    """Open these models side by side."""
    selection.choose(model_ids[-1])
    view.change(section=None, compared=model_ids)


def _traces(models: Sequence[Model], text: str, options: Mapping[str, Any]) -> list[Trace]:
    """A model that cannot read the input, such as one that lacks its category, is named and left out."""
    traces, refusals = [], {}
    for model in models:
        try:
            traces.append(model.trace(text, **options))
        except InputError as error:
            refusals[model.name] = error
    if not traces:
        raise refusals[models[-1].name]
    for name, refusal in refusals.items():
        st.info(plain(f"{name} cannot read this input. {refusal}"), icon=":material/info:")
    return traces


def _compare(model_ids: list[str]) -> None:
    """The chosen model, which the other pages show, stays among those that are compared."""
    run = view.current().run
    if model_ids and view.current().model not in model_ids:
        selection.choose(model_ids[-1])
    view.change(compared=model_ids, run=run)


def _alike(workspace: Workspace, chosen: Entry) -> dict[str, Entry]:
    entries = selection.entries(workspace).values()
    return {entry.id: entry for entry in entries if (entry.task, entry.reads) == (chosen.task, chosen.reads)}


def _compared(workspace: Workspace, chosen: Entry) -> list[Entry]:
    """The person's choice, which a newly chosen model joins. Before there is one, the chosen model's siblings."""
    alike, wanted = _alike(workspace, chosen), view.current().compared
    if wanted == ():
        return []
    known = {entry.name: entry for entry in alike.values()} | alike
    compared = list({known[model].id: known[model] for model in wanted or () if model in known}.values())
    if len(compared) < len(wanted or ()):
        view.notice("A model that was compared is not here, so it was left out.")
    compared = compared or _siblings(list(alike.values()), chosen)
    if chosen not in compared:
        compared.append(chosen)
    view.change(compared=[entry.id for entry in compared])
    return compared


def _siblings(alike: list[Entry], chosen: Entry) -> list[Entry]:
    """The models that learned from the same data; if there are no others, the largest bundled family."""
    siblings = selection.family(chosen, alike)
    if len(siblings) < 2:
        bundled = [entry for entry in alike if entry.bundled and entry != chosen]
        siblings = max((selection.family(entry, bundled) for entry in bundled), key=len, default=[])
    siblings.sort(key=lambda entry: (list(CELLS).index(entry.architecture.layers[-1].cell), entry.stamp))
    return siblings[:MOST] if chosen in siblings[:MOST] else siblings[: MOST - 1]
