"""ONNX's RNN, GRU and LSTM nodes."""

from typing import Any

import numpy as np
import onnx
import torch

from seqviz.formats.foreign.parts import Recurrent, blocks, floats, unreadable
from seqviz.nets.anatomy import Weights
from seqviz.nets.architecture import Direction, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.scan import unroll

ORDERS = {
    "RNN": ("hidden",),
    "GRU": ("update", "reset", "candidate"),
    "LSTM": ("input", "output", "forget", "candidate"),
}
PEEPHOLES = ("p_i", "p_o", "p_f")  # in the order of an LSTM node's P
DIRECTIONS: dict[str, tuple[Direction, ...]] = {
    "forward": ("forward",),
    "reverse": ("backward",),
    "bidirectional": ("forward", "backward"),
}
FUNCTIONS: dict[str, tuple[str, tuple[float, ...]]] = {  # ours -> ONNX's name, with its alpha and beta
    "tanh": ("Tanh", ()),
    "relu": ("Relu", ()),
    "sigmoid": ("Sigmoid", ()),
    "linear": ("Affine", (1.0, 0.0)),
    "hard_sigmoid": ("HardSigmoid", (1 / 6, 0.5)),
    "hard_sigmoid_keras2": ("HardSigmoid", (0.2, 0.5)),
}


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def label(node: onnx.NodeProto, number: int) -> str:
    """ "/encoder/fc/Gemm" is "encoder/fc"."""
    return node.name.removesuffix(f"/{node.op_type}").strip("/")[:100] or f"{node.op_type} {number}"


def recurrent(node: onnx.NodeProto, number: int, values: dict[str, np.ndarray], fixed: set[str]) -> Recurrent:
    name, settings = label(node, number), attributes(node)
    _, w, r, b, _, h, c, peepholes = [*node.input, *[""] * 8][:8]
    if not fixed.issuperset(filter(None, (w, r, b, peepholes))):
        raise unreadable(name, "its weights are quantised, or are not constants", "Export the plain model.")
    if settings.get("clip") or settings.get("input_forget"):
        raise unreadable(name, "it has clipping or coupled gates, which seqviz's cells do not", "")
    started = [state for state in (h, c) if state in values and values[state].any()]
    if fixed.intersection(started):
        raise unreadable(name, "it starts from a stored state that is not zero")
    cell = node.op_type.lower()
    cell = "gru-reset-before" if cell == "gru" and not settings.get("linear_before_reset") else cell
    directions = DIRECTIONS[settings.get("direction", b"forward").decode()]
    rows, units = values[r].shape[1:]
    biases = values[b] if b else np.zeros((len(directions), 2 * rows))
    stacked = {"weight_ih": values[w], "weight_hh": values[r], "bias_ih": biases[:, :rows], "bias_hh": biases[:, rows:]}
    tensors = tuple(
        {key: blocks(floats(name, array[way]), ORDERS[node.op_type], cell) for key, array in stacked.items()}
        for way in range(len(directions))
    )
    if peepholes and values[peepholes].any():
        cell = "peephole"
        for weights, stored in zip(tensors, values[peepholes], strict=True):
            weights.update(zip(PEEPHOLES, floats(name, stored).chunk(3), strict=True))
    layer = Layer(cell=cell, units=units, directions=directions, **_activations(name, node.op_type, settings))
    return Recurrent(name, (layer,), (tensors,), handed=bool(started))


def _activations(name: str, kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    alphas, betas, functions = iter(settings.get("activation_alpha", ())), iter(settings.get("activation_beta", ())), []
    for stored in settings.get("activations", ()):
        function = stored.decode().lower()
        default = {"hardsigmoid": (0.2, 0.5), "affine": (1.0, 0.0)}.get(function)
        numbers = (next(alphas, default[0]), next(betas, default[1])) if default else ()
        ours = [
            key for key, (theirs, ab) in FUNCTIONS.items() if theirs.lower() == function and np.allclose(ab, numbers)
        ]
        if not ours:
            raise unreadable(name, f"seqviz has no activation {function!r} {numbers or ''}".strip(), "")
        functions.append(ours[0])
    roles = {"RNN": ["activation"], "GRU": ["gate_activation", "activation"]}.get(
        kind, ["gate_activation", "activation", "activation"]
    )
    chosen = dict(zip(roles * 2, functions, strict=False))
    if any(chosen[role] != function for role, function in zip(roles * 2, functions, strict=False)):
        raise unreadable(name, "it mixes activations in a way that seqviz's cells do not", "")
    return chosen


def run(node: onnx.NodeProto, part: Recurrent, x: np.ndarray) -> list[np.ndarray]:
    """The node's outputs from a zero state, laid out as ONNX has them, for a batch that repeats one sequence."""
    [layer], batch_first = part.layers, attributes(node).get("layout")
    sequences = torch.tensor(np.array((x if batch_first else x.swapaxes(0, 1))[:1], np.float32))
    outputs, finals = [], []
    for direction, tensors in zip(layer.directions, part.tensors[0], strict=True):
        w = Weights(CELLS[layer.cell], tensors, layer.activation, layer.gate_activation)
        time_axis = [1] if direction == "backward" else []
        seen = unroll(w, sequences.flip(time_axis), w.zeros(len(sequences)))
        outputs.append(seen["hidden"].flip(time_axis))
        finals.append([seen[name][:, -1] for name in w.cell.states])
    y, states = torch.stack(outputs, 2), [torch.stack(state, 1) for state in zip(*finals, strict=True)]
    y, *states = (result.repeat_interleave(x.shape[not batch_first], 0) for result in (y, *states))
    results = [y, *states] if batch_first else [y.permute(1, 2, 0, 3), *(state.transpose(0, 1) for state in states)]
    return [result.numpy().astype(x.dtype) for result in results]
