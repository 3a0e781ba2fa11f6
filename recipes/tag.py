"""`tagging-lstm` and `tagging-bilstm`: parts of speech, with the same settings in one direction and in two."""

from functools import partial
from typing import Any

from recipes import fit, publish
from recipes.baselines import without_memory
from seqviz import paths
from seqviz.data.corpora.treebank import EWT

SETTINGS: dict[str, Any] = {
    "cell": "lstm",
    "hidden": 96,
    "embedding": 48,
    "vocabulary": 9_000,
    "epochs": 10,
    "dropout": 0.3,
    "input_dropout": 0.25,
    "token_dropout": 0.15,
    "weight_decay": 0.05,
}
NOTES = {
    "tagging-lstm": "It cannot use later words: in “They have left.” it takes “have” for a main verb.",
    "tagging-bilstm": "A word's usual tag can mislead it: in “The old man the boats.” it takes “man” for a noun.",
}
UNKNOWN_WORDS = "Of a word it does not know it sees only the ending and the shape, and errs far more often."


def tagger(name: str, bidirectional: bool) -> None:
    corpus = EWT.load(paths.data())
    model = fit(corpus, bidirectional=bidirectional, **SETTINGS)
    publish(name, model, [corpus], without_memory(model, corpus), notes=(NOTES[name], UNKNOWN_WORDS))


RECIPES = {name: partial(tagger, name, "bilstm" in name) for name in NOTES}
