"""The linear recurrence `state = keep × state + write`, with a backward pass that is the same recurrence reversed."""

from typing import Any

import torch
from torch import Tensor


def linear_scan(keep: Tensor, write: Tensor, first: Tensor) -> Tensor:
    """The state after each step. `keep` and `write` are (batch, steps, …), and `first` is the state before them."""
    states: Tensor = _LinearScan.apply(keep, write, first)
    return states


class _LinearScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, keep: Tensor, write: Tensor, first: Tensor) -> Tensor:
        states, state = torch.empty_like(write), first
        for kept, written, after in zip(keep.unbind(1), write.unbind(1), states.unbind(1), strict=True):
            state = torch.addcmul(written, kept, state, out=after)
        ctx.save_for_backward(keep, first, states)
        return states

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keep, first, states = ctx.saved_tensors
        # A state's gradient is its own, plus what the next step kept of the next state's.
        d_write = linear_scan(keep.roll(-1, 1).flip(1), gradients[0].flip(1), torch.zeros_like(first)).flip(1)
        before = torch.cat([first[:, None], states[:, :-1]], 1)
        return d_write * before, d_write, d_write[:, 0] * keep[:, 0]
