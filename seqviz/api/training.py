"""`seqviz.train`, `seqviz.fine_tune` and `seqviz.evaluate`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from seqviz import paths
from seqviz.api.loading import load
from seqviz.data.corpora import source
from seqviz.data.corpus import Corpus, Progress, quiet
from seqviz.errors import InputError, lookup
from seqviz.model import Model
from seqviz.runs.datasets import catalogue
from seqviz.runs.workspace import Workspace
from seqviz.tasks.files import OwnData
from seqviz.training.cache import Cache, scored
from seqviz.training.loop import Trainer
from seqviz.training.presets import PRESETS
from seqviz.training.setup import settings_for
from seqviz.training.tuning import tuning_corpus, tuning_settings

Data: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""The name of a corpus, the path of a file, or a table."""


def train(
    data: Data | None = None,
    *,
    preset: str | None = None,
    task: str | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quiet,
    **chosen: Any,
) -> Model:
    """Train a model; the keywords are the fields of `Settings`. It comes back with its test scores on its card.

    For a file or a table, `task` says what to learn if the file's ending does not, and `columns` names the column for
    each role, as in `{"text": "review", "label": "stars"}`, if that cannot be told.
    """
    if preset is not None:
        found = lookup(PRESETS, preset, "preset")
        data, chosen = found.data if data is None else data, found.settings | chosen
    if data is None:
        raise InputError("Say what to train on: a corpus such as 'reviews', a file, a table or a preset.")
    corpus = open_corpus(data, task, columns, progress)
    progress("Preparing the data", 0.0)
    model = _finish(Cache().trainer(corpus, settings_for(corpus, **chosen)), progress)
    return scored(replace(model, name=preset or model.name), corpus)


def fine_tune(
    model: Model | str,
    data: Data,
    *,
    columns: Mapping[str, str] | None = None,
    progress: Progress = quiet,
    **chosen: Any,
) -> Model:
    """A copy of `model`, trained further on every row of a small file or table."""
    model = model if isinstance(model, Model) else load(model)
    corpus = tuning_corpus(model, OwnData.of(data, model.task.name).rows(columns))
    tuned = _finish(Cache().trainer(corpus, tuning_settings(model, **chosen), model), progress)
    return replace(tuned, name=f"{model.name}-tuned")


def evaluate(model: Model | str, data: Data, *, columns: Mapping[str, str] | None = None) -> dict[str, float]:
    """The model's metrics on the test part of a named corpus, or on every row of a file or table."""
    model = model if isinstance(model, Model) else load(model)
    if not _is_name(data):
        return model.evaluate(model.task.clean(OwnData.of(data, model.task.name).rows(columns)))
    corpus = open_corpus(data)
    if corpus.task != model.task.name:
        raise InputError(
            f"{corpus.name} is data for the task {corpus.task!r}, and {model.name} does {model.task.name!r}."
        )
    return model.evaluate(corpus.test)


def open_corpus(
    data: Data, task: str | None = None, columns: Mapping[str, str] | None = None, progress: Progress = quiet
) -> Corpus:
    if _is_name(data):
        return (catalogue(Workspace()).get(str(data)) or source(str(data))).load(paths.data(), progress)
    corpus = OwnData.of(data, task).corpus(columns)
    for why, count in corpus.skipped.items():
        progress(f"Skipped {count:,} of the rows: {why}", 1.0)
    return corpus


def _is_name(data: Data) -> bool:
    return isinstance(data, str) and Path(data).name == data and not Path(data).suffix


def _finish(trainer: Trainer, progress: Progress) -> Model:
    for point in trainer.run():
        progress("Training", point.update / trainer.total)
    return trainer.result()
