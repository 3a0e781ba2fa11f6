"""An epoch of each cell that PyTorch has no layer for, against a plain loop or the cell's usual package.

Each peer stands in a tutorial's training loop, at the same sizes. `python -m benchmarks.cells sst2` takes one corpus.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.peers import pytorch
from benchmarks.timing import heading, row
from benchmarks.training import EPOCHS, RUNS, job_for, ours
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.nets.cells import MAMBA
from seqviz.training.setup import prepare, settings_for

MOST_STEPS = 400_000  # of a corpus, since a peer takes minutes on all of IMDB or Shakespeare


class Peephole(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.W, self.U = nn.Linear(inputs, 4 * units), nn.Linear(units, 4 * units)
        self.p = nn.Parameter(torch.zeros(3, units))

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        h = c = x.new_zeros(len(x), self.U.in_features)
        (p_i, p_f, p_o), states = self.p, []
        for wx in self.W(x).unbind(1):
            i, f, g, o = (wx + self.U(h)).chunk(4, -1)
            c = torch.sigmoid(f + p_f * c) * c + torch.sigmoid(i + p_i * c) * torch.tanh(g)
            h = torch.sigmoid(o + p_o * c) * torch.tanh(c)
            states.append(h)
        return torch.stack(states, 1), None


class OutputPeephole(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.W, self.U = nn.Linear(inputs, 4 * units), nn.Linear(units, 4 * units)
        self.V = nn.Linear(units, units, bias=False)

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        h = c = x.new_zeros(len(x), self.U.in_features)
        states = []
        for wx in self.W(x).unbind(1):
            i, f, g, o = (wx + self.U(h)).chunk(4, -1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o + self.V(c)) * torch.tanh(c)
            states.append(h)
        return torch.stack(states, 1), None


class SLSTM(nn.Module):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.W, self.U = nn.Linear(inputs, 4 * units), nn.Linear(units, 4 * units)

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        h = c = n = m = x.new_zeros(len(x), self.U.in_features)
        states = []
        for wx in self.W(x).unbind(1):
            i, f, g, o = (wx + self.U(h)).chunk(4, -1)
            f, m = f + m, torch.maximum(f + m, i)
            f, i = torch.exp(f - m), torch.exp(i - m)
            c, n = f * c + i * torch.tanh(g), f * n + i
            h = torch.sigmoid(o) * c / n.clamp(min=1e-12)
            states.append(h)
        return torch.stack(states, 1), None


class Block(nn.Module):
    """A package's block, called as `nn.LSTM` is."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        return self.block(x), None


def mingru_pytorch(inputs: int, units: int) -> nn.Module:
    from minGRU_pytorch import minGRU

    return Block(minGRU(inputs, units / inputs, proj_out=False))


def mambapy(inputs: int, units: int) -> nn.Module:
    """Without the convolution and the output projection, which seqviz's Mamba does not have."""
    from mambapy.mamba import MambaBlock, MambaConfig

    block = MambaBlock(MambaConfig(units, 1, d_state=MAMBA.sizes["modes"], expand_factor=1))
    block.in_proj, block.conv1d, block.out_proj = nn.Linear(inputs, 2 * units), nn.Identity(), nn.Identity()
    return Block(block)


def transformers(inputs: int, units: int) -> nn.Module:
    """It cannot leave those two out, so its convolution is one step wide."""
    from transformers.models.mamba.modeling_mamba import MambaConfig, MambaMixer

    sizes: dict[str, Any] = {"hidden_size": units, "state_size": MAMBA.sizes["modes"], "expand": 1, "conv_kernel": 1}
    block = MambaMixer(MambaConfig(**sizes), 0)
    block.in_proj = nn.Linear(inputs, 2 * units)
    return Block(block)


PEERS: dict[str, list[Callable[[int, int], nn.Module]]] = {
    "peephole": [Peephole],
    "output-peephole": [OutputPeephole],
    "slstm": [SLSTM],
    "mingru": [mingru_pytorch],
    "mamba": [mambapy, transformers],
}


def one_epoch(name: str) -> None:
    corpus = source(name).load(paths.data())
    data = prepare(corpus, settings_for(corpus, **EPOCHS[name]))
    rows = np.random.default_rng(0).permutation(len(data.train))
    data = replace(data, train=data.train.select(rows[data.train.lengths[rows].cumsum() <= MOST_STEPS]))
    for cell, layers in PEERS.items():
        settings = settings_for(corpus, cell=cell, epochs=1, device="cpu", **EPOCHS[name])
        job = job_for(data, settings)
        first = {layer: pytorch(job, layer(job.embedding, job.units)).seconds for layer in layers}
        faster = min(first, key=first.__getitem__)
        mine, theirs = [ours(data, settings, 0, checks=1).seconds], [first[faster]]
        for seed in range(1, RUNS):
            theirs.append(pytorch(job, faster(job.embedding, job.units)).seconds)
            mine.append(ours(data, settings, seed, checks=1).seconds)
        peer = "a plain loop" if isinstance(faster, type) else faster.__name__
        row(name, cell, median(mine), f"{median(theirs):.3g} ({peer})", median(theirs) / median(mine))


if __name__ == "__main__":
    heading("One epoch", "Cell", "seqviz", "The faster peer", "Times as fast")
    for name in sys.argv[1:] or EPOCHS:
        one_epoch(name)
