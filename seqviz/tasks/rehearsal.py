"""Made-up inputs, on which a model that is being fine-tuned keeps the answers that it gave before.

A model carries no training data, so they are made from its vocabulary and from what it writes itself.
"""

import numpy as np
import torch
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.nets.network import Network

COUNT = 4_000  # inputs
LONGEST = 30  # steps


def random_tokens(size: int, rng: np.random.Generator, longest: int = LONGEST) -> list[np.ndarray]:
    """Runs of ids below `size`. Vocabularies list the commonest first, so ids are drawn by Zipf's law."""
    chances = 1 / (np.arange(size) + 5)
    lengths = rng.integers(1, longest + 1, COUNT)
    return np.split(rng.choice(size, lengths.sum(), p=chances / chances.sum()), np.cumsum(lengths)[:-1])


def variations(examples: Examples, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The examples' ends with their rarest token, which is likely what they teach, and a few others replaced."""
    varied = []
    for at, others in zip(rng.integers(len(examples), size=COUNT), random_tokens(size, rng), strict=True):
        ids = examples.inputs[examples.starts[at] :][: examples.lengths[at]][-LONGEST:]
        replaced = (ids == ids.max()) | (rng.random(len(ids)) < 0.2)
        varied.append(np.where(replaced, np.resize(others[::-1], len(ids)), ids))
    return varied


def random_numbers(examples: Examples, rng: np.random.Generator) -> list[np.ndarray]:
    """The examples with each of their features rescaled, shifted and set adrift."""
    varied = []
    for at in rng.integers(len(examples), size=COUNT // 4):
        steps = examples.inputs[examples.starts[at] :][: examples.lengths[at]]
        scale, shift = rng.normal(size=(2, steps.shape[1]))
        drift = rng.normal(0, 0.3 * rng.random(), steps.shape).cumsum(0)
        varied.append((scale * (steps - steps.mean(0)) + shift + drift).astype(np.float32))
    return varied


def divergence(before: Tensor, after: Tensor) -> Tensor:
    """The Kullback-Leibler divergence between the softmaxes of two sets of logits."""
    return (before.softmax(-1) * (before.log_softmax(-1) - after.log_softmax(-1))).sum(-1)


def draw(logits: Tensor, rng: np.random.Generator) -> Tensor:
    """One id for each row of logits, by chance."""
    reached = logits.softmax(-1).cumsum(-1)
    return torch.searchsorted(reached, torch.from_numpy(rng.random((len(logits), 1), np.float32)) * reached[:, -1:])[
        :, 0
    ]


@torch.no_grad()
def written(network: Network, first: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
    """(len(first), steps) ids: what the network writes, by chance, after each of the ids `first`."""
    readable = network.architecture.tables[0].rows
    ids, states = [torch.as_tensor(first)], None
    while len(ids) < steps:
        logits, states = network.advance(ids[-1][:, None], states)
        ids.append(draw(logits[:, :readable], rng))
    return torch.stack(ids, 1).numpy()
