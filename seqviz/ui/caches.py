"""What the server keeps between reruns. All of it is bounded, and a person's own is keyed by its path."""

from dataclasses import replace
from pathlib import Path

import streamlit as st

from seqviz.data.corpora import Source
from seqviz.data.corpus import Corpus
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.runs.pool import Pool
from seqviz.runs.workspace import Workspace
from seqviz.ui.text import progress_bar


def model(workspace: Workspace, id_or_name: str) -> Model:
    entry = workspace.find(id_or_name)
    return model_at(entry.path, entry.name)


def model_at(path: Path, name: str) -> Model:
    try:
        return _model(path, path.stat().st_mtime_ns, name)
    except FileNotFoundError:
        raise InputError(f"{name} has been deleted. Choose another model.") from None


@st.cache_resource(max_entries=32, show_spinner=False)
def _model(path: Path, stamp: int, name: str) -> Model:
    return replace(Model.open(path), name=name)


def corpus(workspace: Workspace, source: Source) -> Corpus:
    """A corpus, downloaded with a progress bar if need be."""
    if source.own:
        return source.load(workspace.data)
    download(workspace, source)
    return _corpus(workspace.data, source.name, source)


def download(workspace: Workspace, source: Source) -> None:
    with progress_bar() as progress:
        for file in source.downloads:
            file.fetch(workspace.data, progress)


@st.cache_resource(max_entries=4, show_spinner="Reading the data…")
def _corpus(folder: Path, name: str, _source: Source) -> Corpus:
    return _source.load(folder)


@st.cache_resource(show_spinner=False, on_release=Pool.close)
def pool() -> Pool:
    return Pool()
