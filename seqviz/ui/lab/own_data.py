"""Bringing in a file: what it leaves open, the columns, a preview, and how it was read."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from seqviz.data.corpus import Corpus
from seqviz.runs import datasets
from seqviz.runs.workspace import Workspace
from seqviz.tasks import tasks
from seqviz.tasks.columns import Columns, listed
from seqviz.tasks.files import OwnData
from seqviz.training.borrowing import with_vectors_if_better
from seqviz.ui import files, forms
from seqviz.ui.lab import setup
from seqviz.ui.text import friendly, plain

PREVIEW = 8  # rows
_ANY_TASK = "Labelled texts, plain text, tagged sentences, pairs to translate, a series or signals."


def draw(workspace: Workspace) -> None:
    readers = {name: task for name, task in tasks().items() if task.roles}
    titles = {"": "Tell from the file"} | {name: task.title for name, task in readers.items()}
    left, right = st.columns([1, 2], gap="medium")
    task = left.selectbox(
        "What to learn", titles, format_func=titles.__getitem__, key="own-task", persist_state="session"
    )
    left.caption(plain(readers[task].file_help if task else _ANY_TASK))
    with right:
        limit = workspace.limits.upload_megabytes if workspace.limits else None
        file: files.File | None = forms.upload("CSV, TSV, Excel, JSON Lines or text", "own-file", max_upload_size=limit)
        if not workspace.shared:
            path = st.text_input("Or the path of a file on this computer", key="own-path", persist_state="session")
            file = file or (Path(path.strip().strip("\"'")).expanduser() if path.strip() else None)
    with friendly():
        if file and (data := files.opened(file, task or None, "own")):
            _review(workspace, data, f"own-{files.identity(file)}-{data.task.name}-{data.sheet.title}")
    for data_id, source in datasets.catalogue(workspace).items():
        if source.own:
            with st.container(horizontal=True, vertical_alignment="center"), friendly():
                st.markdown(f"**{plain(source.name)}** · {tasks()[source.task].title}")
                forms.rename(source.name, partial(datasets.rename, workspace, data_id), data_id)
                if forms.confirmed("Delete", f"Delete the data {source.name}", key=f"delete-{data_id}"):
                    datasets.remove(workspace, data_id)
                    st.rerun()


def _review(workspace: Workspace, data: OwnData, key: str) -> None:
    st.dataframe(data.sheet.cells.head(PREVIEW), hide_index=True)
    key = f"{key}-{list(data.sheet.cells)}"
    answered = files.asking(lambda answers: (answers, data.columns(answers)), key)
    if answered is None:
        return
    answers, columns = answered
    chosen = _changed_columns(data, columns, set(answers), f"{key}-{answers}")
    stamp = f"{key}-{answers}-{chosen}"
    corpus = files.remembered("own-corpus", stamp, None, lambda: with_vectors_if_better(data.corpus(answers | chosen)))
    assert corpus.report is not None
    files.report(corpus.report)
    st.markdown(plain(_split(corpus)))
    if st.button("Use this data", type="primary"):
        added = st.session_state.setdefault("own-added", {})  # so that a second click makes no copy
        if added.get(stamp) not in datasets.catalogue(workspace):
            added[stamp] = datasets.add(workspace, corpus)
        setup.use(added[stamp])
        st.rerun()


def _changed_columns(data: OwnData, columns: Columns, asked: set[str], key: str) -> Columns:
    """A chooser for each role that was not asked about, and what the person has changed in them."""
    names, changed = list(data.sheet.cells), Columns()
    with st.container(horizontal=True):
        for name, role in data.task.roles.items():
            if name in asked:
                continue
            usual = listed(columns.get(name))
            box: dict[str, Any] = {"label": f"Column of the {name}", "key": f"{key}-{name}", "persist_state": "session"}
            if role.several:
                picked = tuple(st.multiselect(options=names, default=usual, placeholder="None", **box))
            else:
                options = [*names, ""] if role.optional else names
                start = options.index(usual[0] if usual else "")
                picked = listed(st.selectbox(options=options, index=start, format_func=_or_none, **box) or None)
            if picked != usual:
                changed[name] = picked
    return changed


def _or_none(column: str) -> str:
    return column or "None"


def _split(corpus: Corpus) -> str:
    """A task that reads numbers has its own note on this, since its rows are not its examples."""
    if tasks()[corpus.task].reads_numbers:
        return ""
    train, validation, test = (f"{len(rows):,}" for rows in (corpus.train, corpus.validation, corpus.test))
    return f"{train} rows to train on, {validation} to validate and {test} to test. {_classes(corpus.train)}"


def _classes(rows: pd.DataFrame) -> str:
    if "label" not in rows:
        return ""
    counts = [f"{label} ({count:,})" for label, count in rows["label"].value_counts().items()]
    return f"{len(counts):,} classes: {', '.join(counts[:8])}{', …' if len(counts) > 8 else '.'}"
