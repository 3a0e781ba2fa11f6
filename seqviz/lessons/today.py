"""Gates today: keep and write in four cells, what a cell gains and loses without U·h, and memory beside attention."""

import timeit
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz import analysis
from seqviz.data.corpora import puzzles
from seqviz.lessons import gaps
from seqviz.lessons.quick import trainer_for
from seqviz.model import Model
from seqviz.nets.anatomy import Weights
from seqviz.nets.unroll import unroll
from seqviz.tracing.trace import Trace

CELLS = ("lstm", "mingru", "slstm", "mamba")
PUZZLE = "A country, then 4 words of filler"
STEPS = 2_048  # of the timed input


def reader(cell: str) -> Model:
    """Trained to name the language of a country that came earlier."""
    trainer = trainer_for(gaps.corpus(PUZZLE), cell=cell, hidden=gaps.UNITS, epochs=2)
    for _ in trainer.run():
        pass
    return trainer.result()


def keep_and_write(trace: Trace) -> pd.DataFrame:
    """For each `step` and `token`: the mean share of the memory to `keep`, and the `write`, whose largest is 1."""
    keep, write = (np.abs(values).reshape(len(values), -1).mean(1) for values in trace.at().keep_and_write())
    return pd.DataFrame({"step": range(len(keep)), "token": trace.tokens, "keep": keep, "write": write / write.max()})


def parallel_scan(keep: Tensor, write: Tensor) -> tuple[Tensor, int]:
    """`state = keep × state + write` from zero, for all (steps, units) at once; and how many rounds that took.

    Two steps in a row are again a keep and a write, so each round doubles the span that every step has taken in.
    """
    keep, state, rounds = keep.clone(), write.clone(), 0
    while (span := 2**rounds) < len(state):
        state[span:] = state[span:] + keep[span:] * state[:-span]
        keep[span:] = keep[span:] * keep[:-span]
        rounds += 1
    return state, rounds


class Timing(NamedTuple):
    stepping: float  # seconds
    scanning: float
    rounds: int
    difference: float  # the largest between their states


@torch.no_grad()
def scan_against_steps(w: Weights) -> Timing:
    """A minGRU's states for a long random input, one step after another and by a parallel scan, both in PyTorch."""
    x = torch.randn(1, STEPS, w["weight_ih"].shape[1], generator=torch.Generator().manual_seed(0))

    def stepping() -> Tensor:
        return unroll(w, x, w.zeros(1))["hidden"][0]

    def scanning() -> tuple[Tensor, int]:
        seen: dict[str, Tensor] = {}
        w.cell.step(w, w.W(x[0]), w.zeros(1), seen.setdefault)  # no gate needs the state, so one call gives them all
        return parallel_scan(1 - seen["write"], seen["write"] * seen["candidate"])

    states, rounds = scanning()
    return Timing(_seconds(stepping), _seconds(scanning), rounds, float((states - stepping()).abs().max()))


def _seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def parity_checks(cell: str, seed: int = 0) -> pd.DataFrame:
    """Validation accuracy during a run on parity, as `race_curves` takes it."""
    return gaps.checks(
        trainer_for(
            gaps.generated(puzzles.parity), cell=cell, hidden=gaps.UNITS, seed=seed, epochs=6, gate_bias="default"
        )
    )


def ledger(trace: Trace) -> pd.DataFrame:
    """For each step of an encoder (`row`), the `share` of its memory that each source step (`column`) wrote."""
    rows = []
    for step in range(trace.at(0).steps):
        left = analysis.memory_by_token(analysis.memory(trace, step=step, layer=0))
        rows.append(pd.DataFrame({"row": step, "column": left["step"], "share": left["left"] / left["left"].sum()}))
    return pd.concat(rows, ignore_index=True)


def alignment(trace: Trace) -> pd.DataFrame:
    """For each step of a decoder (`row`), the `share` of its attention that each source step (`column`) gets."""
    assert trace.attention is not None
    row, column = np.indices(trace.attention.shape).reshape(2, -1)
    return pd.DataFrame({"row": row, "column": column, "share": trace.attention.ravel()})
