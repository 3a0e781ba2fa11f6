import io

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from seqviz import InputError
from tests.formats.foreign import IDS, Net, close, nets, noted, raw

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")  # the exporter has many


def exported(net, *inputs, **options):
    file = io.BytesIO()
    torch.onnx.export(net, inputs, file, dynamo=False, input_names=["x"], **options)
    return file.getvalue()


def run(content, x):
    return onnxruntime.InferenceSession(content).run(None, {"x": x})[0]


@settings(max_examples=30)
@given(nets, st.sampled_from([11, 17, 20]), st.sampled_from(["any", "one", "three"]), st.booleans())
def test_pytorchs_exports_give_onnx_runtimes_outputs(load, net, opset, batch, folded):
    ids = net.batch().repeat_interleave(3 if batch == "three" else 1, 0 if net.first else 1)
    axes = {"x": {0: "a", 1: "b"}} if batch == "any" else None
    content = exported(net, ids, opset_version=opset, dynamic_axes=axes, do_constant_folding=folded)
    close(raw(load(content, "model.onnx")), run(content, ids.numpy())[:1])


def graph(kind, *after, states=(), **attributes):
    """One recurrent node of 3 units on (steps, 1, 2) numbers, and any nodes after it."""
    rng, ways = np.random.default_rng(0), 1 + (attributes.get("direction") == "bidirectional")
    rows = 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
    shapes = {"w": (ways, rows, 2), "r": (ways, rows, 3), "b": (ways, 2 * rows), "h": (ways, 1, 3), "p": (ways, 9)}
    stored = [numpy_helper.from_array(rng.uniform(-1, 1, shape).astype("f"), name) for name, shape in shapes.items()]
    nodes = [helper.make_node(kind, ["x", "w", "r", "b", *states], ["y"], "cell", hidden_size=3, **attributes), *after]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["steps", 1, 2])
    y = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(helper.make_graph(nodes, "g", [x], [y], stored), opset_imports=opsets, ir_version=8)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("RNN", {"activations": ["Relu"]}),
        ("RNN", {"activations": ["Sigmoid"]}),
        ("GRU", {}),
        (
            "GRU",
            {
                "linear_before_reset": 1,
                "activations": ["HardSigmoid", "Tanh"],
                "activation_alpha": [1 / 6],
                "activation_beta": [0.5],
            },
        ),
        ("LSTM", {}),
        ("LSTM", {"states": ("", "", "", "p")}),
        ("LSTM", {"activations": ["HardSigmoid", "Relu", "Relu"], "activation_alpha": [0.2], "activation_beta": [0.5]}),
    ],
)
def test_nodes_give_onnx_runtimes_states(load, kind, attributes, direction):
    ways = 1 + (direction == "bidirectional")
    attributes = {key: value * ways if isinstance(value, list) else value for key, value in attributes.items()}
    content, x = (
        graph(kind, direction=direction, **attributes).SerializeToString(),
        np.random.default_rng(1).normal(size=(6, 1, 2)).astype("f"),
    )
    passes = load(content).trace(x[:, 0]).passes
    close(np.stack([found.signals["hidden"] for found in passes], 1), run(content, x)[:, :, 0])


class Custom(Net):
    def __init__(self, finish):
        super().__init__()
        self.finish, self.norm = finish, nn.BatchNorm1d(5)
        self.norm.running_mean += 0.3
        self.layer_norm = nn.LayerNorm(5, eps=1e-3)
        nn.init.normal_(self.layer_norm.weight)
        self.eval()

    def forward(self, ids):
        return self.finish(self, self.embedding(ids))


@pytest.mark.parametrize(
    "finish",
    [
        lambda net, x: net.fc(net.norm(net.rnn(x)[0][:, -1])).log_softmax(-1),
        lambda net, x: net.fc(net.rnn(x * 2)[0].mean(1).tanh()).softmax(-1),
        lambda net, x: net.fc(net.rnn(x.flip(1))[1][0][0]) / 2,
        lambda net, x: net.fc(net.rnn(x)[0])[:, -1],
        lambda net, x: net.fc(net.layer_norm(net.rnn(x)[0][:, -1]).relu()),
    ],
)
def test_what_surrounds_the_layers_is_found_from_its_values(load, finish):
    net = Custom(finish)
    expected = net(net.batch())
    expected = expected if torch.isclose(expected.sum(), torch.ones(())) else expected.softmax(-1)
    close(load(exported(net, net.batch())).predict([IDS]), expected)


@pytest.mark.parametrize(
    "finish",
    [
        lambda net, x: net.fc(net.rnn(x)[1][1][0]),
        lambda net, x: net.fc(net.rnn(x)[0][:, 2]),
        lambda net, x: net.fc(net.rnn(x)[0][:, -1].clamp(-5, 5)),
        lambda net, x: net.fc(net.rnn(x)[0][:, -1]) + x.sum(),
        lambda net, x: net.fc(nn.functional.gelu(net.rnn(x)[0][:, -1])),
    ],
)
def test_anything_else_leaves_gates_and_no_prediction(load, finish):
    net = Custom(finish)
    model = load(exported(net, net.batch()))
    assert model.task.name == "bare"
    close(model.trace(IDS).signal("hidden"), net.rnn(net.embedding(net.batch()))[0][0])


def test_an_activation_is_kept_even_if_the_probe_does_not_feel_it(load):
    net = Net(dense=True)
    net.fc[0].bias.data += 9
    assert load(exported(net, net.batch())).network.architecture.dense[0].activation == "relu"


def test_packed_input_with_lengths_and_given_states(load):
    class Packed(Net):
        def forward(self, ids, lengths, h):
            packed = nn.utils.rnn.pack_padded_sequence(self.embedding(ids), lengths, True, enforce_sorted=False)
            return self.fc(self.rnn(packed, h)[1][-1])

    net = Packed("GRU")
    inputs = net.batch(), torch.tensor([len(IDS)]), torch.zeros(1, 1, 5)
    model = load(exported(net, *inputs))
    close(raw(model), net(*inputs))
    assert noted(model, "Read: Its other inputs")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clip": 1.0}, "clipping"),
        ({"states": ["", "h"]}, "stored state"),
        ({"activations": ["Sigmoid", "Softsign", "Softsign"]}, "softsign"),
        ({"activations": ["Sigmoid", "Tanh", "Relu"]}, "mixes"),
    ],
)
def test_a_cell_that_seqviz_lacks_is_named(load, options, message):
    with pytest.raises(InputError, match=f"layer 'cell'.*{message}"):
        load(graph("LSTM", **options).SerializeToString())


def test_weights_in_another_file_are_not_followed(load, tmp_path):
    onnx.save(graph("GRU"), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(InputError, match="refers to another file"):
        load((tmp_path / "m.onnx").read_bytes())


def test_a_graph_cannot_ask_for_a_huge_array(load):
    size = helper.make_node("Constant", [], ["size"], value=numpy_helper.from_array(np.array([10**6, 10**6])))
    with pytest.raises(InputError, match="too large"):
        load(graph("GRU", size, helper.make_node("ConstantOfShape", ["size"], ["z"])).SerializeToString())
