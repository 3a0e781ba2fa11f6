"""What the person is looking at: a model and an input, the same on every page and held in the address."""

import json
import time
from typing import Any

import streamlit as st

from seqviz.errors import InputError
from seqviz.runs.workspace import Entry, Workspace
from seqviz.tasks import tasks
from seqviz.ui import shell
from seqviz.ui.text import plain

FIRST_MODEL = "sentiment-lstm"
MAX_ADDRESS = 2_000  # characters of input that a link carries
IN_FLIGHT = 3.0  # seconds for which a request may still carry the address before
state = st.session_state


def entries(workspace: Workspace) -> dict[str, Entry]:
    found = workspace.survey()[0]
    if not found:
        raise InputError("No model could be opened. Install seqviz again to get the bundled ones back.")
    return found


def entry(workspace: Workspace) -> Entry:
    """The chosen model's entry. A link's choice is taken up here."""
    known = entries(workspace)
    if (linked := from_link("model")) in known:
        choose(linked)
    elif linked is not None:
        notice(f"The link names a model that is not here ({linked:.60}), so another is shown.")
    if state.get("model") not in known:
        state["model"] = FIRST_MODEL if FIRST_MODEL in known else next(iter(known))
    found = known[state["model"]]
    if (text := from_link("text")) is not None:
        set_text(found.task, text)
    return found


def choose(name: str) -> None:
    """Make `name` the chosen model, and stop following a run."""
    state["model"], state["following"] = name, False


def first_of(workspace: Workspace, task: str) -> str:
    """The model that a task opens on: the one last chosen, else a bundled LSTM."""
    names = [name for name, found in entries(workspace).items() if found.task == task]
    last = state.get(f"last-model-{task}")
    best = [name for name in (last, FIRST_MODEL) if name in names] or [n for n in names[::-1] if n.endswith("lstm")]
    return str((best or names)[0])


def text(task: str, samples: tuple[str, ...]) -> str:
    """The input for a task. What the person typed stays; an example gives way to the new model's own."""
    typed, examples = state.get(f"text-{task}"), state.get(f"samples-{task}", ())
    if typed is None or (samples and typed in examples and typed not in samples):
        state[f"text-{task}"] = samples[0] if samples else ""
    state[f"samples-{task}"] = samples or examples
    return str(state[f"text-{task}"])


def set_text(task: str, value: str) -> None:
    state[f"text-{task}"] = value


def options(task: str) -> dict[str, Any]:
    """The choices that go with the input, such as a temperature."""
    declared = tasks()[task].Options
    if (linked := from_link("options")) is not None:
        try:
            state[f"options-{task}"] = declared(**json.loads(linked)).model_dump()
        except (TypeError, ValueError, RecursionError):
            notice("The link's options could not be read, so the usual ones are used.")
    return dict(state.get(f"options-{task}", {}))


def open_explorer(name: str, given: str | None = None, task: str | None = None, **cursor: int | str) -> None:
    """Go to the explorer on a model and input; `cursor` may give step, unit, layer and direction."""
    choose(name)
    if given is not None and task:
        set_text(task, given)
    st.switch_page(shell.page_path("explore"), query_params={key: str(value) for key, value in cursor.items()})


def from_link(name: str) -> str | None:
    """The address's value for `name`, once, if it is not what this app wrote there."""
    value = st.query_params.get(name)
    if value is None or value == state.get(f"address-{name}"):
        return None
    if time.monotonic() < state.get(f"replaced-{name}", {}).get(value, 0):
        return None  # sent before the browser had the new address
    state[f"address-{name}"] = value
    return str(value)


def to_link(**values: str | None) -> None:
    """Write these to the address. What is None, or too long for a link, is taken out of it."""
    changes = {name: value if value and len(value) <= MAX_ADDRESS else None for name, value in values.items()}
    for name, value in changes.items():
        if (old := state.get(f"address-{name}")) != value:
            recent = {v: until for v, until in state.get(f"replaced-{name}", {}).items() if until > time.monotonic()}
            state.update({f"address-{name}": value, f"replaced-{name}": recent | {old: time.monotonic() + IN_FLIGHT}})
    wanted = {name: value for name, value in (st.query_params.to_dict() | changes).items() if value is not None}
    if wanted != st.query_params.to_dict():
        st.query_params.from_dict(wanted)


def check_cursor(steps: int, units: int, layers: int) -> None:
    """Tell of a link whose cursor is not in this view. The player itself falls back to what is."""
    if state.setdefault("cursor-checked", False):
        return
    state["cursor-checked"] = True
    for name, count in {"step": steps, "unit": units, "layer": layers}.items():
        value = st.query_params.get(name)
        if value is not None and not (value.isdecimal() and len(value) < 9 and int(value) < count):
            notice(f"The link's {name} is not in this view, so it was left out.")


def notice(message: str) -> None:
    st.toast(plain(message), icon=":material/link_off:", duration="long")
