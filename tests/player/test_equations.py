import itertools

import pytest

from seqviz.nets.names import TRAINABLE
from seqviz.player.equations import worked
from seqviz.player.values import number
from seqviz.player.weights import tables
from tests.builders import classifier, randomise
from tests.player.traces import TEXT, calculate, checks

CELLS = [{"cell": cell} for cell in TRAINABLE] + [{"cell": "rnn", "activation": a} for a in ("relu", "sigmoid")]


@pytest.mark.parametrize("products", [False, True])
@pytest.mark.parametrize("settings", CELLS, ids=str)
def test_every_printed_sum_checks_on_a_calculator_and_gives_the_models_value(settings, products):
    model = classifier(hidden=3, bidirectional=True, **settings)
    randomise(model.network, spread=1.5)
    for layer_pass, step, unit in itertools.product(model.trace(TEXT).passes, range(5), range(3)):
        for row in worked(layer_pass, step, unit, products=products):
            assert checks(row.numbers, row.result), row
            values = (layer_pass.signals | layer_pass.terms)[row.name][step]
            value = values[0 if row.name in ("key", "query") else unit].flat[0]
            assert calculate(row.result) == pytest.approx(value, abs=0.00501)


def test_a_long_memory_gets_the_decimals_that_it_needs():
    model = classifier(hidden=2)
    model.network.weights(0)["bias_ih"].fill_(5)
    [row] = [row for row in worked(model.trace("not " * 40).at(), 39, 0) if row.name == "cell"]
    assert calculate(row.result) > 20 and checks(row.numbers, row.result)


def test_a_small_layer_shows_its_weights_and_writes_out_each_product():
    model = classifier(cell="gru", hidden=2)
    weights, layer_pass = model.network.weights(0), model.trace(TEXT).at()
    shown = {table["name"]: table["values"][0] for table in tables(layer_pass)}
    assert shown["W"].tolist() == weights["weight_ih"].tolist() and shown["U"].tolist() == weights["weight_hh"].tolist()
    assert shown["b′"][4:, 0].tolist() == weights["bias_hh"][4:].tolist()
    assert worked(layer_pass, 1, 0, products=True)[0].numbers.count("×") == 4 + 2
    assert tables(classifier(hidden=4).trace(TEXT).at()) == []


@pytest.mark.parametrize(
    ("value", "digits", "printed"),
    [(0.125, 2, "0.13"), (-0.001, 2, "0.00"), (-0.5, 4, "−0.50"), (1238.4531, 2, "1238.45"), (0.1234, 3, "0.123")],
)
def test_numbers_are_printed_as_by_hand(value, digits, printed):
    assert number(value, digits) == printed
