"""What the tasks that choose one of several outputs at each step have in common."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqviz.data.batching import IGNORE, Examples
from seqviz.nets.network import Batch, Network, Noise
from seqviz.tasks.base import Task

CHOICES = 5  # how many outputs a readout lists for a step
SCORED_STEPS = 4_096  # in one batch; each has an output for every token of the vocabulary


class Stepwise(Task):
    """Loss and accuracy are means over the steps that have a target. The loss is in nats."""

    def answers(self, network: Network, batch: Batch, noise: Noise | None = None) -> tuple[Tensor, Tensor]:
        """The raw outputs and the targets of the steps that have one."""
        assert batch.targets is not None
        top, targets = network.run(batch, noise=noise).flatten(0, 1), batch.targets.flatten()
        asked = (targets != IGNORE).nonzero()[:, 0]
        if len(asked) < len(targets):
            top, targets = top.index_select(0, asked), targets[asked]
        return network.head(top, noise), targets

    def loss(self, network: Network, batch: Batch, noise: Noise | None = None) -> Tensor:
        return cross_entropy(*self.answers(network, batch, noise))

    @torch.no_grad()
    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        loss, right, count = 0.0, 0, 0
        for rows in examples.by_length(SCORED_STEPS):
            logits, targets = self.answers(network, examples.batch(rows).to(network.device))
            loss += float(cross_entropy(logits, targets, reduction="sum"))
            right += int((logits.argmax(-1) == targets).sum())
            count += len(targets)
        return {"accuracy": right / count, "loss": loss / count}

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)


def likeliest(chances: Tensor, names: list[str]) -> list[list[tuple[str, float]]]:
    """For each row of (steps, outputs), the few likeliest by name, best first."""
    best = chances.topk(min(CHOICES, chances.shape[1]))
    rows = zip(np.array(names, object)[best.indices.numpy()], best.values.tolist(), strict=True)
    return [list(zip(*row, strict=True)) for row in rows]
