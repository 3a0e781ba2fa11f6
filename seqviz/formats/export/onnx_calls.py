"""A graph of PyTorch calls as ONNX nodes. It runs on sample tensors meanwhile, which tells each value's shape."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, fx

from seqviz.formats.export.program import Untraceable

END = np.iinfo(np.int64).max
_UNARY = {
    name.lower(): name
    for name in ("Abs", "Cos", "Exp", "Log", "Neg", "Relu", "Sigmoid", "Sign", "Sin", "Softplus", "Sqrt", "Tanh")
}
_BINARY = {
    **{name.lower(): name for name in ("Add", "Sub", "Mul", "Div", "Pow", "MatMul")},
    **{
        "truediv": "Div",
        "maximum": "Max",
        "minimum": "Min",
        "eq": "Equal",
        "ge": "GreaterOrEqual",
        "gt": "Greater",
        "lt": "Less",
    },
}
_REDUCTIONS = {"sum": "ReduceSum", "mean": "ReduceMean", "amax": "ReduceMax", "amin": "ReduceMin"}


@dataclass(frozen=True)
class Value:
    name: str  # in the ONNX graph
    sample: Tensor


class Builder:
    """Collects nodes and constants. `torch_NAME` writes PyTorch's call NAME, and gives its result's name."""

    def __init__(self, numbers: "count[int] | None" = None) -> None:
        self.numbers = numbers or count()  # shared with inner graphs, whose names must differ from the outer ones
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, TensorProto] = {}

    def constant(self, value: Any, name: str = "") -> str:
        """A tensor, a float, or whole numbers."""
        kind = np.float32 if isinstance(value, float) else np.int64
        array = value.detach().numpy() if isinstance(value, Tensor) else np.array(value, kind)
        name = name or f"constant_{next(self.numbers)}"
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def several(self, results: int, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> list[str]:
        """A node's outputs. An input is a name, a `Value`, or something for `constant`."""
        name = name or f"{kind.lower()}_{next(self.numbers)}"
        named = [x if isinstance(x, str) else x.name if isinstance(x, Value) else self.constant(x) for x in inputs]
        outputs = [name, *(f"{name}_{index}" for index in range(1, results))]
        self.nodes.append(helper.make_node(kind, named, outputs, name, **attributes))
        return outputs

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def follow(
        self,
        graph: fx.Graph,
        arguments: Sequence[Value],
        attribute: Callable[[str], Value],
        layers: Mapping[str, Callable[..., Any]] = {},
    ) -> dict[str, Value]:
        """Write all of `graph`. `attribute` gives its stored tensors, and `layers` write the modules that it calls."""
        values: dict[fx.Node, Any] = dict(zip(graph.find_nodes(op="placeholder"), arguments, strict=True))
        for node in graph.nodes:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            if node.op == "get_attr" and node.users:
                values[node] = attribute(node.target)
            elif node.op == "call_module":
                values[node] = layers[node.target](*args)
            elif node.op in ("call_function", "call_method"):
                values[node] = self._call(node.target, args, kwargs)
        return dict(args[0])  # of the last node, which is the output

    def _call(self, target: Any, args: Any, kwargs: Any) -> Any:
        name, function = (target, getattr(Tensor, target)) if isinstance(target, str) else (target.__name__, target)
        if name == "getitem" and not isinstance(args[0], Value):
            return args[0][args[1]]
        samples, named = fx.node.map_aggregate((args, kwargs), lambda x: x.sample if isinstance(x, Value) else x)
        result = function(*samples, **named)
        tensors = result if isinstance(result, tuple) else [result]
        if not all(isinstance(tensor, Tensor) for tensor in tensors):
            return result  # a size, say
        try:
            names = self._write(name, args, {key: value for key, value in kwargs.items() if key != "inplace"})
        except (AttributeError, TypeError):
            raise Untraceable(f"seqviz knows no ONNX node for this use of {name}") from None
        return tuple(map(Value, names, tensors)) if isinstance(result, tuple) else Value(names, result)

    def _write(self, name: str, args: Any, kwargs: Any) -> Any:
        if name in _UNARY or name in _BINARY:
            kind = next(x.sample.dtype for x in args if isinstance(x, Value))
            operands = [x if isinstance(x, Value) else torch.tensor(x, dtype=kind) for x in args]
            return self.node((_UNARY | _BINARY)[name], *operands)
        if name in _REDUCTIONS:
            return self._reduce(_REDUCTIONS[name], *args, **kwargs)
        return getattr(self, f"torch_{name}")(*args, **kwargs)

    def _reduce(self, kind: str, x: Value | str, dim: int, keepdim: bool = False) -> str:
        if kind == "ReduceSum":  # which alone takes its axes as an input
            return self.node(kind, x, [dim], keepdims=int(keepdim))
        return self.node(kind, x, axes=[dim], keepdims=int(keepdim))

    def torch_linear(self, x: Value, weight: Value, bias: Value | None = None) -> str:
        product = self.node("MatMul", x, self.node("Transpose", weight))
        return self.node("Add", product, bias) if bias else product

    def torch_embedding(self, ids: Value, table: Value, **_: Any) -> str:
        return self.node("Gather", table, ids)

    def torch_one_hot(self, ids: Value, classes: int) -> str:
        return self.node("OneHot", ids, classes, [0, 1])

    def torch_float(self, x: Value) -> str:
        return self.torch_to(x, torch.float32)

    def torch_to(self, x: Value, dtype: torch.dtype) -> str:
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype))

    def torch_silu(self, x: Value) -> str:
        return self.node("Mul", x, self.node("Sigmoid", x))

    def torch_rsqrt(self, x: Value) -> str:
        return self.node("Reciprocal", self.node("Sqrt", x))

    def torch_hardsigmoid(self, x: Value) -> str:
        return self.node("HardSigmoid", x, alpha=1 / 6, beta=0.5)

    def torch_clamp(self, x: Value, min: float | None = None, max: float | None = None) -> str:
        return self.node("Clip", x, *("" if end is None else float(end) for end in (min, max)))

    def torch_softmax(self, x: Value, dim: int) -> str:
        return self.node("Softmax", x, axis=dim)

    def torch_layer_norm(
        self, x: Value, shape: Sequence[int], weight: Value | None = None, bias: Value | None = None, eps: float = 1e-5
    ) -> str:
        scales = [weight or torch.ones(*shape), *([bias] if bias else [])]
        return self.node("LayerNormalization", x, *scales, axis=-len(shape), epsilon=eps)

    def torch_chunk(self, x: Value, chunks: int, dim: int = 0) -> list[str]:
        return self.several(chunks, "Split", x, axis=dim)

    def torch_cat(self, parts: Sequence[Value], dim: int = 0) -> str:
        return self.node("Concat", *parts, axis=dim)

    def torch_unsqueeze(self, x: Value, dim: int) -> str:
        return self.node("Unsqueeze", x, [dim])

    def torch_squeeze(self, x: Value, dim: int) -> str:
        return self.node("Squeeze", x, [dim])

    def torch_transpose(self, x: Value, one: int, other: int) -> str:
        order = list(range(x.sample.dim()))
        order[one], order[other] = order[other], order[one]
        return self.node("Transpose", x, perm=order)

    def torch_pad(self, x: Value, ends: Sequence[int], mode: str = "constant", value: float | None = None) -> str:
        widths = [*ends, *[0] * (2 * x.sample.dim() - len(ends))]  # in pairs, from the last axis
        filler = torch.tensor(value or 0, dtype=x.sample.dtype)
        return self.node("Pad", x, [*widths[-2::-2], *widths[::-2]], filler, mode=mode)

    def torch_tensor(self, values: Any, dtype: torch.dtype) -> str:
        return self.constant(torch.tensor(values, dtype=dtype))

    def torch_new_tensor(self, like: Value, values: Any) -> str:
        return self.constant(like.sample.new_tensor(values))

    def torch_ones_like(self, x: Value) -> str:
        return self.node("Expand", x.sample.new_ones(()), self.node("Shape", x))

    def torch_cumsum(self, x: Value, dim: int) -> str:
        return self.node("CumSum", x, dim)

    def torch_conv1d(self, x: Value, weight: Value) -> str:
        return self.node("Conv", x, weight)

    def torch_getitem(self, x: Value, index: Any) -> str:
        parts = list(index) if isinstance(index, tuple) else [index]
        if Ellipsis in parts:
            at, indexed = parts.index(Ellipsis), sum(part is not None for part in parts) - 1
            parts[at : at + 1] = [slice(None)] * (x.sample.dim() - indexed)
        name, axis = x.name, 0
        for part in parts:
            if isinstance(part, int):
                name = self.node("Gather", name, part, axis=axis)
                continue
            if part is None:
                name = self.node("Unsqueeze", name, [axis])
            elif part != slice(None):
                stop = END if part.stop is None else part.stop
                name = self.node("Slice", name, [part.start or 0], [stop], [axis], [part.step or 1])
            axis += 1
        return name
