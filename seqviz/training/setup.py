"""What comes before the first update: the settings in force, the encoded data and a fresh model."""

import hashlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from seqviz.data.batching import Examples
from seqviz.data.corpora import SLOW_BYTES, Source
from seqviz.data.corpus import Corpus
from seqviz.disk_cache import cached
from seqviz.errors import InputError, lookup
from seqviz.fields import controls
from seqviz.formats.modelfile import Card
from seqviz.model import Model, bundled
from seqviz.nets.cells import CELLS
from seqviz.nets.initialise import initialise
from seqviz.nets.network import Network
from seqviz.settings import SPECIAL, Settings
from seqviz.tasks import task_named
from seqviz.tasks.base import Task

BORROWED = {"tokens", "vocabulary", "embedding"}
"""The settings that borrowed word vectors decide."""


def settings_for(data: Corpus | Source, **chosen: Any) -> Settings:
    """What the person chose, over what suits the data, over what suits the task."""
    task = task_named(data.task)
    usual = {**task.defaults, **data.defaults}
    if "cell" in chosen and not CELLS[Settings(cell=chosen["cell"]).cell].has_u:
        usual.pop("recurrent_dropout", None)
    settings = Settings(**usual | chosen)
    for name in sorted(chosen.keys() & task.ignores() & SPECIAL):
        if getattr(settings, name) != Settings.model_fields[name].default:
            raise InputError(f"{name} is not a setting of the task {task.name!r}. Leave it out.")
    if settings.bidirectional and (reason := task.sees_answer(settings)):
        raise InputError(reason)
    if settings.vectors and "vectors" not in chosen and chosen.keys() & BORROWED:
        return settings.replace(vectors=None)  # borrowed vectors would overrule those choices
    return settings


def settings_in(*groups: str) -> list[str]:
    return [control.name for control in controls(Settings) if control.group in groups]


@dataclass(frozen=True)
class Prepared:
    """A corpus, encoded once for any number of runs that share its input settings."""

    task: Task
    train: Examples
    validation: Examples
    card: Card
    vectors: torch.Tensor | None = None


def fit_task(corpus: Corpus, settings: Settings) -> tuple[Task, torch.Tensor | None]:
    """The task fitted to the training rows, and the word vectors that it borrows, if any."""
    kind = task_named(corpus.task)
    if not settings.vectors:
        return kind.fit(corpus.train, settings), None
    lender = Model.open(lookup(bundled(), settings.vectors, "bundled model"))
    if lender.task.name != corpus.task or not lender.network.tables or not lender.network.tables[0].numel():
        raise InputError(f"{lender.name} has no word vectors for the task {corpus.task!r}. Leave vectors out.")
    return kind.fit(corpus.train, settings, lender.task.tokenizer), lender.network.tables[0]


def prepare(corpus: Corpus, settings: Settings, task: Task | None = None) -> Prepared:
    """Fit the task to the training rows (unless a trained model brings its own) and encode them."""
    if task is None and corpus.credit and not settings.vectors and corpus.train.memory_usage().sum() > SLOW_BYTES:
        # Only published corpora carry a credit, so nothing of a person's is kept.
        content = [_digest(rows) for rows in (corpus.train, corpus.validation)]
        key = corpus.name, corpus.task, corpus.samples, content, input_settings(settings)
        return cached(key, lambda: _prepare(corpus, settings))
    return _prepare(corpus, settings, task)


def _digest(rows: pd.DataFrame) -> str:
    """Of the values alone, however they lie in memory."""
    digest = hashlib.sha256()
    for batch in pa.Table.from_pandas(rows, preserve_index=False).combine_chunks().to_batches():
        digest.update(batch.serialize())
    return digest.hexdigest()


def input_settings(settings: Settings) -> tuple[object, ...]:
    """All of `settings` that `prepare` depends on."""
    return tuple(getattr(settings, name) for name in settings_in("Input") if name != "embedding")


def _prepare(corpus: Corpus, settings: Settings, task: Task | None = None) -> Prepared:
    task, vectors = (task, None) if task else fit_task(corpus, settings)
    train = task.examples(corpus.train, settings, training=True)
    card = Card(data=corpus.name, data_id=corpus.id, credit=corpus.credit, samples=corpus.samples, report=corpus.report)
    return Prepared(task, train, task.examples(corpus.validation, settings), card, vectors)


def check_parameters(size: int, most: int | None) -> None:
    """`most` is a shared server's limit, if there is one."""
    if most is not None and size > most:
        raise InputError(f"This model has {size:,} parameters; this server trains up to {most:,}.")


def fresh_model(data: Prepared, settings: Settings, most: int | None = None) -> Model:
    """An untrained model for `data`. One of more than `most` parameters is refused before it is built."""
    if data.vectors is not None:
        settings = settings.replace(vocabulary=len(data.vectors), embedding=data.vectors.shape[1])
    architecture = data.task.architecture(settings)
    check_parameters(Network.outline(architecture).size, most)
    span = int(np.percentile(data.train.lengths, 95))
    network = initialise(Network(architecture), settings.seed, settings.gate_bias, span, holding=settings.holding)
    network.requires_grad_(False)
    data.task.initialise(network)
    if data.vectors is not None:
        network.tables[0].copy_(data.vectors)
    elif (evidence := data.task.token_evidence(data.train)) is not None:
        generator, table = torch.Generator().manual_seed(settings.seed), network.tables[0]
        directions = torch.randn(evidence.shape[1], table.shape[1], generator=generator)
        table += torch.from_numpy(evidence).float() @ directions * math.sqrt(2)
    return Model(f"{data.card.data}-{settings.cell}", network, data.task, settings, data.card)
