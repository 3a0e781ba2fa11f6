"""A network as an ONNX graph of standard RNN, GRU and LSTM nodes, for any batch size and length."""

import json
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from seqviz.formats.about import about, chances
from seqviz.formats.foreign.onnx_nodes import DIRECTIONS, FUNCTIONS, ORDERS
from seqviz.nets.anatomy import Weights
from seqviz.nets.cells import GRU, SINGLE_GATE
from seqviz.nets.network import Network
from seqviz.tasks.base import Task

OPSET, IR_VERSION = 17, 8
WIDE_OPEN = 100.0  # a bias that holds a gate at exactly 1


class _Graph:
    def __init__(self, network: Network) -> None:
        self.network, self.a = network, network.architecture
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any) -> str:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.array(value, np.int64)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def several(self, count: int, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> list[str]:
        """A node's outputs. An input is a name, or a tensor or whole numbers to store."""
        name = name or f"{kind.lower()}_{len(self.nodes)}"
        named = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [name, *(f"{name}_state_{index}" for index in range(1, count))]
        self.nodes.append(helper.make_node(kind, named, outputs, name, **attributes))
        return outputs

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def embed(self, inputs: str, tables: list[str]) -> str:
        """(steps, batch, width)."""
        vectors = []
        for column, (table, spec) in enumerate(zip(tables, self.a.tables, strict=True)):
            ids = self.node("Gather", inputs, column, axis=2) if len(tables) > 1 else inputs
            one_hot = ("OneHot", ids, spec.rows, torch.tensor([0.0, 1.0]))
            vectors.append(self.node("Gather", table, ids) if spec.width else self.node(*one_hot))
        joined = self.node("Concat", *vectors, axis=2) if len(vectors) > 1 else [*vectors, inputs][0]
        return self.node("Transpose", joined, perm=[1, 0, 2])

    def layer(self, index: int, x: str, states: list[str]) -> tuple[str, list[str]]:
        spec, name = self.a.recurrent[index], self.a.layer_names[index]
        direction = next(key for key, ways in DIRECTIONS.items() if ways == spec.directions)
        ways = [_standard(self.network.weights(index, way)) for way in spec.directions]
        kind = ways[0].cell.name.partition("-")[0].upper()

        def stacked(tensor: str) -> Tensor:
            order = [ways[0].cell.blocks.index(signal) for signal in ORDERS[kind]]
            return torch.stack([w[tensor].unflatten(0, (len(order), -1))[order].flatten(0, 1) for w in ways])

        roles = [spec.gate_activation, spec.activation, spec.activation][: len(ORDERS[kind]) - 1] or [spec.activation]
        functions = [FUNCTIONS[role] for role in roles * len(ways)]
        settings: dict[str, Any] = {"activations": [function for function, _ in functions]}
        if numbers := [pair for _, pair in functions if pair]:
            settings["activation_alpha"], settings["activation_beta"] = zip(*numbers, strict=True)
        if kind == "GRU":
            settings["linear_before_reset"] = int(ways[0].cell is GRU)
        tensors = stacked("weight_ih"), stacked("weight_hh"), torch.cat([stacked("bias_ih"), stacked("bias_hh")], 1)
        y, *final = self.several(
            1 + len(ways[0].cell.states),
            kind,
            *(x, *tensors, *(["", *states] if states else [])),
            name=name.replace(" ", "_"),
            direction=direction,
            hidden_size=spec.units,
            **settings,
        )
        return self.node("Reshape", self.node("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, -1]), final

    def pool(self, top: str, final: str) -> str:
        readout = self.a.readout
        if readout == "steps":
            return self.node("Transpose", top, perm=[1, 0, 2])
        if readout == "final":
            return self.node("Reshape", self.node("Transpose", final, perm=[1, 0, 2]), [0, -1])
        if readout == "last":
            return self.node("Gather", top, -1, axis=0)
        return self.node(f"Reduce{readout.title()}", top, axes=[0], keepdims=0)

    def head(self, x: str) -> str:
        for spec, dense in zip(self.a.dense, self.network.dense, strict=True):
            x = self.node("Add", self.node("MatMul", x, dense.get_parameter("weight").T), dense.get_parameter("bias"))
            if spec.activation != "linear":
                function, numbers = FUNCTIONS[spec.activation]
                x = self.node(function, x, **dict(zip(("alpha", "beta"), numbers, strict=False)))
        if not self.a.outputs:
            return self.node("Identity", x, name="outputs")
        x = self.node("MatMul", x, self.network.output_weight.T)
        return self.node("Add", x, self.network.output["bias"], name="outputs")


def _standard(w: Weights) -> Weights:
    """A single-gate cell is a GRU whose reset gate is always open and whose update gate is one minus its own."""
    if w.cell is not SINGLE_GATE:
        return w

    def as_gru(tensor: Tensor, reset: float = 0.0) -> Tensor:
        write, candidate = tensor.chunk(2)
        return torch.cat([torch.full_like(write, reset), -write, candidate])

    return Weights.of(
        GRU, [as_gru(w["weight_ih"]), as_gru(w["weight_hh"]), as_gru(w["bias_ih"], WIDE_OPEN), as_gru(w["bias_hh"])]
    )


def to_onnx(network: Network, task: Task) -> bytes:
    """Takes `inputs` (and a decoder's `targets`), of one length in a batch; gives `outputs` and any `probabilities`."""
    graph, a = _Graph(network), network.architecture
    tables = [graph.constant(table) if table.numel() else "" for table in network.tables]
    names = ["inputs", "targets"][: 1 + bool(a.decoder)]
    x, *target = (graph.embed(name, tables) for name in names)
    for index in range(len(a.layers)):
        x, final = graph.layer(index, x, [])
        if target:
            handed = [graph.node("ReduceSum", state, [0]) for state in final]
            target = [graph.layer(len(a.layers) + index, target[0], handed)[0]]
    outputs = graph.head(graph.pool([*target, x][0], final[0]))
    shape = ["batch", *([f"{names[-1]}_steps"] if a.readout == "steps" else [])]
    results = {outputs: a.outputs or a.recurrent[-1].width}
    if form := chances(network, task):
        if form == "log-odds":
            outputs = graph.node("Pad", outputs, [0] * (len(shape)) + [1] + [0] * (len(shape) + 1))
        function = "Sigmoid" if form == "sigmoid" else "Softmax"
        results[graph.node(function, outputs, name="probabilities")] = a.outputs + (form == "log-odds")

    each = [a.features] if not tables else [len(tables)] if len(tables) > 1 else []
    kind = TensorProto.INT64 if tables else TensorProto.FLOAT
    built = helper.make_graph(
        graph.nodes,
        task.name,
        [helper.make_tensor_value_info(name, kind, ["batch", f"{name}_steps", *each]) for name in names],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [*shape, width]) for name, width in results.items()],
        graph.constants,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(built, producer_name="seqviz", opset_imports=opsets, ir_version=IR_VERSION)
    helper.set_model_props(model, {key: json.dumps(value) for key, value in about(network, task).items()})
    content: bytes = model.SerializeToString()
    return content
