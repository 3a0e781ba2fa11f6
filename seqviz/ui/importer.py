"""Bringing a model in from a file, and taking one out."""

from functools import partial
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from seqviz.api.loading import load_bytes
from seqviz.fields import Control, controls
from seqviz.formats.export import EXPORTERS
from seqviz.formats.foreign import vocabulary
from seqviz.formats.foreign.corrections import Corrections, Fact, Ledger
from seqviz.formats.foreign.limits import MAX_BYTES, MAX_TEXT_BYTES, check_size
from seqviz.model import Model
from seqviz.runs.workspace import Workspace, safe_name
from seqviz.ui import cards, forms, selection
from seqviz.ui.text import friendly, plain

_EXPORTS = {
    ".onnx": ("ONNX", "One graph for ONNX Runtime and the like, with the vocabulary inside."),
    ".zip": ("PyTorch", "A plain state dict, and a short script that runs it without seqviz."),
}


def export_buttons(model: Model) -> None:
    for suffix, (label, about) in _EXPORTS.items():
        write = partial(EXPORTERS[suffix], model.network, model.task)
        st.download_button(label, write, model.name + suffix, help=about, icon=":material/download:")


def import_panel(workspace: Workspace) -> None:
    megabytes = workspace.limits.upload_megabytes if workspace.limits else MAX_BYTES // 10**6
    left, right = st.columns([3, 2], gap="medium")
    file = left.file_uploader("Model: PyTorch, safetensors, Keras or ONNX", max_upload_size=megabytes)
    tokens = right.file_uploader(
        "Vocabulary, if it reads text",
        max_upload_size=min(megabytes, MAX_TEXT_BYTES // 10**6),
        help="One token on each line, JSON, a Keras tokenizer's JSON, or tokenizer.json.",
    )
    if file is None:
        st.caption("Neither the model's class nor its framework is needed, and nothing in the file is run.")
        return
    # Another file starts afresh: its corrections, and the widgets that show them, have other keys.
    corrections: dict[str, Any] = st.session_state.setdefault(f"corrections-{file.file_id}", {})
    ledger, model = Ledger(Corrections()), None
    with friendly():
        ledger = Ledger(Corrections(**corrections))
        model = _read(file, tokens, ledger, workspace)
    left, right = st.columns([3, 2], gap="medium")
    with left:
        _assumptions(ledger, corrections, file.file_id, failed=model is None)
    if model:
        with right:
            _add(workspace, model, file.file_id)
            _facts("Read from the file", ledger.facts, "Read")
            cards.layers(model.network.architecture)


def _read(file: UploadedFile, tokens: UploadedFile | None, ledger: Ledger, workspace: Workspace) -> Model:
    words = vocabulary.from_file(tokens.getvalue(), tokens.name) if tokens else None
    with st.spinner("Reading the file…"):
        model = load_bytes(file.getvalue(), file.name, ledger, words)
    if workspace.limits:  # half precision doubles on the way in; more than that was packed to get past the limit
        check_size(4 * model.network.size, "Unpacked, this model", 2 * workspace.limits.upload_megabytes * 10**6)
    return model


def _facts(title: str, facts: list[Fact], kind: str) -> None:
    if lines := [f"\n- {plain(fact.sentence)}" for fact in facts if fact.kind == kind and not fact.correction]:
        st.markdown(f"**{title}**\n{''.join(lines)}")


def _assumptions(ledger: Ledger, corrections: dict[str, Any], key: str, *, failed: bool) -> None:
    """A box for each doubt, with its reason beside it; the other choices are folded away."""
    known = {control.name: control for control in controls(Corrections)}
    values = ledger.choices | corrections
    reasons = {fact.correction: fact.reason for fact in ledger.facts if fact.correction and not failed}
    reasons |= dict.fromkeys(corrections, "Corrected by you.")
    if not failed:
        for fact in ledger.facts:
            if fact.kind == "Left out":
                st.warning(plain(f"Left out: {fact.text}"), icon=":material/visibility_off:")
    if "alphabet" in values and ledger.wants_vocabulary:
        reasons.setdefault("alphabet", "For a model that reads characters, type them here; or drop a vocabulary.")
    if failed and "first_id" in values:
        reasons.setdefault("first_id", "Set this if the vocabulary is the right one.")
    if reasons:
        st.markdown("**Assumed: correct what is wrong**")
    for name in filter(reasons.__contains__, known):
        box, why = st.columns(2, vertical_alignment="bottom")
        with box:
            _widget(known[name], values[name], corrections, key)
        why.caption(plain(reasons[name]))
    if not failed:
        _facts("Also assumed" if reasons else "Assumed", ledger.facts, "Assumed")
    if settled := [name for name in known if name in values and name not in reasons and not failed]:
        with st.expander("Other choices"):
            columns = st.columns(2)
            for index, name in enumerate(settled):
                with columns[index % 2]:
                    _widget(known[name], values[name], corrections, key)
    if corrections:
        st.button("Undo my corrections", icon=":material/undo:", type="tertiary", on_click=corrections.clear)


def _widget(control: Control, value: Any, corrections: dict[str, Any], key: str) -> None:
    def changed(entered: Any) -> None:
        corrections[control.name] = entered
        if entered in (None, ""):
            del corrections[control.name]

    if not control.choices and control.kind in ("sizes", "string"):
        value = ", ".join(value) if isinstance(value, tuple) else value or ""
    common: dict[str, Any] = {"label": control.title, "help": plain(control.help)}
    binding = f"correction-{key}-{control.name}", value, changed
    if control.kind == "boolean":
        st.selectbox(
            format_func=lambda on: "yes" if on else "no", **common, **forms.bound_choice(*binding, (True, False))
        )
    elif control.choices:
        st.selectbox(**common, **forms.bound_choice(*binding, control.choices))
    elif control.kind == "integer":
        st.number_input(min_value=int(control.low or 0), step=1, **common, **forms.bound(*binding))
    else:
        st.text_input(**common, **forms.bound(*binding))


def _add(workspace: Workspace, model: Model, key: str) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.text_input("Name", safe_name(model.name), max_chars=60, key=f"import-name-{key}")
        pressed = st.button("Add and explore", type="primary", icon=":material/play_arrow:")
    if pressed:
        with friendly():
            selection.open_explorer(workspace.add(model, name), model.card.samples[0] if model.card.samples else None)
