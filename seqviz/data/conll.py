"""Tagged sentences with a word on each line: CoNLL-U, the plain columns of the CoNLL shared tasks, and tables."""

import re
from collections import Counter
from itertools import permutations

import pandas as pd

from seqviz.errors import InputError

MAX_WORDS = 100  # more rows of one word each cannot be one sentence


def read_conllu(text: str, name: str) -> pd.DataFrame:
    """A row for each sentence: its words as `text` and their parts of speech as `tags`, both joined by spaces.

    Ranges such as "don't" and empty nodes are left out; the words they stand for have lines of their own.
    """
    import conllu

    rows = []
    try:
        for sentence in conllu.parse(text, fields=("id", "form", "lemma", "upos")):
            if words := [word for word in sentence if isinstance(word["id"], int)]:
                rows.append([" ".join(one_word(word[field]) for word in words) for field in ("form", "upos")])
    except (conllu.exceptions.ParseException, KeyError) as error:
        raise InputError(
            f"{name} is not CoNLL-U ({error}). Each word needs a line of number, word, lemma and tag, between tabs."
        ) from None
    return pd.DataFrame(rows, columns=["text", "tags"], dtype="str")


def one_word(cell: str) -> str:
    """Spaces set words apart, so "New York" as one word is "New_York"."""
    return "_".join(cell.split())


def has_word_lines(text: str) -> bool:
    """Whether the text starts as blocks of lines that each hold one word and its tags."""
    lines = text[:20_000].strip().split("\n")
    widths = Counter(len(line.split()) for line in lines if not line.startswith("#"))
    breaks = widths.pop(0, 0)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return width > 1 and count >= 0.95 * widths.total() and 0 < breaks < 0.8 * count


def read_word_lines(text: str, name: str) -> pd.DataFrame:
    """A row for each sentence, which a blank line ends. With several columns of tags, each is a column here."""
    if re.search(r"^1\t(?:[^\t\n]*\t){8}", text[:20_000], re.MULTILINE):
        return read_conllu(text, name)
    separator = "\t" if "\t" in text else None
    lines = [[one_word(cell) for cell in line.strip().split(separator) if cell] for line in text.split("\n")]
    widths = Counter(len(cells) for cells in lines if cells)
    if (width := max(widths, key=widths.__getitem__, default=0)) < 2:
        raise InputError(f"{name} has no tags. Put a word and its tag on each line, and a blank line after a sentence.")
    sentences: list[list[list[str]]] = [[]]
    for number, cells in enumerate(lines, 1):
        if not cells or cells[0] == "-DOCSTART-":
            sentences.append([])
        elif len(cells) == width:
            if number > 1 or cells[0].casefold() not in ("word", "token") or cells[1].isupper():
                sentences[-1].append(cells)
        elif not cells[0].startswith("#"):
            raise InputError(f"Line {number} of {name} has {len(cells)} columns, and the others {width}. Correct it.")
    rows = [[" ".join(column) for column in zip(*words, strict=True)] for words in sentences if words]
    tags = ["tags"] if width == 2 else [f"column {number}" for number in range(2, width + 1)]
    return pd.DataFrame(rows, columns=["text", *tags], dtype="str")


def as_sentences(rows: pd.DataFrame, groups: pd.Series | None) -> pd.DataFrame:
    """Rows of one word each are joined: by their group, or else up to an empty row, which is a gap in the index."""
    if len(rows) < 2 or any(rows[name].str.contains(" ").mean() > 0.1 for name in rows):
        return rows.reset_index(drop=True)
    if groups is not None:
        groups = groups.mask(groups == "").ffill().fillna("")  # some files name a sentence in its first row only
        starts = groups != groups.shift()
    else:
        starts = rows.index.to_series().diff() != 1
        if starts.sum() == 1 and len(rows) > MAX_WORDS:
            raise InputError(
                "Each row has one word, and nothing says where a sentence ends. "
                "Put an empty row after each, or add a column that numbers them and choose it as the group."
            )
    return rows.map(one_word).groupby(starts.cumsum()).agg(" ".join).reset_index(drop=True)


def has_sentences_and_tags(cells: pd.DataFrame) -> bool:
    """Whether one column matches another word for word, from a much smaller vocabulary."""
    words = {name: cells[name].str.split() for name in cells}
    counts = {name: column.str.len() for name, column in words.items()}
    return any(
        counts[text].mean() > 2
        and (counts[text] == counts[tags]).mean() > 0.9
        and 2 * words[tags].explode().nunique() <= words[text].explode().nunique()
        for text, tags in permutations(cells, 2)
    )
