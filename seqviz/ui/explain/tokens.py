"""Tinted text: the input as a strip to choose a step from, and passages that open in the explorer."""

import html
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
import streamlit as st
from numpy.typing import ArrayLike

from seqviz.charts import palette

STYLE = Path(__file__).with_name("explain.css")
_SCRIPT = Path(__file__).with_name("strip.js").read_text("utf-8")
_FRAME = '<div class="strip" tabindex="0" role="group" aria-label="Tokens. The arrow keys choose one."></div>'
OPACITY = 0.6  # of the strongest tint, under which text still reads


def tints(values: ArrayLike, *, signed: bool, limit: float | None = None) -> list[str]:
    """A colour for each value, at full strength at `limit`: by default, the largest."""
    values = np.nan_to_num(np.asarray(values, float))
    shares = (values / (limit or np.abs(values).max(initial=0) or 1)).clip(-1, 1)
    return [palette.signed_colour(x, OPACITY) if signed else palette.faded(palette.GATE, x * OPACITY) for x in shares]


def markup(
    pieces: Sequence[str],
    colours: Sequence[str] = (),
    focus: Collection[int] = (),
    *,
    kind: str = "",
    titles: Sequence[str] = (),
    active: range | None = None,
    unknown: Collection[int] = (),
    note: str = "",
) -> str:
    """`pieces` as HTML, each escaped, on its colour, with its title as a tooltip. `note` is a line above them."""
    spans, focus, unknown = [], set(focus), set(unknown)
    for index, piece in enumerate(pieces):
        marks = {
            "focus": index in focus,
            "idle": active is not None and index not in active,
            "unknown": index in unknown,
        }
        classes = " ".join(name for name, holds in marks.items() if holds)
        style = f' style="background:{colours[index]}"' if index < len(colours) else ""
        title = f' title="{html.escape(titles[index])}"' if index < len(titles) else ""
        text = html.escape(piece).replace("\r", "").replace("\n", "↵")
        spans.append(f'<span class="{classes}"{style}{title}>{text}</span>')
    above = f"<small>{html.escape(note)}</small><br>" if note else ""
    return f'<div class="tokens {kind}">{above}{"".join(spans)}</div>'


def strip(shown: str, step: int, steps: range, picked: Callable[[int], None]) -> None:
    """Draw `markup`, and call `picked` with the one of `steps` that the person chooses."""

    def changed() -> None:
        if isinstance(choice := st.session_state["explain-strip"]["picked"], int):
            picked(choice)

    component = st.components.v2.component("strip", html=_FRAME, js=_SCRIPT, isolate_styles=False)
    data = {"html": shown, "step": step, "first": steps[0], "last": steps[-1]}
    component(data=data, key="explain-strip", on_picked_change=changed)
