"""Which columns of a long table name the recording, give its label, and put its steps in order."""

import re

import pandas as pd

from seqviz.data.channels import is_free_text, why_unusable
from seqviz.data.notation import holds_numbers, is_missing
from seqviz.data.series import LABEL
from seqviz.errors import InputError
from seqviz.questions import Ambiguous
from seqviz.tasks.columns import Columns, Role, column_question, listed
from seqviz.tasks.series_columns import find_time

RECORDING, STEP = "recording", "step"
ROLES = {
    RECORDING: Role(
        ("sequence", "seq", "series", "trial", "instance", "case", "segment", "window", "utterance", "clip", "id"),
        several=True,
    ),
    LABEL: Role(("class", "target", "activity", "category", "gesture")),
    STEP: Role(("timestep", "time_step", "frame"), optional=True, several=True),
    "inputs": Role((), optional=True, several=True),
}
_FROM_ARRAYS = r"input \d+"


def called(cells: pd.DataFrame, role: str) -> list[str]:
    """The columns with the role's own name, else with a usual one. "trial_id" counts as "trial"."""
    stems = {name: re.sub(r"(?<=\w)[ _]?id$", "", name.casefold()) for name in cells}
    exact = [name for name in cells if stems[name] == role]
    return exact or [name for name in cells if stems[name] in ROLES[role].names]


def find_signal_columns(cells: pd.DataFrame, chosen: Columns) -> Columns:
    columns = dict(chosen)

    def free() -> pd.DataFrame:
        return cells[[name for name in cells if all(name not in listed(names) for names in columns.values())]]

    if RECORDING not in columns:
        columns[RECORDING] = (find_recording(free()),)
    recordings = cells.groupby(list(listed(columns[RECORDING])), sort=False, dropna=False).ngroup()
    if LABEL not in columns:
        columns[LABEL] = find_label(free(), recordings)
    if STEP not in columns:
        columns[STEP] = find_step(free(), recordings)
    if "inputs" not in columns:
        columns["inputs"] = tuple(name for name in free() if not why_no_signal(cells[name], recordings))
    if not columns["inputs"]:
        raise InputError("No column is left to be the signal. Give one of numbers that change from step to step.")
    return {role: columns[role] for role in ROLES}


def find_recording(cells: pd.DataFrame) -> str:
    """By its name; else the column that keeps its value for many rows on end, and has the most values."""
    repeating = [name for name in cells if cells[name].nunique() <= len(cells) / 2]
    runs = {name: int((cells[name] != cells[name].shift()).sum()) for name in repeating}
    blocks = [name for name in repeating if runs[name] == cells[name].nunique() > 1]
    most = max((runs[name] for name in blocks), default=0)
    candidates = called(cells[repeating], RECORDING) or [name for name in blocks if runs[name] == most]
    if len(candidates) != 1:
        raise Ambiguous(column_question(RECORDING, candidates or cells))
    return candidates[0]


def find_label(cells: pd.DataFrame, recordings: pd.Series) -> str:
    """By its name; else the column that has one value in each recording, and few in all."""
    candidates = called(cells, LABEL) or [
        name
        for name in cells
        if 2 <= cells[name].nunique() <= recordings.nunique() / 2 and _steady(cells[name], recordings)
    ]
    if len(candidates) != 1:
        raise Ambiguous(column_question(LABEL, candidates or cells))
    return candidates[0]


def find_step(cells: pd.DataFrame, recordings: pd.Series) -> tuple[str, ...]:
    """A time; else a column that goes up by one at each row of a recording."""
    named = cells[[name for name in cells if not re.fullmatch(_FROM_ARRAYS, name)]]
    if time := tuple(called(named, STEP)[:1]) or find_time(named, keeps_one=True):
        return () if _steady(cells[time[-1]], recordings) else time
    rises = {name: pd.to_numeric(named[name], errors="coerce").groupby(recordings).diff().dropna() for name in named}
    return tuple(name for name in named if len(rises[name]) and (rises[name] == 1).all())[: cells.shape[1] > 1]


def why_no_signal(cells: pd.Series, recordings: pd.Series) -> str | None:
    """Why a column is no input unless it is asked for. Every column of an array is one."""
    if re.fullmatch(_FROM_ARRAYS, str(cells.name)):
        return None
    steady = "it is the same throughout each recording, so it could give the label away"
    return why_unusable(cells) or (steady if _steady(cells, recordings) else None)


def _steady(cells: pd.Series, recordings: pd.Series) -> bool:
    filled = ~is_missing(cells)
    return bool(cells[filled].groupby(recordings[filled]).nunique().max() == 1)


def looks_like_signals(cells: pd.DataFrame) -> bool:
    """A column named for the recording whose values repeat, one named for the label, and numbers."""
    recording, label = called(cells, RECORDING), called(cells, LABEL)
    others = [name for name in cells if name not in (*recording, *label)]
    if not (recording and label and any(holds_numbers(cells[name]) for name in others)):
        return False
    wordy = any(is_free_text(cells[name]) for name in others)
    repeats = cells[recording[0]].nunique() <= len(cells) / 2
    return repeats and not wordy and _steady(cells[label[0]], cells[recording[0]])
