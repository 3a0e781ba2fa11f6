"""Fine-tuning learns its examples and keeps the rest, with no corpus at hand."""

import pandas as pd
import pytest
import torch

import seqviz
from seqviz.data.corpora import source

SICK = pd.DataFrame({"text": ["this film is sick"], "label": ["positive"]})


def test_one_example_is_learned_and_the_rest_stays(tmp_path):
    model, rows = seqviz.load("sentiment-lstm"), source("reviews").load(tmp_path).test
    tuned = seqviz.fine_tune(model, SICK)
    assert tuned.predict(["this film is sick", "this film is terrible"])["positive"].round().tolist() == [1, 0]
    assert tuned.evaluate(rows)["accuracy"] > model.evaluate(rows)["accuracy"] - 0.01
    assert "accuracy on its examples from 0 to 1" in tuned.card.notes[len(model.card.notes)]


def test_it_stays_within_two_points_on_sst(corpora):
    rows, model = source("sst2").load(corpora("sst2")).test, seqviz.load("sentiment-lstm")
    assert seqviz.fine_tune(model, SICK).evaluate(rows)["accuracy"] > model.card.scores["sst2"]["accuracy"] - 0.02


def test_a_tagger_changes_only_the_sentence_that_it_is_taught():
    model, sentence = seqviz.load("tagging-bilstm"), "The old man the boats ."
    tuned = seqviz.fine_tune(model, pd.DataFrame({"text": [sentence], "tags": ["DET NOUN VERB DET NOUN PUNCT"]}))
    others = ["A man walked into the old house.", "We sold the red boats last year."]
    assert tuned.predict([sentence])["tag"][2] == "VERB"
    assert tuned.predict(others)["tag"].equals(model.predict(others)["tag"])


def test_a_language_model_keeps_its_language():
    model, line = seqviz.load("shakespeare-rnn"), pd.DataFrame({"text": ["ROBOT:", "I compute, therefore I am."]})
    verse = pd.DataFrame(
        {"text": ["KING:", "My lord, the queen is gone, and with her all the men that were at court."]}
    )
    tuned = seqviz.fine_tune(model, line)
    assert tuned.evaluate(line)["loss"] < model.evaluate(line)["loss"] / 3
    assert tuned.evaluate(verse)["loss"] < model.evaluate(verse)["loss"] + 0.15


@pytest.mark.parametrize("setting", ["inference mode", "float64"])
def test_training_is_the_same_under_the_callers_torch_settings(setting):
    def chances():
        model = seqviz.train("recall-5", epochs=1, hidden=4)
        examples = pd.DataFrame({"text": ["red ?"], "label": ["blue"]})
        return seqviz.fine_tune(model, examples, epochs=2).predict("red ?")

    usual = chances()
    torch.set_default_dtype(torch.float64 if setting == "float64" else torch.float32)
    try:
        with torch.inference_mode(setting == "inference mode"):
            pd.testing.assert_frame_equal(chances(), usual)
    finally:
        torch.set_default_dtype(torch.float32)
