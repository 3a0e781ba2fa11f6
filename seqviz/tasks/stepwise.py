"""What the tasks that choose one of several outputs at each step have in common."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqviz.data.batching import IGNORE, Examples
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.tasks.base import Task
from seqviz.tasks.rehearsal import divergence

SCORED_STEPS = 4_096  # in one batch
CACHED_LOGITS = 2**19  # the most that a CPU scores at once: each step has one for every token of the vocabulary


class Answers(NamedTuple):
    """One value for each step that has a target. An example's steps are together and in order, the longest first."""

    targets: np.ndarray
    predicted: np.ndarray
    losses: np.ndarray

    def means(self) -> dict[str, float]:
        return {
            "accuracy": float((self.predicted == self.targets).mean()),
            "loss": float(self.losses.mean(dtype=float)),
        }


class Stepwise(Task):
    """Loss and accuracy are means over the steps that have a target. The loss is in nats."""

    def asked(self, network: Network, batch: Batch, noise: Dropout | None = None) -> tuple[Tensor, Tensor]:
        """What the head reads, and the target, for the steps that have one.

        On a GPU the other steps stay, with the target `IGNORE`: to count them would mean waiting for it.
        """
        assert batch.targets is not None
        top, targets = network.run(batch, noise=noise).flatten(0, 1), batch.targets.flatten()
        if top.is_cpu and len(kept := torch.from_numpy(np.flatnonzero(targets.numpy() != IGNORE))) < len(targets):
            return top.index_select(0, kept), targets[kept]
        return top, targets

    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        return network.cross_entropy(*self.asked(network, batch, noise), noise)

    @torch.no_grad()
    def answers(self, network: Network, examples: Examples) -> Answers:
        parts = []
        for batch in examples.batches(list(examples.by_length(SCORED_STEPS)), network.device):
            top, targets = self.asked(network, batch)
            rows = math.ceil(CACHED_LOGITS / network.architecture.outputs) if top.is_cpu else len(top)
            for features, right in zip(top.split(rows), targets.split(rows), strict=True):
                logits = network.head(features).float()
                parts.append((right, logits.max(-1).indices, cross_entropy(logits, right, reduction="none")))
        columns = [torch.cat(column).cpu().numpy() for column in zip(*parts, strict=True)]
        return Answers(*(column[columns[0] != IGNORE] for column in columns))

    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        return self.answers(network, examples).means()

    def drift(self, before: Tensor, after: Tensor) -> Tensor:
        return divergence(before, after)

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)
