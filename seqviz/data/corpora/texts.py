"""Long texts for predicting the next character: Shakespeare, Hamlet, and Python's own library."""

import sysconfig
import tokenize
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

from seqviz.data.corpora import Source, Splits
from seqviz.data.downloads import Download
from seqviz.data.splits import lines, split_in_order
from seqviz.errors import InputError

CODE_CHARACTERS = 20_000  # the most that one module gives, so that the long ones do not crowd out the rest


def read_shakespeare(path: Path) -> Splits:
    """The test part is the last tenth, which others call the validation set. Checkpoints are picked before it."""
    return split_in_order(path.read_text("utf-8"), 0.88, 0.9)


def read_hamlet(path: Path) -> Splits:
    with zipfile.ZipFile(path) as archive:
        return split_in_order(archive.read("gutenberg/shakespeare-hamlet.txt").decode("latin-1"), 0.85, 0.9)


def read_library() -> Splits:
    """The start of each top-level module of the running Python. A module's name decides which part it joins."""
    folder = Path(sysconfig.get_path("stdlib"))
    parts: tuple[list[str], ...] = ([], [], [])
    for path in sorted(folder.glob("[a-z]*.py")):
        with tokenize.open(path) as file:
            text = file.read(CODE_CHARACTERS).rpartition("\n")[0]
        parts[{0: 1, 1: 2}.get(zlib.crc32(path.name.encode()) % 25, 0)].append(text)
    if not all(parts):
        raise InputError(f"This Python has too little library source in {folder}. Train on another text.")
    train, validation, test = (lines("\n\n".join(part)) for part in parts)
    return train, validation, test


SHAKESPEARE = Source(
    "shakespeare",
    "Tiny Shakespeare",
    "generate",
    read_shakespeare,
    downloads=(
        Download(
            "tinyshakespeare.txt",
            "https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e"
            "/data/tinyshakespeare/input.txt",
            "sha256:86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
        ),
    ),
    credit="Tiny Shakespeare: William Shakespeare, assembled by Andrej Karpathy (MIT).",
    defaults={"epochs": 2},
    samples=("My lord, the king is ", "ROMEO:\nWhat news from the ", "QUEEN:\nWhy dost thou ", "I pray you, sir, "),
)
HAMLET = Source(
    "hamlet",
    "Hamlet",
    "generate",
    read_hamlet,
    downloads=(
        Download(
            "gutenberg.zip",
            "https://raw.githubusercontent.com/nltk/nltk_data/005569f5d91002697c5dfd5bced624209af0b3bb"
            "/packages/corpora/gutenberg.zip",
            "md5:48c9c8605cd70b0230687557ee543633",
        ),
    ),
    credit="Hamlet: William Shakespeare, from Project Gutenberg through NLTK (public domain).",
    defaults={"epochs": 8, "dropout": 0.1},
    samples=(
        "Ham. I know not what you meane, my good Lo",
        "King. Now bring the Queene and all her Ladi",
        "Hor. I haue seene it walke vpon the Castle ",
    ),
)
HAMLET_WINDOWS = replace(
    HAMLET, name="hamlet-windows", title="Hamlet, 40 characters at a time", task="window", defaults={"epochs": 3}
)
CODE = Source(
    "code",
    "Python's library source",
    "generate",
    read_library,
    credit="The source of Python's standard library: Python Software Foundation (PSF License).",
    defaults={
        "epochs": 1,
        "hidden": 64,
        "embedding": 64,
        "max_length": 32,
        "batch_size": 56,
        "rate": 0.02,
        "clip": 0.1,
    },
    samples=(
        "def area(self, width, height):\n    ",
        'raise ValueError("the name ',
        "for index, item in enumerate(",
        "try:\n    size = int(text)\n",
    ),
)
SOURCES = (SHAKESPEARE, HAMLET, HAMLET_WINDOWS, CODE)
