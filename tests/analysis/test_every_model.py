"""Each question, asked of every task and of the shapes that only imported models have."""

import numpy as np
import pytest

import seqviz
from seqviz import analysis
from seqviz.analysis import scanning
from seqviz.data.corpus import quiet
from seqviz.model import Model
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.network import Network
from seqviz.tasks.bare import Bare
from seqviz.tracing.record import record
from tests.builders import randomise
from tests.tasks.tiny import ROWS, tiny

MODELS = {
    "generate": {"cell": "lstm", "layers": 2},
    "window": {"cell": "gru", "bidirectional": True},
    "tag": {"cell": "single-gate", "bidirectional": True},
    "translate": {"cell": "lstm", "layers": 2, "bidirectional": True},
    "names": {"cell": "gru"},
    "forecast": {"cell": "lstm"},
}
NEW_CELLS = {
    "generate-mamba": "mamba",
    "translate-slstm": "slstm",
    "names-mingru": "mingru",
    "window-output-peephole": "output-peephole",
}
SERIES = list(np.random.default_rng(0).normal(size=(6, 9, 3)))


def headless():
    layers = [Layer(cell="lstm", units=6, projection=2), Layer(cell="lstm", units=4, directions=("backward",))]
    return Model("bare", randomise(Network(Architecture(features=3, layers=layers, readout="steps"))), Bare())


def small(name):
    task = name.partition("-")[0]
    return tiny(task, **MODELS[task] | ({"cell": NEW_CELLS[name]} if name in NEW_CELLS else {}))


@pytest.fixture(params=[*MODELS, *NEW_CELLS, "headless"])
def passages(request):
    if request.param == "headless":
        return analysis.Passages.of(headless(), SERIES)
    task = request.param.partition("-")[0]
    return analysis.Passages.of(small(request.param), ROWS[task])


def test_a_passage_typed_into_the_explorer_starts_the_same_way(passages):
    last = len(passages) - 1
    ours, read = passages.reading(last).batch, passages.model.read(passages.text(last)).batch
    given = int((ours.lengths if ours.handover is None else ours.handover)[0])
    np.testing.assert_allclose(read.inputs[0, :given], ours.inputs[0, :given], atol=1e-5)
    assert read.handover == ours.handover


def test_the_questions_about_one_input(passages):
    model, text = passages.model, passages.text(len(passages) - 1)
    trace, table = model.trace(text), analysis.attribution(model, text)
    assert table["integrated"].sum() == pytest.approx(table.attrs["value"] - table.attrs["blank"], rel=0.03, abs=1e-3)
    assert analysis.influence(model, text)["share"].sum() == pytest.approx(1)
    assert len(analysis.gradients(model, text)) == sum(found.steps * len(found.cell.states) for found in trace.passes)
    for found in trace.passes:
        where = {"layer": found.layer, "direction": found.direction}
        state = found.signals[found.cell.memory.state][-1 if found.direction == "forward" else 0]
        sums = analysis.memory(trace, **where).groupby("unit")["part"].sum()
        np.testing.assert_allclose(sums, state.reshape(len(state), -1).sum(1), atol=1e-5)
        silenced = model.trace(text, analysis.silence(trace, [3], **where))
        assert not silenced.signal(found.cell.memory.state, **where)[:, 3].any()
        same = model.trace(text, analysis.patch(trace, found.start, steps=[found.start], **where))
        assert analysis.changes(trace, same)["moved"].max() < 1e-5


@pytest.mark.parametrize("layer", [0, -1])
def test_the_questions_about_a_corpus(passages, layer):
    model, last = passages.model, len(passages) - 1
    hit = analysis.contexts(model, 1, passages, layer=layer).iloc[0]
    trace = record(model.network, model.task, passages.reading(hit["passage"]))
    read = trace.at(layer)
    assert hit["value"] == pytest.approx(read.signals["hidden"][hit["step"] - read.start, 1], abs=1e-5)
    twin = analysis.similar(model, trace, hit["step"], hit["step"] + 1, passages, layer=layer).iloc[0]
    assert twin["value"] == pytest.approx(1, abs=1e-4) and twin["passage"] <= last
    assert analysis.saturation(model, passages, layer=layer)[["shut", "open"]].sum(axis=1).between(0, 1).all()
    assert analysis.state_space(model, passages, layer=layer).path(trace)["step"].min() == read.start


def test_health_has_evidence_for_each_check(passages):
    table = analysis.health(passages.model, passages)
    assert len(table) >= 4 and table["evidence"].str.endswith(".").all()


@pytest.mark.parametrize("name", MODELS)
def test_errors_agree_with_the_tasks_own_score(name):
    model = tiny(name, **MODELS[name])
    scores, found = model.evaluate(ROWS[name]), analysis.errors(model, ROWS[name]).confusion.attrs
    assert found.get("accuracy", found.get("mean_error")) == pytest.approx(scores.get("accuracy", scores.get("mae")))


@pytest.mark.parametrize("name", ["generate", "tag", "translate", "names"])
def test_the_unit_search_covers_every_layer_of_a_model_that_reads_text(name):
    model, wanted = tiny(name, **MODELS[name]), analysis.pattern("[ae]$|[at]")
    passages = analysis.Passages.of(model, ROWS[name].loc[ROWS[name].index.tolist() * 40])
    table = analysis.find_units(model, wanted, passages)
    assert len(table) == sum(6 * len(found.cell.states) for found in model.trace(passages.text(0)).passes)
    assert analysis.silencing(model, wanted, 0, passages)["change"].max() > 0


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: analysis.errors(model, SERIES), "no head"),
        (lambda model: analysis.find_units(model, "bracket depth", SERIES), "does not read text"),
        (lambda model: analysis.health(model), "Give a list of inputs"),
        (lambda model: analysis.prediction_changes(*[model.trace(SERIES[0])] * 2), "no head"),
        (lambda _: analysis.gradients(tiny("translate"), "the cat", step=0), "encoder gives no output"),
    ],
)
def test_a_question_with_no_meaning_for_a_model_says_why(ask, message):
    with pytest.raises(seqviz.InputError, match=message):
        ask(headless())


def test_text_with_other_labels_can_still_be_read():
    model = seqviz.load("sentiment-gru")
    assert analysis.corpora_for(model)[0].name == "reviews"
    assert analysis.Passages.of(model, "recall", tokens=500).tokens in range(500, 600)


def test_a_long_scan_sees_the_states_that_a_short_one_does(passages, monkeypatch):
    def outputs():
        places = list(passages.subject.cells)
        return [seen.output.numpy() for seen in scanning.states(passages, places, quiet, "", gates=False)]

    short = outputs()
    monkeypatch.setattr(scanning, "MANY_TOKENS", 0)
    monkeypatch.setattr("seqviz.nets.scan.MANY_STEPS", 0)
    for long, expected in zip(outputs(), short, strict=True):
        np.testing.assert_allclose(long, expected, rtol=1e-4, atol=1e-5)
