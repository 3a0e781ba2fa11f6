"""A module's examples as a corpus. They stay in the batches that they came in, with their padding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from seqviz.analysis.live.calls import Call, axes_like
from seqviz.analysis.live.module import LiveModule
from seqviz.analysis.live.runner import CallBatch
from seqviz.analysis.passages import PROBE_TOKENS, Passages, numbered_pieces
from seqviz.analysis.subject import real_steps
from seqviz.data.batching import IGNORE, Examples
from seqviz.errors import InputError
from seqviz.nets.network import Batch
from seqviz.tasks.reading import Reading

NO_TARGETS = "These inputs come with no right answers. Give a DataLoader of (inputs, targets), or one such pair."


@dataclass(frozen=True, repr=False)
class ModulePassages(Passages):
    subject: LiveModule

    @classmethod
    def sampled(cls, subject: LiveModule, tokens: int, name: str) -> "ModulePassages":
        calls = subject.examples.calls
        steps = [call.inputs.flatten(0, 1) for call in calls]
        inputs = torch.cat([each.float() if each.dtype == torch.bfloat16 else each for each in steps]).numpy()
        padded = np.concatenate([np.full(len(call.inputs), call.inputs.shape[1]) for call in calls])
        examples = Examples(inputs, padded.cumsum() - padded, torch.cat([call.lengths for call in calls]).numpy())
        unscored = NO_TARGETS if any(targets is None for targets in subject.examples.targets) else ""
        return cls(subject, name, examples, np.arange(len(examples)), unscored).sample(tokens)

    def batches(self, steps: int) -> Iterator[tuple[np.ndarray, Batch]]:
        examples = self.subject.examples
        call_numbers = np.searchsorted(examples.firsts, self.numbers, "right") - 1
        for number in np.unique(call_numbers).tolist():
            call, passages = examples.calls[number], np.flatnonzero(call_numbers == number)
            size = max(1, steps // call.inputs.shape[1]) if self.subject.runner.separable else len(passages)
            for part in np.split(passages, range(size, len(passages), size)):
                yield part, CallBatch.of(call, torch.tensor(self.numbers[part] - examples.firsts[number]))

    def targets(self, batch: Batch) -> Tensor:
        assert isinstance(batch, CallBatch)
        examples = self.subject.examples
        targets = examples.targets[examples.calls.index(batch.call)]
        assert targets is not None
        targets = self._by_example(targets, batch.call)[batch.rows]
        is_binary = len(self.subject.output_names) == 1 and all(_is_binary(each) for each in examples.targets)
        if targets.is_floating_point() and not is_binary:
            return targets.reshape(*targets.shape[: 1 + self.subject.per_step], -1)
        if not self.subject.per_step:
            return targets.long().reshape(len(targets))
        return targets.long().reshape(targets.shape[:2]).masked_fill(~real_steps(batch), IGNORE)

    def _by_example(self, targets: Tensor, call: Call) -> Tensor:
        """(examples, …), or for answers at each step (examples, steps, …)."""
        count, steps = call.inputs.shape[:2]
        if not self.subject.per_step:
            is_classes = not targets.is_floating_point()
            if targets.numel() == count or (not is_classes and (len(targets) == count or count == 1)):
                return targets.reshape(count, -1)
        elif (axes := axes_like(targets, call.layout.axes, count, steps)).steps is not None:
            return axes.batch_first(targets)
        elif targets.shape == (count * steps,):  # flattened for the loss, in the input's order
            return targets.reshape(steps, count).T if call.layout.axes.steps == 0 else targets.reshape(count, steps)
        wanted = f"each of {steps} steps of {count} examples" if self.subject.per_step else f"each of {count} examples"
        raise InputError(f"The targets have shape {tuple(targets.shape)}. Give one for {wanted}.")

    def probe(self) -> CallBatch:
        _, batch = max(self.batches(PROBE_TOKENS), key=lambda pair: len(pair[0]))
        assert isinstance(batch, CallBatch)
        return batch

    def reading(self, passage: int) -> Reading:
        return self.subject.read(example=int(self.numbers[passage]))

    def pieces(self, passage: int) -> list[str]:
        tokens = self.reading(passage).tokens
        if not self.subject.reads_text:
            return numbered_pieces(tokens)
        is_letters = all(len(token) == 1 for token in tokens) and (self.subject.vocabulary or self.subject.encode)
        return tokens if is_letters else [f" {token}" for token in tokens]

    def text(self, passage: int) -> str:
        number = int(self.numbers[passage])
        return self.subject.examples.at(number)[2] or f"example {number}"


def _is_binary(targets: Tensor | None) -> bool:
    return targets is not None and bool(((targets == 0) | (targets == 1)).all())
