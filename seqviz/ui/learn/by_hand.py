"""By hand: set every weight of a tiny network, and watch what it does."""

from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from seqviz.errors import InputError
from seqviz.lessons import by_hand
from seqviz.lessons.by_hand import EXAMPLES, PUZZLES, HandSet, Puzzle
from seqviz.player.worksheet import worksheet
from seqviz.runs.workspace import Workspace
from seqviz.tracing.record import FEW_UNITS
from seqviz.ui import forms, stepper, view
from seqviz.ui.learn.parts import opening, typed

STARTS = {name: (example.weights, example.typed) for name, example in EXAMPLES.items()} | {
    name: (puzzle.start, puzzle.typed) for name, puzzle in PUZZLES.items()
}
CELLS = ("rnn", "gru", "lstm")


def draw(workspace: Workspace) -> None:
    card = opening(
        "Nothing here was trained. This network reads one number *x* at each step, and the table has all its weights. "
        "Each row makes one value: **W** multiplies *x*, **U** multiplies each unit's old *h*, and **b** is added.",
        "Large weights make things plain: σ(10) is as good as 1 and σ(−10) as good as 0, so a gate becomes a switch.",
        f"In a puzzle, the network's answer is 1 if unit 0's *h* ends above {by_hand.YES}. Your weights travel in the "
        "link, so you can hand in the address.",
        attempt="Change a weight, and follow it through the sums below. Then take on a puzzle.",
    )
    with card:
        name = view.value("start", next(iter(STARTS)), among=STARTS)
        label = {name: f"Puzzle: {name.lower()}" if name in PUZZLES else name for name in STARTS}
        st.selectbox("Start from", **forms.named_choice("start", name, _start_from, label))
        text = typed("Input", STARTS[name][1], "numbers", shown=True)
        outcome = st.container()
    weights = _editor(_linked(STARTS[name][0]))
    model = weights.model()
    numbers = model.read(text).batch.inputs.flatten().tolist()
    with outcome:
        if name in PUZZLES:
            _check(weights, PUZZLES[name], numbers)
        elif weights == EXAMPLES[name].weights:
            st.markdown(EXAMPLES[name].how)
        else:
            st.button("Put the example's weights back", on_click=_set, args=(None,))
    trace = replace(model.trace(text), tokens=[f"{number:g}".replace("-", "−") for number in numbers])
    stepper.show([trace], "by-hand-player")


def _start_from(name: str) -> None:
    view.set_value("start", name)
    view.set_value("numbers", None)
    _set(None)


def _set(weights: HandSet | None) -> None:
    view.set_value("weights", weights and weights.model_dump(mode="json"))


def _linked(start: HandSet) -> HandSet:
    try:
        return HandSet(**fields) if (fields := view.value("weights", dict[str, Any]())) else start
    except InputError:
        view.notice("The link's weights could not be read, so they were left out.")
        _set(None)
        return start


def _editor(weights: HandSet) -> HandSet:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        blank = partial(HandSet.blank, units=weights.units)
        cell = forms.bound("hand-cell", weights.cell, lambda cell: _set(blank(cell)), "default")
        st.segmented_control("Cell", CELLS, format_func=forms.cell_title, required=True, **cell)
        units = forms.bound("hand-units", weights.units, lambda units: _set(weights.resized(units)), "default")
        st.segmented_control("Units", range(1, FEW_UNITS + 1), required=True, **units)
        _worksheet(weights)
    # The table keeps its first data for as long as only it changes the weights, so that it keeps its selected cell.
    first, latest, count = st.session_state.get("hand-table", (None, None, 0))
    if weights != latest or f"hand-table-{count}" not in st.session_state:
        first, count = weights, count + 1
    limits: dict[str, Any] = {
        "min_value": -by_hand.LARGEST,
        "max_value": by_hand.LARGEST,
        "required": True,
        "format": "plain",
    }
    columns = {name: st.column_config.NumberColumn(width=80, **limits) for name in first.table()}
    table = st.data_editor(
        first.table(),
        width="content",
        height="content",
        column_config=columns,
        disabled=["_index"],
        key=f"hand-table-{count}",
    )
    edited = HandSet.of(weights.cell, table.fillna(0).to_numpy())
    st.session_state["hand-table"] = first, edited, count
    if edited != weights:
        _set(edited)
    return edited


def _check(weights: HandSet, puzzle: Puzzle, numbers: list[float]) -> None:
    wrong, trials = by_hand.mistakes(weights, puzzle, numbers), by_hand.TRIALS
    if not wrong:
        st.success(f"Solved: right on all {trials} new inputs, of up to {by_hand.LONGEST_TRIAL} bits.")
        return
    bits = " ".join(map(str, wrong[0]))
    st.markdown(
        f"Right on **{trials - len(wrong)} of {trials}** new inputs. For `{bits}` it should answer "
        f"{int(puzzle.rule(wrong[0]))}.",
        help=puzzle.hint,
    )


def _worksheet(weights: HandSet) -> None:
    with st.popover("Worksheet", icon=":material/print:"):
        st.caption("Three steps of this kind of network to work by hand. Each number gives other weights.")
        seed = st.number_input("Sheet number", 1, 9999, **forms.linked("sheet", 1, within=(1, 9999)))
        for name, key in (("Worksheet", False), ("Answer key", True)):
            page = partial(worksheet, weights.cell, weights.units, seed, key=key)
            file = f"{name.lower().replace(' ', '-')}-{weights.cell}-{weights.units}-{seed}.html"
            st.download_button(name, page, file, "text/html", on_click="ignore", width="stretch")
