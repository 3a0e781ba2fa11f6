"""Imported models that fit no other task: gates alone, or gates and outputs that are shown as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NoReturn, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError, Spec
from seqviz.nets.anatomy import ACTIVATIONS
from seqviz.nets.architecture import ActivationName, Architecture
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.questions import Ambiguous, Question
from seqviz.settings import Settings
from seqviz.tasks.base import Rerun, Task
from seqviz.tasks.reading import CHOICES, Reading, Readout, likeliest

MAX_CURVES = 12  # of outputs that are not chances


def _untrainable(questions: Sequence[Question] = ()) -> NoReturn:
    if questions:
        raise Ambiguous(*questions)
    raise InputError(
        "seqviz does not know what this model was trained to do, so it cannot train or score it. "
        "If it is a classifier or predicts the next token, import it again and say what it predicts."
    )


class Bare(Task):
    """There is no prediction: the layers after the recurrent ones could not be rebuilt, or `questions` are open."""

    name = "bare"
    title = "Imported, gates only"
    rank = 99
    prompt = "Your input: text, token ids, or numbers with ; between steps"

    questions: tuple[Question, ...] = ()

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        _untrainable()

    def architecture(self, settings: Settings) -> Architecture:
        _untrainable(self.questions)

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        _untrainable(self.questions)

    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        _untrainable(self.questions)

    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        _untrainable(self.questions)

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        if self.questions:
            raise Ambiguous(*self.questions)
        raise InputError("This model has gates and no prediction; the notes on its card say why. Trace it instead.")

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        reading = super().read(network, sequence, options)
        if not self.questions:
            return reading
        keys = ", ".join(question.key for question in self.questions)
        return replace(reading, notes=(f"There is no prediction until its import's questions are answered: {keys}.",))

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout | None:
        return None


class Outputs(Bare):
    """The head is known: a regression, several labels at once, or a class for each step."""

    name = "outputs"
    title = "Imported, with outputs"
    rank = 98

    labels: tuple[str, ...]
    squash: Literal["softmax"] | ActivationName = "linear"

    def output_names(self, network: Network) -> Sequence[str]:
        return self.labels

    def values(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1) if self.squash == "softmax" else ACTIVATIONS[self.squash].apply(outputs)

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """A column for each output, and a row for each input; or for each input and step, if it answers at each."""
        answers = [self.values(network(self.read(network, one, Spec()).batch))[0].numpy() for one in inputs]
        if network.architecture.readout != "steps":
            return pd.DataFrame(np.stack(answers), columns=list(self.labels))
        frames = {number: pd.DataFrame(steps, columns=list(self.labels)) for number, steps in enumerate(answers)}
        return pd.concat(frames, names=["input", "step"])

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        a, chances = network.architecture, self.squash in ("softmax", "sigmoid")
        values = self.values(network.head(top))
        if a.readout != "steps" and (a.looks_ahead or a.readout in ("mean", "max")):  # it answers only at the end
            values = torch.full_like(values, torch.nan)
            values[-1] = self.values(network.head(network.pool(top[None], reading.batch.lengths)))[0]
        if chances:
            shown = values.nanmean(0).argsort(descending=True)[:CHOICES].tolist()
        else:
            shown = list(range(a.outputs)[:MAX_CURVES])
        title = "The outputs at each step" if a.readout == "steps" else "The outputs if the input ended here"
        if len(shown) < a.outputs:
            title += f" (the {len(shown)} likeliest" if chances else f" (the first {len(shown)}"
            title += f" of {a.outputs:,})"
        first = values[:, shown[0]].numpy()
        best = likeliest(values, self.labels) if chances else [[(self.labels[0], value)] for value in first]
        best = [[] if np.isnan(row[0][1]) else row for row in best]
        return Readout(
            title=title,
            curves={self.labels[index]: values[:, index].numpy() for index in shown},
            domain=(0.0, 1.0) if chances else None,
            tint=first if chances else first / max(np.nanmax(np.abs(first)), 1e-12),
            tint_key=("", self.labels[shown[0]]) if chances else ("low", "high"),
            verdicts=[f"{row[0][0]}: {_in_full(row[0][1])}" if row else "" for row in best],
            choices=best if chances and a.outputs > 1 else [],
        )


def open_questions(task: Task) -> tuple[Question, ...]:
    """What the import of a model left unanswered."""
    if isinstance(task, Bare) and task.questions:
        return task.questions
    return task.tokenizer.rules.questions if task.tokenizer and task.tokenizer.rules else ()


def _in_full(value: float) -> str:
    return f"{value:,.2f}" if abs(value) >= 1 else np.format_float_positional(value, 3, fractional=False, trim="-")
