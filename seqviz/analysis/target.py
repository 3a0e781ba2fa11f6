"""The one number that a question is about: a chosen output at a chosen step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from seqviz.errors import InputError, unknown
from seqviz.model import Model
from seqviz.nets.network import Batch, Engine
from seqviz.tasks.reading import Reading
from seqviz.tracing.edits import indices

OVERFLOW = "This model's state overflows on this input. Try a shorter one, or retrain with tanh or a lower rate."


def per_step(model: Model) -> bool:
    """Whether the model answers at every step, and not once for a whole sequence."""
    return model.network.architecture.readout == "steps"


def output_names(model: Model) -> Sequence[str]:
    """What each column of `answers` stands for."""
    a = model.network.architecture
    if a.outputs:
        return model.task.output_names(model.network)
    return [f"unit {unit}" for unit in range(a.recurrent[-1].width)]


def answers(model: Model, features: Tensor) -> Tensor:
    """What people read off the head, such as probabilities. With no head, the top layer's units stand in.

    In float64, where a probability near 1 still has a slope.
    """
    network = model.network
    return model.task.values(network.head(features).double()) if network.architecture.outputs else features.double()


def answers_at(model: Model, batch: Batch, step: int, x: Tensor | None = None, engine: Engine | None = None) -> Tensor:
    """(batch, outputs): the answers at `step`, or for each whole sequence if the model gives only that."""
    top = model.network.run(batch, x=x, engine=engine)
    return answers(model, top[:, step] if per_step(model) else model.network.pool(top, batch.lengths))


def as_reading(model: Model, given: Any, **options: Any) -> Reading:
    return given if isinstance(given, Reading) else model.read(given, **options)


def answering_steps(reading: Reading) -> range:
    """The steps that have an output: all but an encoder's."""
    handover = reading.batch.handover
    return range(0 if handover is None else int(handover[0]), len(reading.tokens))


@dataclass(frozen=True)
class Target:
    model: Model
    reading: Reading
    batch: Batch  # as much of the input as the output can depend on
    step: int
    output: int
    values: Tensor  # (outputs,): every answer at that step

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, reading: Reading, step: int | None = None, output: str | int | None = None) -> "Target":
        """By default the last step and its largest output.

        A model with one answer for a whole sequence is asked what it would say if the input ended at `step`.
        """
        a, steps, batch = model.network.architecture, answering_steps(reading), reading.batch
        step = steps[-1] if step is None else indices([step], len(reading.tokens), "step")[0]
        if step not in steps:
            raise InputError(f"The encoder gives no output at step {step}. Choose one from {steps[0]} to {steps[-1]}.")
        if not (per_step(model) and a.looks_ahead and not a.decoder):
            batch = Batch(batch.inputs[:, : step + 1], torch.tensor([step + 1]), handover=batch.handover)
        values, names = answers_at(model, batch, step)[0], list(output_names(model))
        if not values.isfinite().all():
            raise InputError(OVERFLOW)
        if isinstance(output, str):
            if output not in names:
                raise unknown("output", output, names if len(names) <= 20 else _likeliest(values, names, 20))
            output = names.index(output)
        chosen = int(values.argmax()) if output is None else indices([output], len(names), "output")[0]
        return cls(model, reading, batch, step, chosen, values)

    @property
    def name(self) -> str:
        return output_names(self.model)[self.output]

    @property
    def value(self) -> float:
        return float(self.values[self.output])

    @property
    def x(self) -> Tensor:
        """What the first layer reads: (1, steps, width)."""
        return self.model.network.embed(self.batch.inputs).detach()

    def measure(self, x: Tensor, engine: Engine | None = None) -> Tensor:
        """The chosen output for each of several inputs, (count, steps, width), read in place of the real one."""
        count, handover = len(x), self.batch.handover
        lengths = torch.full((count,), x.shape[1])
        batch = Batch(self.batch.inputs, lengths, handover=None if handover is None else handover.expand(count))
        return answers_at(self.model, batch, self.step, x, engine)[:, self.output]

    def table(self, **columns: Any) -> pd.DataFrame:
        """One row for each step that the output can depend on. `attrs` says which output that is."""
        steps = range(self.batch.inputs.shape[1])
        return self.label(pd.DataFrame({"step": steps, "token": self.reading.tokens[: len(steps)], **columns}))

    def label(self, table: pd.DataFrame) -> pd.DataFrame:
        table.attrs |= {"step": self.step, "output": self.name, "value": self.value}
        return table


def outputs(model: Model, given: Any, *, step: int | None = None, **options: Any) -> pd.DataFrame:
    """The outputs that can be explained at `step`, largest first: `output`, `value`. The index is its number."""
    target = Target.of(model, as_reading(model, given, **options), step)
    table = pd.DataFrame({"output": output_names(model), "value": target.values.numpy()})
    return target.label(table.sort_values("value", ascending=False, kind="stable"))


def _likeliest(values: Tensor, names: Sequence[str], count: int) -> list[str]:
    return [names[index] for index in values.topk(count).indices]
