"""Results kept between reruns: a few for each person, and a few about public data for everyone."""

import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import streamlit as st
from cachetools import LRUCache

from seqviz.runs.workspace import Workspace

T = TypeVar("T")
EACH, COMMON = 12, 64
SCANNING = threading.Lock()
"""One scan at a time: that bounds a server's memory, and a class that asks the same question has it answered once."""
_CHANGING = threading.Lock()


@st.cache_resource(show_spinner=False)
def _common() -> LRUCache[Hashable, Any]:
    return LRUCache(COMMON)


def cached(
    owner: Workspace | None, key: Hashable, compute: Callable[[], T], turn: AbstractContextManager[Any] | None = None
) -> T:
    """`compute()`, run inside `turn`, or what it gave lately. With no `owner` the result is everyone's."""
    results = st.session_state.setdefault("explain-results", LRUCache(EACH)) if owner else _common()
    key = (owner and owner.home, key)
    with nullcontext() if key in results or turn is None else turn:
        with _CHANGING:
            result: T | None = results.get(key)
        if result is None:
            result = compute()
            with _CHANGING:
                results[key] = result
    return result
