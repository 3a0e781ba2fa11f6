"""Long gaps: tiny networks trained on a puzzle whose clue comes early, from two kinds of starting weights."""

import random
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import pandas as pd

from seqviz import analysis
from seqviz.data.corpora import puzzles
from seqviz.data.corpus import Corpus, split
from seqviz.lessons.quick import trainer_for
from seqviz.nets.cells import CELLS
from seqviz.nets.names import GateBias
from seqviz.training.loop import Trainer

CONTENDERS = ("rnn", "gru", "lstm")
STARTS: dict[GateBias, str] = {"default": "PyTorch's default start", "chrono": "A long-memory start"}
UNITS, EXAMPLES = 32, 4_000
SOLVED = 0.95  # the accuracy that counts as having learned a puzzle
_DEFAULTS = {"embedding": 8, "dropout": 0.0, "input_dropout": 0.0, "epochs": 3, "rate": 0.02, "device": "cpu"}
_LANDS = (("France", "French"), ("Japan", "Japanese"), ("Kenya", "Swahili"), ("Brazil", "Portuguese"))


def country(rng: random.Random, gap: int) -> tuple[str, str]:
    """The recall puzzle, with a country for its colour and a language for its answer."""
    text, colour = puzzles.recall(rng, gap)
    land, language = _LANDS[puzzles.COLOURS.index(colour)]
    return " ".join(["I grew up in", land, *text.split()[1:-1], "I speak"]), language


PUZZLES: dict[str, Callable[[random.Random], tuple[str, str]]] = {
    "A country, then 40 words of filler": partial(country, gap=40),
    "A country, then 4 words of filler": partial(country, gap=4),
    "A verb far from its subject": puzzles.agreement,
}


class Attempt(NamedTuple):
    checks: pd.DataFrame
    half_life: float | None  # of the median unit before any training; None with no gates

    @property
    def accuracy(self) -> float:
        return float(self.checks["validation_score"].iloc[-1])


def corpus(puzzle: str) -> Corpus:
    return generated(PUZZLES[puzzle])


@cache
def generated(draw: Callable[[random.Random], tuple[str, str]]) -> Corpus:
    rng = random.Random(0)
    rows = pd.DataFrame([draw(rng) for _ in range(EXAMPLES)], columns=["text", "label"])
    return Corpus("puzzle", "classify", *split(rows), defaults=_DEFAULTS)


def example(puzzle: str) -> tuple[str, str]:
    """One of the longer held-out texts, and its answer."""
    rows = corpus(puzzle).validation
    row = rows.iloc[int(rows["text"].str.count(" ").argsort(kind="stable").iloc[len(rows) * 2 // 3])]
    return row["text"], row["label"]


def chance(puzzle: str) -> float:
    """The accuracy of a guess."""
    return 1 / int(corpus(puzzle).train["label"].nunique())


def trainer(puzzle: str, cell: str, start: GateBias, seed: int = 0) -> Trainer:
    """For an untrained network. Every cell and start sees the same batches."""
    return trainer_for(corpus(puzzle), cell=cell, hidden=UNITS, gate_bias=start, holding=start != "default", seed=seed)


def checks(training: Trainer) -> pd.DataFrame:
    """Train to the end. Gives cell, update, seconds and validation_score, as `race_curves` takes them."""
    rows = [
        (training.settings.cell, point.update, point.seconds, point.validation["accuracy"])
        for point in training.run()
        if point.validation
    ]
    return pd.DataFrame(rows, columns=["cell", "update", "seconds", "validation_score"])


def attempt(puzzle: str, cell: str, start: GateBias, seed: int = 0) -> Attempt:
    training = trainer(puzzle, cell, start, seed)
    lives = analysis.half_lives(training.model.trace(example(puzzle)[0])) if CELLS[cell].memory else None
    return Attempt(checks(training), None if lives is None else float(lives["half_life"].median()))
