"""Recurrences as people write them. Each reads (batch, steps, INPUTS)."""

import sys
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

INPUTS, UNITS = 4, 5


class NormGRUCell(nn.Module):
    def __init__(self, inputs=INPUTS):
        super().__init__()
        self.w, self.u, self.norm = nn.Linear(inputs, 3 * UNITS), nn.Linear(UNITS, 3 * UNITS), nn.LayerNorm(3 * UNITS)

    def forward(self, x, h=None):
        h = x.new_zeros(len(x), UNITS) if h is None else h
        x_r, x_z, x_n = self.norm(self.w(x)).chunk(3, -1)
        h_r, h_z, h_n = self.u(h).chunk(3, -1)
        reset, update = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
        candidate = torch.tanh(x_n + reset * h_n)
        new = update * h + (1 - update) * candidate
        return new


class Net(nn.Module):
    """Has every part that the tests' loops use, and runs one of them."""

    def __init__(self, loop):
        super().__init__()
        self.loop = loop
        self.w, self.v = nn.Linear(INPUTS, UNITS), nn.Linear(INPUTS, UNITS)
        self.u, self.back, self.head = nn.Linear(UNITS, UNITS), nn.Linear(UNITS, INPUTS), nn.Linear(UNITS, 2)
        self.cell, self.upper = NormGRUCell(), NormGRUCell(UNITS)
        self.gru, self.lstm = nn.GRUCell(INPUTS, UNITS), nn.LSTM(INPUTS, INPUTS, batch_first=True)
        self.stacked = nn.Parameter(torch.randn(2, 2, UNITS, UNITS) / 2)

    def forward(self, x):
        return self.loop(self, x)


def zeros(x):
    return x.new_zeros(len(x), UNITS)


def batch(rows=3, steps=7):
    return torch.randn(rows, steps, INPUTS)


def same(array, tensor):
    np.testing.assert_array_equal(array, tensor.detach().numpy())


@contextmanager
def variables_of(module):
    """The variables of each call of `module.forward` as it returns, read by Python's profiler."""
    calls = []

    def note(frame, event, _):
        if event == "return" and frame.f_code.co_name == "forward" and frame.f_locals.get("self") is module:
            calls.append(dict(frame.f_locals))

    before = sys.getprofile()
    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(before)
