"""English to French, with and without attention. The encoder reads both ways, and hands over the sum of its states."""

from dataclasses import replace
from typing import Any

from recipes import fit, fit_large, publish
from seqviz import paths
from seqviz.data.corpora.tatoeba import ENGLISH_FRENCH, ENGLISH_FRENCH_LONG
from seqviz.data.corpus import Corpus

SETTINGS: dict[str, Any] = {
    "cell": "gru",
    "hidden": 256,
    "bidirectional": True,
    "attention": False,
    "embedding": 128,
    "vocabulary": 4_500,
    "batch_size": 192,
    "epochs": 12,
    "rate": 0.005,
    "dropout": 0.05,
    "input_dropout": 0.1,
    "weight_decay": 0.1,
}
REFERENCES = 2  # of one English sentence; some have dozens, which differ only in gender and politeness
NOTES = (
    "Rare words are replaced by unrelated ones: “The baker saw a bat.” → “La chimie a une bataille.”",
    "Numbers get lost: “She bought seventeen red apples.” → “Elle a acheté des montagnes dans les pommes.”",
    "An idiom may come out word for word: “Give me a hand.” → “Donne-moi une main.”",
    "A mistake can be fluent and mean something else: “The dog bit the man.” → “Le chien a l'air un homme.”",
    "It learned sentences of up to seven words, and one state must hold all of the source. Longer ones fall apart: "
    "“When we arrived at the station, the last train had already left.” → "
    "“Quand nous arrivons quand nous arrivâmes la mort, en décès.”",
    "It must guess gender, and tu or vous. Its data was not filtered for offensive text.",
)
ATTENTION_SETTINGS: dict[str, Any] = SETTINGS | {
    "attention": True,
    "hidden": 192,
    "dense": 256,
    "embedding": 144,
    "vocabulary": 4_000,
    "batch_size": 128,
    "epochs": 8,
}
ATTENTION_NOTES = (
    "Rare words are copied or replaced: “The baker saw a bat.” → “Le baker a vu une pêche.”",
    "Numbers can get lost: “She bought seventeen red apples.” → “Elle a acheté des pommes de merlle.”",
    "An idiom may come out word for word: “Give me a hand.” → “Donne-moi une main.”",
    "It learned sentences of up to fifteen words. Of a much longer one it leaves parts out.",
    NOTES[-1],
)


def _few_references(corpus: Corpus) -> Corpus:
    return replace(corpus, train=corpus.train.groupby("source").head(REFERENCES))


def translate() -> None:
    corpus = ENGLISH_FRENCH.load(paths.data())
    publish("translate-gru", fit_large(_few_references(corpus), **SETTINGS), [corpus], notes=NOTES)


def translate_with_attention() -> None:
    short, long = ENGLISH_FRENCH.load(paths.data()), ENGLISH_FRENCH_LONG.load(paths.data())
    model = fit(_few_references(long), **ATTENTION_SETTINGS)
    publish("translate-attention", model, [short, long], notes=ATTENTION_NOTES)


RECIPES = {"translate-gru": translate, "translate-attention": translate_with_attention}
