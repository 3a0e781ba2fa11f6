"""Widgets made from a declaration of settings, and widgets that show a value kept elsewhere."""

from collections.abc import Callable, Iterable
from typing import Any

import streamlit as st

from seqviz.fields import Control
from seqviz.nets.cells import CELLS
from seqviz.ui import selection
from seqviz.ui.text import plain


def bound(key: str, value: Any, changed: Callable[[Any], None], argument: str = "value") -> dict[str, Any]:
    """Arguments for a widget that shows `value`, whoever set it, and calls `changed` with what the person enters.

    `argument` is the widget's name for its default. The value goes there, because one that is set through the session
    state is sent only once, and is lost if a click interrupts that run.
    """
    return {argument: value, **_keyed(key, value, changed)}


def bound_choice(key: str, value: Any, changed: Callable[[Any], None], options: Iterable[Any]) -> dict[str, Any]:
    """`bound`, for a select box or radio buttons. A value that is not among the options shows as no choice."""
    listed = list(options)
    index, shown = (listed.index(value), value) if value in listed else (None, None)
    return {"options": listed, "index": index, **_keyed(key, shown, changed)}


def _keyed(key: str, value: Any, changed: Callable[[Any], None]) -> dict[str, Any]:
    """A new widget whenever the app changes the value: a request already on its way still carries the old one's."""
    state = st.session_state
    page, count = state.get(f"{key}-shown", (None, 0))
    if page != state["page"] or state.get(f"{key}-{count}", ...) != value:
        count = (count + 1) % 4  # Streamlit never lets go of a widget's callback, so the keys come round again
        state[f"{key}-shown"] = state["page"], count
        state.pop(f"{key}-{count}", None)

    def entered() -> None:
        if state[f"{key}-shown"][1] == count:
            changed(state[f"{key}-{count}"])

    return {"key": f"{key}-{count}", "on_change": entered}


def cell_title(name: str) -> str:
    return CELLS[name].title if name in CELLS else name


def widget(control: Control, value: Any, key: str, **extra: Any) -> Any:
    """The right widget for one setting, starting at `value`."""
    common = {"label": control.title, "help": control.help, "key": key, "persist_state": "session", **extra}
    if control.kind == "boolean":
        return st.toggle(value=value, **common)
    if control.choices:
        return st.selectbox(
            options=control.choices, index=control.choices.index(value), format_func=cell_title, **common
        )
    if control.kind == "sizes":
        return st.text_input(value=", ".join(map(str, value if isinstance(value, tuple | list) else [value])), **common)
    number: Any = int if control.kind == "integer" else float
    low, high = (None if edge is None else number(edge) for edge in (control.low, control.high))
    step = 1 if number is int else 0.001 if 0 < value < 0.05 else 0.05
    shown = "%d" if number is int else "%g"
    return st.number_input(min_value=low, max_value=high, value=number(value), step=step, format=shown, **common)


def sections(*names: str) -> str:
    """A page's tabs, of which only the chosen one is computed. The address keeps the choice."""
    key, slugs = f"section-{names[0]}", {name.lower().replace(" ", "-"): name for name in names}
    if (linked := selection.from_link("section")) in slugs:
        open_section(names[0], slugs[linked])
    elif linked is not None:
        selection.notice("The link names a section that is not here, so another is shown.")
    chosen: str = st.session_state.get(key, names[0])
    keep = bound(f"{key}-tabs", chosen, lambda name: open_section(names[0], name), "default")
    st.segmented_control("Section", names, required=True, label_visibility="collapsed", **keep)
    selection.to_link(
        section=next(slug for slug, name in slugs.items() if name == chosen) if chosen != names[0] else None
    )
    return chosen


def open_section(first: str, name: str) -> None:
    """Turn the page whose first section is `first` to the section `name`."""
    st.session_state[f"section-{first}"] = name


def confirmed(label: str, question: str) -> bool:
    """A button that asks once more, for what cannot be undone."""
    return st.menu_button(label, [question], format_func=plain, icon=":material/delete:") is not None
