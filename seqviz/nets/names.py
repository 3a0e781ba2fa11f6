"""The names that settings choose among. They stand apart so that a command's help need not load PyTorch."""

from typing import Literal

TRAINABLE = ["rnn", "gru", "lstm", "single-gate", "peephole", "output-peephole", "mingru", "slstm", "mamba"]
"""The cells of `CELLS` that are offered for training. The others are only met in imported models."""

GateBias = Literal["default", "forget-one", "chrono"]
