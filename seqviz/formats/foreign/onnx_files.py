"""Layers from an ONNX graph.

Exporters wrap each layer in their own reshaping nodes. Rather than know them all, this runs the graph once and joins
two layers only if the values that left the first are the values that entered the second.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import onnx
import torch
from torch.nn.functional import layer_norm

from seqviz.errors import InputError
from seqviz.formats.foreign import onnx_nodes, vocabulary
from seqviz.formats.foreign.onnx_probe import Probe, graphs, parse
from seqviz.formats.foreign.parts import (
    TORCH_EPSILON,
    Contents,
    EmbeddingTable,
    Linear,
    Nonlinearity,
    Normalisation,
    Part,
    Pooling,
    Recurrent,
    Unsupported,
    floats,
    scaling,
    unreadable,
)
from seqviz.formats.foreign.recurrent import OPPOSITE
from seqviz.nets.anatomy import ACTIVATIONS

_NONLINEARITIES = {name: (kind, ACTIVATIONS[name].apply) for name, (kind, _) in onnx_nodes.FUNCTIONS.items()} | {
    "softmax": ("Softmax", lambda x: x.softmax(-1)),
    "log softmax": ("LogSoftmax", lambda x: x.log_softmax(-1)),
}


def read(content: bytes) -> Contents:
    model = parse(content)
    nodes = list(model.graph.node)
    if not any(node.op_type in onnx_nodes.ORDERS for node in nodes):
        _refuse_hidden_layers(model)
        if not nodes:
            raise ValueError("it has no graph")
        raise InputError(
            "This graph has no RNN, GRU or LSTM node. PyTorch's newer exporter writes nn.RNN and the Cell forms as "
            "plain arithmetic: import the PyTorch file instead."
        )
    tries = [_Follower(Probe(model, axis)) for axis in (1, 0)]
    best = max(tries, key=lambda tried: tried.merit)
    contents = Contents(f"ONNX from {model.producer_name or 'an unnamed exporter'}"[:80], chains=[best.parts])
    contents.steps = best.probe.length
    contents.vocabularies, contents.labels = vocabulary.among(
        {entry.key: entry.value for entry in model.metadata_props}
    )
    stored = {tensor.name for tensor in model.graph.initializer}
    if others := [value.name for value in model.graph.input if value.name not in stored][1:]:
        contents.remarks.append(f"Its other inputs ({', '.join(others)}) are given the length, or a state of zero.")
    return contents


def _refuse_hidden_layers(model: onnx.ModelProto) -> None:
    for graph in graphs(model.graph):
        for number, node in enumerate(graph.node):
            if node.op_type in ("Loop", "Scan") or node.op_type.endswith(tuple(onnx_nodes.ORDERS)):
                why = f"it is a {node.op_type} node, not a plain RNN, GRU or LSTM node of the main graph"
                raise unreadable(onnx_nodes.label(node, number), why, "Import the PyTorch or Keras file instead.")


def _holds(value: np.ndarray | None, rows: np.ndarray) -> bool:
    """Whether `value` is (steps, width) `rows` once for each sequence of the batch, whichever axis comes first."""
    if value is None or not rows.size or not value.size or value.size % rows.size or value.dtype.kind != "f":
        return False
    if rows.shape[1] > 1 and (not value.ndim or value.shape[-1] != rows.shape[1]) and value.size != rows.shape[1]:
        return False
    tolerance, copies = 1e-2 if value.dtype == np.float16 else 1e-5, value.size // rows.size
    layouts = (np.tile(rows, (copies, 1)), np.repeat(rows, copies, 0))
    return any(np.allclose(value.reshape(-1, rows.shape[1]), each, tolerance, tolerance / 10) for each in layouts)


@dataclass
class _Follower:
    """Walks the nodes in order, with `current`: what the parts so far make of the probe's sequence."""

    probe: Probe
    parts: list[Part] = field(default_factory=list)
    pooled: bool = False
    strange: Unsupported | None = None  # the first node since the last part that could not be run

    def __post_init__(self) -> None:
        self.values, graph = self.probe.values, self.probe.model.graph
        self.current = self.entered = self.probe.sequence.astype(np.float32)
        for number, node in enumerate(graph.node):
            name = onnx_nodes.label(node, number)
            if number in self.probe.layers:
                self.recurrent(node, self.probe.layers[number])
            elif not self.probe.fixed.issuperset(node.output):
                self.plain(node, name)
        outputs = [value.name for value in graph.output]
        if not any(self.link(self.values.get(name), name) for name in outputs):
            self.parts.append(
                self.strange or Unsupported(outputs[0], "it is not a plain function of the layers before")
            )

    @property
    def merit(self) -> tuple[bool, int]:
        """The right guess of the time axis gives the recurrent layers all the steps."""
        node = self.probe.model.graph.node[min(self.probe.layers)]
        steps = self.values[node.input[0]].shape[bool(onnx_nodes.attributes(node).get("layout"))]
        return steps == self.probe.steps > 1, -sum(isinstance(part, Unsupported) for part in self.parts)

    def link(self, value: np.ndarray | None, name: str) -> bool:
        """Whether `value` is `current`, or is that pooled; then the pooling becomes a part."""
        for pool, rows in self.poolings().items():
            if _holds(value, rows):
                if pool:
                    self.parts.append(Pooling(name, pool))
                    self.current, self.pooled = rows, True
                return True
        return False

    def poolings(self) -> dict[str, np.ndarray]:
        rows, last = self.current, self.parts[-1] if self.parts else None
        if self.pooled or not any(isinstance(part, Recurrent) for part in self.parts):
            return {"": rows}
        pooled = {"": rows}
        if isinstance(last, Recurrent):
            ways = zip(last.layers[0].directions, np.hsplit(rows, len(last.layers[0].directions)), strict=True)
            pooled["final"] = np.hstack([half[-1:] if direction == "forward" else half[:1] for direction, half in ways])
        return pooled | {"last": rows[-1:], "mean": rows.mean(0, keepdims=True), "max": rows.max(0, keepdims=True)}

    def plain(self, node: onnx.NodeProto, name: str) -> None:
        moving = [key for key in node.input if key and key not in self.probe.fixed]
        if not all(key in self.values for key in (node.output[0], *moving)):
            self.strange = self.strange or Unsupported(name, node.op_type)
        elif len(moving) == 1:
            self.follow(node, name, moving[0], self.values[node.output[0]])

    def follow(self, node: onnx.NodeProto, name: str, source: str, result: np.ndarray) -> None:
        """Add the node to the parts, if it is an embedding, an activation or a dense layer that reads `current`."""
        functions = {function: apply for function, (kind, apply) in _NONLINEARITIES.items() if kind == node.op_type}
        if node.op_type == "Gather" and not self.parts and source == node.input[1] and self.probe.takes_ids:
            table, ids = self.values[node.input[0]], self.probe.sequence[:, 0]
            if table.ndim == 2 and _holds(result, table[ids]):
                self.parts.append(EmbeddingTable(name, floats(name, table)))
                self.current = self.rows(result, table.shape[1])
        elif node.op_type == "LayerNormalization" and source == node.input[0] and self.link(self.values[source], name):
            self.normalise(node, name, result)
        elif functions and self.link(self.values[source], name):
            for function, apply in functions.items():
                if _holds(result, apply(torch.tensor(self.current)).numpy()):
                    self.parts.append(Nonlinearity(name, function.removeprefix("log ")))
                    self.current = self.rows(result, self.current.shape[1])
                    break
        elif isinstance(part := self.linear(node, name, source), Linear) and self.link(self.values[source], name):
            if self.parts and part.weight is getattr(self.parts[-1], "weight", None):  # now with its bias
                self.parts.pop()
            self.parts.append(part)
            self.current = self.rows(result, len(part.weight))

    def normalise(self, node: onnx.NodeProto, name: str, result: np.ndarray) -> None:
        scale, *bias = (floats(name, self.values[key]) for key in node.input[1:] if key)
        shift, epsilon = bias[0] if bias else 0 * scale, onnx_nodes.attributes(node).get("epsilon", TORCH_EPSILON)
        if not scale.shape == shift.shape == self.current.shape[1:]:
            return
        if _holds(result, layer_norm(torch.tensor(self.current), scale.shape, scale, shift, epsilon).numpy()):
            self.parts += Normalisation(name, scale, shift, epsilon).parts(epsilon)
            self.current = self.rows(result, len(scale))

    def rows(self, result: np.ndarray, width: int) -> np.ndarray:
        """One sequence's rows of `result`."""
        flat = np.array(result, np.float32).reshape(-1, width)
        steps = 1 if self.pooled else len(self.current)
        apart = flat[:: max(len(flat) // steps, 1)]
        return flat[:steps] if _holds(result, flat[:steps]) else apart

    def linear(self, node: onnx.NodeProto, name: str, moving: str) -> Linear | Unsupported | None:
        """The node as a dense layer, if it is one."""
        value, settings = self.values[moving], onnx_nodes.attributes(node)
        if (
            value.dtype.kind != "f"
            or not value.ndim
            or (node.input[0] != moving and node.op_type not in ("Add", "Mul"))
        ):
            return None
        if node.op_type not in ("MatMul", "Gemm", "Add", "Sub", "Mul", "Div", "BatchNormalization"):
            return None
        first, *more = (floats(name, self.values[key]) for key in node.input if key and key != moving)
        if node.op_type in ("MatMul", "Gemm"):
            if first.dim() != 2 or settings.get("transA"):
                return None
            weight = settings.get("alpha", 1.0) * (first if settings.get("transB") else first.T)
            return Linear(
                name, weight, settings.get("beta", 1.0) * more[0].flatten().expand(len(weight)) if more else None
            )
        one = torch.ones(value.shape[-1])
        if node.op_type == "BatchNormalization":
            scale = first / (more[2] + settings.get("epsilon", TORCH_EPSILON)).sqrt()
            return scaling(name, scale, more[0] - more[1] * scale) if value.ndim == 2 else None
        if (first.numel() != 1 and first.shape[-1:] != (first.numel(),)) or first.numel() not in (1, len(one)):
            return None
        vector = first.flatten() * one
        last = self.parts[-1] if self.parts else None
        if node.op_type == "Add" and isinstance(last, Linear) and last.bias is None and _holds(value, self.current):
            return replace(last, bias=vector)
        scale, shift = {"Add": (one, vector), "Sub": (one, -vector), "Mul": (vector, 0 * one)}.get(
            node.op_type, (1 / vector, 0 * one)
        )
        return scaling(name, scale, shift)

    def recurrent(self, node: onnx.NodeProto, part: Recurrent) -> None:
        [layer], batch_first = part.layers, onnx_nodes.attributes(node).get("layout")
        x = self.values[node.input[0]]
        rows = np.array(x[0] if batch_first else x[:, 0], np.float32)
        y = onnx_nodes.run(node, part, x)[0]
        top = np.array(y[0] if batch_first else y[:, :, 0], np.float32).reshape(len(rows), -1)
        if len(rows) > 1 and any(
            _holds(rows[::-1], seen) and not _holds(rows, seen) for seen in (self.current, self.entered)
        ):
            layer = layer.replace(directions=tuple(OPPOSITE[direction] for direction in layer.directions))
            part, rows, top = replace(part, layers=(layer,)), rows[::-1].copy(), top[::-1].copy()
        last = self.parts[-1] if self.parts else None
        if isinstance(last, Recurrent) and _holds(rows, self.entered) and _is_other_half(last, part):
            both = layer.replace(directions=last.layers[0].directions + layer.directions)
            self.parts[-1] = replace(last, layers=(both,), tensors=(last.tensors[0] + part.tensors[0],))
            self.current = np.hstack([self.current, top])
            return
        if not self.link(rows, part.name):
            self.parts.append(self.strange or Unsupported(f"what leads to {part.name}"))
        taken = {other.name for other in self.parts if isinstance(other, Recurrent)}
        self.parts.append(replace(part, name=f"{part.name} {len(taken) + 1}") if part.name in taken else part)
        self.current, self.entered, self.pooled, self.strange = top, rows, False, None


def _is_other_half(one: Recurrent, other: Recurrent) -> bool:
    """Two nodes that read the same input in opposite directions are one bidirectional layer."""
    [first], [second] = one.layers, other.layers
    opposite = len(first.directions) == 1 and second.directions == (OPPOSITE[first.directions[0]],)
    return opposite and first == second.replace(directions=first.directions)
