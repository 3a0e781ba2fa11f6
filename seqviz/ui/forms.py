"""Widgets made from a declaration of settings, and widgets that show a value kept elsewhere."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from seqviz.errors import InputError
from seqviz.fields import Control
from seqviz.nets.cells import CELLS
from seqviz.nets.names import TRAINABLE
from seqviz.runs.workspace import MAX_NAME
from seqviz.training.race import CLASSIC
from seqviz.training.setup import BORROWED
from seqviz.ui import view
from seqviz.ui.text import plain

CELL_CHOICES = (*CLASSIC, *(cell for cell in TRAINABLE if cell not in CLASSIC))


def bound(key: str, value: Any, changed: Callable[[Any], None], argument: str = "value") -> dict[str, Any]:
    """Arguments for a widget that shows `value`, whoever set it, and calls `changed` with what the person enters.

    `argument` is the widget's name for its default. The value goes there, because one that is set through the session
    state is sent only once, and is lost if a click interrupts that run.
    """
    return {argument: value, **_keyed(key, value, changed)}


def bound_choice(
    key: str, value: Any, changed: Callable[[Any], None], options: Iterable[Any], label: str | None = None
) -> dict[str, Any]:
    """`bound`, for a select box or radio buttons. A value that is not among the options shows as no choice."""
    listed = list(options)
    index, shown = (listed.index(value), value) if value in listed else (None, None)
    return {"options": listed, "index": index, **_keyed(key, shown, changed, label)}


def named_choice(key: str, value: Any, changed: Callable[[Any], None], names: Mapping[Any, str]) -> dict[str, Any]:
    """`bound_choice` among ids, shown by name. A browser knows an option by its name, so a new name makes a new box."""
    return {**bound_choice(key, value, changed, names, label=names.get(value)), "format_func": names.__getitem__}


def named_choices(
    key: str, values: Sequence[Any], changed: Callable[[list[Any]], None], names: Mapping[Any, str]
) -> dict[str, Any]:
    """`named_choice`, for a multiselect."""
    ids = {name: each for each, name in names.items()}
    keep = bound(key, [names[each] for each in values], lambda picked: changed([ids[n] for n in picked]), "default")
    return {"options": list(ids), **keep}


def linked(name: str, default: Any, argument: str = "value", **allowed: Any) -> dict[str, Any]:
    """`bound`, for one of the page's own values in the view. `allowed` is as for `view.value`."""
    return bound(f"value-{name}", view.value(name, default, **allowed), partial(view.set_value, name), argument)


def linked_choice(name: str, options: Iterable[Any], default: Any = None) -> dict[str, Any]:
    """`linked`, for a select box or radio buttons. With no `default` it starts on the first option."""
    listed = list(options)
    chosen = view.value(name, default if default in listed else listed[0], among=listed)
    return bound_choice(f"value-{name}", chosen, partial(view.set_value, name), listed)


def _keyed(key: str, value: Any, changed: Callable[[Any], None], label: str | None = None) -> dict[str, Any]:
    """A new widget whenever the app changes the value: a request already on its way still carries the old one's."""
    state, page = st.session_state, view.current().page
    shown_page, shown_value, shown_label, count = state.get(f"{key}-shown", (None, None, None, 0))
    is_renamed = value == shown_value and label != shown_label
    if page != shown_page or is_renamed or state.get(f"{key}-{count}", ...) != value:
        count = (count + 1) % 4  # Streamlit never lets go of a widget's callback, so the keys come round again
        state.pop(f"{key}-{count}", None)
    state[f"{key}-shown"] = page, value, label, count

    def entered() -> None:
        if state[f"{key}-shown"][-1] == count:
            changed(state[f"{key}-{count}"])

    return {"key": f"{key}-{count}", "on_change": entered}


def cell_title(name: str) -> str:
    return CELLS[name].title if name in CELLS else name


def widget(control: Control, value: Any, key: str, changed: Callable[[Any], None] | None = None, **extra: Any) -> Any:
    """The right widget for one setting, starting at `value`, or with `changed` bound to it.

    A bound number has no limits here. A box would drop what is outside them without a word; the declaration says why.
    """
    common = {"label": control.title, "help": control.help, **extra}
    kept = {"key": key, "persist_state": "session"}
    if control.choices:
        choices = [*CELL_CHOICES] if control.name == "cell" else control.choices
        start = {"options": choices, "index": choices.index(value), **kept}
        return st.selectbox(
            format_func=cell_title, **common, **bound_choice(key, value, changed, choices) if changed else start
        )
    if control.kind == "sizes":
        value = ", ".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    number: Any = {"integer": int, "number": float}.get(control.kind)
    value = number(value) if number else value
    common |= bound(key, value, changed) if changed else {"value": value, **kept}
    if not number:
        return st.toggle(**common) if control.kind == "boolean" else st.text_input(**common)
    low, high = (None if edge is None or changed else number(edge) for edge in (control.low, control.high))
    step = 1 if number is int else 0.001 if 0 < value < 0.05 else 0.05
    return st.number_input(min_value=low, max_value=high, step=step, format="%d" if number is int else "%g", **common)


def idle_settings(values: Mapping[str, Any]) -> set[str]:
    """The settings that mean nothing with the chosen cell, or that borrowed word vectors decide."""
    cell = CELLS[values["cell"]]
    is_simple_rnn = cell.has_u and len(cell.blocks) == 1
    matters = {
        "activation": len(cell.activations) > 1,
        "gate_bias": not is_simple_rnn,
        "holding": is_simple_rnn,
        "recurrent_dropout": cell.has_u,
    } | dict.fromkeys(BORROWED, not values.get("vectors"))
    return {name for name, does in matters.items() if not does}


def can_show(control: Control, value: Any) -> bool:
    """Whether the setting's widget can hold `value`, which may come from a link."""
    if control.choices:
        return value in control.choices
    if control.kind in ("integer", "number"):
        return type(value) in (int, float) and abs(value) < 2**53
    return isinstance(value, {"boolean": bool, "sizes": str | int | list}.get(control.kind, str))


def upload(label: str, key: str, **arguments: Any) -> UploadedFile | None:
    """A file uploader whose file is still there after a visit to another section or page."""
    state, kept_key = st.session_state, f"{key}-kept"
    st.file_uploader(label, key=key, on_change=lambda: state.update({kept_key: state[key]}), **arguments)
    file: UploadedFile | None = state.get(key) or state.get(kept_key)
    if file and not state.get(key):  # Streamlit has emptied the box
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(f"Using **{plain(file.name)}**", width="content")
            st.button("Remove", key=f"{key}-remove", type="tertiary", on_click=lambda: state.pop(kept_key, None))
    return file


def sections(*titles: str) -> str:
    """A page's tabs, of which only the chosen one is computed."""
    by_slug = {_slug(title): title for title in titles}
    chosen = by_slug[view.section(list(by_slug))]
    keep = bound("sections", chosen, lambda title: view.change(section=_slug(title)), "default")
    st.segmented_control("Section", titles, required=True, label_visibility="collapsed", **keep)
    return chosen


def _slug(title: str) -> str:
    return title.lower().replace(" ", "-")


def rename(name: str, on_rename: Callable[[str], None], key: str) -> None:
    """A button that opens a box for a new name. `key` holds the id of what is renamed."""

    def entered(new_name: str) -> None:
        try:
            on_rename(new_name)
        except InputError as error:
            st.toast(plain(error), icon=":material/error:", duration="long")

    with st.popover("Rename", icon=":material/edit:"):
        st.text_input("New name", max_chars=MAX_NAME, **bound(f"rename-{key}", name, entered))


def confirmed(label: str, question: str, key: str | None = None) -> bool:
    """A button that asks once more, for what cannot be undone. `question` names it, and `key` holds its id."""
    return st.menu_button(label, [question], format_func=plain, icon=":material/delete:", key=key) is not None
