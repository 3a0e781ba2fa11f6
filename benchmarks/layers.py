"""One layer against PyTorch's own on identical tensors: forward and backward, and a full trace."""

import itertools
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median

import torch

import seqviz
from benchmarks.timing import by_turns, heading, matrix_peak, row, seconds
from seqviz.nets.anatomy import Weights
from seqviz.nets.cells import CELLS
from seqviz.nets.scan import train_scan

UNITS, BATCHES, STEPS = (16, 32, 64, 128, 256), (1, 8, 32, 256), (10, 100, 500)
TRACES = (20, 64), (500, 128), (3000, 50), (1000, 400)


def passes(cell: str, units: int, batch: int, steps: int, dropout: float = 0.0) -> list[Callable[[], object]]:
    """seqviz's forward and backward, and PyTorch's, on the same weights, input and gradient."""
    layer = getattr(torch.nn, cell.upper())(units, units, batch_first=True)
    w = Weights.of(CELLS[cell], layer.parameters())
    if dropout:
        w = replace(w, mask=(torch.rand(batch, units) >= dropout) / (1 - dropout))
    x, gradient = torch.randn(batch, steps, units, requires_grad=True), torch.randn(batch, steps, units)
    lengths, leaves = torch.full((batch,), steps), [x, *layer.parameters()]
    return [
        lambda: torch.autograd.grad(train_scan(w, x, w.zeros(batch), lengths), leaves, gradient),
        lambda: torch.autograd.grad(layer(x)[0], leaves, gradient),
    ]


def forward_and_backward() -> None:
    print(
        f"\nCompiling a layer of a new size: {seconds(passes('lstm', 48, 2, 2)[0]):.2f} s with PyTorch's start-up, ",
        end="",
    )
    print(f"then {seconds(passes('gru', 48, 2, 2)[0]):.2f} s.")
    print(f"\nTimes as fast as PyTorch: the median (and the least, at batch × steps) over {BATCHES} × {STEPS}.")
    heading("Units", "RNN", "GRU", "LSTM")
    for units in UNITS:
        cells = []
        for cell in ("rnn", "gru", "lstm"):
            ratios = {}
            for batch, steps in itertools.product(BATCHES, STEPS):
                ours, theirs = by_turns(*passes(cell, units, batch, steps), rounds=3, at_least=0.15)
                ratios[f"{batch} × {steps}"] = theirs / ours
            worst = min(ratios, key=ratios.__getitem__)
            cells.append(f"{median(ratios.values()):.1f} ({ratios[worst]:.2f} at {worst})")
        row(units, *cells)


def large_lstm() -> None:
    peak = matrix_peak()
    print(f"\nAn LSTM: times as fast as PyTorch, and its share of a matrix product's {peak / 1e9:.0f} GFLOP/s.")
    heading("Units", "Batch", *(f"{steps} steps" for steps in STEPS))
    for units, batch in itertools.product(UNITS[-2:], BATCHES):
        cells = []
        for steps in STEPS:
            ours, theirs = by_turns(*passes("lstm", units, batch, steps), rounds=3, at_least=0.3)
            cells.append(f"{theirs / ours:.2f}, {6 * 8 * units**2 * batch * steps / ours / peak:.0%}")
        row(units, batch, *cells)


def recurrent_dropout() -> None:
    heading("Recurrent dropout, 64 units, 32 × 200", "Time with it on, over off")
    for cell in ("rnn", "gru", "lstm"):
        on, off = by_turns(passes(cell, 64, 32, 200, 0.25)[0], passes(cell, 64, 32, 200)[0])
        row(cell, on / off)


@torch.no_grad()
def step_loop(model: seqviz.Model, ids: list[int]) -> list[torch.Tensor]:
    """The gates and states as people get them without seqviz."""
    w, seen = model.network.weights(0), list[tuple[torch.Tensor, ...]]()
    h = c = torch.zeros(w["weight_hh"].shape[1])
    for x in model.network.tables[0][ids]:
        wx, uh = w["weight_ih"] @ x + w["bias_ih"], w["weight_hh"] @ h + w["bias_hh"]
        if w.cell.name == "lstm":
            i, f, g, o = (wx + uh).chunk(4)
            i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
            c = f * c + i * g
            h = o * c.tanh()
            seen.append((i, f, g, o, c, h))
        elif w.cell.name == "gru":
            (x_r, x_z, x_n), (h_r, h_z, h_n) = wx.chunk(3), uh.chunk(3)
            r, z = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
            n = (x_n + r * h_n).tanh()
            h = z * h + (1 - z) * n
            seen.append((r, z, n, h))
        else:
            h = (wx + uh).tanh()
            seen.append((h,))
    return [torch.stack(values) for values in zip(*seen, strict=True)]


def full_trace() -> None:
    print("\n`seqviz.trace` against a loop over steps: ms each, and times as fast.")
    heading("Steps × units", "RNN", "GRU", "LSTM")
    for steps, units in TRACES:
        cells = []
        for cell in ("rnn", "gru", "lstm"):
            model = seqviz.train("recall-5", cell=cell, hidden=units, embedding=64, epochs=1, rate=0.001)
            ids = torch.randint(len(model.network.tables[0]), (steps,))
            ours, loop = by_turns(
                partial(seqviz.trace, model, ids), partial(step_loop, model, ids.tolist()), at_least=1
            )
            cells.append(f"{1e3 * ours:.2f}, {1e3 * loop:.2f}: {loop / ours:.1f}")
        row(f"{steps} × {units}", *cells)


if __name__ == "__main__":
    torch.manual_seed(0)
    for part in (forward_and_backward, large_lstm, recurrent_dropout, full_trace):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
