"""Two to four models on the same input, under one cursor."""

from collections.abc import Sequence

import streamlit as st

from seqviz.model import Model
from seqviz.nets.cells import CELLS
from seqviz.runs.workspace import Entry, Workspace
from seqviz.tracing.trace import Trace
from seqviz.ui import caches, cards, forms, inputs, retrain, selection, stepper

MOST = 4


def picker(workspace: Workspace, chosen: Model) -> None:
    entries = selection.entries(workspace)
    like = entries[chosen.name]
    known = {name: entry for name, entry in entries.items() if (entry.task, entry.reads) == (like.task, like.reads)}
    names = _names(known, chosen)
    keep = forms.bound("pick-models", names, lambda picked: _remember(chosen.name, picked), "default")
    st.multiselect("Models", list(known), max_selections=MOST, placeholder="Choose two to four", wrap=True, **keep)
    selection.to_link(models=",".join(names))


def draw(workspace: Workspace, chosen: Model) -> None:
    task, known = chosen.task.name, selection.entries(workspace)
    names = [name for name in st.session_state["compared"][1] if name in known]
    models = [caches.model(workspace, name) for name in names]
    text, options = inputs.ask(chosen if chosen.name in names or not models else models[0])
    run = retrain.learning(task)
    if len(models) + bool(run) < 2:
        st.info("Choose at least two models in the sidebar. If this task has only one, press Train to make another.")
        return

    def traces() -> list[Trace]:
        learner = retrain.model_so_far(run)
        return [model.trace(text, **options) for model in ([*models[: MOST - 1], learner] if learner else models)]

    stepper.live(traces, learning=run is not None)
    cards.table(cards.overview([known[name] for name in names], each_test=True))


def show(names: Sequence[str]) -> None:
    """Make these the models that are compared."""
    selection.choose(names[-1])
    _remember(names[-1], names[-MOST:])
    forms.open_section("Side by side", "Side by side")


def _remember(chosen: str, names: Sequence[str]) -> None:
    st.session_state["compared"] = chosen, list(names)


def _names(known: dict[str, Entry], chosen: Model) -> list[str]:
    """The person's choice. Before there is one, the chosen model's siblings; a newly chosen model joins them."""
    if (linked := selection.from_link("models")) is not None:
        wanted = list(dict.fromkeys(linked.split(",")))
        if not known.keys() >= set(wanted):
            selection.notice("The link names a model that is not here, so it was left out.")
        _remember(chosen.name, wanted[:MOST])
    before, picked = st.session_state.get("compared", (None, []))
    names = [name for name in picked if name in known]
    if before != chosen.name or (picked and not names):
        if not names:
            family = [name for name, entry in known.items() if entry.card.data == chosen.card.data]
            names = family if len(family) > 1 else [name for name, entry in known.items() if entry.bundled]
            names.sort(
                key=lambda name: (list(CELLS).index(known[name].architecture.layers[-1].cell), known[name].stamp)
            )
        names = names[:MOST] if chosen.name in names[:MOST] else [*names[: MOST - 1], chosen.name]
        _remember(chosen.name, names)
    return names
