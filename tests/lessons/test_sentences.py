"""What the lessons say of the bundled models."""

import numpy as np
import pytest
from scipy.special import expit, logit

import seqviz
from seqviz.lessons import ahead, mistakes, order
from seqviz.ui.learn import cells, sentences

TEXTS = (cells.EARLY_PRAISE, "dreadful", "I did not like it at all")


@pytest.fixture(scope="module")
def lstm():
    return seqviz.load("sentiment-lstm")


@pytest.fixture(scope="module")
def taggers():
    return seqviz.load("tagging-lstm"), seqviz.load("tagging-bilstm")


def held(name, gate, value, text):
    return seqviz.trace(name, text, edits=[seqviz.Clamp(gate, value)])


@pytest.mark.parametrize(("name", "gate", "value"), [("sentiment-lstm", "input", 0), ("sentiment-gru", "update", 1)])
def test_with_nothing_written_every_sentence_gets_one_answer(name, gate, value):
    assert len({held(name, gate, value, text).readout.curves["positive"][-1] for text in TEXTS}) == 1


def test_a_shut_output_gate_hides_a_cell_that_still_fills():
    trace = held("sentiment-lstm", "output", 0, cells.EARLY_PRAISE)
    assert trace.signal("cell").any() and not trace.signal("hidden").any()


def test_a_shut_reset_gate_leaves_the_candidate_to_the_current_word():
    first, second = (held("sentiment-gru", "reset", 0, f"{word} film") for word in ("great", "awful"))
    np.testing.assert_allclose(first.signal("candidate")[1], second.signal("candidate")[1], atol=1e-6)


def test_early_praise_lasts_only_while_the_forget_gate_keeps_it(lstm):
    assert lstm.predict(cells.EARLY_PRAISE)["positive"][0] > 0.9
    assert held(lstm, "forget", 0, cells.EARLY_PRAISE).readout.curves["positive"][-1] < 0.75


def test_opinions_are_the_models_own_predictions(lstm):
    words = ["dull", "but", "very", "moving"]
    table = order.opinions(lstm, " ".join(words))
    alone = lstm.predict(words)["positive"].to_numpy()
    so_far = lstm.predict([" ".join(words[: end + 1]) for end in range(len(words))])["positive"]
    np.testing.assert_allclose(table["alone"], alone, atol=1e-5)
    np.testing.assert_allclose(table["bag"], expit(logit(alone).cumsum()), atol=1e-4)
    np.testing.assert_allclose(table["reader"], so_far, atol=1e-5)


@pytest.mark.parametrize("pair", [sentences.CONCERTS, ("good, not bad", "bad, not good")])
def test_the_lstm_tells_apart_what_a_bag_cannot(lstm, pair):
    good, bad = (order.opinions(lstm, text) for text in pair)
    assert order.same_bag(good, bad) and not order.same_bag(good, order.opinions(lstm, pair[0] + " not"))
    assert good["bag"].iloc[-1] == pytest.approx(bad["bag"].iloc[-1])
    assert bad["reader"].iloc[-1] < 0.5 < good["reader"].iloc[-1]


def test_only_the_two_way_tagger_waits_for_the_next_word(taggers):
    texts = [sentences.ONE_WORD_LATER, "I like that you came"]
    one_way, two_way = (model.predict(texts).query("word == 'that'")["tag"].tolist() for model in taggers)
    assert one_way[0] == one_way[1]
    assert two_way == ["DET", "SCONJ"]
    row = ahead.second_thoughts(*taggers, texts[0]).iloc[0]
    assert (row["step"], row["two_way"]) == (2, "DET")
    assert row["early"] != "DET"


def test_every_tag_has_a_plain_name(taggers):
    assert set(taggers[1].task.tags) == set(ahead.PARTS_OF_SPEECH)


def test_the_first_trap_catches_the_lstm_by_its_negation(lstm):
    found = mistakes.inquest(lstm, mistakes.TRAPS[0])
    assert found.right < 0.5
    assert (found.culprit["token"], found.key["token"]) == ("n't", "enough")
    assert abs(found.key["integrated"]) < -found.culprit["integrated"]
