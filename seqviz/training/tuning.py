"""Fine-tuning: a copy of a trained model learns a few more examples, and keeps what it knew."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.corpus import Corpus
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.network import Batch
from seqviz.settings import Settings
from seqviz.tasks.files import OwnData
from seqviz.training.loop import Trainer
from seqviz.training.setup import Prepared, settings_in

GENTLE = {"rate": 0.005, "epochs": 0, "vectors": None, "optimizer": "adam", "weight_decay": 0.0, "device": "auto"}
_NO_DROPOUT = dict.fromkeys(("dropout", "input_dropout", "recurrent_dropout", "token_dropout"), 0.0)
KEEPING = 15.0  # how much the drift on made-up inputs weighs against the loss on a few examples
FEW = 20  # with more examples than this, it weighs less in proportion
YIELDING = 6.0  # how fast that weight falls with the loss of examples that are still not learned
CLASS_UPDATES = 150
FEWEST_STEPS, MOST_STEPS = 400, 2_000  # of made-up input in an update; a larger network gets fewer
STEP_WEIGHTS = 2e8


class Tuner(Trainer):
    """Each update also holds the copy to the original's answers on made-up inputs, so that little else moves."""

    def __init__(self, model: Model, data: Prepared, settings: Settings) -> None:
        super().__init__(replace(model, card=model.card.replace(scores={}, verified=False)), data, settings)
        self.replay = None  # each update makes up other inputs
        self.picks_classes = data.task.metric == "accuracy"
        if self.picks_classes and not settings.epochs:  # a confident answer takes longer to turn
            self.total = max(self.total, self.per_epoch * math.ceil(CLASS_UPDATES / self.per_epoch))
        self.original = copy.deepcopy(model.network).to(self.device).requires_grad_()  # so it shares the kernels
        self.weight = KEEPING * min(1, FEW / len(data.train))
        invented = data.task.invent(model.network, data.train, np.random.default_rng(settings.seed))
        order = np.random.default_rng(0).permutation(len(invented))
        self.unseen, self.rehearsed = (invented.select(rows) for rows in np.split(order, [len(order) // 20]))
        tables = model.network.tables
        multiplied = model.network.size - sum(table.numel() for table in tables) * (not model.network.architecture.tied)
        steps = np.clip(STEP_WEIGHTS / multiplied, FEWEST_STEPS, MOST_STEPS)
        self.rehearsed_rows = max(8, int(steps / invented.lengths.mean()))
        self._hold_other_tokens()

    def _hold_other_tokens(self) -> None:
        """Adam takes a full step on the faintest gradient, so only the vectors of the examples' tokens may move."""
        inputs = self.data.train.inputs
        for table, ids in zip(self.network.tables, inputs.reshape(len(inputs), -1).T, strict=False):
            met = torch.zeros(len(table), 1).index_fill_(0, torch.tensor(ids).long(), 1)
            table.register_hook(met.to(self.device).mul)

    def loss(self, batch: Batch) -> Tensor:
        rng = np.random.default_rng([self.settings.seed, self.update])
        made_up = next(
            self.rehearsed.batches([rng.integers(len(self.rehearsed), size=self.rehearsed_rows)], self.device)
        )
        with torch.no_grad():
            before = self.original(made_up)
        drift = self.data.task.drift(before, self.network(made_up))
        loss, weight = super().loss(batch), torch.tensor(self.weight)
        if self.picks_classes and 4 * self.update > self.total:
            weight = weight * (-YIELDING * loss.detach()).exp().clamp(min=0.05)  # where the two clash, the examples win
        return loss + weight * _real_steps(drift, made_up).mean()

    def result(self) -> Model:
        """The last model, since an earlier one that fits the examples as well has kept less."""
        tuned = self.current()
        return replace(tuned, card=tuned.card.replace(notes=(*tuned.card.notes, *self._what_moved(tuned))))

    @torch.no_grad()
    def _what_moved(self, tuned: Model) -> list[str]:
        task, networks = self.data.task, (self.model.network, tuned.network)
        before, after = (task.score(network, self.validation)[task.metric] for network in networks)
        batch = self.unseen.batch(np.arange(len(self.unseen)))
        first, second = (task.values(network(batch)) for network in networks)
        moved = float(_real_steps((second - first).abs().amax(-1), batch).mean())
        notes = [
            f"Fine-tuning took the {task.metric} on its examples from {before:.3g} to {after:.3g}. "
            f"On {len(self.unseen)} made-up inputs, its answers moved by {moved:.2g} on average."
        ]
        if task.tokenizer and not task.reads_numbers:
            for sample in tuned.card.samples:
                if (was := _answer(self.model, sample)) != (now := _answer(tuned, sample)):
                    notes.append(f"For {sample!r} it answered {was!r}, and now answers {now!r}.")
            inputs = self.data.train.inputs
            if unknown := int((inputs.reshape(len(inputs), -1)[:, 0] == task.tokenizer.unknown).sum()):
                notes.append(
                    f"Tokens of the examples that are outside its vocabulary, and all look alike to it: {unknown}."
                )
        return notes


def _answer(model: Model, sample: str) -> str:
    """The words of a prediction, or else its likeliest class."""
    answer = model.predict([sample])
    words = answer.select_dtypes(exclude="number").drop(columns="text", errors="ignore")
    return " ".join(words.iloc[:, -1]) if len(words.columns) else str(answer.iloc[0].idxmax())


def _real_steps(values: Tensor, batch: Batch) -> Tensor:
    """Of (batch, steps) values, those that are neither padding nor a source. One value for each input stays."""
    if values.dim() == 1:
        return values
    steps = torch.arange(values.shape[1], device=values.device)
    first = 0 if batch.handover is None else batch.handover[:, None]
    return values[(steps >= first) & (steps < batch.lengths[:, None])]


def check_tunable(model: Model) -> None:
    if not model.task.roles or not model.network.architecture.outputs:
        raise InputError(f"{model.name} has no known head, so there is no prediction to train. Choose another model.")


def typed_rows(model: Model, text: str) -> pd.DataFrame:
    if not text.strip():
        raise InputError("There are no examples yet. Type at least one.")
    return model.rows(OwnData.of(model.task.typed_examples(text), model.task.name))[0]


def tuning_corpus(model: Model, rows: pd.DataFrame) -> Corpus:
    """A handful of rows cannot be split, so all are trained on and progress is checked on the same ones."""
    check_tunable(model)
    return Corpus(f"{model.name}-examples", model.task.name, rows, rows, rows[:0], samples=model.card.samples)


def tuning_settings(model: Model, **chosen: Any) -> Settings:
    for name in chosen:
        if name in settings_in("Network", "Input") and name != "max_length":
            raise InputError(f"Fine-tuning keeps the model's layers and vocabulary, so {name} cannot be changed.")
    return (model.settings or Settings(**model.task.defaults)).replace(**GENTLE | _NO_DROPOUT | chosen)
