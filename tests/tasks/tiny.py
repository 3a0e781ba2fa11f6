"""A small model with random weights for each task, fitted to a few rows written here."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from seqviz.data.series import Timeline
from seqviz.model import Model
from seqviz.nets.names import TRAINABLE
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks import task_named
from tests.builders import randomise

_TEXT = pd.DataFrame({"text": ["the cat sat on the mat.", "the dog didn't sit, it ran!", "", "  a cat ran on."]})
_rng = np.random.default_rng(0)
DAYS = pd.DataFrame(
    {
        "date": pd.date_range("2020-01-01", periods=40),
        "high": 15 + 5 * _rng.normal(size=40),
        "rain": _rng.normal(size=40).clip(0),
    }
)
ROWS = {
    "generate": _TEXT,
    "window": _TEXT,
    "tag": pd.DataFrame(
        [
            ("The cat sat .", "DET NOUN VERB PUNCT"),
            ("Cats ran", "NOUN VERB"),
            ("The dog sat on it", "DET NOUN VERB X X"),
        ],
        columns=["text", "tags"],
    ),
    "translate": pd.DataFrame(
        [("the cat", "Le chat"), ("Tom sat on it.", "Voici Tom."), ("a dog", "Un chien de Tom"), ("ran", "Vite")],
        columns=["source", "target"],
    ),
    "names": pd.DataFrame(
        [("Elvish", "Lael"), ("Elvish", "Aelira"), ("Old Orcish", "Grok"), ("Old Orcish", "Ug")],
        columns=["category", "name"],
    ),
    "forecast": Timeline.guessed(DAYS).stamp(DAYS.copy()),
    "signals": pd.DataFrame(
        {
            "series": np.repeat(["a", "b", "c", "d"], [5, 3, 6, 4]),
            "x": _rng.normal(size=18),
            "y": _rng.normal(size=18),
            "label": np.repeat(["up", "down", "flat", "up"], [5, 3, 6, 4]),
        }
    ),
}
shapes = st.fixed_dictionaries(
    {"cell": st.sampled_from(TRAINABLE), "layers": st.integers(1, 2), "seed": st.integers(0, 99)}
)


def tiny(name, **chosen):
    kind = task_named(name)
    settings = Settings(**{**kind.defaults, "hidden": 6, "embedding": 4, "max_length": 8, **chosen})
    task = kind.fit(ROWS[name], settings)
    return Model(name, randomise(Network(task.architecture(settings)), settings.seed, 1.0), task, settings)


def close(a, b):
    largest = float(np.nanmax(np.abs(np.asarray(b, float)), initial=0))  # a random Mamba's outputs reach thousands
    np.testing.assert_allclose(a, b, atol=max(1e-4, 1e-6 * largest), rtol=0)
