"""English web text with parts of speech: the English Web Treebank of Universal Dependencies."""

from pathlib import Path

from seqviz.data.conll import read_conllu
from seqviz.data.corpora import Source, Splits
from seqviz.data.downloads import Download

_URL = "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/r2.16"
_CHECKSUMS = {
    "en_ewt-ud-train.conllu": "3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b",
    "en_ewt-ud-dev.conllu": "531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6",
    "en_ewt-ud-test.conllu": "e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd",
}


def read_ewt(*paths: Path) -> Splits:
    train, validation, test = (read_conllu(path.read_text("utf-8"), path.name) for path in paths)
    return train, validation, test


EWT = Source(
    "ud-ewt",
    "UD English EWT",
    "tag",
    read_ewt,
    downloads=tuple(Download(file, f"{_URL}/{file}", f"sha256:{checksum}") for file, checksum in _CHECKSUMS.items()),
    credit=(
        "UD English EWT 2.16: Silveira, Dozat, de Marneffe, Bowman, Connor, Bauer and Manning, LREC 2014 "
        "(CC BY-SA 4.0)."
    ),
    defaults={"epochs": 3},
    samples=(
        "I know that dog.",
        "I know that dogs bark.",
        "They have left.",
        "Book a table and bring the book.",
        "The glorpish wugs snarfed quietly.",
        "The old man the boats.",
    ),
)
SOURCES = (EWT,)
