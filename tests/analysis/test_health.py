import math

import pytest

import seqviz
from seqviz import analysis
from tests.analysis.planted import LETTERS, SURE, bracketed, speller, wire

TEXTS = bracketed(40)


def sound():
    """An LSTM that keeps nine tenths of its memory at each step."""
    model = speller()
    for unit in range(8):
        wire(model, "forget", unit, math.log(9))
    model.network.output_weight.mul_(0.3)
    return model


def dead(model):
    wire(model, "output", 3, -SURE)


def saturated(model):
    for signal in ("input", "candidate", "output"):
        wire(model, signal, 3, SURE)


def duplicate(model):
    w = model.network.weights(0)
    for tensor in (w["weight_ih"], w["weight_hh"], w["bias_ih"], w["bias_hh"]):
        tensor[3::8] = tensor[1::8]


def growing(model):
    wire(model, "forget", 3, SURE)
    wire(model, "candidate", 3, 0.5)
    model.network.output_weight[0, 3] = 0


def forgetful(model):
    model.network.weights(0)["weight_hh"].zero_()
    for unit in range(8):
        wire(model, "forget", unit, -SURE)


def drifting(model):
    for signal, bias in {"forget": SURE, "input": SURE, "output": SURE, "candidate": 0.005}.items():
        wire(model, signal, 3, bias)
    model.network.output_weight[0, 3] = 6
    model.network.output["bias"][0] = -1


def flagged(model, data=TEXTS):
    return analysis.health(model, data).query("flagged")


def test_a_sound_model_is_not_flagged():
    table = analysis.health(sound(), TEXTS)
    assert len(table) == 10 and not table["flagged"].any()


def test_a_trained_model_is_not_flagged():
    assert flagged(seqviz.train("reviews", vectors=None, epochs=1, hidden=16, cell="lstm"), "reviews").empty


@pytest.mark.parametrize(
    ("plant", "check", "units"),
    [
        (dead, "Dead units", (3,)),
        (saturated, "Saturated units", (3,)),
        (duplicate, "Duplicate units", (3,)),
        (growing, "Growing memory", (3,)),
        (forgetful, "Short memory", ()),
        (drifting, "Drift with length", ()),
    ],
)
def test_each_planted_fault_is_found_and_no_other(plant, check, units):
    plant(model := sound())
    expected = [["Vanishing gradient", ()]] if plant is forgetful else []
    assert flagged(model)[["check", "units"]].to_numpy().tolist() == [*expected, [check, units]]


def test_text_that_the_model_cannot_spell_is_flagged():
    [finding] = flagged(sound(), [LETTERS + "????????", "????????" + LETTERS]).itertuples()
    assert finding.check == "Unknown tokens" and "33.3%" in finding.evidence


def test_a_relu_network_that_overflows_is_flagged():
    model = speller(cell="rnn", activation="relu", hidden=1)
    wire(model, "hidden", 0, 1.0)
    model.network.weights(0)["weight_hh"][0, 0] = 30
    assert "Growing memory" in flagged(model)["check"].tolist()
    for ask in (lambda: analysis.state_space(model, TEXTS), lambda: analysis.attribution(model, "a" * 40)):
        with pytest.raises(seqviz.InputError, match="overflows"):
            ask()
