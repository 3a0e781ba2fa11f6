import json
import random
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz.data import bulk_words
from seqviz.data.tokenizer import Tokenizer
from seqviz.data.words import spelling

TEXTS = ["I didn't like the film, it's not wonderful.", "A wonderful film; we cannot wait!"] * 3
AWKWARD = [*"didnt' ’.\n\u0301\x1c好ーเก้า\ud83d", "<br />"]


def words(text):
    return [spelling(token.text) for token in Tokenizer.fit(TEXTS, "word", 60).split(text)]


@pytest.mark.parametrize("typed", ["didn't", "didn’t", "DIDN'T", "didnt", "did n't", "didn´t"])
def test_every_way_of_typing_a_negation_is_the_same(typed):
    assert words(f"I {typed}.") == ["i", "did", "n't", "."]


def test_emoji_and_other_scripts_stay_whole():
    assert words("👨‍👩‍👧 שָׁלוֹם हिन्दी want") == ["👨‍👩‍👧", "שָׁלוֹם", "हिन्दी", "want"]


@pytest.mark.parametrize("kind", ["word", "subword", "character"])
@given(text=st.text(max_size=40) | st.lists(st.sampled_from(AWKWARD), max_size=20).map("".join))
def test_one_text_and_many_get_the_same_ids(kind, text):
    tokenizer = Tokenizer.fit(TEXTS, kind, 60)
    texts = [text, "", f"we {text}"]
    assert [[token.id for token in tokenizer.split(one)] for one in texts] == list(map(list, tokenizer.encode(texts)))


def test_texts_in_several_batches_are_counted_and_encoded_as_one_by_one(monkeypatch):
    monkeypatch.setattr(bulk_words, "BATCH", 7)
    rng, pieces = random.Random(0), [*AWKWARD, *map(chr, range(128)), *" " * 20, "CAN", "not", "N`T", "'ll", "..."]
    texts = [""] * 8 + ["".join(rng.choices(pieces, k=rng.randrange(30))) for _ in range(300)]
    tokenizer = Tokenizer.fit(texts, "word", 200)
    tokens = [tokenizer.split(text) for text in texts]
    counts = Counter(spelling(token.text) for text in tokens for token in text)
    assert list(tokenizer.vocabulary[1:]) == sorted(counts, key=lambda word: (-counts[word], word))[:199]
    assert [ids.tolist() for ids in tokenizer.encode(texts)] == [[token.id for token in text] for text in tokens]
    assert tokenizer.encode([]) == []


@pytest.mark.parametrize("kind", ["word", "subword", "character"])
def test_tokens_show_as_typed(kind):
    text = "Didn’t <b>WE</b> wonder $5?"
    tokens = Tokenizer.fit(TEXTS, kind, 60).split(text)
    assert "".join(token.text for token in tokens).replace(" ", "") == text.replace(" ", "")
    assert [token.known for token in tokens if token.text == "$"] == [False]


def test_the_vocabulary_is_the_commonest_words():
    assert Tokenizer.fit(TEXTS, "word", 3).vocabulary == ("<unk>", "film", "not")


def stored(*vocabulary):
    """As the first release wrote one."""
    return Tokenizer(kind="word", vocabulary=["<unk>", *vocabulary], unknown=0, subwords=None, rules=None)


def test_a_review_as_published_is_read_as_in_training():
    model, published = seqviz.load("sentiment-lstm"), "Not bad.<br /><br />In fact,<BR>wonderful"
    assert model.trace(published).ids == model.trace("Not bad. In fact, wonderful").ids
    assert [published[: token.end][-3:] for token in model.task.tokenizer.split(published)][-2:] == ["ct,", "ful"]


@pytest.mark.parametrize("kind", ["word", "subword"])
def test_html_breaks_are_not_learned(kind):
    assert Tokenizer.fit([text.replace(" ", "<br />") for text in TEXTS], kind, 60) == Tokenizer.fit(TEXTS, kind, 60)


def test_a_stored_model_reads_as_it_was_trained():
    assert stored("<", "br", "/", ">", "a").encode(["a<br />"])[0].tolist() == [5, 1, 2, 3, 4]
    assert stored("很好", "好").encode(["很好 好"])[0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("这部iPhone很好。", ["这", "部", "iphone", "很", "好", "。"]),
        ("ケーキは美味しい", [*"ケーキは美味しい"]),
        ("ไม่ดีเลยค่ะ", ["ไม่", "ดี", "เล", "ย", "ค่ะ"]),
        ("좋은 영화", ["좋은", "영화"]),
    ],
)
def test_scripts_without_spaces_are_cut_up(text, expected):
    assert words(text) == expected


def test_words_that_were_learned_whole_stay_whole():
    tokenizer = Tokenizer(kind="word", vocabulary=("<unk>", "北京", "北京大学", "在"), unspaced=True)
    assert [token.text for token in tokenizer.split("我在北京大学和北京")] == ["我", "在", "北京大学", "和", "北京"]


def test_chinese_is_classified_by_default():
    rng, verdicts = random.Random(0), {"好": ["精彩", "优秀", "好看"], "差": ["糟糕", "难看", "无聊"]}
    rows = [
        ("".join(rng.choices("昨天大家觉得这部电影真的", k=8)) + rng.choice(verdicts[label]) + "。", label)
        for label in "好差" * 300
    ]
    model = seqviz.train(pd.DataFrame(rows[:500], columns=["text", "label"]))
    texts, labels = zip(*rows[500:], strict=True)
    assert (model.predict(texts).idxmax(axis=1) == list(labels)).mean() > 0.95


@pytest.mark.parametrize("kind", ["word", "subword", "character"])
def test_half_an_emoji_is_a_replacement_character(kind):
    text = json.loads(r'"so good \ud83d"')
    tokenizer = Tokenizer.fit([text], kind, 60)
    assert tokenizer.split(text) == tokenizer.split("so good \ufffd")
    assert Tokenizer.model_validate_json(tokenizer.model_dump_json()).vocabulary == tokenizer.vocabulary
