"""The player as a Streamlit component."""

import json
from collections.abc import Callable, Sequence
from functools import partial

import streamlit as st

from seqviz.player import assets
from seqviz.player.documents import WRITERS
from seqviz.player.payload import payload
from seqviz.runs.workspace import safe_name
from seqviz.tracing.trace import Trace
from seqviz.ui import selection
from seqviz.ui.text import friendly

REFRESH = 0.5  # seconds between redraws while a model is learning
_MOUNT = """
export default ({ parentElement, data }) => {
  const { options, ...drawn } = JSON.parse(new TextDecoder().decode(data));
  return showPlayer(parentElement, drawn, options);
};
"""


def show(traces: Sequence[Trace], key: str = "player", *, address: bool = False, **cursor: int | None) -> None:
    """Draw one trace, or several side by side. With `address` the cursor is kept in the page's address."""
    data = payload(traces)
    if address:
        units = max(values.shape[1] for found in traces[0].passes for values in found.signals.values())
        selection.check_cursor(len(data["labels"]), units, len(traces[0].layers))
    # Vega travels apart, as a message that never changes, so the browser is sent it once.
    with st.container(key=f"unseen-vega-{key}"):
        st.components.v2.component("vega", js=assets.vega() + "export default () => {};")(key=f"vega-{key}")
    player = st.components.v2.component("player", js=assets.script() + _MOUNT, css=assets.style())
    player(data=json.dumps(data | {"options": {"address": address, "cursor": cursor}}).encode(), key=key)


def live(traces: Callable[[], Sequence[Trace]], *, learning: bool) -> None:
    """The page's main player, redrawn under the cursor while a model is `learning`."""

    @st.fragment(run_every=REFRESH if learning else None)
    def draw() -> None:
        with friendly():
            show(drawn := traces(), address=True)
            if len(drawn) == 1:
                _downloads(drawn[0])

    draw()


def _downloads(trace: Trace) -> None:
    with st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center", key="downloads"):
        st.caption("Save this trace:", width="content")
        for suffix, write in WRITERS.items():
            name = f"{safe_name(trace.name)}{suffix}"
            st.download_button(suffix, partial(write, trace), name, type="tertiary", on_click="ignore")
