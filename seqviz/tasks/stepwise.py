"""What the tasks that choose one of several outputs at each step have in common."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqviz.data.batching import IGNORE, Examples
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.tasks.base import Task

SCORED_STEPS = 4_096  # in one batch; each has an output for every token of the vocabulary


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
    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        loss, right, count = 0.0, 0, 0
        for batch in examples.batches(list(examples.by_length(SCORED_STEPS)), network.device):
            top, targets = self.asked(network, batch)
            logits = network.head(top)
            loss += float(cross_entropy(logits, targets, reduction="sum"))
            right += int((logits.argmax(-1) == targets).sum())
            count += int((targets != IGNORE).sum())
        return {"accuracy": right / count, "loss": loss / count}

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)
