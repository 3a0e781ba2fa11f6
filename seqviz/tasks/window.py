"""Many to one: read a fixed window of text, then predict the one token after it."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import Spec
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.settings import Settings
from seqviz.tasks import rehearsal
from seqviz.tasks.base import Rerun
from seqviz.tasks.generate import Generate
from seqviz.tasks.reading import Reading, Readout
from seqviz.tasks.writing import Sampler
from seqviz.trace_options import Continuation

STRIDE = 3  # between the windows of one epoch


class Window(Generate):
    """`max_length` is the window. The answer lies outside it, so the network may read it in both directions."""

    name = "window"
    title = "Next from a window"
    rank = 6
    corpus = "hamlet-windows"
    defaults = {"tokens": "character", "hidden": 128, "max_length": 40, "batch_size": 128, "gate_bias": "default"}
    suffixes = ()

    window: int = 40

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        return super().fit(rows, settings, tokenizer).replace(window=settings.max_length)

    @classmethod
    def sees_answer(cls, settings: Settings) -> str | None:
        return None

    def architecture(self, settings: Settings) -> Architecture:
        return super().architecture(settings).replace(readout="final")

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        ids = self.stream(rows)
        width = min(self.window, len(ids) - 1)
        return _windows(ids, np.arange(0, len(ids) - width, STRIDE if training else 1), width)

    def epoch(self, examples: Examples, rng: np.random.Generator) -> Examples:
        ids, width = examples.inputs, int(examples.lengths[0])
        starts = examples.starts + rng.integers(STRIDE, size=len(examples))
        return _windows(ids, np.minimum(starts, len(ids) - width - 1), width)

    def asked(self, network: Network, batch: Batch, noise: Dropout | None = None) -> tuple[Tensor, Tensor]:
        assert batch.targets is not None
        return network.features(batch, noise=noise), batch.targets

    def writes(self, architecture: Architecture) -> bool:
        return True

    @torch.no_grad()
    def continuation(self, network: Network, ids: list[int], options: Continuation) -> list[int]:
        """The window slides, and is read afresh for each token."""
        pick, text = Sampler(options, self.barred(network)), list(ids)
        for _ in range(options.length):
            window = text[-self.window :]
            text.append(pick(network(Batch(torch.tensor([window]), torch.tensor([len(window)])).to(network.device))[0]))
        return text[len(ids) :]

    @torch.no_grad()
    def invent(self, network: Network, examples: Examples, rng: np.random.Generator) -> Examples:
        """Every window of a few texts that the network writes, once the random start has slid out of them."""
        starts = np.concatenate(rehearsal.random_tokens(network.architecture.outputs, rng))
        texts, lengths = torch.from_numpy(np.resize(starts, (32, self.window))), torch.full((32,), self.window)
        for _ in range(self.window + rehearsal.COUNT // 32):
            following = rehearsal.draw(network(Batch(texts[:, -self.window :], lengths)), rng)
            texts = torch.cat([texts, following[:, None]], 1)
        return Examples.of(list(texts[:, self.window :].unfold(1, self.window, 1).flatten(0, 1).numpy()))

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        """Only the last window is on the timeline, since the network sees no more."""
        whole = super().read(network, sequence, options)
        cut = max(0, len(whole.tokens) - self.window)
        return replace(
            whole,
            tokens=whole.tokens[cut:],
            batch=Batch(whole.batch.inputs[:, cut:], whole.batch.lengths - cut),
            known=whole.known[cut:],
            positions=whole.positions[cut:],
            given=None if whole.given is None else max(0, whole.given - cut),
        )

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        ends = torch.arange(1, len(top) + 1).split(16)
        logits = [rerun(Batch(reading.batch.inputs[:, : int(end[-1])].expand(len(end), -1), end)) for end in ends]
        readout = self.describe(network, reading, torch.cat(logits))
        return replace(readout, title="Surprise at each token, had the window ended just before it")


def _windows(ids: np.ndarray, starts: np.ndarray, width: int) -> Examples:
    return Examples(ids, starts, np.full(len(starts), width), ids[starts + width])
