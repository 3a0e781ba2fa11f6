"""The bundled models of every task but classification: their targets, and what their cards say."""

import re

import pytest

import seqviz
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.model import bundled

NAMES = [
    *(f"shakespeare-{cell}" for cell in ("rnn", "gru", "lstm")),
    *(f"hamlet-{cell}" for cell in ("rnn", "gru", "bigru")),
    *("code-lstm", "words-lstm", "tagging-lstm", "tagging-bilstm", "translate-gru", "names-gru", "weather-gru"),
    *("demand-gru", "shapes-gru"),
]


def measure(name):
    """The model's test scores, which must be the ones on its card."""
    model = seqviz.load(name)
    scores = model.evaluate(source(model.card.data).load(paths.data()).test)
    on_card = model.card.scores[model.card.data]
    assert scores == pytest.approx({metric: on_card[metric] for metric in scores}, rel=2e-3)
    return scores


def test_shakespeare_lstm_reaches_nanogpts_loss(corpora):
    corpora("shakespeare")
    assert measure("shakespeare-lstm")["loss"] <= 1.47


def test_the_bidirectional_tagger_reaches_its_accuracy(corpora):
    corpora("ud-ewt")
    assert measure("tagging-bilstm")["accuracy"] >= 0.945


def test_translation_reaches_its_chrf(corpora):
    corpora("english-french")
    assert measure("translate-gru")["chrf"] >= 55


def test_the_weather_forecast_beats_its_baselines():
    scores = measure("weather-gru")
    assert scores["mae"] < min(scores["mae_as_today"], scores["mae_seasonal_mean"])
    assert scores["brier"] < scores["brier_usual_chance"]


def test_the_demand_forecast_beats_every_baseline():
    scores = measure("demand-gru")
    assert scores["mae"] < min(scores[f"mae_{name}"] for name in ("ridge", "one_season_ago", "last_value"))


def test_the_shapes_are_told_apart():
    assert measure("shapes-gru")["accuracy"] >= 0.98
    model = seqviz.load("shapes-gru")
    assert model.predict(model.card.samples).idxmax(axis=1).tolist() == ["cylinder", "bell", "funnel"]


@pytest.mark.parametrize("name", NAMES)
def test_a_card_is_complete_and_its_samples_can_be_read(name):
    model = seqviz.load(name)
    assert bundled()[name].stat().st_size < 3.5e6
    assert all((model.card.credit, model.card.notes, 3 <= len(model.card.samples) <= 6))
    scores = model.card.scores[model.card.data]
    assert scores["loss"] < scores.get("loss_without_memory", float("inf"))
    for sample in model.card.samples:
        assert all(model.trace(sample).readout.verdicts)


def test_the_mistakes_on_the_translation_card_are_the_models_own():
    model = seqviz.load("translate-gru")
    sources, quoted = zip(*re.findall("“([^”]+)” → “([^”]+)”", " ".join(model.card.notes)), strict=True)
    assert model.predict(sources)["translation"].tolist() == list(quoted)


@pytest.mark.parametrize(
    ("text", "step", "early", "right"), [("I know that dog.", 2, "SCONJ", "DET"), ("They have left.", 1, "VERB", "AUX")]
)
def test_only_the_tagger_that_looks_ahead_uses_later_words(text, step, early, right):
    one_way, both_ways = (seqviz.trace(name, text).readout for name in ("tagging-lstm", "tagging-bilstm"))
    assert (one_way.captions[step], both_ways.captions[step]) == (early, right)
    assert both_ways.marks[step].startswith(early)


def test_the_garden_path_on_the_taggers_card_misleads_it():
    assert seqviz.trace("tagging-bilstm", "The old man the boats.").readout.captions[2] == "NOUN"


def test_the_language_shapes_the_end_of_a_name():
    model = seqviz.load("names-gru")
    italian, german = (model.predict([language] * 40)["name"].str[-1] for language in ("Italian", "German"))
    assert italian.isin(list("aeio")).mean() > 0.8 > 0.4 > german.isin(list("aeio")).mean()
