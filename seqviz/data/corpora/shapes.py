"""Cylinder, bell and funnel: noisy signals that each hold one shape, generated anew from a seed (Saito, 1994)."""

import numpy as np
import pandas as pd

from seqviz.data.corpora import Source, Splits
from seqviz.data.series import LABEL, SERIES

STEPS = 64
NOISE = 0.6
SHAPES = ("cylinder", "bell", "funnel")


def shape(name: str, rng: np.random.Generator) -> np.ndarray:
    """A cylinder jumps up, stays and drops; a bell climbs and drops; a funnel jumps up and sinks."""
    start = rng.integers(8, 17)
    share = (np.arange(STEPS) - start) / rng.integers(20, 41)
    outline = {"cylinder": np.ones(STEPS), "bell": share, "funnel": 1 - share}[name] * ((share >= 0) & (share <= 1))
    return np.asarray(rng.normal(6, 1) * outline + rng.normal(0, NOISE, STEPS)).round(2)


def recordings(count: int, seed: int) -> pd.DataFrame:
    rng, labels = np.random.default_rng(seed), np.resize(SHAPES, count)
    return pd.DataFrame(
        {
            SERIES: np.repeat([str(1_000 * seed + number) for number in range(count)], STEPS),
            "signal": np.concatenate([shape(label, rng) for label in labels]),
            LABEL: np.repeat(labels, STEPS),
        }
    )


def read_shapes() -> Splits:
    return recordings(900, 1), recordings(150, 2), recordings(300, 3)


def _sample(name: str) -> str:
    return " ".join(f"{value:g}" for value in shape(name, np.random.default_rng(4)))


CORPUS = Source(
    "shapes",
    "Cylinder, bell, funnel",
    "signals",
    read_shapes,
    credit="Generated: the cylinder, bell and funnel problem of Naoki Saito (1994), in 64 steps and with less noise.",
    defaults={"hidden": 16, "bidirectional": False, "pooling": "final", "input_noise": 0.1},
    samples=tuple(map(_sample, SHAPES)),
)
SOURCES = (CORPUS,)
