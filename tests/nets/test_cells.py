"""The cells that PyTorch lacks, each against an implementation that shares no code with it."""

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit

import seqviz
from seqviz import Clamp, InputError, analysis
from seqviz.model import Model
from seqviz.nets.anatomy import Cell, Memory, Parameter, Share, Signal
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.cells import CELLS, GATE, SQUASH
from seqviz.nets.network import Network
from seqviz.tasks.bare import Bare
from tests.builders import classifier, randomise

UNITS = 6
NEW = ["peephole", "output-peephole", "mingru", "slstm", "mamba"]


@pytest.fixture(params=[12, 150])  # a long trace takes another way
def x(request):
    return torch.randn(request.param, UNITS, generator=torch.Generator().manual_seed(1))


def model_of(cell, **layer):
    architecture = Architecture(features=UNITS, layers=[Layer(cell=cell, units=UNITS, **layer)], readout="steps")
    model = Model(cell, randomise(Network(architecture)), Bare())
    return model, model.network.weights(0)


def close(found, expected):
    np.testing.assert_allclose(found, np.asarray(expected), atol=1e-5, rtol=0)


def sums(w, x, h):
    """Wx + Uh + b for i, f, g and o, in float64."""
    joined = np.hstack([w["weight_ih"], w["weight_hh"]]).astype(float)
    return np.split(joined @ np.concatenate([x, h]) + (w["bias_ih"] + w["bias_hh"]).numpy(), 4)


def test_peephole_is_onnx_runtimes_lstm_with_p(x):
    onnxruntime = pytest.importorskip("onnxruntime")
    model, w = model_of("peephole")

    def iofg(name):
        return w[name].unflatten(0, (4, -1))[[0, 3, 1, 2]].flatten(0, 1)

    stored = {
        "W": iofg("weight_ih"),
        "R": iofg("weight_hh"),
        "B": torch.cat([iofg("bias_ih"), iofg("bias_hh")]),
        "P": torch.cat([w["p_i"], w["p_o"], w["p_f"]]),
    }
    graph = helper.make_graph(
        [helper.make_node("LSTM", ["x", "W", "R", "B", "", "", "", "P"], ["y"], hidden_size=UNITS)],
        "peephole",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(tensor[None].numpy(), name) for name, tensor in stored.items()],
    )
    content = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8).SerializeToString()
    [y] = onnxruntime.InferenceSession(content).run(None, {"x": x[:, None].numpy()})
    close(model.trace(x).signal("hidden"), y[:, 0, 0])


def test_output_peephole_is_the_textbooks(x):
    model, w = model_of("output-peephole")
    h, c, expected = np.zeros(UNITS), np.zeros(UNITS), []
    for row in x.numpy():
        i, f, g, o = sums(w, row, h)
        c = expit(f) * c + expit(i) * np.tanh(g)
        expected.append(h := expit(o + w["V"].numpy() @ c) * np.tanh(c))
    close(model.trace(x).signal("hidden"), expected)


def test_the_sigmoid_rnn_is_pytorchs_tanh_rnn_rescaled(x):
    """σ(a) = (1 + tanh(a / 2)) / 2."""
    model, w = model_of("rnn", activation="sigmoid")
    twin = torch.nn.RNN(UNITS, UNITS).requires_grad_(False)
    twin.weight_ih_l0.copy_(w["weight_ih"] / 2)
    twin.weight_hh_l0.copy_(w["weight_hh"] / 4)
    twin.bias_ih_l0.copy_((w["bias_ih"] + w["bias_hh"]) / 2)
    twin.bias_hh_l0.copy_(w["weight_hh"].sum(1) / 4)
    close(model.trace(x).signal("hidden"), (1 + twin(x, -torch.ones(1, UNITS))[0]) / 2)


def test_mingru_is_the_packages(x):
    """The package works in logarithms, so it keeps candidates positive: it adds 0.5 to one that is."""
    theirs = pytest.importorskip("minGRU_pytorch").minGRU(UNITS).double().requires_grad_(False)
    (model, w), x = model_of("mingru"), x.abs()
    gate, candidate = w["weight_ih"].chunk(2)
    candidate.abs_()
    w["bias_ih"].copy_(torch.tensor([0.0, 0.5]).repeat_interleave(UNITS))
    theirs.to_hidden_and_gate.weight.copy_(torch.cat([candidate, gate]))
    close(model.trace(x).signal("hidden"), theirs(x[None].double())[0])


def test_slstm_is_the_papers_without_a_stabiliser(x):
    model, w = model_of("slstm")
    h, c, n, expected = *np.zeros((3, UNITS)), []
    for row in x.numpy():
        i, f, g, o = sums(w, row, h)
        c, n = np.exp(f) * c + np.exp(i) * np.tanh(g), np.exp(f) * n + np.exp(i)
        expected.append(h := expit(o) * c / n)
    close(model.trace(x).signal("hidden"), expected)


def test_slstm_stays_finite_where_its_gates_alone_would_overflow(x):
    model, w = model_of("slstm")
    w["bias_ih"][: 2 * UNITS] = 100
    assert all(np.isfinite(values).all() for values in model.trace(x).at().signals.values())
    assert not model.trace(x, [Clamp("input", 0.0)]).signal("hidden").any()


def test_mamba_is_mambapys_block_with_no_convolution(x):
    package = pytest.importorskip("mambapy.mamba")
    config = package.MambaConfig(UNITS, 1, dt_rank=UNITS, d_state=8, expand_factor=1, d_conv=1, bias=True, pscan=False)
    (model, w), block, eye = model_of("mamba"), package.MambaBlock(config), torch.eye(UNITS)
    tensors = {
        "in_proj.weight": w["weight_ih"],
        "in_proj.bias": w["bias_ih"],
        "conv1d.weight": torch.ones(UNITS, 1, 1),
        "conv1d.bias": torch.zeros(UNITS),
        "x_proj.weight": torch.cat([w["G"], w["B"], w["C"]]),
        "dt_proj.weight": eye,
        "dt_proj.bias": w["b_delta"],
        "A_log": w["log_A"],
        "D": w["D"],
        "out_proj.weight": eye,
        "out_proj.bias": torch.zeros(UNITS),
    }
    block.requires_grad_(False).load_state_dict(tensors)
    trace = model.trace(x)
    close(trace.signal("hidden"), block(x[None])[0])
    assert trace.signal("state").shape == (len(x), UNITS, 8) and trace.signal("delta").max() > 1


@pytest.mark.parametrize("cell", NEW)
def test_a_cell_is_clamped_saved_and_reopened(cell, tmp_path):
    model, text = classifier(cell=cell, layers=2, bidirectional=True), "the film was not bad at all"
    plain = model.trace(text)
    memory = plain.at().cell.memory
    edited = model.trace(text, [Clamp(memory.state, 0.25, units=[1], steps=[3], layer=0, direction="forward")])
    before, after = (trace.signal(memory.state, 0) for trace in (plain, edited))
    close(after[:3], before[:3])
    assert (after[3, 1] == 0.25).all() and edited.output != plain.output
    model.save(tmp_path / "saved.safetensors")
    assert seqviz.load(tmp_path / "saved.safetensors").predict(text).equals(model.predict(text))


@pytest.mark.parametrize("cell", NEW)
def test_a_gated_cell_solves_recall_with_its_defaults(cell):
    assert seqviz.evaluate(seqviz.train("recall-50", cell=cell), "recall-50")["accuracy"] > 0.95


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cell": "gru", "activation": "sigmoid"}, "These can: rnn"),
        ({"cell": "mamba", "activation": "relu"}, "cannot use the activation relu"),
        ({"cell": "mingru", "recurrent_dropout": 0.1}, "have no U"),
    ],
)
def test_a_setting_that_a_cell_would_ignore_is_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        seqviz.Settings(**settings)


def no_output_gate(w, wx, before, tap):
    f, g = (wx + w.U(before["hidden"])).chunk(2, -1)
    f = tap("forget", w.gate(f))
    boost = tap("boost", 2 * w.gate(w["gain"] * before["cell"]))
    g = tap("candidate", w.squash(g))
    c = tap("cell", f * before["cell"] + boost * g)
    count = tap("count", before["count"] + f)
    return {"hidden": tap("hidden", w.squash(c)), "cell": c, "count": count}


def test_a_new_cell_needs_nothing_but_its_definition(monkeypatch, tmp_path):
    signals = (
        Signal("forget", "f", "gate", "", GATE),
        Signal("boost", "i", "gate", "", "2 × {gate}({gain} × {cell.prev})", bounds=(0, 2)),
        Signal("candidate", "g", "state", "", SQUASH),
        Signal("cell", "c", "state", "", "{forget} × {cell.prev} + {boost} × {candidate}"),
        Signal("count", "n", "state", "", "{count.prev} + {forget}"),
        Signal("hidden", "h", "state", "", "{squash}({cell})"),
    )
    cell = Cell(
        "odd",
        "Odd",
        no_output_gate,
        signals=signals,
        states=("hidden", "cell", "count"),
        blocks=("forget", "candidate"),
        parameters=(Parameter("gain", ("units",)),),
        memory=Memory("cell", keep=Share("forget"), write=Share("boost")),
    )
    monkeypatch.setitem(CELLS, "odd", cell)
    model = seqviz.train("recall-5", cell="odd", hidden=8, epochs=1)
    text = model.card.samples[0]
    trace = model.trace(text)
    close(trace.signal("count"), trace.signal("forget").cumsum(0))
    close(analysis.memory(trace).groupby("unit")["part"].sum(), trace.signal("cell")[-1])
    assert set(analysis.gradients(model, text)["signal"]) == set(cell.states)
    trace.save(tmp_path / "view.html")
    trace.save(tmp_path / "cell.svg", panel="cell")
    assert "boost" in (tmp_path / "cell.svg").read_text("utf-8")
    for name in ("export.onnx", "export.zip"):
        model.export(tmp_path / name)
        assert seqviz.load(tmp_path / name).predict(text).equals(model.predict(text))
