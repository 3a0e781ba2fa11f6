"""What a cell is made of. Charts, the diagram, equations and edits all read these descriptions."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from seqviz.errors import lookup

State = dict[str, Tensor]
"""What a step gives, by signal name: its states for the next step, and "hidden", its output. Each is (..., *shape)."""

Tap = Callable[[str, Tensor], Tensor]
"""Sees each signal as it is computed and returns the value to go on with. A name that is no signal's is a term: a
part of an equation that is printed and not drawn."""

Shapes = dict[str, tuple[int, ...]]
Values = TypeVar("Values", Tensor, np.ndarray)


class Activation(NamedTuple):
    symbol: str
    apply: Callable[[Tensor], Tensor]


ACTIVATIONS = {
    "tanh": Activation("tanh", torch.tanh),
    "relu": Activation("relu", torch.relu),
    "linear": Activation("", lambda x: x),
    "sigmoid": Activation("σ", torch.sigmoid),
    "hard_sigmoid": Activation("hardσ", torch.nn.functional.hardsigmoid),  # slope 1/6: PyTorch, Keras 3
    "hard_sigmoid_keras2": Activation("hardσ", lambda x: (0.2 * x + 0.5).clamp(0, 1)),
    "layer_norm": Activation("norm", lambda x: torch.nn.functional.layer_norm(x, x.shape[-1:])),  # in imported heads
}


class SourceLine(NamedTuple):
    """Where a person's code computes a signal."""

    file: str
    number: int
    text: str


@dataclass(frozen=True)
class Signal:
    """One named value inside a cell.

    `formula` says how one of its values is made. It may name other signals as `{forget}`, the state that the step
    received as `{cell.prev}`, this signal's share of the weights as `{Wx}`, `{Uh}`, `{b}` (or `{bx}` and `{bh}` apart),
    a term or a parameter of the cell by its name, and the activations as `{gate}` and `{squash}`. A signal that was
    found in a person's code has no formula, but `reads` and a `line`.
    """

    name: str
    symbol: str
    kind: Literal["gate", "state"]  # a gate scales something else; a state is signed, and may or may not be carried
    meaning: str = ""
    formula: str = ""
    _: KW_ONLY
    axes: tuple[str, ...] = ("units",)  # of one step's values; a matrix state has two
    bounds: tuple[float, float] | None = None  # if not the usual ones; see `range`
    reads: tuple[str, ...] = ()  # what it is made from: signals, "cell.prev", and "x" for anything from outside
    line: SourceLine | None = None

    @property
    def range(self) -> tuple[float, float]:
        """The values that it can take: unless declared, 0 to 1 for a gate, and any for a state."""
        return self.bounds or ((0.0, 1.0) if self.kind == "gate" else (-math.inf, math.inf))


@dataclass(frozen=True)
class Share:
    """A gate used as a factor, as it is or as one minus it."""

    gate: str
    inverted: bool = False

    def of(self, signals: Mapping[str, Values]) -> Values:
        return 1 - signals[self.gate] if self.inverted else signals[self.gate]


@dataclass(frozen=True)
class Memory:
    """How a gated cell remembers: `state = keep × previous state + write × content`.

    `keep` is always known. A cell that was found in a person's code may not name the two factors of what it adds.
    """

    state: str
    keep: Share
    write: Share | None = None
    content: str = "candidate"


@dataclass(frozen=True)
class CellSpec:
    """What a trace knows of a cell, whether seqviz runs it or only watched a person's code run."""

    name: str
    title: str
    _: KW_ONLY
    signals: tuple[Signal, ...]  # in the order they are computed
    states: tuple[str, ...] = ()  # the signals handed to the next step; by default `output` and the memory's state
    output: str = "hidden"  # the signal that the next layer reads
    memory: Memory | None = None

    def __post_init__(self) -> None:
        if not self.states:
            states = dict.fromkeys([self.output, self.memory.state if self.memory else self.output])
            object.__setattr__(self, "states", tuple(states))

    def signal(self, name: str) -> Signal:
        return lookup({signal.name: signal for signal in self.signals}, name, "signal")

    def role(self, name: str) -> Literal["gate", "state", "other"]:
        return "state" if name in self.states else "gate" if self.signal(name).kind == "gate" else "other"

    def sources(self, name: str) -> tuple[str, ...]:
        """The signals of the same step that this one is made from."""
        signal, names = self.signal(name), [other.name for other in self.signals]
        return tuple(read for read in signal.reads or re.findall(r"{(\w+)}", signal.formula) if read in names)


class Parameter(NamedTuple):
    """A tensor that a cell learns besides W, U and their biases."""

    name: str
    axes: tuple[str, ...]  # "units", "inputs", or one of the cell's `sizes`


@dataclass(frozen=True)
class Cell(CellSpec):
    """A cell that seqviz runs."""

    step: Callable[["Weights", Tensor, State, Tap], State]
    _: KW_ONLY
    blocks: tuple[str, ...]  # the signals or terms that own a block of W's rows (and of U's), in order
    has_u: bool = True  # False: the step never calls `w.U`, so there is no U and no second bias
    parameters: tuple[Parameter, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)  # of its own axes
    parallel: bool = False  # only the memory's own update reads the state, so all steps can be computed at once
    activations: tuple[str, ...] = ("tanh", "relu")  # what `w.squash` may be in training
    initialise: Callable[["Weights", Tensor], None] | None = None  # a start of its own, given each unit's memory span
    native: Mapping[str, str] | None = None  # activation -> the torch function that runs the same equations fused

    @property
    def torch_layout(self) -> bool:
        """Whether its weights are PyTorch's four tensors, as fused layers, imports and ONNX's operators need."""
        return self.has_u and not self.parameters

    def shape(self, axes: Sequence[str], units: int, inputs: int = 0) -> tuple[int, ...]:
        sizes = {"units": units, "inputs": inputs, **self.sizes}
        return tuple(sizes[axis] for axis in axes)

    def shapes(self, inputs: int, units: int, projection: int = 0) -> Shapes:
        """Of the weights of one layer in one direction. `projection` is an LSTM's `proj_size`."""
        rows = len(self.blocks) * units
        shapes: Shapes = {
            "weight_ih": (rows, inputs),
            "weight_hh": (rows, projection or units),
            "bias_ih": (rows,),
            "bias_hh": (rows,),
        }
        if not self.has_u:
            del shapes["weight_hh"], shapes["bias_hh"]
        if projection:
            shapes["weight_hr"] = (projection, units)
        return shapes | {name: self.shape(axes, units, inputs) for name, axes in self.parameters}


@dataclass(frozen=True)
class Weights:
    """One layer in one direction: a cell, the tensors that its `shapes` name, and its activations."""

    cell: Cell
    tensors: Mapping[str, Tensor]
    activation: str = "tanh"
    gate_activation: str = "sigmoid"
    mask: Tensor | None = None  # recurrent dropout, (batch, width): one mask for all steps

    @classmethod
    def of(cls, cell: Cell, tensors: Iterable[Tensor], activation: str = "tanh") -> "Weights":
        """From tensors in the order that PyTorch's layers list them."""
        names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")
        return cls(cell, dict(zip(names, tensors, strict=False)), activation)

    def __getitem__(self, name: str) -> Tensor:
        return self.tensors[name]

    def __contains__(self, name: str) -> bool:
        return name in self.tensors

    @property
    def units(self) -> int:
        return len(self["weight_ih"]) // len(self.cell.blocks)

    @property
    def width(self) -> int:
        """Of the output, which a projection makes narrower than `units`."""
        return len(self["weight_hr"]) if "weight_hr" in self else self.units

    def W(self, x: Tensor) -> Tensor:
        return linear(x, self["weight_ih"], self["bias_ih"])

    def U(self, h: Tensor) -> Tensor:
        return linear(h if self.mask is None else h * self.mask, self["weight_hh"], self["bias_hh"])

    def times(self, matrix: str, x: Tensor) -> Tensor:
        """The product of one of the cell's own matrices with `x`."""
        return linear(x, self[matrix])

    def gate(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.gate_activation].apply(x)

    def squash(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation].apply(x)

    def project(self, h: Tensor) -> Tensor:
        return self.times("weight_hr", h) if "weight_hr" in self else h

    def shape(self, signal: str) -> tuple[int, ...]:
        """Of one step's values."""
        return (self.width,) if signal == "hidden" else self.cell.shape(self.cell.signal(signal).axes, self.units)

    def zeros(self, batch: int) -> State:
        """The state before the first step."""
        return {name: self["weight_ih"].new_zeros(batch, *self.shape(name)) for name in self.cell.states}


def spread(values: Values, like: Values) -> Values:
    """`values` with axes added at the end, so that a gate with one value for each unit scales a matrix state's rows."""
    return values.reshape(*values.shape, *[1] * (like.ndim - values.ndim))
