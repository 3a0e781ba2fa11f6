import sys

import numpy as np
import pytest

from seqviz import analysis
from tests.analysis.planted import SURE, speller, wire
from tests.builders import classifier, randomise

TEXT = "the film was not bad at all"


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
@pytest.mark.parametrize("spread", [0.5, 2.0])
def test_integrated_gradients_sum_to_the_change_from_a_blank_input(cell, spread):
    model = classifier(cell=cell, bidirectional=True)
    randomise(model.network, spread=spread)
    table, real = analysis.attribution(model, TEXT, output="positive"), model.predict(TEXT)["positive"][0]
    model.network.tables[0].zero_()
    blank = model.predict(TEXT)["positive"][0]
    assert table["integrated"].sum() == pytest.approx(real - blank, rel=0.02, abs=1e-4)


def test_leaving_out_is_the_prediction_with_that_word_deleted():
    model, words = classifier(bidirectional=True), TEXT.split()
    chances = model.predict([TEXT] + [" ".join(words[:at] + words[at + 1 :]) for at in range(7)])["positive"]
    table = analysis.attribution(model, TEXT, output="positive")
    np.testing.assert_allclose(table["left_out"], chances[0] - chances[1:], atol=1e-6)


def detector():
    """Says yes once it has seen an "a". A second one adds nothing."""
    model = speller(cell="gru", hidden=1)
    wire(model, "update", 0, SURE / 2, {"a": -SURE})
    wire(model, "candidate", 0, SURE)
    model.network.output_weight[:] = 5
    return model


def test_both_methods_find_the_one_letter_that_matters():
    table = analysis.attribution(detector(), "bcadb")
    assert table["integrated"].ne(0).tolist() == table["left_out"].gt(0.01).tolist() == [0, 0, 1, 0, 0]
    assert not table["disagree"].any()


def test_they_disagree_where_one_letter_stands_in_for_another():
    table = analysis.attribution(detector(), "bacab")
    assert table["disagree"].tolist() == [False, True, False, True, False]


def test_a_long_input_leaves_out_only_the_tokens_nearest_the_output(monkeypatch):
    monkeypatch.setattr(sys.modules["seqviz.analysis.attribution"], "WORK", 1)
    assert analysis.attribution(classifier(), "good " * 30)["left_out"].isna().tolist() == [True] * 6 + [False] * 24


def test_a_single_word_is_compared_with_a_blank():
    table = analysis.attribution(classifier(), "good")
    assert table["left_out"][0] == pytest.approx(table.attrs["value"] - table.attrs["blank"])
