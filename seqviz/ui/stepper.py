"""The player as a Streamlit component, and the control that saves what it shows."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from seqviz.errors import InputError
from seqviz.formats.traces import WRITERS
from seqviz.player import assets, documents, pictures
from seqviz.player.cursor import Cursor
from seqviz.player.payload import count_values, packed
from seqviz.runs.workspace import safe_name
from seqviz.tracing.trace import Trace
from seqviz.ui import view
from seqviz.ui.text import friendly

REFRESH = 0.5  # seconds between redraws while a model is learning
LARGE = 500_000  # values; of more, the steps around the cursor are sent and drawn first
REACH = 300  # steps to either side, which is more than a chart shows
_MOUNT = """
export default ({ parentElement, data, setStateValue }) =>
  showPlayer(parentElement, data, (input) => setStateValue("whole", { input, when: Date.now() }));
"""
_STEADY = """<style>
[data-stale="true"] { opacity: 1 !important; }
[data-testid="stStatusWidget"] { display: none; }
</style>"""  # Streamlit would grey the page and offer its own Stop at every refresh
_ALL_HEATMAPS = "all heatmaps"


def show(traces: Sequence[Trace], key: str = "player", **cursor: int | str | None) -> None:
    """Draw one trace, or several side by side. `cursor` may give the step, unit, layer, direction and order."""
    _draw(traces, key, cursor=cursor)


def live(traces: Callable[[], Sequence[Trace]], *, learning: bool) -> None:
    """The page's main player, whose cursor is the view's. It is redrawn while a model is `learning`."""
    drawn: list[Trace] = []  # the newest, which the Save control reads from outside the fragment

    @st.fragment(run_every=REFRESH if learning else None)
    def player() -> None:
        with friendly():
            drawn[:] = traces()
            _check_cursor(drawn)
            options = {"reports": True, "box": ".st-key-ask", "learn": "learn"} | _first_part(drawn)
            _draw(drawn, "player", cursor=view.current().cursor, stamp=view.cursor_stamp(), **options)

    player()
    if drawn:
        _save_control(drawn)
    if learning:
        st.html(_STEADY)


def _draw(traces: Sequence[Trace], key: str, **options: Any) -> None:
    data = packed(traces, **options)
    # Vega travels apart, as a message that never changes, so the browser is sent it once.
    with st.container(key=f"unseen-vega-{key}"):
        st.components.v2.component("vega", js=assets.vega() + "export default () => {};")(key=f"vega-{key}")
    player = st.components.v2.component("player", js=assets.script() + _MOUNT, css=assets.style())
    player(data=data, key=key, on_whole_change=lambda: None)


def _first_part(traces: Sequence[Trace]) -> dict[str, Any]:
    """The options that send a long new input in part. Once that is drawn, the browser asks for the whole."""
    trace, steps = traces[0], len(traces[0].tokens)
    if len(traces) > 1 or count_values(traces) <= LARGE or steps < 3 * REACH or trace.passes[0].steps < steps:
        return {}
    name = zlib.crc32(repr((trace.name, trace.tokens)).encode())
    if (st.session_state.get("player", {}).get("whole") or {}).get("input") == name:
        return {}
    around = Cursor(view.current().step).place(steps)
    return {"steps": range(max(0, around - REACH), min(steps, around + REACH + 1)), "around": around, "input": name}


def _check_cursor(traces: Sequence[Trace]) -> None:
    """Tell of a link whose cursor is not in this view. The player itself falls back to what is."""
    if not st.session_state.get("cursor-checked") and len(traces) == 1:
        try:
            Cursor(**view.current().cursor).checked(traces)
        except InputError:
            view.notice("The link's step, unit or layer is not in this view, so it was left out.")
    st.session_state["cursor-checked"] = True


@st.fragment
def _save_control(drawn: list[Trace]) -> None:
    with st.container(horizontal=True, horizontal_alignment="right", key="downloads"):
        menu = st.popover("Save", icon=":material/download:", type="tertiary", key="save", on_change="rerun")
    if not menu.open:
        return
    traces, cursor = list(drawn), Cursor(**view.current().cursor)
    name = safe_name(traces[0].name if len(traces) == 1 else "side-by-side")
    tables = {f"every value ({suffix})": suffix for suffix in WRITERS if len(traces) == 1}
    with menu, st.container(width=400, gap="small"), friendly():
        choices = [*pictures.panel_names(traces), _ALL_HEATMAPS, *tables]
        chosen = st.selectbox("A picture, or every value" if tables else "A picture", choices, key="save-what")
        if chosen in tables:
            _downloads(name, {tables[chosen]: documents.render(traces, tables[chosen], None, cursor)})
        else:
            svg = pictures.svg(traces, (), None if chosen == _ALL_HEATMAPS else chosen, cursor)
            st.image(svg, width="stretch")
            files = {suffix: documents.converted(svg, suffix) for suffix in documents.PICTURES}
            _downloads(f"{name}-{safe_name(chosen)}", files)
        st.caption("Or this whole view, to use offline")
        _downloads(name, {".html": documents.render(traces, ".html", None, cursor)})


def _downloads(name: str, files: dict[str, bytes]) -> None:
    """A file that is made at the click would be swept away as the page refreshes under a learning model."""
    with st.container(horizontal=True):
        for suffix, content in files.items():
            st.download_button(suffix, content, name + suffix, icon=":material/download:", on_click="ignore")
