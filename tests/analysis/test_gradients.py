from dataclasses import replace

import numpy as np
import pytest

import seqviz
from seqviz import analysis
from seqviz.analysis import backprop
from seqviz.model import Model
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network
from seqviz.tasks.bare import Bare
from seqviz.tracing.record import Editor
from tests.analysis.planted import in_float64, speller, wire
from tests.builders import classifier, randomise

TEXT = "the film was not bad"


def chance(model, edits=(), text=TEXT):
    return float(model.network(model.read(text).batch, engine=Editor(edits)).sigmoid())


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm", "peephole", "output-peephole", "mingru", "slstm"])
@pytest.mark.parametrize("shape", [{}, {"layers": 2, "bidirectional": True}])
def test_gradients_match_finite_differences(cell, shape):
    model = classifier(cell=cell, hidden=3, **shape)
    trace, table = model.trace(TEXT), analysis.gradients(model, TEXT, output="positive")
    in_float64(model)
    assert len(table) == 5 * sum(len(found.cell.states) for found in trace.passes)
    for row in table[table["step"].isin([0, 3])].itertuples():
        state, slopes = trace.signal(row.signal, row.layer, row.direction)[row.step], []
        for nudge in 1e-3 * np.eye(3):
            edits = [
                seqviz.Clamp(row.signal, state + n, None, [row.step], row.layer, row.direction) for n in (nudge, -nudge)
            ]
            slopes.append((chance(model, edits[:1]) - chance(model, edits[1:])) / 2e-3)
        assert row.gradient == pytest.approx(np.linalg.norm(slopes), rel=1e-3, abs=1e-8)


@pytest.mark.parametrize("gain", [0.5, 1.5])
def test_a_gradient_vanishes_or_explodes_by_the_recurrent_gain(gain):
    model = speller(cell="rnn", hidden=1)
    wire(model, "hidden", 0)
    model.network.weights(0)["weight_hh"][0, 0] = gain
    table = analysis.gradients(model, "a" * 30)
    np.testing.assert_allclose(table["gradient"] / table["gradient"].iloc[-1], gain ** table["distance"], rtol=1e-4)


def test_a_sure_answer_still_has_a_gradient():
    model = classifier()
    model.network.output["bias"][0] = 25
    assert (analysis.gradients(model, TEXT)["gradient"] > 0).all()


def test_influence_matches_finite_differences():
    model = in_float64(classifier(cell="gru"))
    table = analysis.influence(model, TEXT, step=3, output="positive")
    assert table["token"].tolist() == TEXT.split()[:4]
    vector, slopes = model.network.tables[0][model.task.tokenizer.ids["film"]], []
    for index in range(len(vector)):
        before = chance(model, text="the film was not")
        vector[index] += 1e-3
        slopes.append((chance(model, text="the film was not") - before) / 1e-3)
        vector[index] -= 1e-3
    assert table["gradient"][1] == pytest.approx(np.linalg.norm(slopes), rel=0.02)
    assert table["share"].sum() == pytest.approx(1)


def test_a_network_with_no_recurrence_reaches_one_step():
    model = classifier(cell="rnn")
    model.network.weights(0)["weight_hh"].zero_()
    assert analysis.reach(analysis.influence(model, TEXT)) == 1


@pytest.mark.parametrize(("chosen", "message"), [({"step": 5}, "no step 5"), ({"output": "postive"}, "'positive'")])
def test_an_output_that_is_not_there_is_refused(chosen, message):
    with pytest.raises(seqviz.InputError, match=message):
        analysis.gradients(classifier(), TEXT, **chosen)


@pytest.mark.parametrize("name", ["sentiment-rnn", "sentiment-lstm", "translate-attention", "tagging-bilstm"])
def test_a_long_input_gets_the_gradients_of_a_plain_step_loop(monkeypatch, name):
    model, text = seqviz.load(name), "the film was not bad at all, " * 18
    fast = analysis.gradients(model, text)["gradient"]
    monkeypatch.setattr(backprop, "equations", lambda w: None)
    np.testing.assert_allclose(fast, analysis.gradients(model, text)["gradient"], rtol=0.01, atol=1e-28)


@pytest.mark.parametrize("shape", [{}, {"layers": 2, "bidirectional": True}])
def test_a_parallel_cell_gets_the_gradients_of_a_plain_step_loop(monkeypatch, shape):
    model = classifier(cell="mamba", hidden=3, **shape)
    fast = analysis.gradients(model, TEXT)["gradient"]
    monkeypatch.setitem(CELLS, "mamba", replace(CELLS["mamba"], parallel=False))
    model = classifier(cell="mamba", hidden=3, **shape)
    assert not model.network.weights(0).cell.parallel
    np.testing.assert_allclose(fast, analysis.gradients(model, TEXT)["gradient"], rtol=1e-4)


def test_an_lstm_with_a_projection_gets_the_gradients_of_a_plain_step_loop(monkeypatch):
    both = ("forward", "backward")
    layers = [Layer(cell="lstm", units=6, projection=2, directions=both), Layer(cell="lstm", units=5, projection=3)]
    model = Model("bare", randomise(Network(Architecture(features=3, layers=layers, readout="steps"))), Bare())
    x = np.random.default_rng(0).normal(size=(9, 3))
    fast = analysis.gradients(model, x, step=6)["gradient"]
    monkeypatch.setattr(backprop, "_starts_from_zero", lambda state: False)
    np.testing.assert_allclose(fast, analysis.gradients(model, x, step=6)["gradient"], rtol=1e-4)


def test_reach_counts_the_steps_on_both_sides_of_the_output():
    text = "I like that you came to the party yesterday"
    table = analysis.influence(seqviz.load("tagging-bilstm"), text, step=2)
    within = [table.loc[(table["step"] - 2).abs() <= radius, "share"] for radius in range(9)]
    assert analysis.reach(table) == next(len(shares) for shares in within if shares.sum() >= 0.9) == 6
