import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqviz.data.tokenizer import Tokenizer, spelling

TEXTS = ["I didn't like the film, it's not wonderful.", "A wonderful film; we cannot wait!"] * 3


def words(text):
    return [spelling(token.text) for token in Tokenizer.fit(TEXTS, "word", 60).split(text)]


@pytest.mark.parametrize("typed", ["didn't", "didn’t", "DIDN'T", "didnt", "did n't", "didn´t"])
def test_every_way_of_typing_a_negation_is_the_same(typed):
    assert words(f"I {typed}.") == ["i", "did", "n't", "."]


def test_emoji_and_other_scripts_stay_whole():
    assert words("👨‍👩‍👧 שָׁלוֹם हिन्दी want") == ["👨‍👩‍👧", "שָׁלוֹם", "हिन्दी", "want"]


@pytest.mark.parametrize("kind", ["word", "subword", "character"])
@given(text=st.text(max_size=40) | st.text("didnt' ’.\n\u0301\x1c", max_size=20))
def test_one_text_and_many_get_the_same_ids(kind, text):
    tokenizer = Tokenizer.fit(TEXTS, kind, 60)
    texts = [text, "", f"we {text}"]
    assert [[token.id for token in tokenizer.split(one)] for one in texts] == list(map(list, tokenizer.encode(texts)))


@pytest.mark.parametrize("kind", ["word", "subword", "character"])
def test_tokens_show_as_typed(kind):
    text = "Didn’t <b>WE</b> wonder $5?"
    tokens = Tokenizer.fit(TEXTS, kind, 60).split(text)
    assert "".join(token.text for token in tokens).replace(" ", "") == text.replace(" ", "")
    assert [token.known for token in tokens if token.text == "$"] == [False]


def test_the_vocabulary_is_the_commonest_words():
    assert Tokenizer.fit(TEXTS, "word", 3).vocabulary == ("<unk>", "film", "not")
