"""What one recurrent layer of somebody's module did to a batch, whether it is PyTorch's or written by hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear

from seqviz.nets.anatomy import CellSpec, State, Weights, spread
from seqviz.nets.architecture import Direction
from seqviz.nets.scan import Signals, previous
from seqviz.tracing.edits import Clamp
from seqviz.tracing.record import FEW_UNITS, terms_of
from seqviz.tracing.trace import Pass


class Placement(NamedTuple):
    """Where a recurrence lies in a trace, and the edits that may apply to it."""

    layer: int = 0
    start: int = 0
    backward: bool = False  # the module feeds it the steps from last to first
    edits: Sequence[Clamp] = ()

    @property
    def direction(self) -> Direction:
        return "backward" if self.backward else "forward"

    def step(self, read: int, steps: int) -> int:
        """The trace's step that a recurrence of that many steps reads `read`th."""
        return self.start + (steps - 1 - read if self.backward else read)

    def edits_of(self, signal: str) -> list[Clamp]:
        return [edit for edit in self.edits if edit.reaches(self.layer, self.direction, [signal])]


class Handover(NamedTuple):
    """One state on its way from each of some steps to the next, as the module held it: (batch, len(steps), *shape)."""

    steps: list[int]  # that received it, counted in the order of reading
    left: Tensor
    received: Tensor
    afresh: list[bool]  # what was received was not computed from what was left


@dataclass(repr=False)
class BatchPass:
    """One layer in one direction. Tensors are on the CPU, and zero where a row has no step."""

    layer: int
    direction: Direction
    cell: CellSpec
    start: int
    read: Signals  # (batch, steps, *shape), in the order of reading
    present: Tensor  # (batch, steps), likewise: whether a row has the step
    initial: State
    handovers: dict[str, Handover] = field(default_factory=dict)
    differentiate: Callable[[Tensor], Signals] | None = None  # gives `gradients` in the order of reading
    inputs: Tensor | None = None
    weights: Weights | None = None

    def __post_init__(self) -> None:
        self.lengths, self.steps = self.present.sum(1), self.present.shape[1]
        self.signals = {signal.name: self._in_order(self.read[signal.name]) for signal in self.cell.signals}

    def gradients(self, scalar: Tensor) -> Signals:
        """Of `scalar` with respect to each state at each step, laid out like `signals`."""
        assert self.differentiate is not None
        return {name: self._in_order(values) for name, values in self.differentiate(scalar).items()}

    def last_reset(self, row: int) -> int:
        """The last of the trace's steps at which that row started its state afresh, or else 0."""
        steps = self._in_order(self._received()[1])[min(row, len(self.lengths) - 1)].nonzero()
        return self.start + int(steps[-1]) if len(steps) else 0

    def as_pass(self) -> Pass:
        """Of a batch of one row."""

        def array(values: Tensor) -> np.ndarray:
            return self._in_order(values)[0, : int(self.lengths[0])].numpy()

        received, resets = self._received()
        first = int(self.present[0].int().argmax())
        starts = {name: received.get(name, self._left(name))[:, first] for name in self.initial} if first else {}
        standard = {}
        if (w := self.weights) and self.inputs is not None:
            terms = {name: values for name, values in self.read.items() if name not in self.signals}
            if "Wx" not in terms:
                terms["Wx"] = linear(self.inputs, w["weight_ih"])
                terms["Uh"] = linear(received.get("hidden", self._left("hidden")), w["weight_hh"])
            tensors = w.tensors if w.units <= FEW_UNITS else {}
            standard = {
                "inputs": array(self.inputs),
                "terms": terms_of(w, {name: array(values) for name, values in terms.items()}),
                "weights": {name: tensor.numpy().copy() for name, tensor in tensors.items()},
                "activation": w.activation,
            }
        return Pass(
            self.layer,
            self.direction,
            self.cell,
            self.start,
            signals={name: values[0, : int(self.lengths[0])].numpy() for name, values in self.signals.items()},
            initial={name: values[0].numpy() for name, values in (starts or self.initial).items()},
            received={name: array(values) for name, values in received.items()},
            resets=tuple(np.flatnonzero(array(resets)).tolist()),
            **standard,  # type: ignore[arg-type]
        )

    def _left(self, state: str) -> Tensor:
        return previous(self.read[state], self.initial[state])

    def _received(self) -> tuple[Signals, Tensor]:
        """The states that the loop altered, as each step got them, and where it started its memory afresh."""
        received, resets = {}, torch.zeros_like(self.present)
        for name, (steps, left, arrived, afresh) in self.handovers.items():
            altered = ~_all(arrived.isclose(left, rtol=0, atol=0, equal_nan=True)) & self.present[:, steps]
            if not altered.any():
                continue
            received[name] = self._left(name)
            received[name][:, steps] = torch.where(spread(altered, left), arrived, received[name][:, steps])
            if not self.cell.memory or name == self.cell.memory.state:
                restarted = _all(arrived == 0) | _all(arrived == self.initial[name][:, None]) | torch.tensor(afresh)
                resets[:, steps] |= altered & restarted & self.present.roll(1, 1)[:, steps]
        return received, resets

    def _in_order(self, values: Tensor) -> Tensor:
        present = self.present
        if self.direction == "backward":
            values, present = values.flip(1), present.flip(1)
        if present.all():
            return values
        order = (~present).int().argsort(dim=1, stable=True)
        values = torch.where(spread(present, values), values, values.new_zeros(()))
        return values.gather(1, spread(order, values).expand_as(values))


def _all(flags: Tensor) -> Tensor:
    return flags.flatten(2).all(2)


def precise(values: Tensor) -> Tensor:
    """On the CPU, in float32 unless it is float64. Of complex values, their size."""
    values = values.abs() if values.is_complex() else values
    return values.to("cpu", torch.float64 if values.dtype == torch.float64 else torch.float32)


def clamped(edits: Sequence[Clamp], signal: str, values: Tensor, steps: Tensor) -> Tensor:
    """`values`, (rows, *shape), under the edits of `signal`. `steps` has the trace's step for each row."""
    for edit in edits:
        if edit.signal == signal:
            chosen = steps if edit.steps is None else torch.tensor(np.ravel(edit.steps), dtype=torch.int64)
            values = edit.apply(values, torch.isin(steps, chosen).to(values.device))
    return values


def stack_rows(tensors: Sequence[Tensor], batch: int) -> Tensor:
    """(batch, steps, …) from (rows, steps, …) each. A loop may drop the last rows, whose sequences have ended."""
    if any(len(tensor) != batch for tensor in tensors):
        tensors = [torch.cat([each, each.new_zeros(batch - len(each), *each.shape[1:])]) for each in tensors]
    return torch.cat(list(tensors), 1) if len(tensors) > 1 else tensors[0]
