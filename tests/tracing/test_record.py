import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from tests.builders import WORDS, classifier, torch_twin

CELLS = [{"cell": "rnn"}, {"cell": "rnn", "activation": "relu"}, {"cell": "gru"}, {"cell": "lstm"}]
models = st.builds(
    lambda cell, **rest: classifier(**cell, **rest),
    st.sampled_from(CELLS),
    hidden=st.integers(1, 9),
    layers=st.integers(1, 3),
    bidirectional=st.booleans(),
    embedding=st.integers(0, 5),
    seed=st.integers(0, 99),
)
texts = st.lists(st.sampled_from([*WORDS[1:], "zebra"]), min_size=1, max_size=30).map(" ".join)


def close(a, b):
    np.testing.assert_allclose(a, b, atol=1e-5, rtol=0)


@given(models, texts)
def test_states_match_pytorch(model, text):
    trace = seqviz.trace(model, text)
    output, final = torch_twin(model.network)(model.network.embed(torch.tensor([trace.ids])))
    close(np.hstack([p.signals["hidden"] for p in trace.passes if p.layer == len(trace.layers) - 1]), output[0])
    for name, states in zip(("hidden", "cell"), final if isinstance(final, tuple) else [final], strict=False):
        for found, state in zip(trace.passes, states, strict=True):
            close(found.signals[name][-1 if found.direction == "forward" else 0], state[0])


@given(models, texts)
def test_each_gate_is_the_one_in_pytorchs_documentation(model, text):
    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    for p in seqviz.trace(model, text).passes:
        w = model.network.weights(p.layer, p.direction)
        wx = np.split(p.inputs @ w["weight_ih"].numpy().T + w["bias_ih"].numpy(), len(w.cell.blocks), 1)
        uh = np.split(p.previous("hidden") @ w["weight_hh"].numpy().T + w["bias_hh"].numpy(), len(w.cell.blocks), 1)
        s = p.signals
        if w.cell.name == "lstm":  # (W_ii | W_if | W_ig | W_io)
            for index, name in enumerate(["input", "forget", "candidate", "output"]):
                close(s[name], (np.tanh if name == "candidate" else sigmoid)(wx[index] + uh[index]))
            close(s["cell"], s["forget"] * p.previous("cell") + s["input"] * s["candidate"])
            close(s["hidden"], s["output"] * np.tanh(s["cell"]))
        elif w.cell.name == "gru":  # (W_ir | W_iz | W_in)
            close(s["reset"], sigmoid(wx[0] + uh[0]))
            close(s["update"], sigmoid(wx[1] + uh[1]))
            close(s["candidate"], np.tanh(wx[2] + s["reset"] * uh[2]))
            close(s["hidden"], (1 - s["update"]) * s["candidate"] + s["update"] * p.previous("hidden"))
        for index, block in enumerate(w.cell.blocks):
            close(p.terms[f"Wx.{block}"] + p.terms[f"bx.{block}"], wx[index])
            close(p.terms[f"Uh.{block}"] + p.terms[f"bh.{block}"], uh[index])


@given(models, texts)
def test_an_edit_that_changes_nothing_reproduces_the_trace(model, text):
    plain = seqviz.trace(model, text)
    edited = seqviz.trace(model, text, edits=[seqviz.Clamp("hidden", 0.0, units=[])])
    close(edited.to_frame()["value"], plain.to_frame()["value"])


@given(models, texts)
def test_the_prediction_so_far_is_the_prediction_for_that_prefix(model, text):
    words = text.split()
    prefixes = [" ".join(words[:end]) for end in range(1, len(words) + 1)]
    close(seqviz.trace(model, text).readout.curves["positive"], model.predict(prefixes)["positive"])


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_clamp_acts_at_its_step_in_input_order(direction):
    model = classifier(bidirectional=True)
    clamp = seqviz.Clamp("forget", 0.0, units=[2], steps=[1], direction=direction)
    s = seqviz.trace(model, "the film was not bad", edits=[clamp]).at(0, direction).signals
    assert np.argwhere(s["forget"] == 0).tolist() == [[1, 2]]
    close(s["cell"][1, 2], s["input"][1, 2] * s["candidate"][1, 2])


@pytest.mark.parametrize(
    ("clamp", "message"),
    [
        (seqviz.Clamp("reset", 0), "matches nothing"),
        (seqviz.Clamp("forget", 0, layer=1), "matches nothing"),
        (seqviz.Clamp("forget", 0, units=[5]), "no unit 5"),
        (seqviz.Clamp("forget", 0, steps=[2]), "no step 2"),
        (seqviz.Clamp("forget", [0, 1]), "one for each unit"),
        (seqviz.Clamp("forget", float("nan")), "finite"),
    ],
)
def test_a_clamp_that_cannot_apply_is_refused(clamp, message):
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.trace(classifier(), "not bad", edits=[clamp])


def test_the_frame_holds_each_value_once():
    trace = seqviz.trace(classifier(layers=2, bidirectional=True), "not zebra")
    frame = trace.to_frame()
    assert list(frame) == ["layer", "direction", "signal", "step", "token", "unit", "value"]
    assert len(frame) == 2 * 2 * 6 * 2 * 5
    row = frame.query("layer == 0 and direction == 'backward' and signal == 'cell' and step == 1 and unit == 3")
    assert row[["token", "value"]].to_numpy().tolist() == [["zebra", trace.signal("cell", 0, "backward")[1, 3]]]
    assert trace.unknown == [1]


@pytest.mark.parametrize(("text", "message"), [("", "nothing"), (" \n", "nothing"), ("a " * 5001, "limit is 5,000")])
def test_empty_and_overlong_text_is_refused(text, message):
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.trace(classifier(), text)


@given(models, st.lists(texts, min_size=2, max_size=6))
def test_a_prediction_does_not_depend_on_the_rest_of_the_batch(model, batch):
    close(model.predict(batch), np.vstack([model.predict([text]) for text in batch]))
