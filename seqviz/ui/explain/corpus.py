"""Choosing what a corpus view reads, scanning it with progress, and listing passages from it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import pandas as pd
import streamlit as st

from seqviz import analysis
from seqviz.analysis.passages import TOKENS, Data, Passages, all_rows
from seqviz.analysis.scanning import Place
from seqviz.data.corpora import Source
from seqviz.data.corpus import Progress
from seqviz.errors import InputError
from seqviz.runs.datasets import catalogue
from seqviz.runs.workspace import Workspace
from seqviz.tasks.files import OwnData
from seqviz.tasks.reading import MAX_CHARACTERS
from seqviz.ui import caches
from seqviz.ui.explain import tokens
from seqviz.ui.explain.cache import SCANNING, cached
from seqviz.ui.explain.scene import Scene, setter, state
from seqviz.ui.text import plain, progress_bar

T = TypeVar("T")
FEW = 1_000  # steps
FILE, TEXT, INPUT = "Your file…", "Your text…", "Your input"


@dataclass(frozen=True)
class Scan:
    scene: Scene
    source: Hashable  # tells this model and data from any other
    passages: Passages
    owner: Workspace | None  # None for a public corpus
    about: str = ""

    @property
    def key(self) -> Hashable:
        return self.source, self.passages.tokens

    def run(self, question: Callable[..., T], *args: Any, own: Hashable = None, **options: Any) -> T:
        """`question(model, *args, passages, **options)`, with a progress bar.

        Where `args` come from what the person typed, `own` stands for them, and the result is theirs alone.
        """
        with progress_bar() as progress:
            compute = partial(question, self.scene.model, *args, self.passages, progress=progress, **options)
            key = (self.key, question, own or args, *options.items())
            return cached(self.scene.workspace if own else self.owner, key, compute, _turn(progress))

    def credit(self) -> None:
        """Say what was read."""
        count = len(self.passages)
        read = f"{self.passages.tokens:,} steps in {count:,} passage{'s' * (count != 1)} of {self.passages.name}"
        with st.container(horizontal=True, vertical_alignment="center"):
            few = " That is little to go on." * (self.passages.tokens < FEW)
            st.caption(plain(f"Read {read}.{few} {self.about}"), width="content")
            if TOKENS <= self.passages.tokens < 2 * TOKENS and not self.scene.workspace.shared:
                st.button("Read ten times as much", type="tertiary", on_click=setter("more"), args=[self.source])

    def listing(
        self, name: str, rows: pd.DataFrame, shown: Sequence[str], place: Place | None = None, **cursor: int
    ) -> None:
        """The markup `shown` for each of `rows`, with a button that opens its passage in the explorer."""
        with st.container(key=f"passages-{name}", gap=None):
            for index, (passage, step, markup) in enumerate(zip(rows["passage"], rows["step"], shown, strict=True)):
                with st.container(horizontal=True, vertical_alignment="center", gap="small"):
                    if st.button("Open", key=f"open-{name}-{index}", type="tertiary", icon=":material/open_in_new:"):
                        self.scene.open(self.passages.text(passage), place, step=step, **cursor)
                    st.html(markup, width="stretch")

    def contexts(self, name: str, rows: pd.DataFrame, place: Place, signed: bool, limit: float, **cursor: int) -> None:
        """Rows from `contexts` or `similar`, tinted by their values."""
        shown = [
            tokens.markup(
                [pieces[0].lstrip(" ") or " ", *pieces[1:]],
                tokens.tints(values, signed=signed, limit=limit),
                [focus],
                kind=f"passage {self.scene.kind}",
                titles=[f"{value:.3g}" for value in values],
            )
            for pieces, values, focus in zip(rows["pieces"], rows["values"], rows["focus"], strict=True)
        ]
        self.listing(name, rows, shown, place, **cursor)


@contextmanager
def _turn(progress: Progress) -> Iterator[None]:
    while not SCANNING.acquire(timeout=0.3):
        progress("Waiting for someone else's scan", 0.0)
    try:
        yield
    finally:
        SCANNING.release()


def pick(scene: Scene, *, answers: bool = False) -> Source | str:
    """A choice among the data that is here. With `answers`, only data that has the right answers."""
    model, workspace = scene.model, scene.workspace
    own = [source for source in catalogue(workspace, model.task.name).values() if source.own]
    readable = bool(model.task.tokenizer or model.settings)  # an imported model may only take ids or numbers
    named = analysis.corpora_for(model, workspace.data)
    choices: dict[str, Source | str] = {
        source.title: source for source in sorted(named + own, key=lambda s: s.name != model.card.data) if readable
    }
    extras = [FILE] * bool(readable and model.task.roles) + [TEXT if model.task.tokenizer else INPUT] * (not answers)
    choices |= {extra: extra for extra in (extras if choices else extras[::-1])}
    if not choices:
        raise InputError(
            "There is no data with right answers for this model. "
            "That takes a head and a vocabulary: import it again with them, or choose another model."
        )
    key = f"explain-data-{model.card.data or model.name}-{model.task.name}"
    return choices[st.selectbox("Corpus", list(choices), key=key, width=200, persist_state="session")]


def load(scene: Scene, choice: Source | str) -> Scan | None:
    """The chosen data, encoded. None while the person has yet to give theirs."""
    data = (
        _named(scene, choice)
        if isinstance(choice, Source)
        else _file(scene)
        if choice == FILE
        else _text(scene, choice)
    )
    if data is None:
        return None
    model, source = scene.model, (scene.model, data.key)
    size = TOKENS * (10 if state.get("explain-more") == source else 1)
    owner = None if isinstance(choice, Source) and not choice.own else scene.workspace
    with st.spinner("Reading the data…"):
        passages = cached(owner, (source, size), lambda: Passages.of(model, data.read(), size, data.name))
    return Scan(scene, source, passages, owner, _instead(scene, choice) if isinstance(choice, Source) else "")


class _Data(NamedTuple):
    key: Hashable
    name: str
    read: Callable[[], Data]


def _named(scene: Scene, source: Source) -> _Data:
    """The test part; or all of a person's data, if the model was not trained on it."""
    read = partial(caches.corpus, scene.workspace, source)
    # A person may delete their data and give its name to other data, which changes the folder's time.
    key = (source.name, source.own and (scene.workspace.home / "datasets").stat().st_mtime_ns)
    if source.own and source.name != scene.model.card.data:
        return _Data(key, source.title, lambda: all_rows(read()))
    return _Data(key, f"{source.title}, the test part", lambda: read().test)


def _file(scene: Scene) -> _Data | None:
    task, limits = scene.model.task, scene.workspace.limits
    most = limits.upload_megabytes if limits else None
    if (file := st.file_uploader(plain(task.file_help), max_upload_size=most, key="explain-file")) is None:
        return None

    def read() -> pd.DataFrame:
        if most and file.size > most * 2**20:  # the widget's limit is kept by the browser alone
            raise InputError(f"This file is over the limit of {most} MB. Use a part of it.")
        return all_rows(OwnData.from_bytes(file.getvalue(), file.name, task.name).corpus())

    return _Data(file.file_id, file.name, read)


def _text(scene: Scene, choice: str) -> _Data | None:
    if choice == INPUT:
        return _Data((choice, scene.text), "your input", lambda: [scene.text])
    label = "Paste a few pages here, then press Ctrl+Enter"
    first, key = "\n".join(scene.model.card.samples) or scene.text, f"explain-text-{scene.model.task.name}"
    text = st.text_area(label, first, max_chars=MAX_CHARACTERS, key=key, persist_state="session")
    return _Data((choice, text), "your text", lambda: analysis.paragraphs(scene.model, text)) if text.strip() else None


def _instead(scene: Scene, source: Source) -> str:
    """A note for when built-in data stands in for a corpus that has not been downloaded."""
    sources = catalogue(scene.workspace, scene.model.task.name)
    missing = [
        s.title
        for s in sources.values()
        if s.name in scene.model.card.data.split() and not s.is_ready(scene.workspace.data)
    ]
    if source.own or source.downloads or not missing:
        return ""
    return f"This data is built in. The model learned from {missing[0]}, which the Train page can download."
