import json
from dataclasses import replace
from xml.etree import ElementTree

import altair as alt
import numpy as np
import pytest
import torch

import seqviz
from seqviz.charts import palette, stepping
from seqviz.data.tokenizer import Tokenizer
from seqviz.nets.names import TRAINABLE
from seqviz.player import payload as module
from seqviz.player.diagram import diagram
from seqviz.player.equations import all_grids
from seqviz.player.outputs import readout_of
from seqviz.player.packing import unpack
from seqviz.player.payload import packed, payload
from tests.builders import classifier
from tests.player.traces import TEXT, hand_written


def named_in(svg):
    names = set()
    for node in ElementTree.fromstring(svg).iter():
        for attribute in ("data-value", "data-flow"):
            names.update(json.loads(node.get(attribute, "[]")))
        names.update(filter(None, map(node.get, ("data-open", "data-fill"))))
    return {name.lstrip("!") for name in names}


def texts_in(svg):
    return {(node.text or "").strip() for node in ElementTree.fromstring(svg).iter("text")}


@pytest.mark.parametrize("cell", TRAINABLE)
def test_the_browser_gets_every_value_as_it_is_and_the_diagram_names_only_real_ones(cell):
    trace = classifier(cell=cell, bidirectional=True).trace(TEXT)
    for layer_pass, drawn in zip(trace.passes, unpack(packed([trace]))["models"][0]["passes"], strict=True):
        for name, values in layer_pass.signals.items():
            np.testing.assert_array_equal(drawn["values"][name].ravel(), values.ravel())
        gates = {signal.name for signal in layer_pass.cell.signals if signal.kind == "gate"}
        assert gates | {"hidden"} <= named_in(drawn["diagram"]) <= all_grids(layer_pass).keys()


@pytest.mark.parametrize(
    ("cell", "there", "absent"),
    [
        ("lstm", {"old h", "tanh(c)"}, set()),
        ("mingru", {"1 − z"}, {"tanh(c)"}),
        ("slstm", {"c / n", "old m", "new m"}, {"tanh(c)"}),
        ("mamba", {"s·q + D × u", "u", "k"}, {"old h"}),
    ],
)
def test_a_diagram_shows_what_its_cell_reads(cell, there, absent):
    texts = texts_in(diagram(classifier(cell=cell).trace(TEXT).at()))
    assert there <= texts and not absent & texts


@pytest.mark.parametrize(("cell", "old", "new"), [("lstm", 1, 1), ("peephole", 2, 2), ("output-peephole", 1, 2)])
def test_peepholes_are_wired_from_the_cell_that_they_see(cell, old, new):
    svg = diagram(classifier(cell=cell).trace(TEXT).at())
    assert (svg.count(">old c"), svg.count(">new c")) == (old, new)


def test_every_cell_has_a_colour_of_its_own():
    assert len(set(map(palette.cell_colour, TRAINABLE))) == len(TRAINABLE)


def test_a_matrix_is_summed_up_by_row_and_a_gate_above_one_gets_its_own_scale():
    trace = classifier(cell="mamba").trace(TEXT, [seqviz.Clamp("delta", 3.0)])
    signals = {signal["name"]: signal for signal in payload([trace])["models"][0]["passes"][0]["signals"]}
    np.testing.assert_allclose(signals["decay"]["summary"][..., 0], trace.signal("decay").mean(2), rtol=1e-5)
    sizes = np.linalg.norm(trace.signal("state"), axis=2) / np.sqrt(8)
    np.testing.assert_allclose(signals["state"]["summary"][..., 0], sizes, rtol=1e-5)
    assert (signals["delta"]["limit"], signals["decay"]["limit"]) == (3, 1)
    assert signals["delta"]["marks"] == [{"kind": "edit", "left": 0, "right": 5}]


def test_a_hand_written_cell_shows_its_flow_its_lines_and_its_resets():
    trace = hand_written()
    [drawn] = payload([trace])["models"][0]["passes"]
    assert named_in(drawn["diagram"]) == {"keep <b>", "new", "h", "h.prev"}
    assert [(row["formula"], row["where"]) for row in drawn["equations"]][-1] == ("h = keep * h + new", "mine.py:9")
    assert ["reset" in sentence for sentence in drawn["story"]] == [False, False, False, True, False]
    assert drawn["story"][3].startswith("kept 0% of the memory")
    assert not drawn["values"]["h.prev"][3].any()


def test_the_output_of_a_module_is_this_examples():
    trace, outputs = hand_written(), torch.arange(30.0).reshape(3, 5, 2)
    readout = readout_of(replace(trace, output={"y": outputs, "value": outputs[:, 0, 0]}, example=(2, 3)))
    assert readout.curves["[1]"].tolist() == outputs[2, :, 1].tolist()
    assert readout.summary == "value = 20.00"
    assert readout_of(replace(trace, output=torch.zeros(3, 3), example=(2, 3))).summary == "output has shape (3, 3)"


def test_steps_are_counted_from_one_everywhere():
    trace = replace(hand_written(), edits=(seqviz.Clamp("h", 0, steps=[0]),))
    [model] = payload([trace])["models"]
    assert model["tokens"] == list("12345") and model["edits"] == ["h held at 0 at step 1"]


def test_compared_models_each_show_their_own_answer_by_name():
    traces = [classifier(labels=tuple("abcdefg"), seed=seed).trace(TEXT) for seed in range(3)]
    assert len({trace.readout.verdicts[-1][0] for trace in traces}) > 1
    for trace, line in zip(traces, payload(traces)["prediction"]["lines"], strict=True):
        assert f"{line['name']} {line['values'][-1]:.2f}" == f"tiny: {trace.readout.verdicts[-1]}"


def test_models_that_cut_text_differently_line_up_where_their_tokens_end():
    words = classifier()
    letters = replace(words, task=words.task.replace(tokenizer=Tokenizer(kind="character", vocabulary=("<unk>", "a"))))
    drawn = payload([words.trace("not bad"), letters.trace("not bad")])
    assert drawn["labels"] == list("not bad")
    assert [model["places"] for model in drawn["models"]] == [[2, 6], list(range(7))]


def test_a_value_costs_a_few_bytes_and_too_many_are_refused(monkeypatch):
    trace = classifier(hidden=128).trace("not bad " * 100)
    assert len(packed([trace])) / (6 * 200 * 128) < 7.5
    monkeypatch.setattr(module, "MAX_VALUES", 1000)
    with pytest.raises(seqviz.InputError, match="153,600 values to draw"):
        packed([trace])


@pytest.mark.parametrize("build", [stepping.heatmap, stepping.lines])
def test_the_charts_are_valid_vega_lite(build):
    assert isinstance(alt.Chart.from_dict(build()), alt.LayerChart)


def test_compared_forecasters_are_drawn_against_the_series():
    model = seqviz.load("demand-gru")
    trace = model.trace(model.card.samples[0])
    lines = payload([trace, trace])["prediction"]["lines"]
    assert any(np.array_equal(line["values"], trace.channels["rides"]) for line in lines)
