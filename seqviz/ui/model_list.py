"""The Models page's list, and one model with what can be done to it."""

from functools import partial

import streamlit as st

from seqviz import paths
from seqviz.formats.modelfile import SUFFIX
from seqviz.model import Model
from seqviz.runs.workspace import Entry, Workspace, safe_name
from seqviz.tasks import tasks
from seqviz.ui import cards, forms, importer, selection, view
from seqviz.ui.text import friendly, plain


def all_models(workspace: Workspace) -> None:
    """The person's own come first, newest on top, then the teacher's."""
    entries = sorted(
        selection.entries(workspace).values(), key=lambda entry: (entry.bundled, -entry.stamp if entry.own else 0)
    )
    rows = cards.overview(entries)
    rows.insert(1, "task", [tasks()[entry.task].title for entry in entries])
    rows.insert(2, "from", ["you" if entry.own else "seqviz" if entry.bundled else "your teacher" for entry in entries])

    def open_card() -> None:
        for row, _ in st.session_state["all-models"]["selection"]["cells"]:
            selection.choose(entries[row].id)
            view.change(section=None)

    st.caption("Click a model to open its card.")
    cards.table(rows, key="all-models", on_select=open_card, selection_mode="single-cell", height="content")


def one_model(workspace: Workspace, entry: Entry, model: Model) -> None:
    st.subheader(plain(entry.name), anchor=False)
    if entry.card.verified:
        st.badge("Verified", icon=":material/check:", color="green", help="It gives the outputs of your examples.")
    with st.container(horizontal=True, gap="xsmall"), friendly():
        if st.button("Explore", type="primary", icon=":material/play_arrow:"):
            selection.open_explorer(entry.id)
        content, file_name = partial(paths.read_whole, entry.path), safe_name(entry.name) + SUFFIX
        st.download_button("Model file", content, file_name, icon=":material/download:")
        importer.export_buttons(model)
        importer.answers_button(workspace, entry)
        if entry.own:
            forms.rename(entry.name, partial(workspace.rename, entry.id), entry.id)
            if forms.confirmed("Delete", f"Delete {entry.name} for good", f"delete-{entry.id}"):
                _delete(workspace, entry)
    cards.card(entry, model.settings)


def _delete(workspace: Workspace, entry: Entry) -> None:
    """Turn to the list, so that a second click finds no other model's Delete in the same place."""
    workspace.remove(entry.id)
    remaining = [model for model in view.current().compared or () if model != entry.id]
    view.change(section="all-models", compared=remaining or None)
    selection.choose(selection.first_of(workspace, entry.task))
    st.rerun()
