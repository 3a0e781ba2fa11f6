"""A network as an ONNX graph, for any batch size and length.

A layer is an RNN, GRU or LSTM node if its step is the one that the node computes, and otherwise a Scan of its own step.
"""

import hashlib
import json
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch import Tensor

from seqviz.formats.export.about import about
from seqviz.formats.export.onnx_calls import END, Builder, Value
from seqviz.formats.export.program import (
    SUFFIXES,
    layer_names,
    named_tensors,
    sample_inputs,
    trace_network,
    trace_step,
)
from seqviz.formats.foreign import onnx_nodes
from seqviz.formats.foreign.onnx_nodes import DIRECTIONS, FUNCTIONS, ORDERS, PEEPHOLES
from seqviz.nets import cells
from seqviz.nets.anatomy import Weights
from seqviz.nets.architecture import Direction, Layer
from seqviz.nets.network import Network
from seqviz.nets.unroll import unroll
from seqviz.tasks.base import Task

OPSET, IR_VERSION = 17, 8
FINGERPRINT = "seqviz_graph"  # in the metadata: tells whether another program has changed the nodes since
_OPERATORS: dict[Any, tuple[str, dict[str, int]]] = {
    cells.rnn: ("RNN", {}),
    cells.gru: ("GRU", {"linear_before_reset": 1}),
    cells.gru_reset_before: ("GRU", {"linear_before_reset": 0}),
    cells.lstm: ("LSTM", {}),
    cells.peephole: ("LSTM", {}),
}


def write(network: Network, task: Task) -> bytes:
    """Takes `inputs` (and a decoder's `targets`), of one length in a batch; gives `outputs` and any `probabilities`."""
    a, builder, tensors = network.architecture, Builder(), named_tensors(network)
    inputs = [Value(name, sample) for name, sample in sample_inputs(a, task, batch=2, steps=4).items()]
    results = builder.follow(
        trace_network(network, task),
        inputs,
        lambda name: Value(builder.constant(tensors[name], name), tensors[name]),
        {name: partial(_layer, builder, network, index) for index, name in enumerate(layer_names(a))},
    )
    for name, value in results.items():
        builder.node("Identity", value, name=name)
    steps = [f"{inputs[-1].name}_steps"] if a.readout == "steps" else []
    graph = helper.make_graph(
        builder.nodes,
        task.name,
        [_declare(value.name, value.sample, "batch", f"{value.name}_steps") for value in inputs],
        [_declare(name, value.sample, "batch", *steps) for name, value in results.items()],
        list(builder.constants.values()),
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, producer_name="seqviz", opset_imports=opsets, ir_version=IR_VERSION)
    facts = about(network, task) | {FINGERPRINT: fingerprint(graph)}
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    content: bytes = model.SerializeToString()
    return content


def fingerprint(graph: onnx.GraphProto) -> str:
    return hashlib.sha256(b"".join(node.SerializeToString() for node in graph.node)).hexdigest()


def _declare(name: str, sample: Tensor, *free: str) -> onnx.ValueInfoProto:
    """`free` names the first axes, which may have any size."""
    kind = TensorProto.FLOAT if sample.is_floating_point() else TensorProto.INT64
    return helper.make_tensor_value_info(name, kind, [*free, *sample.shape[len(free) :]])


def _layer(builder: Builder, network: Network, index: int, x: Value, start: Any = ()) -> tuple[Value, Any]:
    """Called as PyTorch's layers are, batch first."""
    layer, name = network.architecture.recurrent[index], layer_names(network.architecture)[index]
    ways = [network.weights(index, direction) for direction in layer.directions]
    states = [start] if isinstance(start, Value) else list(start)
    time_first = builder.node("Transpose", x, perm=[1, 0, 2])
    if ways[0].cell.step in _OPERATORS and not layer.projection and layer.directions in DIRECTIONS.values():
        y, finals = _operator(builder, name, layer, ways, time_first, states)
    else:
        scans = [_scan(builder, name, *way, time_first, states) for way in zip(layer.directions, ways, strict=True)]
        y = builder.node("Concat", *(outputs for outputs, _ in scans), axis=2)
        finals = [builder.node("Concat", *ends, axis=0) for ends in zip(*(ends for _, ends in scans), strict=True)]
    batch, steps, _ = x.sample.shape
    shapes = [(len(ways), batch, *ways[0].shape(state)) for state in ways[0].cell.states]
    final = tuple(Value(name, torch.zeros(shape)) for name, shape in zip(finals, shapes, strict=True))
    outputs = Value(builder.node("Transpose", y, perm=[1, 0, 2]), torch.zeros(batch, steps, layer.width))
    return outputs, final if len(final) > 1 else final[0]


def _operator(
    builder: Builder, name: str, layer: Layer, ways: list[Weights], x: str, states: list[Value]
) -> tuple[str, list[str]]:
    """The outputs, (steps, batch, width), and the final states, (directions, batch, units)."""
    cell = ways[0].cell
    kind, settings = _OPERATORS[cell.step]
    order = [cell.blocks.index(signal) for signal in ORDERS[kind]]

    def stacked(tensor: str) -> Tensor:
        return torch.stack([w[tensor].unflatten(0, (len(order), -1))[order].flatten(0, 1) for w in ways])

    weights = stacked("weight_ih"), stacked("weight_hh"), torch.cat([stacked("bias_ih"), stacked("bias_hh")], 1)
    optional: list[Any] = ["", *states] if states else []  # the lengths, then the states
    if cell.step is cells.peephole:
        optional = [*(optional or [""] * 3), torch.stack([torch.cat([w[p] for p in PEEPHOLES]) for w in ways])]
    roles = [layer.gate_activation, layer.activation, layer.activation][: len(order) - 1] or [layer.activation]
    functions = [FUNCTIONS[role] for role in roles * len(ways)]
    activations: dict[str, Any] = {"activations": [function for function, _ in functions]}
    if numbers := [pair for _, pair in functions if pair]:
        activations["activation_alpha"], activations["activation_beta"] = zip(*numbers, strict=True)
    y, *finals = builder.several(
        1 + len(cell.states),
        kind,
        *(x, *weights, *optional),
        name=name,
        direction=next(key for key, directions in DIRECTIONS.items() if directions == layer.directions),
        hidden_size=layer.units,
        **settings | activations,
    )
    return builder.node("Reshape", builder.node("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, -1]), finals


def _scan(
    builder: Builder, name: str, direction: Direction, w: Weights, x: str, states: list[Value]
) -> tuple[str, list[str]]:
    """What `_operator` gives, for one direction of any cell."""

    def stored(holder: Builder, key: str) -> Value:
        return Value(holder.constant(w[key], f"{name}.{key}{SUFFIXES[direction]}"), w[key])

    def in_reading_order(steps: str) -> str:
        return builder.node("Slice", steps, [-1], [-END], [0], [-1]) if direction == "backward" else steps

    body, zeros = Builder(builder.numbers), w.zeros(2)
    samples = [torch.zeros(2, len(w["weight_ih"])), *zeros.values()]
    wx, *before = (Value(f"step_input_{next(builder.numbers)}", sample) for sample in samples)
    after = body.follow(trace_step(w), [wx, *before], partial(stored, body))
    results = [(body.node("Identity", after[key]), after[key].sample) for key in [*w.cell.states, "hidden"]]
    step = helper.make_graph(
        body.nodes,
        f"{name}_{direction}_step",
        [_declare(value.name, value.sample, "batch") for value in [*before, wx]],
        [_declare(result, sample, "batch") for result, sample in results],
        list(body.constants.values()),
    )
    batch = builder.node("Shape", x, start=1, end=2)
    first = [builder.node("Gather", state, 0) for state in states] or [
        builder.node("ConstantOfShape", builder.node("Concat", batch, list(zero.shape[1:]), axis=0))
        for zero in zeros.values()
    ]
    weight, bias = stored(builder, "weight_ih"), stored(builder, "bias_ih")
    products = builder.torch_linear(Value(in_reading_order(x), wx.sample), weight, bias)
    *finals, outputs = builder.several(len(results), "Scan", *first, products, body=step, num_scan_inputs=1)
    return in_reading_order(outputs), [builder.node("Unsqueeze", final, [0]) for final in finals]


def run(content: bytes, inputs: dict[str, Tensor]) -> Tensor:
    """The outputs of what `write` has just given, by ONNX's reference implementation."""
    operators = [type(kind, (_Recurrent,), {"op_domain": ""}) for kind in ORDERS]
    evaluator = ReferenceEvaluator(onnx.load_model_from_string(content), new_ops=operators)
    [outputs] = evaluator.run(["outputs"], {name: value.numpy() for name, value in inputs.items()})
    return torch.tensor(outputs, dtype=torch.float32)


class _Recurrent(OpRun):
    """The reference's own recurrent operators ignore their activations, so these are read as an import reads them."""

    def _run(self, *inputs: Any, **_: Any) -> tuple[np.ndarray, ...]:
        values = {name: value for name, value in zip(self.onnx_node.input, inputs, strict=True) if name}
        states = {name: values.pop(name) for name in self.onnx_node.input[5:7] if name}
        part = onnx_nodes.recurrent(self.onnx_node, 0, values, set(values))
        [layer], x = part.layers, torch.tensor(inputs[0].copy()).transpose(0, 1)
        outputs, finals = [], []
        for direction, tensors in zip(layer.directions, part.tensors[0], strict=True):
            w = Weights(cells.CELLS[layer.cell], tensors, layer.activation, layer.gate_activation)
            handed = zip(w.cell.states, states.values(), strict=False)
            axes = [1] if direction == "backward" else []
            seen = unroll(w, x.flip(axes), w.zeros(len(x)) | {name: torch.tensor(state[0]) for name, state in handed})
            outputs.append(seen["hidden"].flip(axes).transpose(0, 1))
            finals.append([seen[name][:, -1] for name in w.cell.states])
        results = [torch.stack(outputs, 1), *(torch.stack(state) for state in zip(*finals, strict=True))]
        return tuple(result.numpy() for result in results)
