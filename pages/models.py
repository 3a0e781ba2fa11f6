"""Models: what each one is and how good it is; bringing one in and taking one out."""

import streamlit as st

from seqviz.formats.modelfile import SUFFIX
from seqviz.ui import cards, forms, importer, selection, shell, sidebar
from seqviz.ui.text import friendly, plain

workspace = shell.enter()
model = sidebar.draw(workspace)
entries, problems = workspace.survey()
entry = entries[model.name]
for problem in problems:
    st.warning(plain(problem), icon=":material/warning:")

section = forms.sections("Model card", "All models", "Import")
if section == "Import":
    importer.import_panel(workspace)
elif section == "All models":
    cards.table(cards.overview(list(entries.values())))
    st.caption("Choose a model in the sidebar to see its card.")
else:
    st.subheader(plain(entry.name), anchor=False)
    with st.container(horizontal=True):
        if st.button("Explore", type="primary", icon=":material/play_arrow:"):
            selection.open_explorer(entry.name)
        st.download_button("Model file", entry.path.read_bytes, entry.name + SUFFIX, icon=":material/download:")
        importer.export_buttons(model)
        if entry.own and forms.confirmed("Delete", f"Delete {entry.name} for good"):
            with friendly():
                workspace.remove(entry.name)
                st.rerun()
    cards.card(entry)
