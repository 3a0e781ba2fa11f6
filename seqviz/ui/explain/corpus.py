"""Scanning the chosen data with progress, and listing passages from it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import pandas as pd
import streamlit as st

from seqviz.analysis.passages import TOKENS, Passages
from seqviz.charts.explain import figure
from seqviz.data.corpus import Progress
from seqviz.runs.workspace import Workspace
from seqviz.tracing.trace import Place
from seqviz.ui import view
from seqviz.ui.explain import sources, tokens
from seqviz.ui.explain.cache import SCANNING, cached
from seqviz.ui.explain.scene import Scene, counted
from seqviz.ui.text import plain, progress_bar

T = TypeVar("T")
FEW = 1_000  # steps


@dataclass(frozen=True)
class Scan:
    scene: Scene
    source: Hashable  # tells this model and data from any other
    passages: Passages
    owner: Workspace | None  # None for a public corpus
    has_more: bool  # that can be read

    @property
    def key(self) -> Hashable:
        return self.source, self.passages.tokens

    def run(self, question: Callable[..., T], *args: Any, own: Hashable = None, **options: Any) -> T:
        """`question(model, *args, passages, **options)`, with a progress bar.

        Where `args` come from what the person typed, `own` stands for them, and the result is theirs alone.
        """
        with progress_bar() as progress:
            compute = partial(question, self.scene.subject, *args, self.passages, progress=progress, **options)
            key = (self.key, question, own or args, *options.items())
            return cached(self.scene.workspace if own else self.owner, key, compute, _turn(progress))

    def credit(self) -> None:
        """Say what was read."""
        passages = self.passages
        read = f"Read {counted(passages.tokens, 'step')} in {counted(len(passages), 'passage')} of {passages.name}."
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(plain(f"{read} That is little to go on." if passages.tokens < FEW else read), width="content")
            if self.has_more:
                st.button(
                    "Read ten times as much", type="tertiary", on_click=view.set_value, args=["more", passages.name]
                )

    def listing(
        self, name: str, rows: pd.DataFrame, shown: Sequence[str], place: Place | None = None, **cursor: int
    ) -> None:
        """The markup `shown` for each of `rows`, with a button that opens its passage in the explorer."""
        with st.container(key=f"passages-{name}", gap=None):
            for index, (passage, step, markup) in enumerate(zip(rows["passage"], rows["step"], shown, strict=True)):
                with st.container(horizontal=True, vertical_alignment="center", gap="small"):
                    if st.button("Open", key=f"open-{name}-{index}", type="tertiary", icon=":material/open_in_new:"):
                        text, at = self.passages.text(passage), self.passages.locate(passage, int(step))
                        self.scene.open_passage(text, place, step=at, **cursor)
                    st.html(markup, width="stretch")

    def contexts(self, name: str, rows: pd.DataFrame, place: Place, signed: bool, limit: float, **cursor: int) -> None:
        """Rows from `contexts` or `similar`, tinted by their values."""
        shown = [
            tokens.markup(
                [pieces[0].lstrip(" ") or " ", *pieces[1:]],
                tokens.tints(values, signed=signed, limit=limit),
                [focus],
                kind=f"passage {self.scene.kind}",
                titles=[figure(value) for value in values],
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


def load(scene: Scene, choice: sources.Choice) -> Scan | None:
    """The chosen data, encoded. None while the person has yet to give theirs."""
    if (data := sources.data_for(scene, choice)) is None:
        return None
    may_grow = not scene.workspace.shared and choice != sources.EXAMPLES
    size = 10 * TOKENS if may_grow and view.value("more", "") == data.name else TOKENS
    source, owner = (scene.model, scene.subject.stamp, data.key), None if data.public else scene.workspace
    with st.spinner("Reading the data…"):
        passages = cached(owner, (source, size), lambda: Passages.of(scene.subject, data.read(), size, data.name))
    return Scan(scene, source, passages, owner, has_more=may_grow and size == TOKENS <= passages.tokens)
