"""The training loop, one update at a time, so that its caller can watch, stop or save between any two."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil
import torch

from seqviz.data.batching import Examples
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.network import Batch, Network, Noise
from seqviz.settings import Settings
from seqviz.training.setup import Prepared, pick_device

CHECKS = 10  # validations in a run
CHECK_EXAMPLES = 2_500  # the most examples that a validation reads
WARM_UP = 0.03  # the share of updates over which the rate rises
MIN_UPDATES, MIN_EPOCHS, MAX_EPOCHS = 400, 2, 60  # what `epochs=0` chooses by


@dataclass(frozen=True)
class Point:
    """One update."""

    update: int
    seconds: float  # of training so far
    loss: float
    gradient_norm: float  # before clipping
    validation: dict[str, float] | None = None
    training: dict[str, float] | None = None  # the same scores on a few training examples, without dropout


class Trainer:
    """Trains a copy of `model`. Batches and dropout follow from the seed and the update's number alone."""

    def __init__(self, model: Model, data: Prepared, settings: Settings, checks: int = CHECKS) -> None:
        self.model, self.data, self.settings, self.checks = model, data, settings, checks
        self.device = pick_device(settings.device)
        _check_memory(model.network.size, self.batch_values)
        self.network = copy.deepcopy(model.network).to(self.device).requires_grad_(True)
        if settings.vectors:
            self.network.tables[0].requires_grad_(False)
        self.parameters = [p for p in self.network.parameters() if p.requires_grad and p.numel()]
        self.optimizer = _optimizer(self.parameters, settings)
        self.per_epoch = math.ceil(len(data.train) / settings.batch_size)
        epochs = settings.epochs or min(max(MIN_EPOCHS, math.ceil(MIN_UPDATES / self.per_epoch)), MAX_EPOCHS)
        self.total = epochs * self.per_epoch
        self.validation = _sample(data.validation, CHECK_EXAMPLES)
        self.seen = _sample(data.train, max(len(self.validation) // 5, 100))
        self.update, self.seconds = 0, 0.0
        self.first_loss = self.recent_loss = 0.0
        self.best: tuple[tuple[float, float], Network] | None = None

    @property
    def batch_values(self) -> int:
        """About how many values the layers put out for the largest batch."""
        a, rows = self.model.network.architecture, min(self.settings.batch_size, len(self.data.train))
        width = a.input_width + sum(layer.width for layer in a.recurrent) + a.outputs * (a.readout == "steps")
        return rows * int(self.data.train.lengths.max()) * width

    def run(self) -> Iterator[Point]:
        """Train to the end, from wherever it stands."""
        while self.update < self.total:
            epoch, done = divmod(self.update, self.per_epoch)
            rng = np.random.default_rng([self.settings.seed, epoch])
            examples: Examples = self.data.task.epoch(self.data.train, rng)
            for rows in examples.shuffled(self.settings.batch_size, rng)[done:]:
                yield self._step(examples.batch(rows))

    def current(self) -> Model:
        """The model as it stands."""
        return replace(self.model, network=self._copy())

    def result(self) -> Model:
        """The model that did best on the validation data."""
        return replace(self.model, network=self.best[1]) if self.best else self.current()

    def state(self) -> dict[str, Any]:
        """All that `restore` needs to go on exactly as if there had been no break."""
        return {
            "counters": (self.update, self.seconds, self.first_loss, self.recent_loss),
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "best": self.best and (self.best[0], self.best[1].state_dict()),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.update, self.seconds, self.first_loss, self.recent_loss = state["counters"]
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        if state["best"]:
            self.best = state["best"][0], self._copy()
            self.best[1].load_state_dict(state["best"][1])

    def _step(self, batch: Batch) -> Point:
        began, s = time.perf_counter(), self.settings
        generator = torch.Generator().manual_seed(hash((s.seed, self.update)) % 2**32)
        noise = Noise(generator, s.input_dropout, s.recurrent_dropout, s.dropout)
        for group in self.optimizer.param_groups:
            group["lr"] = s.rate * min((self.update + 1) / (WARM_UP * self.total), 1 - self.update / self.total)

        self.optimizer.zero_grad()
        with torch.enable_grad():
            loss = self.data.task.loss(self.network, self._hide_tokens(batch, generator).to(self.device), noise)
            torch.autograd.backward(loss)
        norm = float(torch.nn.utils.clip_grad_norm_(self.parameters, s.clip or math.inf))
        self._check(loss.item(), norm)
        self.optimizer.step()
        self.update += 1
        self.seconds += time.perf_counter() - began

        due = self.update * self.checks // self.total > (self.update - 1) * self.checks // self.total
        return Point(self.update, self.seconds, loss.item(), norm, *(self.validate() if due else ()))

    def _check(self, loss: float, norm: float) -> None:
        """Stop a run that has diverged."""
        self.first_loss = self.first_loss if self.update else loss
        self.recent_loss += 0.05 * (loss - self.recent_loss)
        if not math.isfinite(loss + norm):
            cause = "the loss or its gradient is no longer finite"
        elif self.recent_loss > 5 * self.first_loss + 1:
            cause = f"the loss has grown from {self.first_loss:.3g} to {self.recent_loss:.3g}"
        else:
            return
        rate, clip = min(self.settings.rate / 10, 0.01), "" if self.settings.clip else " and clipping at 1"
        raise InputError(
            f"Training diverged at update {self.update + 1}: {cause}. Try a learning rate of {rate:g}{clip}."
        )

    @torch.no_grad()
    def validate(self) -> tuple[dict[str, float], dict[str, float]]:
        """Score the network as it stands, and keep it if it is the best so far."""
        task = self.data.task
        scores = task.score(self.network, self.validation)
        merit = (scores[task.metric] * (1 if task.higher_is_better else -1), -scores["loss"])
        if math.isfinite(scores["loss"]) and (self.best is None or merit > self.best[0]):
            self.best = merit, self._copy()
        return scores, task.score(self.network, self.seen)

    def _hide_tokens(self, batch: Batch, generator: torch.Generator) -> Batch:
        tokenizer, rate = self.data.task.tokenizer, self.settings.token_dropout
        if not rate or tokenizer is None or tokenizer.unknown is None:
            return batch
        ids = batch.inputs if batch.inputs.dim() == 2 else batch.inputs[..., 0]
        ids.masked_fill_(torch.rand(ids.shape, generator=generator) < rate, tokenizer.unknown)
        return batch

    def _copy(self) -> Network:
        network = Network.outline(self.network.architecture)
        weights = {name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()}
        network.load_state_dict(weights, assign=True)
        return network.requires_grad_(False)


def _sample(examples: Examples, count: int) -> Examples:
    return examples.select(np.random.default_rng(0).permutation(len(examples))[:count])


def _check_memory(parameters: int, batch_values: int) -> None:
    """Refuse before anything is built. A weight is held about seven times over, and each value has its gates."""
    needed, there = 4 * (7 * parameters + 10 * batch_values), psutil.virtual_memory().total
    if needed > there:
        raise InputError(
            f"Training this would take about {needed / 1e9:,.0f} GB of memory, and this machine has {there / 1e9:.0f}. "
            "Lower the batch size, the maximum length or the units."
        )


def _optimizer(parameters: list[torch.nn.Parameter], s: Settings) -> torch.optim.Optimizer:
    if s.optimizer == "adam":
        return torch.optim.AdamW(parameters, s.rate, weight_decay=s.weight_decay, fused=True)
    if s.optimizer == "rmsprop":
        return torch.optim.RMSprop(parameters, s.rate, alpha=0.9, weight_decay=s.weight_decay)
    return torch.optim.SGD(parameters, s.rate, momentum=0.9, weight_decay=s.weight_decay)
