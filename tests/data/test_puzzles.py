import pytest

from seqviz import InputError, paths
from seqviz.data.corpora import source


def balanced(text):
    text = text.replace(" ", "")
    while (shorter := text.replace("()", "").replace("[]", "")) != text:
        text = shorter
    return not text


RULES = {
    "recall": lambda words: words[0],
    "agreement": lambda words: "are" if words[2 if words[1] in ("old", "small") else 1].endswith("s") else "is",
    "brackets": lambda words: "matched" if balanced("".join(words)) else "mismatched",
    "counting": lambda w: "equal" if w.count("a") == w.count("b") else f"more {max('ab', key=w.count)}",
    "parity": lambda words: ("even", "odd")[sum(map(int, words)) % 2],
}


@pytest.mark.parametrize("name", RULES)
def test_labels_follow_the_rule_and_no_test_text_is_trained_on(name):
    corpus = source(name).load(paths.data())
    for rows in (corpus.train, corpus.test):
        assert rows["text"].str.split().map(RULES[name]).tolist() == rows["label"].tolist()
    assert not set(corpus.train["text"]) & set(corpus.test["text"])
    assert set(corpus.test["label"]) == set(corpus.train["label"])


def test_recall_takes_its_gap_from_its_name():
    assert {len(text.split()) for text in source("recall-7").load(paths.data()).test["text"]} == {9}
    with pytest.raises(InputError, match="from 2 to 1,000"):
        source("recall-100000")
