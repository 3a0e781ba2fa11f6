"""Everyday sentences from Tatoeba: English with its French translations, and the English alone."""

import re
import zipfile
import zlib
from pathlib import Path

import pandas as pd

from seqviz.data.corpora import Source, Splits
from seqviz.data.downloads import Download

TRAINED_WORDS, SCORED_WORDS = 7, 5  # the longest English sentences that translation trains on, and is scored on


def read_pairs(path: Path) -> Splits:
    """Split by the letters of the English side, so that no sentence comes back with other punctuation or French."""
    with zipfile.ZipFile(path) as archive:
        lines = archive.read("fra-eng/fra.txt").decode().strip().split("\n")
    pairs = pd.DataFrame([line.rstrip().split("\t")[:2] for line in lines], columns=["source", "target"])
    lot = pairs["source"].map(lambda text: zlib.crc32(re.sub(r"\W", "", text.lower()).encode()) % 25)
    return pairs[lot > 1], pairs[lot == 0], pairs[lot == 1]


def read_short_pairs(path: Path) -> Splits:
    limits = (TRAINED_WORDS, SCORED_WORDS, SCORED_WORDS)
    train, validation, test = (
        rows[rows["source"].str.count(" ") < words].reset_index(drop=True)
        for rows, words in zip(read_pairs(path), limits, strict=True)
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
    read_short_pairs,
    downloads=(_FILE,),
    credit=_CREDIT,
    defaults={"epochs": 1, "batch_size": 96, "vocabulary": 2_000, "bidirectional": True},
    samples=(
        "My sister likes this garden.",
        "Where is your little dog?",
        "We don't have any cheese.",
        "Her old bicycle is green.",
        "The baker saw a bat.",
    ),
)
WORDS = Source(
    "words",
    "Everyday English, word by word",
    "generate",
    read_english,
    downloads=(_FILE,),
    credit=_CREDIT,
    defaults={"tokens": "word", "vocabulary": 2_000, "embedding": 64, "max_length": 32, "epochs": 1},
    samples=("Would you like a cup of", "Tomorrow my brother is going to", "The children who live next door", "I"),
)
SOURCES = (ENGLISH_FRENCH, WORDS)
