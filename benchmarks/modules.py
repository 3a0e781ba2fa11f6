"""A trace of somebody's module, against that module's own forward pass without gradients; and `monitor`."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec

import torch
from torch import Tensor, nn

import seqviz
from benchmarks.timing import by_turns, heading, row
from seqviz.api.monitoring import monitor

UNITS, UPDATES = 128, 300


class Looped(nn.Module):
    def __init__(self, cell: nn.Module) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: Tensor) -> Tensor:
        state, outputs = None, []
        for step in x.unbind(1):
            state = self.cell(step, state)
            outputs.append(state[0] if isinstance(state, tuple) else state)
        return torch.stack(outputs, 1)


class LayerNormGRUCell(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.w, self.u = nn.Linear(UNITS, 3 * UNITS), nn.Linear(UNITS, 3 * UNITS)
        self.norm_w, self.norm_u = nn.LayerNorm(3 * UNITS), nn.LayerNorm(3 * UNITS)

    def forward(self, x: Tensor, h: Tensor | None) -> Tensor:
        h = torch.zeros_like(x) if h is None else h
        x_r, x_z, x_n = self.norm_w(self.w(x)).chunk(3, -1)
        h_r, h_z, h_n = self.norm_u(self.u(h)).chunk(3, -1)
        reset, update = torch.sigmoid(x_r + h_r), torch.sigmoid(x_z + h_z)
        candidate = torch.tanh(x_n + reset * h_n)
        return update * h + (1 - update) * candidate


def cases() -> Iterator[tuple[str, nn.Module, Tensor]]:
    yield "nn.LSTM, 2 layers", nn.LSTM(UNITS, UNITS, 2, batch_first=True), torch.randn(1, 500, UNITS)
    for steps in (200, 2000):
        x = torch.randn(1, steps, UNITS)
        yield "A loop over nn.LSTMCell", Looped(nn.LSTMCell(UNITS, UNITS)), x
        yield "A LayerNorm GRU", Looped(LayerNormGRUCell()), x
        if find_spec("torchrecurrent"):
            from torchrecurrent import PeepholeLSTM

            yield "torchrecurrent's PeepholeLSTM", PeepholeLSTM(UNITS, UNITS, batch_first=True), x
        if find_spec("transformers"):
            from transformers import MambaConfig, MambaModel

            config = MambaConfig(vocab_size=100, hidden_size=UNITS, num_hidden_layers=2)
            yield "transformers' Mamba, 2 layers", MambaModel(config), torch.randint(100, (1, steps))


def train(module: nn.Module, x: Tensor, watched: bool) -> None:
    optimiser = torch.optim.Adam(module.parameters(), 1e-4)
    with monitor(module) if watched else nullcontext():
        for _ in range(UPDATES):
            optimiser.zero_grad()
            output = module(x)
            (output[0] if isinstance(output, tuple) else output).square().mean().backward()
            optimiser.step()


if __name__ == "__main__":
    heading(f"Module, {UNITS} units", "Steps", "Forward (ms)", "Trace (ms)", "Ratio")
    for name, module, x in cases():
        forward, trace = by_turns(torch.no_grad()(partial(module.eval(), x)), partial(seqviz.trace, module, x))
        row(name, x.shape[1], 1000 * forward, 1000 * trace, trace / forward)

    heading(f"{UPDATES} updates of 16 × 30 steps", "Plain (s)", "Monitored (s)", "Ratio")
    for name, module in (
        ("nn.LSTM", nn.LSTM(UNITS, UNITS, batch_first=True)),
        ("LayerNorm GRU", Looped(LayerNormGRUCell())),
    ):
        run = partial(train, module, torch.randn(16, 30, UNITS))
        plain, monitored = by_turns(partial(run, False), partial(run, True), rounds=3)
        row(name, plain, monitored, monitored / plain)
