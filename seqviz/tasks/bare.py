"""Imported models that fit no other task: gates alone, or gates and outputs that are shown as they are."""

from collections.abc import Sequence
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
from seqviz.settings import Settings
from seqviz.tasks.base import Rerun, Task
from seqviz.tasks.reading import CHOICES, Reading, Readout, likeliest


def _untrainable() -> NoReturn:
    raise InputError(
        "seqviz does not know what this model was trained to do, so it cannot train or score it. "
        "If it is a classifier or predicts the next token, import it again and say what it predicts."
    )


class Bare(Task):
    """The layers around the recurrent ones could not be rebuilt, so there is no prediction."""

    name = "bare"
    title = "Imported, gates only"
    rank = 99
    prompt = "Your input: text, token ids, or numbers with ; between steps"

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        _untrainable()

    def architecture(self, settings: Settings) -> Architecture:
        _untrainable()

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        _untrainable()

    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        _untrainable()

    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        _untrainable()

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        raise InputError("This model has gates and no prediction; the notes on its card say why. Trace it instead.")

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
        found = [self.values(network(self.read(network, given, Spec()).batch))[0].numpy() for given in inputs]
        if network.architecture.readout != "steps":
            return pd.DataFrame(np.stack(found), columns=list(self.labels))
        frames = {number: pd.DataFrame(steps, columns=list(self.labels)) for number, steps in enumerate(found)}
        return pd.concat(frames, names=["input", "step"])

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        a, chances = network.architecture, self.squash in ("softmax", "sigmoid")
        values = self.values(network.head(top))
        if a.readout != "steps" and (a.looks_ahead or a.readout in ("mean", "max")):  # it answers only at the end
            values = torch.full_like(values, torch.nan)
            values[-1] = self.values(network.head(network.pool(top[None], reading.batch.lengths)))[0]
        shown = values.nanmean(0).argsort(descending=True)[:CHOICES].tolist() if chances else range(a.outputs)[:CHOICES]
        first = values[:, shown[0]].numpy()
        best = likeliest(values, self.labels) if chances else [[(self.labels[0], value)] for value in first]
        best = [[] if np.isnan(row[0][1]) else row for row in best]
        return Readout(
            title="The outputs at each step" if a.readout == "steps" else "The outputs if the input ended here",
            curves={self.labels[index]: values[:, index].numpy() for index in shown},
            domain=(0.0, 1.0) if chances else None,
            tint=first if chances else first / max(np.nanmax(np.abs(first)), 1e-12),
            tint_key=("", self.labels[shown[0]]) if chances else ("low", "high"),
            verdicts=[f"{row[0][0]}: {row[0][1]:.3g}" if row else "" for row in best],
            choices=best if chances and a.outputs > 1 else [],
        )
