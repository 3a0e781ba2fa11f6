"""What surrounds every page: navigation, the workspace, and errors shown as messages."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import streamlit as st

from seqviz.nets.kernels import never_wait
from seqviz.runs.lifetime import preload
from seqviz.runs.workspace import Workspace
from seqviz.ui import caches, view, visitor
from seqviz.ui.text import friendly
from seqviz.ui.view import page_path

PAGES = ("explore", "compare", "explain", "train", "models", "learn")
LIVE_PAGES = ("explore", "explain")
_IS_INSIDE = ContextVar("is_inside", default=False)
_HERE = Path(__file__).parent


def main() -> None:
    never_wait.set()
    _draw(PAGES)
    # Last, so that the page is drawn before these compete for the processor.
    caches.pool().warm()
    preload("altair")
    # Streamlit stops a run that a click has replaced only at such a call. If it ended by itself, it would remove the
    # newer run's fragments, and the page would stop following a model as it learns.
    st.session_state.get("tab")


def live_main() -> None:
    """The app of `seqviz.explore`. It trains nothing, and changes nothing in the process that it shares."""
    if visitor.is_shared():
        st.error("A live module is shown only on the machine that it runs on.")
        return
    st.session_state["live"] = True
    _draw(LIVE_PAGES)


def _draw(pages: Sequence[str]) -> None:
    st.set_page_config("seqviz", str(_HERE / "icon.svg"), layout="wide", initial_sidebar_state=250)
    page = _navigation(pages)
    st.logo(str(_HERE / "logo.svg"), icon_image=str(_HERE / "icon.svg"))
    st.html(_HERE / "app.css")
    with friendly(), _inside():
        visitor.greet()
        view.arrive(page.title.lower())
        page.run()
    view.write_address()


def enter() -> Workspace:
    """The first line of every page."""
    if not _IS_INSIDE.get():  # on a cold server, and in a test, Streamlit runs a linked page without app.py
        main()
        st.stop()
    return visitor.workspace()


@contextmanager
def _inside() -> Iterator[None]:
    token = _IS_INSIDE.set(True)
    try:
        yield
    finally:
        _IS_INSIDE.reset(token)


def _navigation(pages: Sequence[str]) -> "st.navigation.page.StreamlitPage":  # type: ignore[name-defined]
    home = st.Page(page_path(pages[0]), title=pages[0].title(), url_path="home", default=True)
    others = [st.Page(page_path(name), title=name.title(), url_path=name) for name in pages[1:]]
    # The first page answers only at "/", so a link that names it is sent there.
    alias = st.Page(
        lambda: st.switch_page(home, query_params=st.query_params.to_dict()),
        title="Explore",
        url_path=pages[0],
        visibility="hidden",
    )
    return st.navigation([home, *others, alias], position="top")
