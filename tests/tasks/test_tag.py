import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz.tasks.files import OwnData
from seqviz.tasks.tag import shape
from tests.tasks.tiny import ROWS, close, shapes, tiny

sentences = st.lists(st.sampled_from(["The", "cat", "sat", "on", "Zebras", "."]), min_size=1, max_size=20)


@given(shapes, sentences)
def test_marks_stand_where_a_cut_sentence_gets_another_tag(layout, words):
    model = tiny("tag", bidirectional=True, **layout)
    readout = seqviz.trace(model, " ".join(words)).readout
    whole = model.predict([words])["tag"].tolist()
    cut = model.predict([words[:end] for end in range(1, len(words) + 1)]).groupby("input")["tag"].last()
    assert readout.captions == whole
    assert set(readout.marks) == {step for step, tag in enumerate(cut) if tag != whole[step]}


def test_one_direction_cannot_be_changed_by_later_words():
    model = tiny("tag")
    close(model.predict("The cat sat on")["probability"][:2], model.predict("The cat")["probability"])
    assert not seqviz.trace(model, "The cat sat on").readout.marks


def test_unknown_words_differ_by_their_shape():
    trace = seqviz.trace(tiny("tag"), "zebra Zebra")
    assert trace.unknown == [0, 1]
    assert (trace.at().inputs[0] != trace.at().inputs[1]).any()
    assert [shape(word) for word in ("McCoy-2", "3.50", "été")] == ["XxXx-d", "d.d", "x"]


def test_accuracy_counts_words_and_a_new_tag_is_a_mistake():
    model = tiny("tag")
    first, second, third = model.predict("The cat zebra")["tag"]
    wrong = next(tag for tag in model.task.tags if tag != first)
    rows = pd.DataFrame({"text": ["The cat zebra", "The"], "tags": [f"{wrong} {second} {third}", "NEW"]})
    scores = model.evaluate(rows)
    assert (scores["accuracy"], scores["accuracy_on_unknown_words"]) == (pytest.approx(2 / 4), 1)


def test_tagging_needs_word_tokens():
    with pytest.raises(seqviz.InputError, match="needs word tokens"):
        tiny("tag", tokens="character")


def test_conllu_skips_ranges_and_empty_nodes():
    lines = ["1-2\tdon't\t_\t_", "1\tdo\tdo\tAUX", "2\tn't\tnot\tPART", "2.1\tgo\tgo\tVERB", "3\tw{}\t_\tNOUN"]
    sentence = "# a comment\n" + "".join(line + "\t_" * 6 + "\n" for line in lines) + "\n"
    corpus = OwnData.from_bytes("".join(sentence.format(n) for n in range(12)).encode(), "mine.conllu").corpus()
    assert corpus.train.iloc[0].tolist()[1] == "AUX PART NOUN"
    assert corpus.train["text"].str.fullmatch(r"do n't w\d+").all()


def test_rows_with_the_wrong_number_of_tags_are_counted():
    rows = pd.DataFrame({"sentence": [f"cat {n}" for n in range(12)], "pos": ["NOUN NUM"] * 11 + ["NOUN"]})
    assert OwnData.of(rows, "tag").corpus().skipped == {"not as many tags as words": 1}
    with pytest.raises(seqviz.InputError, match="has 2 words and 1 tags"):
        OwnData.of(rows.assign(pos="NOUN"), "tag").corpus()
    with pytest.raises(seqviz.InputError, match="has 4 words and 1 tags"):
        tiny("tag").evaluate(ROWS["tag"].assign(tags="X"))


def test_a_file_that_is_not_conllu_is_refused():
    with pytest.raises(seqviz.InputError, match="is not CoNLL-U"):
        OwnData.from_bytes(b"just some words\n", "mine.conllu")
