"""`names-gru`: a surname from its language."""

from typing import Any

from recipes import fit, publish
from recipes.baselines import without_memory
from seqviz import paths
from seqviz.data.corpora.surnames import SURNAMES

SETTINGS: dict[str, Any] = {
    "cell": "gru",
    "hidden": 128,
    "epochs": 50,
    "rate": 0.01,
    "dropout": 0.15,
    "weight_decay": 0.3,
}
NOTES = (
    "Languages with few names borrow from the rest: its Scottish and Portuguese are hardly their own.",
    "Where names are short, as in Chinese and Korean, about four in ten of its names are in the training data.",
    "Its spellings are those of one small list in Latin letters. They say nothing about real people's origins.",
)


def names() -> None:
    corpus = SURNAMES.load(paths.data())
    model = fit(corpus, **SETTINGS)
    publish("names-gru", model, [corpus], without_memory(model, corpus), notes=NOTES)


RECIPES = {"names-gru": names}
