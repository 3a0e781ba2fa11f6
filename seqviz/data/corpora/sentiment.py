"""Film reviews with their sentiment: IMDB and the Stanford Sentiment Treebank."""

import gzip
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from seqviz.data.corpora import Source, Splits
from seqviz.data.corpora.reviews import SAMPLES
from seqviz.data.corpus import hold_out
from seqviz.data.downloads import Download

_REVIEW = re.compile(r"aclImdb/(train|test)/(pos|neg)/[^/]+\.txt")
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "``": '"', "''": '"', "--": "-"}


def read_imdb(path: Path) -> Splits:
    """A fifth of the training reviews is the validation set."""
    reviews = {name: content for name, content in _members(path) if _REVIEW.fullmatch(name)}
    if not reviews:
        raise ValueError("it holds no reviews")

    def part(folder: str) -> pd.DataFrame:
        names = sorted(name for name in reviews if name.startswith(f"aclImdb/{folder}/"))
        labels = ["positive" if "/pos/" in name else "negative" for name in names]
        return pd.DataFrame({"text": _decoded([reviews.pop(name) for name in names]), "label": labels})

    return *hold_out(part("train"), 0.2), part("test")


def _decoded(contents: list[bytes]) -> pd.Series:
    """UTF-8 as a column of text, with one copy."""
    offsets = np.cumsum([0, *map(len, contents)], dtype=np.int64)
    texts = pa.LargeStringArray.from_buffers(len(contents), pa.py_buffer(offsets), pa.py_buffer(b"".join(contents)))
    texts.validate(full=True)
    return texts.to_pandas()


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    """The files of a .tar.gz whose names fit its headers. With so many, `tarfile` takes five times as long."""
    with io.BufferedReader(gzip.open(path), 1 << 20) as archive:
        while name := (header := archive.read(512))[:100].partition(b"\0")[0]:
            size = int(header[124:136].strip(b"\0 "), 8)
            yield name.decode(errors="replace"), archive.read(size + -size % 512)[:size]
        archive.read()  # the checksum is at the end


def read_treebank(path: Path, part: str, *, phrases: bool) -> pd.DataFrame:
    """The sentences of one part, or all its distinct phrases, as people would type them, rated from 0 to 4."""
    with zipfile.ZipFile(path) as archive:
        trees = archive.read(f"trees/{part}.txt").decode().splitlines()
    rows = [row for tree in trees for row in _phrases(tree)[0 if phrases else -1 :]]
    rated = pd.DataFrame(rows, columns=["text", "rating"])
    rated["text"] = rated["text"].str.replace(r" (n't|'s|'re|'ve|'ll|'d|'m)\b", r"\1", regex=True)
    rated["label"] = rated["rating"].map(lambda rating: "positive" if rating > 2 else "negative")
    return rated.drop_duplicates("text") if phrases else rated


def _phrases(tree: str) -> list[tuple[str, int]]:
    """Every bracketed phrase of `(3 (2 It) (4 shines))`, the whole sentence last."""
    phrases, words, unclosed = [], list[str](), []
    for rating, word in re.findall(r"\((\d) |([^()]+)(?=\))|\)", tree):
        if rating:
            unclosed.append((int(rating), len(words)))
        elif word:
            words.append(_BRACKETS.get(word, word.replace("\\", "")))
        else:
            value, start = unclosed.pop()
            phrases.append((" ".join(words[start:]), value))
    return phrases


def read_sst2(path: Path) -> Splits:
    """Trains on phrases and is scored on whole sentences; neutral ones are left out."""
    parts = (read_treebank(path, part, phrases=part == "train") for part in ("train", "dev", "test"))
    train, validation, test = (
        rows.loc[rows["rating"] != 2, ["text", "label"]].reset_index(drop=True) for rows in parts
    )
    return train, validation, test


IMDB = Source(
    "imdb",
    "IMDB reviews",
    "classify",
    read_imdb,
    downloads=(
        Download(
            "aclImdb_v1.tar.gz",
            "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
            "sha256:c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
        ),
    ),
    credit="IMDB reviews: Maas, Daly, Pham, Huang, Ng and Potts, ACL 2011.",
    defaults={"epochs": 1, "batch_size": 64, "rate": 0.015},
    samples=SAMPLES,
)
SST2 = Source(
    "sst2",
    "SST-2 sentences",
    "classify",
    read_sst2,
    downloads=(
        Download(
            "trainDevTestTrees_PTB.zip",
            "https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip",
            "sha256:5c613a4f673fc74097d523a2c83f38e0cc462984d847b82c7aaf36b01cbbbfcc",
        ),
    ),
    credit="Stanford Sentiment Treebank: Socher, Perelygin, Wu, Chuang, Manning, Ng and Potts, EMNLP 2013.",
    defaults={"batch_size": 128, "vocabulary": 16_000, "gate_bias": "forget-one"},
    samples=SAMPLES,
)
SOURCES = (IMDB, SST2)
