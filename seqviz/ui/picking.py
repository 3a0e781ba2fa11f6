"""Picking a stretch of a series or a recording. The view holds only its place, such as "row 600"."""

import re
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from seqviz.data.series import DATE, HISTORY, LABEL, SERIES, series_numbers
from seqviz.model import Model
from seqviz.runs import datasets
from seqviz.tasks.forecast import Forecast
from seqviz.tasks.numeric import NumericTask
from seqviz.tasks.reading import MAX_STEPS
from seqviz.ui import caches, files, forms, view, visitor
from seqviz.ui.text import friendly

PART = "part of the data"
"""The column that says what the model used a row for."""
MAX_CHOICES = 1_000  # series or recordings in a list
_PLACE = r"row (\d{1,9})"


def is_place(text: str) -> bool:
    return bool(re.fullmatch(_PLACE, text))


def own_data(model: Model) -> pd.DataFrame | None:
    """All the rows of the data that the model learned from, if that is here."""
    assert isinstance(model.task, NumericTask)
    workspace = visitor.workspace()
    source = datasets.trained_on(workspace, model.card)
    if source is None or source.task != model.task.name or not source.is_ready(workspace.data):
        return None
    corpus = caches.corpus(workspace, source)
    parts = {"training": corpus.train, "validation": corpus.validation, "test": corpus.test}
    rows = pd.concat([part.assign(**{PART: name}) for name, part in parts.items()], ignore_index=True)
    rows = rows[~rows.pop(HISTORY)] if HISTORY in rows else rows
    rows = rows.iloc[np.argsort(series_numbers(rows), kind="stable")].reset_index(drop=True)
    return rows if set(model.task.columns) <= set(rows) else None


def uploaded(model: Model) -> pd.DataFrame | None:
    limits, key = visitor.workspace().limits, f"pick-from-{model.task.name}"
    upload = forms.upload("A file to pick from", key, max_upload_size=limits.upload_megabytes if limits else None)
    if upload is None:
        return None
    if st.session_state.get(f"{key}-seen") != upload.file_id:  # a new file takes the place of what was typed
        st.session_state[f"{key}-seen"] = upload.file_id
        view.change(text=None)
    with friendly():
        return files.rows_for(model, upload, key)
    return None


def pick(model: Model, rows: pd.DataFrame) -> tuple[str, dict[str, Any]]:
    """The chosen rows as typed input, and its options."""
    task, groups = model.task, series_numbers(rows)
    assert isinstance(task, NumericTask)
    place = re.fullmatch(_PLACE, view.current().text or "")
    row = min(int(place[1]), len(rows) - 1) if place else len(rows) - 1
    ends = np.cumsum(np.bincount(groups))
    if len(ends) > 1:
        _choose_group(rows, ends - 1, int(groups[row]), "Series" if isinstance(task, Forecast) else "Recording")
    own = rows[groups == groups[row]]
    if not isinstance(task, Forecast):
        return task.as_text(own[list(task.columns)][:MAX_STEPS]), {}
    window = min(task.window_under(model.settings), MAX_STEPS)
    last = own.index[-1] - min(task.horizon, len(own) // 2)
    first = min(own.index[0] + window - 1, last)
    origin = int(np.clip(row, first, last))
    _choose_origin(own.loc[first:last], origin)
    stretch = own.loc[origin + 1 - window : origin + task.horizon].drop(columns=PART, errors="ignore")
    return task.as_text(stretch), {"hold_back": int(stretch.index[-1] - origin)}


def _go_to(row: int) -> None:
    view.change(text=f"row {row}")


def _choose_group(rows: pd.DataFrame, lasts: np.ndarray, current: int, label: str) -> None:
    """Of very many, the last are listed: those are the ones held out."""
    listed = rows.loc[np.union1d(lasts[-MAX_CHOICES:], lasts[current])][::-1]
    titles = listed[SERIES]
    if LABEL in rows:
        titles = listed[LABEL] + " · " + titles + (" · " + listed[PART] if PART in rows else "")
    st.selectbox(label, **forms.named_choice("pick-group", int(lasts[current]), _go_to, titles.to_dict()), width=320)


def _choose_origin(rows: pd.DataFrame, origin: int) -> None:
    """A slider over the rows' times, or over their numbers if they have no dates."""
    if len(rows) < 2:
        return
    label = "Forecast from" + (f" ({rows.loc[origin, PART]} data)" if PART in rows else "")
    if DATE not in rows or rows[DATE].dtype.kind != "M":
        st.slider(f"{label} row", int(rows.index[0]), int(rows.index[-1]), **forms.bound("pick-row", origin, _go_to))
        return
    times, step = rows[DATE], rows[DATE].diff().median()

    def moved(time: Any) -> None:
        _go_to(int((times - time).abs().idxmin()))

    st.slider(
        label,
        times.iloc[0].to_pydatetime(),
        times.iloc[-1].to_pydatetime(),
        step=step.to_pytimedelta(),
        format="D MMM YYYY" + " HH:mm" * (step < pd.Timedelta(hours=22)),
        **forms.bound("pick-time", times[origin].to_pydatetime(), moved),
    )
