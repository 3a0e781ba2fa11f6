"""The bottleneck: two small translators, alike but for attention, scored by the length of the sentence."""

import random
from functools import cache

import pandas as pd

from seqviz.data.corpus import Corpus
from seqviz.lessons.quick import trainer_for

WORDS = dict(
    zip(
        ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"),
        ("zéro", "un", "deux", "trois", "quatre", "cinq", "six", "sept", "huit", "neuf"),
        strict=True,
    )
)
LENGTHS = range(2, 15)
UNITS, EXAMPLES, HELD_OUT = 32, 16_000, 60  # the last for each length
_DEFAULTS = {
    "cell": "gru",
    "hidden": UNITS,
    "bidirectional": True,
    "tokens": "word",
    "embedding": 16,
    "batch_size": 32,
    "epochs": 1,
    "rate": 0.02,
    "device": "cpu",
}


@cache
def corpus() -> Corpus:
    """Numbers read out digit by digit, in English and French. There are so few short ones that they recur."""
    rng = random.Random(0)

    def rows(lengths: list[int]) -> pd.DataFrame:
        sentences = [rng.choices(list(WORDS), k=length) for length in lengths]
        pairs = [(" ".join(words), " ".join(WORDS[word] for word in words)) for words in sentences]
        return pd.DataFrame(pairs, columns=["source", "target"])

    train = rows(rng.choices(LENGTHS, k=EXAMPLES))
    return Corpus("digits", "translate", train, rows([*LENGTHS] * 10), rows([*LENGTHS] * HELD_OUT), defaults=_DEFAULTS)


def by_length(attention: bool, seed: int = 0) -> pd.DataFrame:
    """For each `length`, the share of fresh sentences that come out wholly `right`. `attrs` has the `updates`."""
    trainer = trainer_for(corpus(), attention=attention, seed=seed)
    for _ in trainer.run():
        pass
    test = corpus().test
    right = trainer.current().predict(test["source"])["translation"] == test["target"]
    table = right.groupby(test["source"].str.count(" ") + 1).mean().rename_axis("length").reset_index(name="right")
    table.attrs["updates"] = trainer.total
    return table
