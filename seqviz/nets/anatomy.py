"""What a cell is made of. Charts, the diagram, equations and edits all read these descriptions."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

State = dict[str, Tensor]
"""What a cell hands from one step to the next, by signal name: (..., units) each."""

Tap = Callable[[str, Tensor], Tensor]
"""Sees each signal as it is computed and returns the value to go on with."""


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
}


@dataclass(frozen=True)
class Signal:
    """One named value inside a cell.

    `formula` says how one unit's value is made. It may name other signals as `{forget}`, the step before as
    `{cell.prev}`, this signal's share of the weights as `{Wx}`, `{Uh}`, `{b}` (or `{bx}` and `{bh}` apart), and the
    activations as `{gate}` and `{squash}`.
    """

    name: str
    symbol: str
    kind: Literal["gate", "state"]  # a gate runs from 0 to 1; a state is signed
    meaning: str
    formula: str

    @property
    def sources(self) -> tuple[str, ...]:
        """The signals of the same step that this one is made from."""
        return tuple(name for name in re.findall(r"{(\w+)}", self.formula) if name not in _NOT_SIGNALS)


_NOT_SIGNALS = {"Wx", "Uh", "b", "bx", "bh", "gate", "squash"}


@dataclass(frozen=True)
class Share:
    """A gate used as a factor, as it is or as one minus it."""

    gate: str
    inverted: bool = False

    def of(self, signals: Mapping[str, Tensor]) -> Tensor:
        return 1 - signals[self.gate] if self.inverted else signals[self.gate]


@dataclass(frozen=True)
class Memory:
    """How a gated cell remembers: `state = keep × previous state + write × content`."""

    state: str
    keep: Share
    write: Share
    content: str = "candidate"


@dataclass(frozen=True)
class Cell:
    name: str
    title: str
    step: Callable[["Weights", Tensor, State, Tap], State]
    signals: tuple[Signal, ...]  # in the order they are computed
    blocks: tuple[str, ...]  # the signals that own a block of the weight matrices, in PyTorch's order
    memory: Memory | None = None
    native: Mapping[str, str] | None = None  # activation -> the torch function that runs the same equations fused
    trainable: bool = True  # False: only met in imported models

    @property
    def states(self) -> tuple[str, ...]:
        """The signals handed to the next step."""
        return ("hidden",) if not self.memory or self.memory.state == "hidden" else ("hidden", self.memory.state)


@dataclass(frozen=True)
class Weights:
    """One layer in one direction: a cell, its tensors in PyTorch's layout, and its activations."""

    cell: Cell
    weight_ih: Tensor  # (blocks × units, inputs)
    weight_hh: Tensor  # (blocks × units, width of hidden)
    bias_ih: Tensor
    bias_hh: Tensor
    weight_hr: Tensor | None = None  # (width of hidden, units): an LSTM's `proj_size`
    activation: str = "tanh"
    gate_activation: str = "sigmoid"
    mask: Tensor | None = None  # recurrent dropout, (batch, width of hidden): one mask for all steps

    def W(self, x: Tensor) -> Tensor:
        return linear(x, self.weight_ih, self.bias_ih)

    def U(self, h: Tensor) -> Tensor:
        return linear(h if self.mask is None else h * self.mask, self.weight_hh, self.bias_hh)

    def gate(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.gate_activation].apply(x)

    def squash(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation].apply(x)

    def project(self, h: Tensor) -> Tensor:
        return h if self.weight_hr is None else linear(h, self.weight_hr)

    def zeros(self, batch: int) -> State:
        """The state before the first step."""
        units = self.weight_hh.shape[0] // len(self.cell.blocks)
        widths = {name: self.weight_hh.shape[1] if name == "hidden" else units for name in self.cell.states}
        return {name: self.weight_hh.new_zeros(batch, width) for name, width in widths.items()}
