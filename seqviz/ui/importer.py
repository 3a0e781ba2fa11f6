"""Bringing a model in from a file, and taking one out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, TypeVar

import streamlit as st

from seqviz.api.loading import finish, open_bytes
from seqviz.errors import InputError
from seqviz.formats.export import EXPORTERS
from seqviz.formats.foreign import vocabulary_files
from seqviz.formats.foreign.corrections import Corrections
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.limits import MAX_BYTES, MAX_TEXT_BYTES, check_size
from seqviz.model import Model
from seqviz.questions import Ambiguous
from seqviz.runs import imports
from seqviz.runs.imports import File, Import
from seqviz.runs.workspace import Entry, Workspace, safe_name
from seqviz.ui import cards, forms, import_answers, selection, view
from seqviz.ui.text import friendly, plain

T = TypeVar("T")
MAX_SHOWN_TOKENS = 60
_EXPORTS = {
    ".onnx": ("ONNX", "One graph for ONNX Runtime and the like, with the vocabulary inside."),
    ".zip": ("PyTorch", "A plain state dict, and a short script that runs it without seqviz."),
}


def export_buttons(model: Model) -> None:
    for suffix, (label, about) in _EXPORTS.items():
        write = partial(EXPORTERS[suffix], model.network, model.task)
        st.download_button(label, write, model.name + suffix, help=about, icon=":material/download:")


def answers_button(workspace: Workspace, entry: Entry) -> None:
    """On the card of a model that was imported on this page."""

    def reopen() -> None:
        view.change(section="import")
        view.set_value("imported", entry.id)

    if entry.own and imports.is_kept(workspace, entry.id):
        st.button("Change the answers", icon=":material/tune:", on_click=reopen)


@dataclass(frozen=True)
class _Outcome:
    ledger: Ledger
    model: Model | None = None
    error: str = ""
    mismatch: str = ""  # why the examples could not be used


def import_panel(workspace: Workspace) -> None:
    entry = workspace.survey()[0].get(view.value("imported", ""))
    with friendly():
        chosen = _kept_import(workspace, entry) if entry else _uploaded(workspace)
        if chosen:
            _work_on(workspace, *chosen, entry)


def _limit(workspace: Workspace) -> int:
    return workspace.limits.upload_megabytes * 10**6 if workspace.limits else MAX_BYTES


def _upload_vocabulary(workspace: Workspace, key: str) -> File | None:
    megabytes = min(_limit(workspace), MAX_TEXT_BYTES) // 10**6
    kinds = "One token on each line, CSV, JSON, a pickle, a Keras tokenizer, or tokenizer.json."
    file = forms.upload("Vocabulary, if it reads text", key, max_upload_size=megabytes, help=kinds)
    return File(file.name, file.getvalue()) if file else None


def _uploaded(workspace: Workspace) -> tuple[str, Import] | None:
    """A key that another file will not have, so that it starts afresh; and the files."""
    left, right = st.columns([3, 2], gap="medium")
    with left:
        label = "Model: PyTorch, safetensors, Keras or ONNX"
        file = forms.upload(label, "import-model", max_upload_size=_limit(workspace) // 10**6)
    with right:
        vocabulary = _upload_vocabulary(workspace, "import-vocabulary")
    if file is None:
        st.caption("Neither the model's class nor its framework is needed, and nothing in the file is run.")
        return None
    return file.file_id, Import(File(file.name, file.getvalue()), vocabulary, {}, "")


def _kept_import(workspace: Workspace, entry: Entry) -> tuple[str, Import]:
    left, right = st.columns([3, 2], gap="medium")
    left.subheader(plain(f"The answers for {entry.name}"), anchor=False)
    left.button("Import another file instead", type="tertiary", on_click=view.set_value, args=("imported", None))
    source = _remembered("kept", (entry.id, entry.stamp), lambda: imports.kept(workspace, entry.id))
    with right:
        vocabulary = _upload_vocabulary(workspace, f"import-vocabulary-{entry.id}")
    return f"{entry.id}-{entry.stamp}", source._replace(vocabulary=vocabulary or source.vocabulary)


def _remembered(slot: str, key: object, compute: Callable[[], T]) -> T:
    """The session's latest result in `slot`, so that typing in one box does not redo the rest."""
    state = st.session_state
    if state.get(f"import-{slot}", [None])[0] != key:
        state[f"import-{slot}"] = key, compute()
    result: T = state[f"import-{slot}"][1]
    return result


def _work_on(workspace: Workspace, key: str, source: Import, entry: Entry | None) -> None:
    corrections: dict[str, Any] = st.session_state.setdefault(f"corrections-{key}", dict(source.corrections))
    opened = _remembered("opened", key, lambda: open_bytes(source.model.content, source.model.name, _limit(workspace)))
    left, right = st.columns([3, 2], gap="medium")
    examples = "" if isinstance(opened, Model) else _ask_for_examples(left, key, source.examples)
    source = source._replace(corrections=dict(corrections), examples=examples)
    with left:
        with st.spinner("Trying the settings…" if examples else "Reading the file…"):
            outcome = _remembered("outcome", (key, *source[1:]), lambda: _outcome(opened, source, _limit(workspace)))
        _report(outcome)
        import_answers.draw(outcome.ledger, corrections, key, failed=bool(outcome.error))
    if outcome.ledger.is_open("gates") and not outcome.error:
        right.info("The file leaves open how its gates work. Give an example, or answer what the gates need.")
    if outcome.model:
        with right:
            _preview(outcome.model, key)
            _add(workspace, outcome.model, None if isinstance(opened, Model) else source, key, entry)
            facts = [fact for fact in outcome.ledger.facts if fact.kind in ("Read", "Inferred")]
            if facts:
                st.markdown("**From the file**\n" + "".join(f"\n- {plain(fact.text)}" for fact in facts))
            cards.layers(outcome.model.network.architecture)


def _ask_for_examples(place: Any, key: str, kept: str) -> str:
    typed: str = place.text_area(
        "Examples: a few inputs with the outputs of your own code",
        kept,
        placeholder="not bad => 0.04 0.96",
        help="One to a line, with every decimal. seqviz finds the settings that give these outputs.",
        key=f"import-examples-{key}",
        persist_state="session",
    )
    return typed.strip()


def _outcome(opened: Any, source: Import, limit: int, mismatch: str = "") -> _Outcome:
    """Examples that fit no settings are set aside, so that the questions can still be answered by hand."""
    ledger, words = Ledger(Corrections()), source.vocabulary
    try:
        ledger = Ledger(Corrections(**source.corrections))
        tokens = vocabulary_files.from_file(words.content, words.name, min(limit, MAX_TEXT_BYTES)) if words else None
        model = finish(opened, ledger, tokens, source.examples or None)
        check_size(2 * model.network.size, "Unpacked, this model", limit)  # it may have come in half precision
    except Ambiguous:
        return _Outcome(ledger, mismatch=mismatch)
    except InputError as error:
        if source.examples:
            return _outcome(opened, source._replace(examples=""), limit, str(error))
        return _Outcome(ledger, error=str(error))
    return _Outcome(ledger, model, mismatch=mismatch)


def _report(outcome: _Outcome) -> None:
    if problem := outcome.error or outcome.mismatch:
        st.error(plain(problem), icon=":material/error:")
    for fact in [] if outcome.error else outcome.ledger.facts:
        if fact.kind == "Verified":
            st.success(plain(fact), icon=":material/verified:")
        elif fact.kind == "Left out":
            st.warning(plain(fact), icon=":material/visibility_off:")


def _preview(model: Model, key: str) -> None:
    """What the model reads of an input, and what it answers."""
    sample = model.card.samples[0] if model.card.samples else ""
    typed = st.text_input("Try an input", placeholder=sample[:80], key=f"import-try-{key}", persist_state="session")
    if not (text := typed or sample):
        return
    try:
        reading = model.read(text)
        if model.network.architecture.tables:
            ids = reading.batch.inputs[0].reshape(len(reading.tokens), -1)[:, 0].tolist()
            st.markdown(_tokens(list(zip(reading.tokens, ids, reading.known, strict=True))))
        if model.network.architecture.outputs:
            answer = model.predict([text])
            if answer.shape[1] > 12:  # one column for each token or class: the likeliest say the most
                answer = answer[answer.iloc[-1].nlargest(12).index]
            st.dataframe(answer.reset_index(drop=True), hide_index=True)
        else:
            st.caption("It shows its gates, and has no prediction.")
    except Ambiguous:
        st.info("How this text is read depends on an open question. Answer it, or give examples.")
    except InputError as error:
        st.error(plain(error), icon=":material/error:")


def _tokens(tokens: list[tuple[str, int, bool]]) -> str:
    """Each with its id, an unknown one in orange; a run of padding once, with its count."""
    badges = []
    for (text, index, known), run in groupby(tokens):
        count, colour = len(list(run)), "gray" if known else "orange"
        badge = f":{colour}-badge[{plain(text) or '␣'} **{index}**]"
        badges += [f"{badge} ×{count}"] if count > 2 else [badge] * count
    return " ".join(badges[:MAX_SHOWN_TOKENS]) + (" …" if badges[MAX_SHOWN_TOKENS:] else "")


def _add(workspace: Workspace, model: Model, source: Import | None, key: str, entry: Entry | None) -> None:
    """Adding one upload again, after a double click or with other answers, replaces the model that it made."""
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = entry.name if entry else st.text_input("Name", safe_name(model.name), 60, key=f"import-name-{key}")
        pressed = st.button(f"{'Save' if entry else 'Add'} and explore", type="primary", icon=":material/play_arrow:")
    if pressed:
        if entry:
            workspace.replace(entry.id, model)
        model_id = entry.id if entry else workspace.find(workspace.add(model, name, once=key)).id
        if source:
            imports.keep(workspace, model_id, source)
        view.set_value("imported", None)
        selection.open_explorer(model_id, model.card.samples[0] if model.card.samples else None)
