"""Finding text for a model to read: its own corpora, others for its task, or a long text cut into inputs."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from seqviz import paths
from seqviz.data.corpora import Source, source, sources
from seqviz.data.corpus import Corpus
from seqviz.data.series import HISTORY
from seqviz.errors import InputError
from seqviz.model import Model

PARAGRAPH = re.compile(r"(?=\S)(?:[\s\S]{1,400}\Z|[\s\S]{1,400}\n|[\s\S]{1,400}\s|[\s\S]{1,400})")


def own_corpora(model: Model) -> list[Source]:
    """The named corpora that the model was trained or scored on, whether or not they have been downloaded."""
    if model.card.report is not None:  # it learned from a person's file, whatever that was called
        return []
    named = {}
    for name in [*model.card.data.split(" + "), *model.card.scores]:
        with suppress(InputError):
            named[name] = source(name)
    return [each for each in named.values() if each.task == model.task.name]


def corpora_for(model: Model, folder: Path | None = None) -> list[Source]:
    """The corpora of the model's task that load with no network, those that it was trained or scored on first."""
    own = {each.name: each for each in own_corpora(model)}
    for_task = [each for each in (own | sources()).values() if each.task == model.task.name]
    ready = [each for each in for_task if each.is_ready(folder or paths.data())]
    return sorted(ready, key=lambda each: (each.name not in own, not each.downloads, each.name != model.task.corpus))


def all_rows(corpus: Corpus) -> pd.DataFrame:
    """Its three parts together, for a model that was trained on none of them."""
    rows = pd.concat([corpus.train, corpus.validation, corpus.test], ignore_index=True)
    return rows[~rows[HISTORY]] if HISTORY in rows else rows


def paragraphs(model: Model, text: str) -> list[str]:
    """A long text as inputs of a few hundred characters: a line each, unless the model reads line breaks."""
    whole = model.task.tokenizer is not None and "\n" in model.task.tokenizer.ids
    return [part for line in ([text] if whole else text.splitlines()) for part in PARAGRAPH.findall(line)]
