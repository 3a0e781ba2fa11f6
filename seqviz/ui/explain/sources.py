"""Choosing what a corpus view reads: the model's own corpus unless the person asks for other data."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis.corpora import all_rows, own_corpora
from seqviz.analysis.passages import Data
from seqviz.data.corpora import Source
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.runs.datasets import catalogue, trained_on
from seqviz.tasks.reading import MAX_CHARACTERS
from seqviz.ui import caches, files, forms, view
from seqviz.ui.explain.scene import Scene
from seqviz.ui.text import plain

FILE, TEXT, INPUT, EXAMPLES = "your-file", "your-text", "your-input", "your-examples"
TITLES = {FILE: "Your file…", TEXT: "Your text…", INPUT: "Your input"}

Choice = Source | str


class Chosen(NamedTuple):
    key: Hashable  # tells this data from any other
    name: str
    read: Callable[[], Data]
    public: bool = False


def pick(scene: Scene, *, answers: bool = False) -> Choice:
    """With `answers`, only data that has the right answers."""
    model, workspace = scene.model, scene.workspace
    if not isinstance(model, Model):
        return EXAMPLES
    reads_rows = bool(model.task.tokenizer or model.settings)  # an imported model may only take ids or numbers
    own = _learned_from(scene, model) if reads_rows else []
    stored = [source for source in catalogue(workspace, model.task.name).values() if source.own]
    others = [*stored, *analysis.corpora_for(model, workspace.data)] if reads_rows else []
    extras = [] if answers else [TEXT if model.task.tokenizer else INPUT]
    extras += [FILE] if reads_rows and model.task.roles else []

    choices: dict[str, Choice] = {source.id: source for source in (*own, *others)}
    choices |= {extra: extra for extra in extras}
    if not choices:
        raise InputError(
            "There is no data with right answers for this model. "
            "That takes a head and a vocabulary: import it again with them, or choose another model."
        )
    at_hand = [source.id for source in own if source.is_ready(workspace.data)]
    to_download = [source.id for source in own] if answers else []
    chosen = view.value("corpus", [*at_hand, *to_download, *extras, *choices][0], among=choices)
    names = {key: TITLES[each] if isinstance(each, str) else each.title for key, each in choices.items()}
    st.selectbox("Corpus", width=220, **forms.named_choice("explain-corpus", chosen, _choose, names))
    return choices[chosen]


def _choose(key: str) -> None:
    view.set_value("corpus", key)


def _learned_from(scene: Scene, model: Model) -> list[Source]:
    stored = trained_on(scene.workspace, model.card)
    return [stored] if stored and stored.own else own_corpora(model)


def data_for(scene: Scene, choice: Choice) -> Chosen | None:
    """None while the person has yet to give theirs, or to ask for a download."""
    model = scene.model
    if not isinstance(model, Model):
        return Chosen(EXAMPLES, "your examples", lambda: None)
    if isinstance(choice, Source):
        return _named(scene, model, choice)
    if choice == FILE:
        return _file(scene, model)
    own = _learned_from(scene, model)
    if own and not any(source.is_ready(scene.workspace.data) for source in own):
        _offer_download(scene, own[0])
    if choice == INPUT:
        return Chosen((choice, scene.text), "your input", lambda: [scene.text])
    label = "Paste a few pages here, then press Ctrl+Enter"
    first, key = "\n".join(model.card.samples) or scene.text, f"explain-text-{model.task.name}-{model.card.data}"
    text = st.text_area(label, first, max_chars=MAX_CHARACTERS, key=key, persist_state="session")
    return Chosen((choice, text), "your text", lambda: analysis.paragraphs(model, text)) if text.strip() else None


def _named(scene: Scene, model: Model, source: Source) -> Chosen | None:
    """The test part; or all of a person's data, if the model was not trained on it."""
    if not source.is_ready(scene.workspace.data):
        _offer_download(scene, source)
        return None
    read = partial(caches.corpus, scene.workspace, source)
    if source.own and source.id not in [each.id for each in _learned_from(scene, model)]:
        return Chosen(source.id, source.title, lambda: all_rows(read()))
    return Chosen(source.id, f"{source.title}, the test part", lambda: read().test, public=not source.own)


def _offer_download(scene: Scene, source: Source) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"Its own corpus, {plain(source.title)}, has not been downloaded.", width="content")
        clicked = st.button("Download it", icon=":material/download:")
    if clicked:
        caches.corpus(scene.workspace, source)
        _choose(source.id)
        st.rerun()


def _file(scene: Scene, model: Model) -> Chosen | None:
    most = scene.workspace.limits.upload_megabytes if scene.workspace.limits else None
    if (file := forms.upload(plain(model.task.file_help), "explain-file", max_upload_size=most)) is None:
        return None
    if most and file.size > most * 2**20:  # the widget's limit is kept by the browser alone
        raise InputError(f"This file is over the limit of {most} MB. Use a part of it.")
    if (rows := files.rows_for(model, file, "explain-rows")) is None:
        return None
    return Chosen((file.file_id, int(pd.util.hash_pandas_object(rows.astype("str")).sum())), file.name, lambda: rows)
