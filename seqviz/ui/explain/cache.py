"""Results kept between reruns: a few for each person, and a few about public data for everyone."""

import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import streamlit as st

from seqviz.runs.workspace import Workspace

T = TypeVar("T")
EACH, COMMON = 12, 64
SCANNING = threading.Lock()
"""One scan at a time: that bounds a server's memory, and a class that asks the same question has it answered once."""
_CHANGING = threading.Lock()


@st.cache_resource(show_spinner=False)
def _common() -> dict[Hashable, Any]:
    return {}


def cached(
    owner: Workspace | None, key: Hashable, compute: Callable[[], T], turn: AbstractContextManager[Any] | None = None
) -> T:
    """`compute()`, run inside `turn`, or what it gave lately. With no `owner` the result is everyone's."""
    kept: dict[Hashable, T] = st.session_state.setdefault("explain-kept", {}) if owner else _common()
    key = (owner and owner.home, key)
    with nullcontext() if key in kept or turn is None else turn:
        found = known if (known := kept.get(key)) is not None else compute()
        with _CHANGING:
            kept.pop(key, None)
            kept[key] = found
            for oldest in list(kept)[: -(EACH if owner else COMMON)]:
                del kept[oldest]
    return found
