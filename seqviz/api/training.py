"""`seqviz.train`, `seqviz.fine_tune` and `seqviz.evaluate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from seqviz import paths
from seqviz.api.loading import load
from seqviz.data.corpora import source
from seqviz.data.corpus import Corpus, FileReport, Progress, quiet
from seqviz.errors import InputError, lookup
from seqviz.model import Model
from seqviz.runs import datasets
from seqviz.runs.workspace import Workspace
from seqviz.tasks.columns import Choices
from seqviz.tasks.files import Data, OwnData
from seqviz.training.borrowing import with_vectors_if_better
from seqviz.training.cache import Cache, scored
from seqviz.training.loop import Trainer
from seqviz.training.presets import PRESETS
from seqviz.training.setup import settings_for
from seqviz.training.tuning import check_tunable, tuning_corpus, tuning_settings


@contextmanager
def _ordinary_torch() -> Iterator[None]:
    """Training needs gradients and float32, whatever the caller has set for their own code."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False):
            yield
    finally:
        torch.set_default_dtype(dtype)


@_ordinary_torch()
def train(
    data: Data | None = None,
    *,
    preset: str | None = None,
    task: str | None = None,
    columns: Choices | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    progress: Progress = quiet,
    **chosen: Any,
) -> Model:
    """Train a model; the keywords are the fields of `Settings`. It comes back with its test scores on its card.

    `data` is the name of a corpus, a file, a table or arrays `(X, y)`. What a file leaves open is asked, and answered
    with `task`, `sheet`, `header` or `columns`, which names the column for each role: `{"label": "stars"}`.
    """
    if preset is not None:
        textbook = lookup(PRESETS, preset, "preset")
        data, chosen = textbook.data if data is None else data, textbook.settings | chosen
    if data is None:
        raise InputError("Say what to train on: a corpus such as 'reviews', a file, a table or a preset.")
    corpus = open_corpus(data, task, columns, progress, sheet=sheet, header=header)
    progress("Preparing the data", 0.0)
    model = _finish(Cache().trainer(corpus, settings_for(corpus, **chosen)), progress)
    return scored(replace(model, name=preset or model.name), corpus)


@_ordinary_torch()
def fine_tune(
    model: Model | str,
    data: Data,
    *,
    columns: Choices | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    progress: Progress = quiet,
    **chosen: Any,
) -> Model:
    """A copy of `model`, trained further on every row of a small file or table.

    It keeps its other answers as far as it can, and the last of its card's `notes` say what moved.
    """
    model = model if isinstance(model, Model) else load(model)
    check_tunable(model)
    rows, _ = _read_for(model, data, columns, sheet, header, progress)
    corpus = tuning_corpus(model, rows)
    tuned = _finish(Cache().trainer(corpus, tuning_settings(model, **chosen), model), progress)
    for note in tuned.card.notes[len(model.card.notes) :]:
        progress(note, 1.0)
    return replace(tuned, name=f"{model.name}-tuned")


def evaluate(
    model: Model | str,
    data: Data,
    *,
    columns: Choices | None = None,
    sheet: str | None = None,
    header: bool | None = None,
    progress: Progress = quiet,
) -> dict[str, float]:
    """The model's scores on the test part of a named corpus, or on every row of a file or table.

    If some rows could not be used, "rows_skipped" counts them.
    """
    model = model if isinstance(model, Model) else load(model)
    if not _is_name(data):
        rows, report = _read_for(model, data, columns, sheet, header, progress)
        return model.evaluate(rows) | ({"rows_skipped": sum(report.skipped.values())} if report.skipped else {})
    corpus = open_corpus(data)
    if corpus.task != model.task.name:
        raise InputError(
            f"{corpus.name} is data for the task {corpus.task!r}, and {model.name} does {model.task.name!r}."
        )
    return model.evaluate(corpus.test)


def open_corpus(
    data: Data,
    task: str | None = None,
    columns: Choices | None = None,
    progress: Progress = quiet,
    *,
    sheet: str | None = None,
    header: bool | None = None,
) -> Corpus:
    if _is_name(data):
        workspace = Workspace()
        own = datasets.find(workspace, str(data))
        corpus = (datasets.catalogue(workspace)[own] if own else source(str(data))).load(paths.data(), progress)
        if task not in (None, corpus.task):
            raise InputError(f"{corpus.name} is data for the task {corpus.task!r}, not {task!r}. Leave the task out.")
        return corpus
    own_data = OwnData.of(data, task, sheet=sheet, header=header, roles=columns or ())
    corpus = with_vectors_if_better(own_data.corpus(columns))
    _tell(corpus.report, progress)
    return corpus


def _read_for(
    model: Model, data: Data, columns: Choices | None, sheet: str | None, header: bool | None, progress: Progress
) -> tuple[pd.DataFrame, FileReport]:
    rows, report = model.rows(OwnData.of(data, model.task.name, sheet=sheet, header=header), columns)
    _tell(report, progress)
    return rows, report


def _tell(report: FileReport | None, progress: Progress) -> None:
    for line in report.lines() if report else ():
        progress(line, 1.0)


def _is_name(data: Data) -> bool:
    if not isinstance(data, str) or Path(data).name != data:
        return False
    return not Path(data).suffix or (not Path(data).exists() and datasets.find(Workspace(), data) is not None)


def _finish(trainer: Trainer, progress: Progress) -> Model:
    where = "CPU" if trainer.device.type == "cpu" else "GPU"
    for point in trainer.run():
        progress(f"Training on the {where}", point.update / trainer.total)
    progress(f"Trained on the {where} in {trainer.seconds:.1f} s.", 1.0)
    return trainer.result()
