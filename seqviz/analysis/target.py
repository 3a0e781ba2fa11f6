"""The one number that a question is about: a chosen output at a chosen step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.subject import OVERFLOW, Answer, Subject
from seqviz.analysis.subjects import Analysable, read_input
from seqviz.errors import InputError, unknown
from seqviz.nets.network import Batch
from seqviz.tasks.reading import Reading
from seqviz.tracing.edits import indices

MOST_LISTED = 20  # outputs, in the message for a name that is not among them


def answering_steps(reading: Reading) -> range:
    """The steps that have an output: all but an encoder's."""
    handover = reading.batch.handover
    return range(0 if handover is None else int(handover[0]), len(reading.tokens))


@dataclass(frozen=True)
class Target:
    subject: Subject
    reading: Reading
    batch: Batch  # as much of the input as the output can depend on
    step: int
    output: int
    values: Tensor  # (outputs,): every answer at that step

    @classmethod
    @torch.no_grad()
    def of(
        cls, model: Analysable, value: Any, step: int | None = None, output: str | int | None = None, **options: Any
    ) -> "Target":
        """By default the last step, and its largest output or the first of a forecaster's.

        A model with one answer for a whole sequence is asked what it would say if the input ended at `step`.
        """
        subject, reading = read_input(model, value, **options)
        steps, batch = answering_steps(reading), reading.batch
        step = steps[-1] if step is None else indices([step], len(reading.tokens), "step")[0]
        if step not in steps:
            raise InputError(f"The encoder gives no output at step {step}. Choose one from {steps[0]} to {steps[-1]}.")
        if step != steps[-1] and not (subject.per_step and subject.looks_ahead):
            batch = subject.vary(batch, lengths=torch.tensor([step + 1]))
        values = subject.answers(batch, (torch.tensor([0]), torch.tensor([step])))[0]
        if not values.isfinite().all():
            raise InputError(OVERFLOW)
        return cls(subject, reading, batch, step, _output_number(subject, values, output), values)

    @property
    def answer(self) -> Answer:
        return Answer(self.batch, self.step, self.output)

    @property
    def name(self) -> str:
        return self.subject.output_names[self.output]

    @property
    def value(self) -> float:
        return float(self.values[self.output])

    @property
    def steps(self) -> int:
        """How many the output can depend on, without padding."""
        return min(len(self.reading.tokens), self.batch.inputs.shape[1])

    @property
    def x(self) -> Tensor:
        """The tokens' vectors, or the numbers: (1, steps, width)."""
        return self.subject.embed(self.batch)

    def measure(self, x: Tensor) -> Tensor:
        """The chosen output for each of several inputs, (count, steps, width), read in place of the real one."""
        count, steps = x.shape[:2]
        lengths = torch.full((count,), steps) if steps < self.batch.inputs.shape[1] else None
        batch = self.subject.vary(self.batch, torch.zeros(count, dtype=torch.int64), lengths=lengths)
        at = torch.arange(count), torch.full((count,), self.step)
        return self.subject.answers(batch, at, x=x)[:, self.output]

    @torch.enable_grad()
    def slopes(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """`measure(x)`, and its gradient with respect to `x`, in float64."""
        x = x.detach().requires_grad_()
        values = self.measure(x)
        [gradient] = torch.autograd.grad(values.sum(), x, materialize_grads=True)
        return values.detach(), gradient.double()

    def table(self, **columns: np.ndarray) -> pd.DataFrame:
        """One row for each step that the output can depend on. `attrs` says which output that is."""
        where = {"step": range(self.steps), "token": self.reading.tokens[: self.steps]}
        return self.label(pd.DataFrame(where | {name: values[: self.steps] for name, values in columns.items()}))

    def label(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs |= {"step": self.step, "output": self.name, "value": self.value}
        return table


def outputs(model: Analysable, inputs: Any, *, step: int | None = None, **options: Any) -> pd.DataFrame:
    """The outputs that can be explained at `step`, the default first: `output`, `value`. The index is its number."""
    target = Target.of(model, inputs, step, **options)
    table = pd.DataFrame({"output": target.subject.output_names, "value": target.values.numpy()})
    if target.subject.ranks_outputs:
        table = table.sort_values("value", ascending=False, kind="stable")
    return target.label(table)


def _output_number(subject: Subject, values: Tensor, output: str | int | None) -> int:
    names = list(subject.output_names)
    if output is None:
        return int(values.argmax()) if subject.ranks_outputs else 0
    if not isinstance(output, str):
        return indices([output], len(names), "output")[0]
    if output not in names:
        largest = values.topk(min(len(names), MOST_LISTED)).indices.sort().values
        raise unknown("output", output, [names[index] for index in largest])
    return names.index(output)
