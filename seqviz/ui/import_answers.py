"""The boxes in which a person answers an import's questions, or corrects what was read."""

from typing import Any

import streamlit as st

from seqviz.fields import Control, controls
from seqviz.formats.foreign.corrections import Corrections
from seqviz.formats.foreign.ledger import Choice, Ledger, shown
from seqviz.ui import forms
from seqviz.ui.text import plain

_SOURCES = {"Corrected": "Your answer.", "Found": "Found from your examples.", "Default": "The default."}
_STAKES = {
    "gates": ":red-badge[Needed for the gates]",
    "prediction": ":orange-badge[Needed for a prediction]",
    "text": ":gray-badge[Asked if a text depends on it]",
}


def draw(ledger: Ledger, corrections: dict[str, Any], key: str, *, failed: bool) -> None:
    """A box for each question, with its words beside it; what the file settles is folded away."""
    known = {control.name: control for control in controls(Corrections) if control.name != "defaults"}
    choices = dict(ledger.choices)
    for name in known.keys() & corrections.keys() - choices.keys():  # it may be what stopped the import
        choices[name] = Choice(corrections[name], "Corrected", None, (), ())
    reasons = {name: _reason(choice) for name, choice in choices.items() if choice.source != "file"}
    if ledger.wants_vocabulary:
        reasons.setdefault("alphabet", "For a model that reads characters, type them here; or drop a vocabulary.")
    if failed and "first_id" in choices:
        reasons.setdefault("first_id", "Set this if the vocabulary is the right one.")

    for name in filter(reasons.__contains__, known):
        box, why = st.columns(2, vertical_alignment="center")
        with box:
            _widget(known[name], choices[name], corrections, key)
        (why.markdown if choices[name].source == "Open" else why.caption)(reasons[name])
    with st.container(horizontal=True):
        if any(choice.source == "Open" and choice.value is not None for choice in choices.values()):
            st.button("Take the defaults", on_click=lambda: corrections.update(defaults=True))
        if corrections:
            st.button("Undo my answers", icon=":material/undo:", type="tertiary", on_click=corrections.clear)
    if settled := [name for name in known if name in choices and name not in reasons]:
        with st.expander("Other choices"):
            columns = st.columns(2)
            for index, name in enumerate(settled):
                with columns[index % 2]:
                    _widget(known[name], choices[name], corrections, key)


def _reason(choice: Choice) -> str:
    if choice.source == "Open" and choice.stake:
        return f"{_STAKES[choice.stake]} :small[{plain(choice.question)}]"
    return _SOURCES[choice.source]


def _widget(control: Control, choice: Choice, corrections: dict[str, Any], key: str) -> None:
    def changed(entered: Any) -> None:
        corrections[control.name] = entered
        if entered in (None, ""):
            del corrections[control.name]

    value = None if choice.source == "Open" else choice.value
    common: dict[str, Any] = {"label": control.title, "help": plain(control.help)}
    if choice.source == "Open" and choice.default is not None:
        common["placeholder"] = f"Choose (usually {shown(choice.default)})"
    key = f"correction-{key}-{control.name}"
    if options := (True, False) if control.kind == "boolean" else control.choices:
        st.selectbox(format_func=shown, **common, **forms.bound_choice(key, value, changed, options))
    elif control.kind in ("integer", "number"):
        limits: dict[str, Any] = {"min_value": int(control.low or 0), "max_value": control.high and int(control.high)}
        st.number_input(
            **limits if control.kind == "integer" else {"format": "%g"}, **common, **forms.bound(key, value, changed)
        )
    elif len(choice.usual) + len(choice.rare) > 1:
        typed = None if value is None else _typed(value)
        offered = dict.fromkeys([*map(_typed, (*choice.usual, *choice.rare)), *filter(None, [typed])])
        st.selectbox(accept_new_options=True, **common, **forms.bound_choice(key, typed, changed, offered))
    else:
        st.text_input(**common, **forms.bound(key, _typed(value), changed))


def _typed(value: Any) -> str:
    return ", ".join(value) if isinstance(value, tuple | list) else "" if value is None else str(value)
