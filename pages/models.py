"""Models: what each one is and how good it is; bringing one in and taking one out."""

import streamlit as st

from seqviz.ui import forms, importer, model_list, selection, shell, sidebar
from seqviz.ui.text import plain

workspace = shell.enter()
model = sidebar.draw(workspace)
for problem in workspace.survey()[1]:
    st.warning(plain(problem), icon=":material/warning:")

section = forms.sections("Model card", "All models", "Import")
if section == "Import":
    importer.import_panel(workspace)
elif section == "All models":
    model_list.all_models(workspace)
else:
    model_list.one_model(workspace, selection.entry(workspace), model)
