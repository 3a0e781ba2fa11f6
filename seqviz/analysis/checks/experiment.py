"""One batch with its answers, to be compared with those for the batch altered."""

import torch
from torch import Tensor

from seqviz.analysis.subject import Subject, real_steps
from seqviz.nets.network import Batch

ROUNDING = 1e-5  # of the answers' size, between runs of the same shape


class Experiment:
    def __init__(self, subject: Subject, batch: Batch, real: Tensor | None = None) -> None:
        """`real`, (batch, steps), marks what is not padding."""
        self.subject, self.batch, self.real = subject, batch, real_steps(batch) if real is None else real
        self.answers = self.run(batch.inputs)
        self.scale = float(self.answers.nan_to_num().abs().max())
        self.tolerance = ROUNDING * self.scale
        self._generator = torch.Generator().manual_seed(0)

    @torch.no_grad()
    def run(self, inputs: Tensor) -> Tensor:
        """(batch, outputs); or with an answer at each step (batch, steps, outputs), zero in the padding."""
        batch = self.subject.vary(self.batch, inputs=inputs)
        if not self.subject.per_step:
            return self.subject.answers(batch)
        rows, steps = self.real.nonzero().T
        answers = self.subject.answers(batch, (rows, steps))
        return answers.new_zeros(*self.real.shape, answers.shape[1]).index_put((rows, steps), answers)

    def change(self, inputs: Tensor) -> Tensor:
        """How far the answers move for other inputs: (batch,), or (batch, steps)."""
        return (self.run(inputs) - self.answers).abs().amax(-1)

    def scrambled(self, where: Tensor) -> Tensor:
        """The inputs, with the real steps that `where` marks replaced by others drawn from the batch."""
        inputs, chosen = self.batch.inputs.clone(), where & self.real
        pool = inputs[self.real]
        inputs[chosen] = pool[torch.randint(len(pool), (int(chosen.sum()),), generator=self._generator)]
        return inputs
