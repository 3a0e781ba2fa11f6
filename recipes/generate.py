"""Next-token models: Shakespeare with each cell, Python source, everyday words, and the three Hamlet presets."""

from dataclasses import replace
from functools import partial
from typing import Any

from recipes import fit, fit_large, publish
from recipes.baselines import without_memory
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.data.corpus import Corpus
from seqviz.data.splits import lines
from seqviz.model import Model
from seqviz.training.presets import PRESETS

_SHAKESPEARE = {"embedding": 64, "max_length": 128, "rate": 0.005, "weight_decay": 0.15}
SHAKESPEARE: dict[str, dict[str, Any]] = {
    "rnn": _SHAKESPEARE | {"hidden": 256, "epochs": 8, "rate": 0.003, "dropout": 0.05},
    "gru": _SHAKESPEARE | {"hidden": 256, "epochs": 6, "dropout": 0.1},
    "lstm": _SHAKESPEARE | {"hidden": 512, "epochs": 16, "dropout": 0.3, "input_dropout": 0.1},
}
SECOND_ROUND = {"epochs": 10, "rate": 0.004, "token_dropout": 0.03, "weight_decay": 0.35, "seed": 1}
CODE: dict[str, Any] = {
    "batch_size": 32,
    "hidden": 256,
    "embedding": 48,
    "max_length": 128,
    "epochs": 8,
    "rate": 0.008,
    "clip": 1.0,
    "dropout": 0.05,
}
WORDS: dict[str, Any] = {
    "batch_size": 32,
    "max_length": 32,
    "hidden": 128,
    "vocabulary": 3_000,
    "epochs": 3,
    "rate": 0.008,
    "clip": 1.0,
    "dropout": 0.1,
}

LOOPS = "At temperature 0 it soon repeats a phrase over and over."
SHAKESPEARE_NOTES = (
    "It has the form of a play and none of the sense: it invents words, and mixes speakers from different plays.",
    LOOPS,
    "The LSTM is larger and trained for longer than the RNN and the GRU, so their scores do not rank the cells.",
)


def _publish(name: str, model: Model, corpus: Corpus, *notes: str) -> None:
    publish(name, model, [corpus], without_memory(model, corpus), notes=notes)


def shakespeare(cell: str) -> None:
    """Trains on all of the first nine tenths, as published figures do, so its last validations are on seen text.

    The LSTM first trains with the validation part held out. It overfits there, so it goes on with more regularisation.
    """
    corpus = source("shakespeare").load(paths.data())
    settings: dict[str, Any] = SHAKESPEARE[cell] | {"cell": cell}
    whole = replace(corpus, train=lines("".join("\n".join(part["text"]) for part in (corpus.train, corpus.validation))))
    if cell == "lstm":
        model = fit_large(whole, fit_large(corpus, **settings), **settings | SECOND_ROUND)
    else:
        model = fit_large(whole, **settings)
    _publish(f"shakespeare-{cell}", model, whole, *SHAKESPEARE_NOTES)


def code() -> None:
    corpus = source("code").load(paths.data())
    _publish(
        "code-lstm",
        fit_large(corpus, cell="lstm", weight_decay=0.15, **CODE),
        corpus,
        "What it writes looks like Python and seldom is: it drifts between code, comments and strings.",
        LOOPS,
        "It was trained and scored on the library of Python 3.11. Another version gives other scores.",
    )


def words() -> None:
    corpus = source("words").load(paths.data())
    _publish(
        "words-lstm",
        fit_large(corpus, cell="lstm", weight_decay=0.1, **WORDS),
        corpus,
        "It knows 3,000 words, in lower case. All others are <unk>, which it may expect but never writes.",
        "Its sentences were written for language learners: they are short, and very many are about Tom.",
        "Its data was not filtered for offensive text.",
    )


def hamlet(name: str) -> None:
    preset = PRESETS[name]
    corpus = source(preset.data).load(paths.data())
    _publish(
        name,
        (fit_large if preset.settings["cell"] == "gru" else fit)(corpus, **preset.settings),
        corpus,
        "One play in old spelling is little to learn from: many of its words are not words.",
        "It sees 40 characters and no more, so the explorer shows only the last 40.",
    )


RECIPES = {
    **{f"shakespeare-{cell}": partial(shakespeare, cell) for cell in SHAKESPEARE},
    "code-lstm": code,
    "words-lstm": words,
    **{name: partial(hamlet, name) for name in ("hamlet-rnn", "hamlet-gru", "hamlet-bigru")},
}
