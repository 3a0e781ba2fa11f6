"""`sentiment-rnn`, `sentiment-gru` and `sentiment-lstm`: the same data and settings for all three.

Long reviews teach vocabulary, the treebank's phrases teach negation and contrast, and generated reviews carry both
to food, hotels and goods.
"""

from functools import cache, partial
from typing import Any

import pandas as pd

from recipes import fit, publish
from seqviz import paths
from seqviz.data.corpora.reviews import REVIEWS, SAMPLES
from seqviz.data.corpora.sentiment import IMDB, SST2, read_treebank
from seqviz.data.corpus import Corpus

SETTINGS: dict[str, Any] = {
    "hidden": 64,
    "embedding": 64,
    "vocabulary": 20_000,
    "max_length": 800,
    "batch_size": 64,
    "epochs": 5,
    "rate": 0.003,
    "dropout": 0.25,
    "input_dropout": 0.4,
    "token_dropout": 0.1,
    "weight_decay": 0.15,
}
_GATED = (
    "Praise that is worded as a negation fools it: it calls “I can't recommend this enough” negative.",
    "It knows 20,000 English words, mostly from film reviews. Slang such as “meh” leaves it undecided.",
)
NOTES = {
    "lstm": _GATED,
    "gru": _GATED,
    "rnn": (
        "Trained as the GRU and the LSTM are, it scores lower on both long reviews and short sentences.",
        "It has hardly learned negation: it calls “not bad” negative and “not good” positive.",
    ),
}
POSITIVE = {0: 0.0, 1: 0.1, 2: 0.5, 3: 0.9, 4: 1.0}  # the target for each treebank rating; neutral phrases stay at half


@cache
def corpora() -> tuple[Corpus, Corpus, Corpus]:
    """The mixture to train on, then IMDB and SST-2."""
    imdb, sst2, reviews = (source.load(paths.data()) for source in (IMDB, SST2, REVIEWS))
    phrases = read_treebank(SST2.downloads[0].fetch(paths.data()), "train", phrases=True)
    phrases["probability"] = phrases.pop("rating").map(POSITIVE)
    checked = imdb.validation.sample(1_600, random_state=0)
    train = pd.concat([imdb.train, imdb.validation.drop(checked.index), phrases, reviews.train], ignore_index=True)
    validation = pd.concat([checked, sst2.validation], ignore_index=True)
    credit = " ".join(corpus.credit for corpus in (imdb, sst2, reviews))
    return Corpus("imdb + sst + reviews", "classify", train, validation, validation[:0], credit), imdb, sst2


def sentiment(cell: str) -> None:
    mixture, *tests = corpora()
    publish(f"sentiment-{cell}", fit(mixture, cell=cell, **SETTINGS), tests, samples=SAMPLES, notes=NOTES[cell])


RECIPES = {f"sentiment-{cell}": partial(sentiment, cell) for cell in ("lstm", "gru", "rnn")}
