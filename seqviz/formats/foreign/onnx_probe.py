"""Running an ONNX graph on a made-up input, to see what its many reshaping nodes add up to.

Only the plain array operations below are run, each after its result is known to be small. Loops never are.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from seqviz.formats.foreign import onnx_nodes
from seqviz.formats.foreign.limits import MAX_BYTES, check_entries, check_size, refers_elsewhere
from seqviz.formats.foreign.parts import Recurrent

STEPS = 7
MAX_VALUES = MAX_BYTES // 2  # over all results
_VIEWS = {"Slice", "Squeeze", "Unsqueeze", "Reshape", "Transpose", "Split", "Shape", "TopK"}  # these never grow
_OPERATIONS = {
    *_VIEWS,
    *("Cast", "CastLike", "Concat", "ConstantOfShape", "Dropout", "Expand", "Flatten", "Identity", "Range"),
    *("Gather", "GatherElements", "GatherND", "ReverseSequence", "ScatterElements", "Tile", "Equal", "Less", "Where"),
    *("Add", "Sub", "Mul", "Div", "Neg", "Gemm", "MatMul", "BatchNormalization", "LayerNormalization"),
    *("ReduceMax", "ReduceMean", "ReduceProd", "ReduceSum", "GlobalAveragePool", "GlobalMaxPool"),
    *("Relu", "Tanh", "Sigmoid", "HardSigmoid", "Softmax", "LogSoftmax"),
}


def parse(content: bytes) -> onnx.ModelProto:
    model = onnx.load_model_from_string(content)
    for graph in graphs(model.graph):
        check_entries(len(graph.node))
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        for tensor in [*graph.initializer, *(t for a in attributes for t in (a.t, *a.tensors, a.sparse_tensor.values))]:
            if tensor.external_data or tensor.data_location == onnx.TensorProto.EXTERNAL:
                raise refers_elsewhere(tensor.name, "Export it as one file: torch.onnx.export(…, external_data=False).")
            check_size(math.prod(tensor.dims), f"The tensor {tensor.name!r}")
    return model


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
                yield from graphs(inner)


def dimensions(value: onnx.ValueInfoProto) -> list[int]:
    """0 for one that may have any size."""
    return [max(dimension.dim_value, 0) for dimension in value.type.tensor_type.shape.dim]


@dataclass
class Probe:
    """Every sequence of the batch is the same one, so the order of the axes matters little."""

    model: onnx.ModelProto
    time_axis: int
    values: dict[str, np.ndarray] = field(default_factory=dict)  # what could not be computed is missing
    fixed: set[str] = field(default_factory=set)  # the values that do not depend on what is in the input
    layers: dict[int, Recurrent] = field(default_factory=dict)  # by the number of their node
    sequence: np.ndarray = field(init=False)  # (steps, width), or (steps, 1) ids
    spent: int = 0

    def __post_init__(self) -> None:
        graph = self.model.graph
        self.values |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.fixed |= set(self.values)
        self.opsets = {entry.domain: entry.version for entry in self.model.opset_import}
        self.rng = np.random.default_rng(0)
        for node in graph.node:
            if node.op_type == "Constant":  # some exporters keep the embedding in one
                self.plain(node)
        self.feed([value for value in graph.input if value.name not in self.values])
        for number, node in enumerate(graph.node):
            if node.op_type in onnx_nodes.ORDERS:
                self.recurrent(number, node)
            elif node.op_type in _OPERATIONS and not node.domain:
                self.plain(node)

    def feed(self, inputs: list[onnx.ValueInfoProto]) -> None:
        """The first input gets the sequence. Any other is taken for the lengths, or for a state, which starts at 0."""
        shape = dimensions(inputs[0])
        axis = min(self.time_axis, len(shape) - 1)
        self.steps, self.length = shape[axis] or STEPS, shape[axis] or None
        for value in inputs:
            dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            shape = [size or 1 for size in dimensions(value)]
            self.afford(math.prod(shape) * STEPS * 10)
            if value is not inputs[0]:
                self.values[value.name] = np.full(
                    shape, self.steps if dtype.kind == "i" and len(shape) < 2 else 0, dtype
                )
                continue
            shape[axis] = self.steps
            self.takes_ids = dtype.kind in "iu" or (len(shape) < 3 and self.table_rows() > 0)
            if self.takes_ids:
                self.sequence = self.rng.permutation(self.steps)[:, None] % max(self.table_rows() - 1, 1) + 1
            else:
                self.sequence = self.rng.normal(size=(self.steps, shape[-1] if axis < len(shape) - 1 else 1))
            spread = [size if at == axis else 1 for at, size in enumerate(shape)]
            spread[-1] = self.sequence.size // math.prod(spread[:-1])
            self.values[value.name] = np.broadcast_to(self.sequence.reshape(spread), shape).astype(dtype)

    def table_rows(self) -> int:
        tables = [self.values.get(node.input[0]) for node in self.model.graph.node if node.op_type == "Gather"]
        return min((len(t) for t in tables if t is not None and t.ndim == 2 and t.dtype.kind == "f"), default=0)

    def afford(self, count: int) -> None:
        self.spent += count
        if self.spent > MAX_VALUES:
            raise ValueError("its graph works on arrays that are too large")

    def plain(self, node: onnx.NodeProto) -> None:
        if not all(name in self.values for name in node.input if name):
            return
        arguments = {name: self.values[name] for name in node.input if name}
        try:
            size = self.size_of_results(node, arguments)
        except Exception:  # as below
            return
        self.afford(size)
        try:
            inputs, outputs = (
                [helper.make_empty_tensor_value_info(n) for n in names] for names in (arguments, node.output)
            )
            with np.errstate(all="ignore"):
                results: Any = ReferenceEvaluator(helper.make_graph([node], "", inputs, outputs), self.opsets).run(
                    None, arguments
                )
        except Exception:  # the made-up input may not suit this node; what depends on it then stays unknown
            return
        self.values |= dict(zip(node.output, map(np.asarray, results), strict=False))
        if node.op_type == "Shape" or self.fixed.issuperset(arguments):
            self.fixed.update(node.output)

    def size_of_results(self, node: onnx.NodeProto, arguments: dict[str, np.ndarray]) -> int:
        if node.op_type in _VIEWS:
            return arguments[node.input[0]].size
        types = {
            n: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for n, v in arguments.items()
        }
        small = {name: numpy_helper.from_array(value) for name, value in arguments.items() if value.size <= 16}
        schema = onnx.defs.get_schema(node.op_type, self.opsets[""])
        inferred = onnx.shape_inference.infer_node_outputs(
            schema, node, types, small, None, list(self.model.opset_import)
        )
        shape = inferred[node.output[0]].tensor_type
        if not shape.HasField("shape") or not all(size.HasField("dim_value") for size in shape.shape.dim):
            raise ValueError("the size is unknown")
        return abs(math.prod(size.dim_value for size in shape.shape.dim))

    def recurrent(self, number: int, node: onnx.NodeProto) -> None:
        self.layers[number] = layer = onnx_nodes.recurrent(node, number, self.values, self.fixed)
        if node.input[0] not in self.values:  # go on with a made-up one, to see what follows
            shape = (1, self.steps) if onnx_nodes.attributes(node).get("layout") else (self.steps, 1)
            self.values[node.input[0]] = self.rng.normal(size=(*shape, layer.inputs)).astype(np.float32)
        x = self.values[node.input[0]]
        self.afford(math.prod(x.shape[:2]) * layer.width + max(x.shape[:2]) * (10 * layer.width + 2_000))
        with torch.no_grad():
            self.values |= {
                name: y for name, y in zip(node.output, onnx_nodes.run(node, layer, x), strict=False) if name
            }
