"""Sentences that mean the opposite of what their words usually do."""

from typing import NamedTuple

import pandas as pd

from seqviz import analysis
from seqviz.model import Model


class Trap(NamedTuple):
    text: str
    label: str  # what it means
    key: str  # the word that a reader's verdict turns on
    lookalike: str  # nearly the same words, with the other meaning
    reason: str


TRAPS = (
    Trap(
        "I can't recommend this enough",
        "positive",
        "enough",
        "I can't recommend this",
        "The last word turns a refusal into the highest praise.",
    ),
    Trap(
        "It could not have been better",
        "positive",
        "not",
        "It could have been better",
        "Here a negation turns a complaint into praise.",
    ),
    Trap(
        "A perfect film for falling asleep",
        "negative",
        "asleep",
        "A perfect film for falling in love",
        "Nobody goes to a film to sleep, so the praise is sarcastic.",
    ),
)


class Inquest(NamedTuple):
    right: float  # the chance that the model gives the true label
    lookalike: float  # the chance that it gives the same label to the lookalike, where it is false
    words: pd.DataFrame  # `analysis.attribution` for the true label
    culprit: pd.Series  # its row for the word that pulls hardest the wrong way
    key: pd.Series  # its row for the trap's key word


def inquest(model: Model, trap: Trap) -> Inquest:
    right, lookalike = model.predict([trap.text, trap.lookalike])[trap.label]
    words = analysis.attribution(model, trap.text, output=trap.label)
    culprit, key = words.iloc[int(words["integrated"].argmin())], words[words["token"] == trap.key].iloc[0]
    return Inquest(right, lookalike, words, culprit, key)
