"""Looking ahead: the words whose tag a two-way tagger owes to what comes after them."""

import pandas as pd

from seqviz.model import Model

PARTS_OF_SPEECH = {
    "ADJ": "an adjective",
    "ADP": "a preposition",
    "ADV": "an adverb",
    "AUX": "an auxiliary verb",
    "CCONJ": "a coordinating conjunction",
    "DET": "a determiner",
    "INTJ": "an interjection",
    "NOUN": "a noun",
    "NUM": "a number",
    "PART": "a particle",
    "PRON": "a pronoun",
    "PROPN": "a name",
    "PUNCT": "punctuation",
    "SCONJ": "a subordinating conjunction",
    "SYM": "a symbol",
    "VERB": "a verb",
    "X": "something else",
}


def second_thoughts(one_way: Model, two_way: Model, text: str) -> pd.DataFrame:
    """The words that the two models tag differently: `step`, `word`, and the tags `one_way` and `two_way`.

    `early` is the two-way model's tag when the text is cut off after the word. Where that differs from `two_way`,
    later words are the cause, and those rows come first.
    """
    table = two_way.predict(text).rename(columns={"tag": "two_way"}).rename_axis("step").reset_index()
    words = table["word"].tolist()
    table["one_way"] = one_way.predict([words])["tag"]
    table = table.loc[table["one_way"] != table["two_way"], ["step", "word", "one_way", "two_way"]]
    table["early"] = [two_way.predict([words[: step + 1]])["tag"].iloc[-1] for step in table["step"]]
    return table.iloc[(table["early"] == table["two_way"]).argsort(kind="stable")]
