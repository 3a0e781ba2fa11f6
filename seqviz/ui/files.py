"""A person's file on a page: a chooser for whatever it leaves open, and how it was read."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from seqviz.data.corpus import FileReport
from seqviz.model import Model
from seqviz.questions import Ambiguous
from seqviz.tasks import tasks
from seqviz.tasks.files import OwnData
from seqviz.ui.text import plain

T = TypeVar("T")
File = UploadedFile | Path


def asking(work: Callable[[dict[str, str]], T], key: str) -> T | None:
    """What `work` makes of the person's answers, with a chooser for each question that it raises. None until then."""
    answers: dict[str, str] = {}
    while True:
        try:
            return work(dict(answers))
        except Ambiguous as doubt:
            for question in doubt.questions:
                if question.key in answers:
                    raise
                titles = {name: task.title for name, task in tasks().items()} if question.key == "task" else {}
                shown = {choice: titles.get(choice, choice) for choice in question.choices}
                box: dict[str, Any] = {
                    "format_func": shown.__getitem__,
                    "key": f"{key}-{question.key}",
                    "persist_state": "session",
                }
                if (answer := st.selectbox(plain(question.text), shown, None, width=420, **box)) is None:
                    return None
                answers[question.key] = answer


def identity(file: File) -> str:
    """Changes whenever the file does."""
    if isinstance(file, Path):
        return f"{file}-{file.stat().st_mtime_ns}" if file.is_file() else str(file)
    return file.file_id


def opened(file: File, task: str | None, key: str) -> OwnData | None:
    """The file as a table, once its task, sheet and header are known. It is read once for each set of answers."""
    stamp = f"{key}-{identity(file)}-{task}"

    def read(answers: dict[str, str]) -> OwnData:
        header = answers["header"] == "yes" if "header" in answers else None
        how: dict[str, Any] = {"task": answers.get("task", task), "sheet": answers.get("sheet"), "header": header}
        if isinstance(file, Path):
            return OwnData.of(file, **how)
        return OwnData.from_bytes(file.getvalue(), file.name, **how)

    return asking(lambda answers: remembered(key, stamp, answers, partial(read, answers)), stamp)


def remembered(key: str, stamp: str, answers: object, work: Callable[[], T]) -> T:
    """The result of `work`, or its question, kept for this session until `key` is used with another `stamp`."""
    state = st.session_state
    if state.get(f"{key}-read", (None,))[0] != stamp:
        state[f"{key}-read"] = stamp, {}
    outcomes = state[f"{key}-read"][1]
    if repr(answers) not in outcomes:
        with st.spinner("Reading the file…"):
            try:
                outcomes[repr(answers)] = work()
            except Ambiguous as doubt:
                outcomes[repr(answers)] = doubt.with_traceback(None)
    if isinstance(outcome := outcomes[repr(answers)], Ambiguous):
        raise outcome
    return outcome


def rows_for(model: Model, upload: UploadedFile, key: str) -> pd.DataFrame | None:
    """Every row of the file, cleaned for `model`. None while a question is open."""
    if (data := opened(upload, model.task.name, key)) is None:
        return None
    if (answered := asking(partial(model.rows, data), f"{key}-{upload.file_id}-{data.sheet.title}")) is None:
        return None
    rows, how = answered
    report(how)
    return rows


def report(how: FileReport) -> None:
    read, *rest = how.lines()
    st.caption(plain(read))
    for line in rest:
        (st.caption if line in how.notes else st.warning)(plain(line))
