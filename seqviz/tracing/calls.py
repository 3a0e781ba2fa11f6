"""The calls that PyTorch's recurrent modules make, as one sequence's inputs, weights and states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.cells import CELLS

_KINDS = {
    "lstm": ("lstm", "tanh"),
    "gru": ("gru", "tanh"),
    "rnn_tanh": ("rnn", "tanh"),
    "rnn_relu": ("rnn", "relu"),
}
FUNCTIONS = {getattr(torch, name + form): name + form for name in _KINDS for form in ("", "_cell")}
"""What `nn.LSTM`, `nn.GRU`, `nn.RNN` and their `Cell` forms call to do their work."""


@dataclass(frozen=True)
class Call:
    """One call of one of `FUNCTIONS`. What is read from it is on the CPU, in float32 or float64."""

    weights: list[list[Weights]]  # by layer, then direction
    inputs: Tensor
    states: list[Tensor]  # (layers × directions, batch, width) for each of the cell's states
    where: Callable[[int], Any]  # the index of one sequence's steps, in the inputs and in the outputs
    single: bool = False  # one step of a `Cell`

    @classmethod
    def of(cls, name: str, arguments: Sequence[Any]) -> "Call":
        if name.endswith("_cell"):
            inputs, states, *tensors = arguments
            weights = _weights(name.removesuffix("_cell"), [t for t in tensors if t is not None], len(tensors) > 2)
            return cls([[weights]], inputs, [s[None] for s in _listed(states)], lambda row: slice(row, row + 1), True)
        if isinstance(arguments[3], bool):
            inputs, states, flat, biased, layers, _, _, both, batch_first = arguments
            sizes = None
        else:
            inputs, sizes, states, flat, biased, layers, _, _, both = arguments

        def where(row: int) -> Any:
            if sizes is not None:  # packed: step after step, each with the sequences that are still running
                return (sizes.cumsum(0) - sizes + row)[sizes > row].to(inputs.device)
            return row if batch_first else (slice(None), row)

        ways = 1 + both
        each = len(flat) // (layers * ways)
        found = [_weights(name, flat[at : at + each], biased) for at in range(0, len(flat), each)]
        return cls([found[at : at + ways] for at in range(0, len(found), ways)], inputs, _listed(states), where)

    @property
    def batch(self) -> int:
        return self.states[0].shape[1]

    def sequence(self, row: int) -> Tensor:
        """(1, steps, inputs)."""
        return self._like_weights(self.inputs[self.where(row)])[None]

    def state(self, row: int, index: int) -> State:
        """What the `index`th layer and direction starts from."""
        names = self.weights[0][0].cell.states
        return {name: self._like_weights(s[index, row])[None] for name, s in zip(names, self.states, strict=True)}

    def final(self, result: Any, row: int) -> State:
        """What the first layer ended on, exactly as the module was told it."""
        tensors = [tensor[None] for tensor in _listed(result)] if self.single else _listed(result)[1:]
        return replace(self, states=tensors).state(row, 0)

    def overwrite(self, result: Any, row: int, top: Tensor, finals: list[State]) -> None:
        """Put one sequence's edited outputs and final states in PyTorch's own result."""
        tensors = _listed(result)
        if not self.single:
            output = tensors.pop(0)
            output[self.where(row)] = top[0].to(output)
        for tensor, name in zip(tensors, finals[0], strict=True):
            tensor[..., row, :] = torch.cat([final[name] for final in finals]).to(tensor)

    def _like_weights(self, values: Tensor) -> Tensor:
        return values.to(self.weights[0][0]["weight_ih"], copy=True)


def _listed(tensors: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _weights(name: str, tensors: Sequence[Tensor], biased: bool) -> Weights:
    cell, activation = _KINDS[name]
    ih, hh, *rest = (t.detach().cpu().to(torch.promote_types(t.dtype, torch.float32)) for t in tensors)
    if not (biased and rest):
        rest = [ih.new_zeros(len(ih)), ih.new_zeros(len(ih)), *rest]
    return Weights.of(CELLS[cell], [ih, hh, *rest], activation)
