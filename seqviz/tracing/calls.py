"""The calls that PyTorch's recurrent modules make, and the same calls computed from the cells' equations."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from seqviz.nets.anatomy import Cell, State, Weights
from seqviz.nets.architecture import Direction
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Site
from seqviz.nets.scan import Signals, at_end, observe, take, unroll
from seqviz.tracing.edits import Clamp
from seqviz.tracing.passes import Placement, clamped, precise
from seqviz.tracing.record import Editor

LONG_CALL = 400  # steps
_KINDS = {
    "lstm": ("lstm", "tanh"),
    "gru": ("gru", "tanh"),
    "rnn_tanh": ("rnn", "tanh"),
    "rnn_relu": ("rnn", "relu"),
}
FUNCTIONS = {getattr(torch, name + form): name + form for name in _KINDS for form in ("", "_cell")}
"""What `nn.LSTM`, `nn.GRU`, `nn.RNN` and their `Cell` forms call to do their work."""


class Sweep(NamedTuple):
    """One layer of a call in one direction. Steps are in the order they were read."""

    weights: Weights
    inputs: Tensor
    signals: Signals


@dataclass(eq=False)
class StandardCall:
    """One call of one of `FUNCTIONS`. Its rows are in PyTorch's order, which for a packed batch is by length."""

    name: str
    node: int  # of its first result
    inputs: Tensor
    initial: list[Tensor]  # for each of the cell's states
    tensors: Sequence[Tensor | None]  # the weights
    biased: bool
    depth: int = 1
    ways: int = 1
    batch_first: bool = False
    sizes: Tensor | None = None  # of a packed batch at each step
    owner: nn.Module | None = None
    order: Tensor | None = None  # the row that each sequence of a packed batch was sorted to
    final: list[Tensor] = field(default_factory=list)
    computed: list[Sweep] = field(default_factory=list)  # by `result`, if that is all that a trace needs
    differentiable: bool = False
    live: dict[tuple[int, str], list[Tensor]] = field(default_factory=dict)  # by sweep and state, if differentiable

    @classmethod
    def of(cls, name: str, arguments: Sequence[Any], node: int) -> "StandardCall":
        if name.endswith("_cell"):
            inputs, states, *tensors = arguments
            call = cls(name, node, inputs, _listed(states), tensors, len(tensors) > 2 and tensors[2] is not None)
        elif isinstance(arguments[3], bool):
            inputs, states, tensors, biased, depth, _, _, both, batch_first = arguments
            call = cls(name, node, inputs, _listed(states), tensors, biased, depth, 1 + both, batch_first)
        else:
            inputs, sizes, states, tensors, biased, depth, _, _, both = arguments
            call = cls(name, node, inputs, _listed(states), tensors, biased, depth, 1 + both, sizes=sizes)
        call.owner, call.order = _caller()
        return call

    def note(self, result: Any) -> None:
        self.final = _listed(result)[not self.is_cell :]

    def copy_tensors(self) -> None:
        """Before the module writes to any of them."""
        self.inputs = self.inputs.detach().clone()
        self.initial = [state.detach().clone() for state in self.initial]
        self.final = [state.detach().clone() for state in self.final]

    def is_long(self) -> bool:
        """Whether it is one sequence so long that it should be computed only once, with its gates."""
        if self.is_cell or self.steps < LONG_CALL or self.batch > 1 or torch.is_autocast_enabled("cpu"):
            return False
        return self.inputs.dtype == torch.float32 and self.inputs.is_cpu

    @property
    def nodes(self) -> range:
        """Of its results."""
        return range(self.node, self.node + len(self.initial) + (not self.is_cell))

    @property
    def is_cell(self) -> bool:
        return self.name.endswith("_cell")

    @property
    def cell(self) -> Cell:
        return CELLS[_KINDS[self.name.removesuffix("_cell")][0]]

    @property
    def batch(self) -> int:
        return self.initial[0].shape[-2]

    @property
    def steps(self) -> int:
        if self.sizes is not None:
            return len(self.sizes)
        return 1 if self.is_cell else self.inputs.shape[self.batch_first]

    def lengths(self) -> Tensor:
        return torch.full((self.batch,), self.steps) if self.sizes is None else self._running().sum(0)

    def sequences(self) -> Tensor:
        """(batch, steps, inputs), padded with zeros."""
        if self.sizes is not None:
            padded = self.inputs.new_zeros(self.steps, self.batch, self.inputs.shape[-1])
            padded[self._running()] = self.inputs
            return padded.transpose(0, 1)
        if self.is_cell:
            return self.inputs[:, None]
        return self.inputs if self.batch_first else self.inputs.transpose(0, 1)

    def by_sweep(self, states: list[Tensor]) -> list[Tensor]:
        """`initial` or `final`, each as (layers × directions, batch, width)."""
        return [state[None] for state in states] if self.is_cell else states

    def weights(self) -> list[Weights]:
        """For each sweep, on the CPU, in float32 or float64."""
        tensors = [precise(tensor.detach()) for tensor in self.tensors if tensor is not None]
        each, sweeps = len(tensors) // (self.depth * self.ways), []
        for at in range(0, len(tensors), each):
            ih, hh, *rest = tensors[at : at + each]
            if not self.biased:
                rest = [ih.new_zeros(len(ih)), ih.new_zeros(len(ih)), *rest]
            sweeps.append(Weights.of(self.cell, [ih, hh, *rest], _KINDS[self.name.removesuffix("_cell")][1]))
        return sweeps

    @torch.autocast("cpu", enabled=False)
    def sweeps(
        self, x: Tensor, initial: list[Tensor], lengths: Tensor, start: Tensor, where: Placement, watch: bool = False
    ) -> tuple[list[Sweep], Tensor]:
        """Its layers on rows that each begin at their `start` among the trace's steps, and the top one's outputs."""
        sweeps: list[Sweep] = []
        weights = self.weights()
        x = x.to(weights[0]["weight_ih"])
        for depth in range(self.depth):
            outputs = []
            for way in range(self.ways):
                index = len(sweeps)
                direction: Direction = "backward" if way != where.backward else "forward"
                site = Site(where.layer + depth, direction, start, lengths)
                state = {name: value[index].to(x) for name, value in zip(self.cell.states, initial, strict=True)}
                read = _reversed(x, lengths) if way else x
                if watch:
                    signals = self._watch(index, site, weights[index], read, state, where.edits)
                elif len(x) == 1 and not where.edits:
                    signals = observe(weights[index], read, state)
                else:
                    signals = Editor(where.edits)(site, weights[index], read, state)
                sweeps.append(Sweep(weights[index], read, signals))
                outputs.append(_reversed(signals["hidden"], lengths) if way else signals["hidden"])
            x = torch.cat(outputs, -1) if self.ways > 1 else outputs[0]
        return sweeps, x

    def result(self, where: Placement | None = None) -> Any:
        """What PyTorch would return, under the edits of `where`."""
        where, lengths = where or Placement(), self.lengths()
        start, initial = torch.full_like(lengths, where.start), self.by_sweep(self.initial)
        sweeps, top = self.sweeps(self.sequences().clone(), initial, lengths, start, where, self.differentiable)
        self.computed = sweeps if self.batch == 1 and not self.differentiable else []
        final = [
            torch.stack([at_end(sweep.signals[name], lengths) for sweep in sweeps]).to(like)
            for name, like in zip(self.cell.states, initial, strict=True)
        ]
        if self.is_cell:
            return tuple(state[0] for state in final) if len(final) > 1 else final[0][0]
        top = (top if self.batch_first else top.transpose(0, 1)).to(self.inputs, copy=True).contiguous()
        return top if self.sizes is None else top[self._running()], *final

    def _watch(self, index: int, site: Site, w: Weights, x: Tensor, state: State, edits: Sequence[Clamp]) -> Signals:
        """Step by step, keeping each state that the next step reads."""
        live: dict[str, list[Tensor]] = defaultdict(list)
        edits = [edit for edit in edits if edit.reaches(site.layer, site.direction, [edit.signal])]

        def tap(read: int, name: str, values: Tensor) -> Tensor:
            if edits:
                steps = site.start + (read if site.direction == "forward" else site.lengths - 1 - read)
                values = clamped(edits, name, values, steps)
            if name in w.cell.states:
                live[name].append(values if values.requires_grad else values.requires_grad_())
            return values

        signals = unroll(w, x, state, tap)
        self.live |= {(index, name): values for name, values in live.items()}
        return signals

    def _running(self) -> Tensor:
        """(steps, batch): which sequences of a packed batch have each step."""
        assert self.sizes is not None
        return torch.arange(self.batch) < self.sizes[:, None]


def _listed(tensors: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _reversed(x: Tensor, lengths: Tensor) -> Tensor:
    return take(x, lengths[:, None] - 1 - torch.arange(x.shape[1]))


def _caller() -> tuple[nn.Module | None, Tensor | None]:
    """The recurrent module that is running, and the order of its packed batch.

    Neither is an argument of the call, and a hook would miss `layer.forward(x)` and a subclass that packs its input.
    """
    frame: FrameType | None = sys._getframe(4)  # past `StandardCall.of` and the tape
    while frame:
        variables = frame.f_locals
        if isinstance(variables.get("self"), (nn.RNNBase, nn.RNNCellBase)):
            return variables["self"], variables.get("unsorted_indices")
        frame = frame.f_back
    return None, None
