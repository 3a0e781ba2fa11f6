"""Networks of one to three units whose weights a person sets, with worked examples and puzzles."""

import zlib
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from pydantic import Field, model_validator
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.errors import Spec
from seqviz.model import Model
from seqviz.nets.anatomy import Signal
from seqviz.nets.architecture import Architecture, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network
from seqviz.nets.unroll import unroll
from seqviz.tasks.bare import Bare
from seqviz.tracing.edits import Clamp
from seqviz.tracing.record import FEW_UNITS
from seqviz.tracing.trace import Pass

LARGEST = 100  # weight
YES = 0.5  # the answer is 1 if unit 0's hidden state ends above this
TRIALS, LONGEST_TRIAL = 200, 24
SmallCell = Literal["rnn", "gru", "lstm"]
Row = tuple[Annotated[float, Field(ge=-LARGEST, le=LARGEST)], ...]


class HandSet(Spec):
    """A layer that reads one number at each step.

    It has a row for each gate and unit, in the order of the cell's equations: W, then U for each unit, then b.
    """

    cell: SmallCell
    rows: tuple[Row, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        even = all(len(row) == self.units + 2 for row in self.rows)
        if not (even and 1 <= self.units <= FEW_UNITS and len(self.rows) == len(_weighted(self.cell)) * self.units):
            raise ValueError(f"These are not the weights of a {self.cell} of 1 to {FEW_UNITS} units.")
        return self

    @classmethod
    def of(cls, cell: SmallCell, weights: ArrayLike) -> "HandSet":
        return cls(cell=cell, rows=np.asarray(weights).tolist())

    @classmethod
    def blank(cls, cell: SmallCell, units: int) -> "HandSet":
        return cls.of(cell, np.zeros((len(_weighted(cell)) * units, units + 2)))

    @property
    def units(self) -> int:
        return len(self.rows[0]) - 2

    def resized(self, units: int) -> "HandSet":
        """With the weights of the units that stay, and zeros for new ones."""
        old = np.reshape(self.rows, (-1, self.units, self.units + 2))
        new, kept = np.zeros((len(old), units, units + 2)), min(units, self.units)
        new[:, :kept, : 1 + kept], new[:, :kept, -1] = old[:, :kept, : 1 + kept], old[:, :kept, -1]
        return self.of(self.cell, new.reshape(-1, units + 2))

    def table(self) -> pd.DataFrame:
        names = [f"{signal.name}, unit {unit}" for signal in _weighted(self.cell) for unit in range(self.units)]
        columns = ["W (× x)", *(f"U (× h{'₀₁₂'[unit]})" for unit in range(self.units)), "b"]
        return pd.DataFrame(self.rows, names, columns)

    def model(self) -> Model:
        layer = Layer(cell=self.cell, units=self.units)
        network = Network(Architecture(features=1, layers=(layer,), readout="steps")).requires_grad_(False)
        w, names = network.weights(0), [signal.name for signal in _weighted(self.cell)]
        blocks = dict(zip(names, torch.tensor(self.rows).split(self.units), strict=True))
        stacked = torch.cat([blocks[name] for name in w.cell.blocks])
        w["weight_ih"].copy_(stacked[:, :1])
        w["weight_hh"].copy_(stacked[:, 1:-1])
        w["bias_ih"].copy_(stacked[:, -1])
        return Model(f"{w.cell.title} by hand", network, Bare())

    def answers(self, inputs: Sequence[Sequence[float]]) -> list[bool]:
        examples = Examples.of([np.reshape(numbers, (-1, 1)).astype(float) for numbers in inputs])
        batch = examples.batch(np.arange(len(inputs)))
        hidden = self.model().network.run(batch)
        return [bool(hidden[row, steps - 1, 0] > YES) for row, steps in enumerate(batch.lengths)]


def _weighted(cell: str) -> list[Signal]:
    return [signal for signal in CELLS[cell].signals if signal.name in CELLS[cell].blocks]


class Demonstration(NamedTuple):
    weights: HandSet
    typed: str  # an input that shows it at work
    how: str


EXAMPLES = {
    "A latch": Demonstration(
        HandSet.of("rnn", [[8, 4, 0]]),
        "0 1 0 0 0 -1 0 0 1 0",
        "U feeds *h* back four times as strong, so tanh holds it at 1 or −1. W is stronger still, so an input of 1 "
        "sets the latch and −1 resets it. A 0 changes nothing.",
    ),
    "A counter": Demonstration(
        HandSet.of("lstm", [[0, 0, 10], [20, 0, -10], [0, 0, 10], [0, 0, 10]]),
        "1 0 1 1 0 0 1 0",
        "The forget gate's bias keeps it open, and the candidate is always 1. The input gate opens only when *x* is 1, "
        "so the cell *c* counts the ones.",
    ),
    "Parity": Demonstration(
        HandSet.of("gru", [[0, 0, 10], [-20, 0, 10], [0, -20, 10]]),
        "1 0 1 1 0 1 0 0 1",
        "At a 0 the update gate keeps *h*. At a 1 it takes the candidate, and U makes that the opposite of *h*. So *h* "
        "is 1 just when the ones so far are odd in number.",
    ),
}


class Puzzle(NamedTuple):
    start: HandSet
    typed: str
    rule: Callable[[Sequence[int]], bool]
    hint: str


PUZZLES = {
    "Say if there was any 1": Puzzle(
        HandSet.blank("rnn", 1), "0 0 1 0 0 0", any, "Let a 1 push *h* up, and let U keep it there."
    ),
    "Repeat the bit before the last": Puzzle(
        HandSet.blank("rnn", 2),
        "1 0 0 1 1 0",
        lambda bits: bool(bits[-2]),
        "Let unit 1 copy *x*. Through U, unit 0 sees it one step late.",
    ),
    "Say if there are more ones than zeros": Puzzle(
        HandSet.blank("lstm", 1),
        "1 0 1 1 0 0 1",
        lambda bits: 2 * sum(bits) > len(bits),
        "Hold all three gates open, and make the candidate 1 at a 1 and −1 at a 0.",
    ),
    "Remember the first bit": Puzzle(
        HandSet.blank("gru", 2),
        "1 0 0 1 0 0 0",
        lambda bits: bool(bits[0]),
        "Let unit 1 turn on at the first step whatever it reads, and then shut unit 0's update gate on its value.",
    ),
}


def mistakes(weights: HandSet, puzzle: Puzzle, seen: Sequence[float] = ()) -> list[list[int]]:
    """The trials that it gets wrong, shortest first. Each set of weights gets its own, none of them `seen`."""
    rng, trials = np.random.default_rng(zlib.crc32(weights.model_dump_json().encode())), list[list[int]]()
    while len(trials) < TRIALS:
        bits = (rng.random(rng.integers(2, LONGEST_TRIAL + 1)) < rng.random()).astype(int).tolist()
        if bits != list(seen):
            trials.append(bits)
    answers = weights.answers(trials)
    return sorted((bits for bits, answer in zip(trials, answers, strict=True) if answer != puzzle.rule(bits)), key=len)


def _rounded(step: int, name: str, value: Tensor) -> Tensor:
    """As a person with a calculator goes on: from two decimals. NaN if that could go either way."""
    near_a_tie = ((100 * value).abs().frac() - 0.5).abs() < 0.02
    return value.round(decimals=2).masked_fill(near_a_tie, torch.nan)


def exercise(cell: SmallCell, units: int, seed: int, steps: int = 3) -> tuple[HandSet, Pass]:
    """Weights and inputs with one decimal, and their working. No value is near enough a tie to round either way."""
    rng = np.random.default_rng(seed)
    while True:
        weights = HandSet.of(cell, rng.integers(-12, 13, np.shape(HandSet.blank(cell, units).rows)) / 10)
        model, x = weights.model(), torch.tensor(rng.choice([-1, -0.5, 0.5, 1, 2], (1, steps, 1))).float()
        w = model.network.weights(0)
        signals = unroll(w, x, w.zeros(1), _rounded)
        if signals["hidden"].isfinite().all():
            held = [Clamp(name, values[0, at], steps=[at]) for name, values in signals.items() for at in range(steps)]
            return weights, model.trace(x[0], held).at()
