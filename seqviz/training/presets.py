"""Textbook models as named settings. They fix the layers; the training recipe stays the default one."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Preset:
    title: str
    data: str  # the name of a corpus
    settings: dict[str, Any]
    note: str


_HAMLET = {"max_length": 40, "tokens": "character", "embedding": 0, "hidden": 128}

PRESETS: dict[str, Preset] = {
    "imdb-lstm": Preset(
        "IMDB: LSTM",
        "imdb",
        {"cell": "lstm", "hidden": 32, "vocabulary": 10_000, "embedding": 32, "input_dropout": 0.25, "dropout": 0.25},
        "10,000 words, embedding 32, dropout 0.25, LSTM 32, dropout 0.25, one output.",
    ),
    "imdb-bilstm": Preset(
        "IMDB: two bidirectional LSTMs",
        "imdb",
        {
            "cell": "lstm",
            "tokens": "subword",
            "vocabulary": 8_000,
            "embedding": 64,
            "hidden": (64, 32),
            "bidirectional": True,
            "dense": 64,
            "dropout": 0.5,
            "input_dropout": 0.0,
        },
        "8,000 subwords, embedding 64, BiLSTM 64, BiLSTM 32, dense 64 ReLU, dropout 0.5, one output.",
    ),
    "hamlet-rnn": Preset(
        "Hamlet: simple RNN",
        "hamlet-windows",
        {**_HAMLET, "cell": "rnn"},
        "Reads a window of 40 one-hot characters and predicts the next, with one RNN layer of 128.",
    ),
    "hamlet-gru": Preset(
        "Hamlet: two GRU layers",
        "hamlet-windows",
        {**_HAMLET, "cell": "gru", "layers": 2},
        "Reads a window of 40 one-hot characters and predicts the next, with two GRU layers of 128.",
    ),
    "hamlet-bigru": Preset(
        "Hamlet: bidirectional GRU",
        "hamlet-windows",
        {**_HAMLET, "cell": "gru", "bidirectional": True},
        "Reads a window of 40 characters both ways. That is fair, since the answer lies outside the window.",
    ),
}
