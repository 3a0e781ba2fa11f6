"""Tensors as the kernels read them: units padded to whole vectors, states in planes, and a batch dealt into parts."""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels.symbolic import Equations

PART_STEPS = 1024  # the fewest that repay a further part its own sums of the gradients
PART_ROWS = 32  # likewise
MOST_PARTS = 8


def widen(values: Tensor, width: int) -> Tensor:
    """With zeros after the last axis's values, up to `width`."""
    return values if values.shape[-1] == width else pad(values, (0, width - values.shape[-1]))


def widen_blocks(values: Tensor, units: int, width: int, dim: int = 0) -> Tensor:
    """With zeros after each block of `units` along `dim`, up to `width`."""
    if units == width:
        return values
    blocks = values.unflatten(dim, (-1, units))
    return pad(blocks, (0, 0) * (values.dim() - 1 - dim) + (0, width - units)).flatten(dim, dim + 1)


def state_planes(graph: Equations, state: State, width: int) -> Tensor:
    """(planes, batch, width), in memory of its own."""
    planes: list[Tensor] = []
    for name, count in graph.states.items():
        if name in graph.cell.states:
            planes += state[name].unbind(-1) if count else [state[name]]
    if "hidden" not in graph.cell.states:
        planes.insert(0, torch.zeros_like(planes[0]))
    return widen(torch.stack(planes), width)


def parameter_planes(graph: Equations, w: Weights, width: int) -> Tensor:
    """(planes, width)."""
    if not graph.parameters:
        return filled(0, 0, width)
    return widen(torch.cat([w[name].reshape(len(w[name]), -1).t() for name in graph.parameters]), width)


def named_states(graph: Equations, planes: Tensor, units: int) -> State:
    """The inverse of `state_planes`."""
    pieces = planes[..., :units].split([count or 1 for count in graph.states.values()])
    states = {
        name: piece.movedim(0, -1) if count else piece[0]
        for (name, count), piece in zip(graph.states.items(), pieces, strict=True)
    }
    return {name: states[name] for name in graph.cell.states}


@lru_cache(maxsize=32)
def filled(value: int, *shape: int) -> Tensor:
    """Shared, so never written to."""
    return torch.from_numpy(np.full(shape, value, np.float32))


class Partition(NamedTuple):
    """A batch dealt into parts, each with its longest sequence first. A part with a row to spare has length 0 there."""

    order: Tensor  # (parts, rows): each row's place in the batch
    lengths: Tensor  # (parts, rows)
    most_steps: int  # in one part: the first


@lru_cache(maxsize=16)
def partition(batch_lengths: tuple[int, ...], steps: int) -> Partition:
    """The parts do not depend on the number of threads, so neither does the result."""
    lengths = np.minimum(np.maximum(batch_lengths, 1), steps)
    batch, parts = len(lengths), _count_parts(len(lengths), sum(batch_lengths))
    both = np.zeros((2, batch + -batch % parts), np.int64)
    both[0, :batch] = longest_first = (-lengths).argsort(kind="stable")
    both[1, :batch] = lengths[longest_first]
    if both[1, 0] == both[1, batch - 1]:  # a part can then be a run of rows, which the same core works on next
        order, dealt = both.reshape(2, parts, -1)
    else:  # one to each in turn, which evens out their work
        order, dealt = both.reshape(2, -1, parts).transpose(0, 2, 1).copy()
    return Partition(torch.from_numpy(order), torch.from_numpy(dealt), int(dealt[0].sum()))


def add_up(parts: Tensor) -> Tensor:
    """`parts.sum(0)`, written over the first part."""
    return reduce(Tensor.add_, parts.unbind())


def _count_parts(batch: int, total_steps: int) -> int:
    if batch < 4:
        return 1
    repaid = min(batch // PART_ROWS, total_steps // PART_STEPS)
    return MOST_PARTS if repaid >= MOST_PARTS else 4 if repaid >= 4 else 2
