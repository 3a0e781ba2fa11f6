"""Everyday sentences from Tatoeba: English with its French translations, and the English alone."""

import re
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from seqviz.data.corpora import Source, Splits
from seqviz.data.downloads import Download


def read_pairs(path: Path) -> Splits:
    """Split by the letters of the English side, so that no sentence comes back with other punctuation or French."""
    with zipfile.ZipFile(path) as archive:
        lines = archive.read("fra-eng/fra.txt").decode().strip().split("\n")
    pairs = pd.DataFrame([line.rstrip().split("\t")[:2] for line in lines], columns=["source", "target"])
    lot = pairs["source"].map(lambda text: zlib.crc32(re.sub(r"\W", "", text.lower()).encode()) % 25)
    return pairs[lot > 1], pairs[lot == 0], pairs[lot == 1]


def read_lengths(trained: range, scored: range, path: Path) -> Splits:
    """The pairs whose English side has so many words."""
    train, validation, test = (
        rows[(rows["source"].str.count(" ") + 1).isin(words)].reset_index(drop=True)
        for rows, words in zip(read_pairs(path), (trained, scored, scored), strict=True)
    )
    return train, validation, test


def read_english(path: Path) -> Splits:
    """Each sentence once, shuffled: the file is sorted, so a sentence would give away the next."""
    train, validation, test = (
        pd.DataFrame({"text": rows["source"].unique()}).sample(frac=1, random_state=0, ignore_index=True)
        for rows in read_pairs(path)
    )
    return train, validation, test


_FILE = Download(
    "fra-eng.zip",
    "https://d2l-data.s3-accelerate.amazonaws.com/fra-eng.zip",
    "sha1:94646ad1522d915e7b0f9296181140edcf86a4f5",
)
_CREDIT = "Sentences by the contributors of tatoeba.org, through manythings.org/anki (CC BY 2.0)."

ENGLISH_FRENCH = Source(
    "english-french",
    "English to French",
    "translate",
    partial(read_lengths, range(1, 8), range(1, 6)),
    downloads=(_FILE,),
    credit=_CREDIT,
    defaults={
        "epochs": 1,
        "batch_size": 96,
        "vocabulary": 2_000,
        "bidirectional": True,
        "hidden": 64,
        "rate": 0.02,
        "gate_bias": "default",
    },
    samples=(
        "My sister likes this garden.",
        "Where is your little dog?",
        "We don't have any cheese.",
        "Her old bicycle is green.",
        "The baker saw a bat.",
    ),
)
ENGLISH_FRENCH_LONG = replace(
    ENGLISH_FRENCH,
    name="english-french-long",
    title="English to French, longer",
    read=partial(read_lengths, range(1, 16), range(10, 16)),
    samples=(
        "I would like to visit my grandmother in Paris next summer.",
        "When we arrived at the station, the last train had already left.",
        *ENGLISH_FRENCH.samples[:3],
    ),
)
WORDS = Source(
    "words",
    "Everyday English, word by word",
    "generate",
    read_english,
    downloads=(_FILE,),
    credit=_CREDIT,
    defaults={
        "tokens": "word",
        "vocabulary": 2_000,
        "embedding": 64,
        "epochs": 1,
        "hidden": 64,
        "rate": 0.02,
        "batch_size": 16,
        "clip": 0.1,
    },
    samples=("Would you like a cup of", "Tomorrow my brother is going to", "The children who live next door", "I"),
)
SOURCES = (ENGLISH_FRENCH, ENGLISH_FRENCH_LONG, WORDS)
