"""What kind of thing each torch function does, and the range of its result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from torch import Tensor

from seqviz.tracing.calls import FUNCTIONS

Range = tuple[float, float]
ANY: Range = (-math.inf, math.inf)


class Kind(Enum):
    LEAF = auto()  # not an operation: a weight or an input
    QUERY = auto()  # gives no tensor
    FACTORY = auto()  # reads no values
    MOVE = auto()  # the same values in another shape or type
    CUT = auto()  # a part of its operand
    JOIN = auto()  # its operands side by side, or one written into another
    ARITHMETIC = auto()
    ACTIVATION = auto()
    PRODUCT = auto()  # of matrices
    STANDARD = auto()  # one of PyTorch's recurrent layers or cells
    TAP = auto()
    OTHER = auto()


ACTIVATIONS: dict[str, Range] = {
    **dict.fromkeys(["sigmoid", "expit", "hardsigmoid", "softmax", "heaviside", "gt", "ge", "lt", "le"], (0, 1)),
    **dict.fromkeys(["tanh", "softsign", "sin", "cos", "sign", "hardtanh"], (-1, 1)),
    **dict.fromkeys(["exp", "softplus", "relu"], (0, math.inf)),
    **dict.fromkeys(["log_sigmoid", "logsigmoid"], (-math.inf, 0)),
    **dict.fromkeys(["silu", "gelu", "mish", "elu", "selu", "leaky_relu", "prelu", "clamp", "clip"], ANY),
    "relu6": (0, 6),
}
CUMULATIVE = ("cumsum", "cumprod", "logcumsumexp")
_CONVERSIONS = ("__bool__", "__int__", "__index__", "__float__")  # may share an instruction with an operation
_NAMES = {
    Kind.QUERY: "dim size shape ndim dtype device numel len is_floating_point requires_grad is_cuda item tolist",
    Kind.FACTORY: "zeros ones full empty rand randn eye arange linspace zeros_like ones_like full_like empty_like "
    "rand_like randn_like new_zeros new_ones new_full new_empty new zero fill",
    Kind.MOVE: "view reshape squeeze unsqueeze flatten unflatten transpose t T mT permute movedim swapaxes contiguous "
    "clone detach data to float double half bfloat16 type type_as cpu cuda expand expand_as view_as reshape_as dropout",
    Kind.CUT: "getitem select narrow chunk split split_with_sizes tensor_split unsafe_chunk unbind",
    Kind.JOIN: "stack cat concat concatenate hstack vstack setitem copy index_copy index_put",
    Kind.ARITHMETIC: "add sub rsub mul multiply div rdiv truediv neg lerp addcmul addcdiv where masked_fill",
    Kind.PRODUCT: "matmul rmatmul mm bmm mv linear bilinear addmm addmv baddbmm einsum tensordot embedding "
    "conv1d conv2d conv3d",
    Kind.ACTIVATION: " ".join(ACTIVATIONS),
    Kind.TAP: "tapped",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    name: str  # the same for `torch.mul`, `Tensor.mul` and `Tensor.mul_`
    kind: Kind
    in_place: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Operation":
        if function in FUNCTIONS:
            return cls(FUNCTIONS[function], Kind.STANDARD)
        spelled = getattr(function, "__name__", "")
        if spelled == "__get__":  # a property
            spelled = getattr(getattr(function, "__self__", None), "__name__", "")
        if spelled in _CONVERSIONS:
            return cls(spelled, Kind.QUERY)
        name = spelled.strip("_").removeprefix("special_")
        in_place = spelled == "__setitem__" or (spelled.endswith("_") and not spelled.endswith("__"))
        if spelled.startswith("__") and name[1:] in ("add", "sub", "mul", "truediv", "div"):
            name, in_place = name if name in _KINDS else name[1:], name[0] == "i"
        return cls(name, _KINDS.get(name, Kind.OTHER), in_place)


def range_of(name: str, args: Sequence[Any], kwargs: Mapping[str, Any], known: Sequence[Range]) -> Range:
    """Of a result, by interval arithmetic from the `known` ranges of the tensors among `args`."""
    tensors = iter(known)
    ranges = [
        next(tensors, ANY) if isinstance(arg, Tensor) else (arg, arg) if isinstance(arg, int | float) else ANY
        for arg in args
    ]
    (low, high), (other_low, other_high), (_, third_high) = [*ranges, ANY, ANY, ANY][:3]
    if _KINDS.get(name) in (Kind.MOVE, Kind.CUT, Kind.TAP) or name in ("flip", "repeat", "repeat_interleave"):
        return low, high
    if name in ("clamp", "clip", "hardtanh"):
        floor = kwargs.get("min", kwargs.get("min_val", other_low))
        ceiling = kwargs.get("max", kwargs.get("max_val", third_high))
        low = max(low, floor) if isinstance(floor, int | float) else low
        return low, min(high, ceiling) if isinstance(ceiling, int | float) else high
    if name == "exp":
        return 0, 1 if high <= 0 else math.inf
    if name == "neg":
        return -high, -low
    if name in ACTIVATIONS or kwargs:
        return ACTIVATIONS.get(name, ANY)
    if name == "add":
        return low + other_low, high + other_high
    if name == "sub":
        return low - other_high, high - other_low
    if name == "rsub":
        return other_low - high, other_high - low
    if name in ("rdiv", "rtruediv") and low > 0 and 0 < other_low == other_high:  # a sigmoid that is written out
        return other_low / high, other_low / low
    if name in ("div", "truediv") and other_low == other_high != 0:
        name, other_low, other_high = "mul", 1 / other_low, 1 / other_low
    if name in ("mul", "multiply"):
        corners = [a * b if a and b else 0 for a in (low, high) for b in (other_low, other_high)]
        return min(corners), max(corners)
    return ANY
