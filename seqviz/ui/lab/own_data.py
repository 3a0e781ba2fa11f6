"""Bringing in a file: the columns found, a preview, and what was skipped."""

import pandas as pd
import streamlit as st

from seqviz.runs import datasets
from seqviz.runs.workspace import Workspace
from seqviz.tasks import tasks
from seqviz.tasks.files import OwnData
from seqviz.ui import forms
from seqviz.ui.lab import setup
from seqviz.ui.text import friendly, plain

PREVIEW = 8  # rows


def draw(workspace: Workspace) -> None:
    readers = {name: task for name, task in tasks().items() if task.roles}
    left, right = st.columns([1, 2], gap="medium")
    task = left.selectbox("What to learn", readers, format_func=lambda name: readers[name].title, key="own-task")
    left.caption(plain(readers[task].file_help))
    limit = workspace.limits.upload_megabytes if workspace.limits else None
    upload = right.file_uploader("CSV, TSV, Excel, JSON Lines or text", max_upload_size=limit, key="own-file")
    path = "" if workspace.shared else right.text_input("Or the path of a file on this computer").strip().strip("\"'")
    with friendly():
        if upload or path:
            key = (upload.file_id if upload else path, task)
            if not upload or st.session_state.get("own-read", (None,))[0] != key:
                with st.spinner("Reading the file…"):
                    read = (
                        OwnData.from_bytes(upload.getvalue(), upload.name, task) if upload else OwnData.of(path, task)
                    )
                st.session_state["own-read"] = key, read
            _review(workspace, st.session_state["own-read"][1], str(key))
    for name, source in datasets.catalogue(workspace).items():
        if source.own:
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{plain(name)}** · {tasks()[source.task].title}")
                if forms.confirmed("Delete", f"Delete the data {name}"):
                    datasets.remove(workspace, name)
                    st.rerun()


def _review(workspace: Workspace, data: OwnData, key: str) -> None:
    names, found, chosen = list(data.sheet.cells), data.columns(), {}
    with st.container(horizontal=True):
        for role in data.task.roles:
            start = names.index(found[role]) if role in found else None
            if column := st.selectbox(f"Column of the {role}", names, start, key=f"own-{key}-{role}"):
                chosen[role] = column
    st.dataframe(data.sheet.cells.head(PREVIEW), hide_index=True)
    corpus = data.corpus(chosen)
    train, validation, test = (f"{len(rows):,}" for rows in (corpus.train, corpus.validation, corpus.test))
    st.markdown(
        f"{train} rows to train on, {validation} to validate and {test} to test. {plain(_classes(corpus.train))}"
    )
    for why, count in corpus.skipped.items():
        st.warning(plain(f"Skipped {count:,} of the rows: {why}."))
    if st.button("Use this data", type="primary"):
        setup.use(datasets.add(workspace, corpus))
        forms.open_section("Set up", "Set up")
        st.rerun()


def _classes(rows: pd.DataFrame) -> str:
    if "label" not in rows:
        return ""
    counts = [f"{label} ({count:,})" for label, count in rows["label"].value_counts().items()]
    return f"{len(counts):,} classes: {', '.join(counts[:8])}{', …' if len(counts) > 8 else '.'}"
