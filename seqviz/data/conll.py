"""Tagged sentences in CoNLL-U, the format of Universal Dependencies."""

import conllu
import pandas as pd
from conllu.exceptions import ParseException

from seqviz.errors import InputError


def read_conllu(text: str, name: str) -> pd.DataFrame:
    """A row for each sentence: its words as `text` and their parts of speech as `tags`, both joined by spaces.

    Ranges such as "don't" and empty nodes are left out; the words they stand for have lines of their own.
    """
    rows = []
    try:
        for sentence in conllu.parse(text, fields=("id", "form", "lemma", "upos")):
            if words := [word for word in sentence if isinstance(word["id"], int)]:
                rows.append([" ".join("_".join(word[field].split()) for word in words) for field in ("form", "upos")])
    except (ParseException, KeyError) as error:
        raise InputError(
            f"{name} is not CoNLL-U ({error}). Each word needs a line of number, word, lemma and tag, between tabs."
        ) from None
    return pd.DataFrame(rows, columns=["text", "tags"], dtype="str")
