"""Learning a class that few examples have. Left alone, a network answers the common class and memorises the rest."""

import numpy as np

from seqviz.data.batching import Examples

RARE = 4  # a class is rare if another has more than this many times its examples
EVENING = 0.75  # 0 would draw the classes as they come, and 1 equally often
CLEAR = 3  # standard deviations


def has_rare_class(examples: Examples) -> bool:
    if examples.targets is None or examples.targets.ndim > 1:
        return False
    counts = np.bincount(examples.targets)
    return bool(counts.max() > RARE * counts[counts > 0].min())


def evened(examples: Examples, rng: np.random.Generator) -> Examples:
    """As many examples, with those of a rare class drawn more often."""
    if not has_rare_class(examples):
        return examples
    assert examples.targets is not None
    chances = np.bincount(examples.targets)[examples.targets] ** -EVENING
    return examples.select(rng.choice(len(examples), len(examples), p=chances / chances.sum()))


def telling_tokens(examples: Examples, tokens: int) -> np.ndarray:
    """(tokens, classes), from −1 to 1: 0 unless a token comes clearly more or less often in a class than by chance."""
    assert examples.targets is not None
    counts = np.zeros((tokens, examples.targets.max() + 1), np.float32)
    for start, length, target in zip(examples.starts, examples.lengths, examples.targets, strict=True):
        counts[examples.inputs[start : start + length], target] += 1  # once for each text
    shares = counts.sum(0) / counts.sum()
    expected = counts.sum(1, keepdims=True) * shares
    deviations = (counts - expected) / np.sqrt(expected * (1 - shares) + 0.25)
    return np.tanh((deviations - deviations.clip(-CLEAR, CLEAR)) / CLEAR)
