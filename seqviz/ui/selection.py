"""The view's model and input, held against what the workspace has."""

from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import streamlit as st

from seqviz.errors import InputError
from seqviz.runs.workspace import Entry, Workspace
from seqviz.tasks import tasks
from seqviz.ui import view, visitor
from seqviz.ui.address import CURSOR

FIRST_MODEL = "sentiment-lstm"
state = st.session_state


def entries(workspace: Workspace) -> dict[str, Entry]:
    """By id."""
    known = workspace.survey()[0]
    if not known:
        raise InputError("No model could be opened. Install seqviz again to get the bundled ones back.")
    return known


def entry(workspace: Workspace) -> Entry:
    """The chosen model's entry. At first that is the teacher's, if one is offered."""
    known, wanted = entries(workspace), view.current().model or next(iter(view.current().compared or ()), None)
    chosen = known.get(wanted or "") or next((each for each in known.values() if each.name == wanted), None)
    if chosen is None:
        usual = [*(path.stem for path in workspace.offered), FIRST_MODEL, *known]
        chosen = known[next(filter(known.__contains__, usual))]
        if wanted:
            view.notice(f"The link names a model that is not here ({wanted:.60}), so another is shown.")
            view.change(edit=None)
    view.change(model=chosen.id, edit=view.current().edit)
    state.update({"task": chosen.task, f"last-model-{chosen.task}": chosen.id})
    return chosen


def choose(model: str) -> None:
    """Look at the model with this id or name, and stop following a run. Each task keeps its own input."""
    workspace, before = visitor.workspace(), view.current()
    try:
        chosen = workspace.find(model)
    except InputError:  # deleted in another tab since the list was drawn
        view.notice("That model has been deleted.")
        return
    if state.setdefault("task", chosen.task) != chosen.task:
        state.update({f"input-{state['task']}": {"text": before.text, "options": before.options}, "task": chosen.task})
        kept = state.get(f"input-{chosen.task}", {"text": None, "options": {}})
        view.change(**kept, **dict.fromkeys(CURSOR), compared=None)
    view.change(model=chosen.id, run=None)
    if is_example(view.current().text) and chosen.card.samples and view.current().text not in chosen.card.samples:
        view.change(text=None)


def is_example(text: str | None) -> bool:
    """An example gives way to another model's own, while what the person typed stays."""
    return text is None or text in state.get("examples", ())


def first_of(workspace: Workspace, task: str) -> str:
    """The model that a task opens on: the one last chosen, else the teacher's, else the plainest to show."""
    known = {model_id: each for model_id, each in entries(workspace).items() if each.task == task}

    def merit(each: Entry) -> tuple[bool, bool, int, bool, bool]:
        cell = each.architecture.layers[0].cell
        can_write = not each.architecture.looks_ahead
        return each.bundled, can_write, len(family(each, known.values())), cell == "lstm", cell == "gru"

    offered = [path.stem for path in workspace.offered]
    usual = [state.get(f"last-model-{task}"), *offered, FIRST_MODEL, *sorted(known, key=lambda i: merit(known[i]))[-1:]]
    return str(next(filter(known.__contains__, usual), FIRST_MODEL))


def family(member: Entry, among: Iterable[Entry]) -> list[Entry]:
    """The models that learned from the same data."""
    data = member.card.data_id or member.card.data
    return [each for each in among if (each.card.data_id or each.card.data) == data]


def text(samples: Sequence[str]) -> str:
    """The input: the view's, or else the first of the model's examples."""
    state["examples"] = {*state.get("examples", ()), *samples}
    typed = view.current().text
    return typed if typed is not None else samples[0] if samples else ""


def options(task: str) -> dict[str, Any]:
    """The choices that go with the input, such as a temperature."""
    try:
        declared = tasks()[task].Options(**view.current().options)
    except (InputError, TypeError):
        view.notice("The link's options could not be read, so the usual ones are used.")
        view.change(options={})
        return {}
    return declared.model_dump(exclude_unset=True)


def open_explorer(model: str, text: str | None = None, *, keep_typed: bool = False, **changes: Any) -> NoReturn:
    """Go to the explorer on a model, and on `text` if there is one. `changes` may give the cursor and an edit.

    With `keep_typed`, the explorer offers to go back to what the person had typed.
    """
    if model != view.current().model or view.current().run:
        choose(model)
    if text is not None:
        opened, typed = state.get("opened", (None, None))
        if (present := view.current().text) != opened:
            typed = None if is_example(present) else present
        state["opened"] = text, typed if keep_typed and typed != text else None
        changes["text"] = text
    view.go("explore", **dict.fromkeys(CURSOR) | changes)


def set_aside() -> str | None:
    """What the person had typed before the present input was opened in its place."""
    opened, typed = state.get("opened", (None, None))
    return typed if opened == view.current().text else None
