"""This tab's view. Pages and widgets read and change it here, and the address follows.

The address is taken up when the person comes by it: on a link, a reload, Back or Forward. It is written at the
end of a run, and `history.js` sees that one gesture makes one history entry.
"""

import hashlib
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import cachetools
import pydantic
import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from seqviz import paths
from seqviz.errors import InputError
from seqviz.ui import visitor
from seqviz.ui.address import CURSOR, View, as_text
from seqviz.ui.text import plain

T = TypeVar("T")
Query = dict[str, str]
MAX_VALUE = 2_000  # characters of one value that a link carries
IN_FLIGHT = 3.0  # seconds for which a request may still carry the address before
_HELD = "-held"  # ends the key of a value that is too long for a link; the address has its hash
_LONG_VALUES: cachetools.LRUCache[tuple[Path, str], str] = cachetools.LRUCache(50_000_000, getsizeof=len)
_LONG_VALUES_LOCK = threading.Lock()
_HISTORY = Path(__file__).with_name("history.js").read_text(encoding="utf-8")


@dataclass
class _Tab:
    view: View = field(default_factory=View)
    query: Query | None = None  # the address, as it was last read or written
    replaced: list[tuple[Query, float]] = field(default_factory=list)  # addresses that were just written over, and when
    pages: dict[str, View] = field(default_factory=dict)  # how each was left
    cursor_stamp: int = 0
    reported: Any = None  # the browser's last word on its cursor
    drawn: View | None = None  # at the end of the last run


def page_path(name: str) -> str:
    """For `st.page_link` and `st.switch_page`."""
    return str(paths.APP / "pages" / f"{name}.py")


def current() -> View:
    return _tab().view


def cursor_stamp() -> int:
    """Changes when the cursor is set by something other than the player, which then has to take it up."""
    return _tab().cursor_stamp


def change(**changes: Any) -> None:
    """An edit belongs to one model and input, and a step to one input, so they go when those change."""
    tab = _tab()
    before = tab.view
    changed = {name for name, value in changes.items() if value != getattr(before, name)}
    if changed & {"model", "run", "text", "options"} and before.model:
        changes.setdefault("edit", None)
    if "text" in changed:
        changes.setdefault("step", None)
    tab.view = before.replace(**changes)
    tab.cursor_stamp += tab.view.cursor != before.cursor


def go(page: str, **changes: Any) -> NoReturn:
    """Move to another page."""
    tab = _tab()
    _turn(tab, page)
    change(**changes)
    st.switch_page(page_path(page), query_params=_expect(tab))


def section(names: Sequence[str]) -> str:
    """Which of the page's sections is open."""
    if current().section not in (None, *names):
        notice("The link names a section that is not here, so another is shown.")
        change(section=None)
    return current().section or names[0]


def value(
    name: str, default: T, *, among: Collection[Any] | None = None, within: tuple[float, float] | None = None
) -> T:
    """One of the page's own values, of the type of `default`, which stands in for what is missing or not allowed."""
    text = current().values.get(name)
    if text is None:
        return default
    if among is not None:
        return next((choice for choice in among if as_text(choice) == text), default)
    try:
        read: Any = text if isinstance(default, str) else pydantic.TypeAdapter(type(default)).validate_json(text)
    except ValueError:
        return default
    return read if within is None or within[0] <= read <= within[1] else default


def set_value(name: str, new: Any) -> None:
    """None takes the value out."""
    values = {key: text for key, text in current().values.items() if key != name}
    change(values=values if new is None else values | {name: as_text(new)})


def notice(message: str) -> None:
    st.toast(plain(message), icon=":material/link_off:", duration="long")


def arrive(page: str) -> None:
    """Before the page is drawn."""
    if _tab(page).drawn and not st.query_params:
        write_address()  # the menu leaves it empty, and a quick click would leave it so in the history
    # Not in a fragment: a click that left together with its report would then rerun only that fragment, and be lost.
    with st.container(key="unseen-history"):
        st.components.v2.component("history", js=_HISTORY)(key="history", on_cursor_change=lambda: None)


def write_address() -> None:
    """After the page is drawn, if there was a move or the browser missed one. Until then, a link stands as it is."""
    tab = _tab()
    request = st.query_params.to_dict()
    if tab.drawn and (tab.view, request) != (tab.drawn, tab.query) and (query := _expect(tab)) != request:
        st.query_params.from_dict(query)
    tab.drawn = tab.view


def _tab(page: str | None = None) -> _Tab:
    """This tab, up to date with the request. Callbacks run before the script, so whoever asks first does that."""
    if "tab" not in st.session_state:
        st.session_state["tab"] = _Tab()
    tab: _Tab = st.session_state["tab"]
    page, query = page or tab.view.page, st.query_params.to_dict()
    if (reported := st.session_state.get("history", {}).get("cursor")) not in (None, tab.reported):
        tab.reported = reported
        with suppress(InputError):
            cursor = {name: reported.get(name) for name in CURSOR}
            tab.view, tab.drawn = tab.view.replace(**cursor), tab.drawn and tab.drawn.replace(**cursor)
    if _came_by(tab, page, query):
        tab.pages[tab.view.page] = tab.view
        tab.view, tab.query = _read(page, query), query
        tab.cursor_stamp += 1
    elif page != tab.view.page:
        _turn(tab, page)
    return tab


def _came_by(tab: _Tab, page: str, query: Query) -> bool:
    """Whether the person came by this address, and it is not one that the app wrote or the menu left empty."""
    if tab.query is None:
        return True
    if (page, query) == (tab.view.page, tab.query):
        return False
    if (context := get_script_run_ctx()) and context.is_history_navigation:
        return True
    is_late = any(query == old and time.monotonic() < when + IN_FLIGHT for old, when in tab.replaced)
    return bool(query) and query != tab.query and not is_late


def _turn(tab: _Tab, page: str) -> None:
    """Another page opens as it was left, on the same models, input and cursor."""
    tab.pages[tab.view.page] = tab.view
    left = tab.pages.get(page, View())
    tab.view = tab.view.replace(page=page, section=left.section, values=left.values)


def _read(page: str, query: Query) -> View:
    whole = {}
    for key, text in query.items():
        with _LONG_VALUES_LOCK:
            long_value = _LONG_VALUES.get((visitor.workspace().home, text)) if key.endswith(_HELD) else text
        if long_value is None:
            notice(f"The {key.removesuffix(_HELD):.30} was too long to travel in this link, so the usual one is shown.")
        else:
            whole[key.removesuffix(_HELD)] = long_value
    view, unreadable = View.at(page, whole)
    for key in unreadable:
        notice(f"The link's {key} could not be read, so it was left out.")
    return view


def _expect(tab: _Tab) -> Query:
    """The view's address, which is about to be written. Long values stay in the server's memory, for a reload."""
    query, before = {}, tab.query or {}
    for key, text in tab.view.address().items():
        if len(text) <= MAX_VALUE:
            query[key] = text
            continue
        digest = query[key + _HELD] = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
        with _LONG_VALUES_LOCK, suppress(ValueError):  # larger than the whole cache
            _LONG_VALUES[visitor.workspace().home, digest] = text
        if key + _HELD not in before:
            notice(f"The {key} is too long for a link. It stays when you reload, but others will not get it.")
    if query != before:
        tab.replaced = [*tab.replaced[-8:], (before, time.monotonic())]
    tab.query = query
    return query
