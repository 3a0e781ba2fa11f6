import io
import random
import runpy
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import seqviz
from seqviz import InputError
from seqviz.data.tokenizer import Tokenizer
from seqviz.formats.export import EXPORTERS, reopen
from seqviz.model import bundled
from seqviz.nets.architecture import Architecture, Dense, Embedding, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Batch, Network
from seqviz.tasks.bare import Bare
from seqviz.tasks.numeric import NumericTask
from tests.builders import classifier, randomise
from tests.formats.foreign import close

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")
squashes = st.sampled_from(["tanh", "tanh", "relu", "linear", "sigmoid"])
layers = st.builds(
    Layer,
    cell=st.sampled_from(list(CELLS)),
    units=st.integers(1, 4),
    directions=st.sampled_from([("forward",), ("backward",), ("forward", "backward"), ("backward", "forward")]),
    activation=squashes,
    gate_activation=st.sampled_from(["sigmoid", "sigmoid", "hard_sigmoid", "hard_sigmoid_keras2"]),
)


@st.composite
def networks(draw):
    stack, decodes = draw(st.lists(layers, min_size=1, max_size=2)), draw(st.booleans())
    architecture = Architecture(
        tables=draw(st.lists(st.builds(Embedding, rows=st.just(6), width=st.integers(0, 3)), max_size=2)),
        features=2,
        layers=stack,
        decoder=[layer.replace(directions=("forward",)) for layer in stack] if decodes else [],
        attention=decodes and draw(st.booleans()),
        readout="steps" if decodes else draw(st.sampled_from(["steps", "final", "last", "mean", "max"])),
        dense=draw(st.lists(st.builds(Dense, units=st.just(3), activation=squashes), max_size=1)),
        outputs=draw(st.integers(1, 3)),
    )
    return randomise(Network(architecture))


def case(network):
    """What the exports take, and the network's own outputs for it."""
    a, generator = network.architecture, torch.Generator().manual_seed(0)
    inputs = torch.randn(2, 7, 2, generator=generator)
    if a.tables:
        inputs = torch.randint(6, (2, 7, len(a.tables)), generator=generator).squeeze(-1)
    outputs = network(Batch(inputs, torch.tensor([7, 7]), handover=torch.tensor([4, 4]) if a.decoder else None))
    return (
        ({"inputs": inputs[:, :4], "targets": inputs[:, 4:]}, outputs[:, 4:])
        if a.decoder
        else ({"inputs": inputs}, outputs)
    )


def in_onnx(network, task, inputs):
    content = EXPORTERS[".onnx"](network, task)
    onnx.checker.check_model(content, full_check=True)
    return (
        pytest.importorskip("onnxruntime")
        .InferenceSession(content)
        .run(None, {name: value.numpy() for name, value in inputs.items()})
    )


def script(network, task, folder):
    zipfile.ZipFile(io.BytesIO(EXPORTERS[".zip"](network, task))).extractall(folder)
    assert "import seqviz" not in (folder / "model.py").read_text()
    return runpy.run_path(folder / "model.py")


@given(networks())
def test_both_exports_give_the_networks_outputs(tmp_path, network):
    inputs, expected = case(network)
    close(in_onnx(network, Bare(), inputs)[0], expected)
    close(script(network, Bare(), tmp_path)["load"]()(**inputs), expected)
    for export in EXPORTERS.values():
        again, _ = reopen.read(export(network, Bare()), 10**6)
        torch.testing.assert_close(again.state_dict(), network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("kind", ["word", "character", "subword"])
@pytest.mark.parametrize("labels", [("no", "yes"), ("a", "b", "c")])
def test_text_to_probabilities_without_seqviz(tmp_path, load, kind, labels):
    text, task = "The film wasn’t bad,<br />Ｎot at all… zebra 好评", classifier(labels).task
    task = task.replace(tokenizer=Tokenizer.fit(["the film wasn't bad, not at all 好"], kind, 30))
    network = randomise(Network(task.architecture(classifier().settings)))
    plain, expected = script(network, task, tmp_path), task.predict(network, [text])
    ids = plain["encode"](text)
    close(plain["probabilities"](plain["load"]()(ids)), expected)
    close(in_onnx(network, task, {"inputs": ids})[1], expected)
    assert plain["ABOUT"]["outputs"] == list(labels)
    again = load(EXPORTERS[".onnx"](network, task))
    assert (again.task.labels, again.task.tokenizer.vocabulary) == (labels, task.tokenizer.vocabulary)
    close(again.predict(ids), expected)


def check_in_the_datas_units(model, folder):
    task, sample = model.task, model.card.samples[0]
    plain = script(model.network, task, folder)
    reading = model.read(sample)
    times = reading.dates
    calendar = {"hour of the day": lambda: times.hour, "day of the week": lambda: times.day_of_week}
    columns = [
        reading.channels[name] if name in reading.channels else calendar[name.partition(" (")[0]]()
        for name in plain["ABOUT"]["inputs"]
    ]
    table = torch.tensor(np.column_stack(columns), dtype=torch.float32)[None]
    expected = model.predict([sample]).select_dtypes("number").to_numpy()[0]
    outputs = plain["load"]()(table).detach()
    answers = plain["probabilities"](outputs) if "probabilities" in plain else outputs
    for found in (answers.numpy(), in_onnx(model.network, task, {"inputs": table})[-1]):
        np.testing.assert_allclose(found.reshape(-1, len(expected))[-1], expected, rtol=1e-4, atol=1e-4)


def test_a_forecaster_goes_out_with_its_scaling(tmp_path):
    hours = np.arange(24 * 30)
    rows = pd.DataFrame({"time": pd.date_range("2026-01-05", periods=len(hours), freq="h")})
    rows = rows.assign(rides=500 + 90 * np.sin(hours * np.pi / 12) + hours % 7, temp=np.cos(hours / 5))
    model = seqviz.train(rows, task="forecast", horizon=3, hidden=4, epochs=1, columns={"value": "rides"})
    check_in_the_datas_units(model, tmp_path)


@pytest.mark.parametrize("name", bundled())
def test_every_bundled_model_goes_out(tmp_path, name):
    model = seqviz.load(name)
    if isinstance(model.task, NumericTask):
        return check_in_the_datas_units(model, tmp_path)
    batch = model.read(model.card.samples[0]).batch
    start = 0 if batch.handover is None else int(batch.handover)
    inputs = (
        {"inputs": batch.inputs[:, :start], "targets": batch.inputs[:, start:]} if start else {"inputs": batch.inputs}
    )
    expected = model.network(batch)[:, start:]
    plain = script(model.network, model.task, tmp_path)["load"]()(**inputs).detach()
    for found in (plain, torch.tensor(in_onnx(model.network, model.task, inputs)[0])):
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)  # trained logits reach tens


def small(cell, **layer):
    return randomise(Network(Architecture(features=2, layers=[Layer(cell=cell, units=4, **layer)], outputs=2)))


def check_both(network, folder):
    inputs, expected = case(network)
    close(script(network, Bare(), folder)["load"]()(**inputs), expected)
    close(in_onnx(network, Bare(), inputs)[0], expected)


def test_a_projection_goes_out(tmp_path):
    check_both(small("lstm", projection=2), tmp_path)


@pytest.mark.parametrize(
    ("cell", "operator"), [("lstm", "LSTM"), ("peephole", "LSTM"), ("gru", "GRU"), ("rnn", "RNN"), ("mamba", "Scan")]
)
def test_a_layer_is_a_standard_operator_where_there_is_one(cell, operator):
    kinds = {node.op_type for node in onnx.load_from_string(EXPORTERS[".onnx"](small(cell), Bare())).graph.node}
    assert kinds & {"LSTM", "GRU", "RNN", "Scan"} == {operator}


def add_lstm(monkeypatch, change):
    """A cell that is called an LSTM, and applies `change` to its sums."""

    def step(w, wx, before, tap):
        i, f, g, o = change(wx + w.U(before["hidden"])).chunk(4, -1)
        f, i, o = tap("forget", w.gate(f)), tap("input", w.gate(i)), tap("output", w.gate(o))
        c = tap("cell", f * before["cell"] + i * tap("candidate", w.squash(g)))
        return {"hidden": tap("hidden", o * w.squash(c)), "cell": c}

    monkeypatch.setitem(CELLS, "lstm-mine", replace(CELLS["lstm"], name="lstm-mine", step=step, native=None))


def test_a_layer_norm_lstm_is_not_written_as_a_plain_one(monkeypatch, tmp_path):
    add_lstm(monkeypatch, lambda x: torch.nn.functional.layer_norm(x, x.shape[-1:]))
    check_both(small("lstm-mine"), tmp_path)


@pytest.mark.parametrize(
    ("change", "suffix", "cause"),
    [
        (lambda x: x if x.sum() > 0 else -x, ".zip", "depends on the values"),
        (lambda x: x.erfinv(), ".onnx", "no ONNX node for this use of erfinv"),
        (lambda x: x / x.shape[0], ".onnx", "would not give the model's own outputs"),
        (lambda x: x * random.random(), ".zip", "would not give the model's own outputs"),
    ],
)
def test_what_cannot_be_written_exactly_is_refused(monkeypatch, change, suffix, cause):
    add_lstm(monkeypatch, change)
    with pytest.raises(InputError, match=cause):
        EXPORTERS[suffix](small("lstm-mine"), Bare())


def test_a_graph_that_another_program_changed_is_not_taken_for_our_own():
    model = onnx.load_from_string(EXPORTERS[".onnx"](small("gru"), Bare()))
    model.graph.node[-1].op_type = "Tanh"
    assert reopen.read(model.SerializeToString(), 10**6) is None
