"""The training loop, one update at a time, so that its caller can watch, stop or save between any two."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.nets.kernels import clock
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.settings import Settings
from seqviz.training.devices import pick_device
from seqviz.training.optimiser import Optimiser
from seqviz.training.replay import Replay, step_multiple
from seqviz.training.setup import Prepared

CHECKS = 10  # validations in a run
CHECK_EXAMPLES = 2_500  # the most examples that a validation reads
CHECK_SHARE = 0.15  # validations read about this many examples for each one trained on
GPU_STRIDE = 20  # updates between two looks at the loss, each of which waits for the GPU
WARM_UP = 0.03  # the share of updates over which the rate rises
MIN_UPDATES, MIN_EPOCHS, MAX_EPOCHS = 400, 2, 60  # what `epochs=0` chooses by


@dataclass(frozen=True)
class Point:
    """One update; on a GPU, the mean of the last few."""

    update: int
    seconds: float  # of training so far, without compiling and validation
    loss: float
    gradient_norm: float  # before clipping
    validation: dict[str, float] | None = None
    training: dict[str, float] | None = None  # the same scores on a few training examples, without dropout


class Trainer:
    """Trains a copy of `model`. Batches and dropout follow from the seed and the update's number alone."""

    def __init__(self, model: Model, data: Prepared, settings: Settings, checks: int = CHECKS) -> None:
        self.model, self.data, self.settings, self.checks = model, data, settings, checks
        self.device = pick_device(model.network, settings, self.batch_values)
        self.network = copy.deepcopy(model.network).to(self.device).requires_grad_(True)
        if settings.vectors:
            self.network.tables[0].requires_grad_(False)
        self.optimiser = Optimiser([p for p in self.network.parameters() if p.requires_grad and p.numel()], settings)
        self.noise = Dropout(
            torch.Generator(self.device),
            settings.input_dropout,
            settings.recurrent_dropout,
            settings.dropout,
            settings.input_noise,
        )
        self.replay = Replay(self.noise.generator) if settings.device == "cuda-graphs" else None
        self.stride = 1 if self.device.type == "cpu" else GPU_STRIDE
        self.per_epoch = math.ceil(len(data.train) / settings.batch_size)
        epochs = settings.epochs or min(max(MIN_EPOCHS, math.ceil(MIN_UPDATES / self.per_epoch)), MAX_EPOCHS)
        self.total = epochs * self.per_epoch
        self.validation = _sample(data.validation, CHECK_EXAMPLES)
        count = max(200, int(CHECK_SHARE * epochs * len(data.train) / checks))
        self.seen = _sample(data.train, max(min(count, len(self.validation)) // 4, 100))
        if data.train.per_step:  # every step is an answer, so fewer of longer sequences tell as much
            count = math.ceil(count * min(1, data.train.lengths.mean() / data.validation.lengths.mean()))
        self.glance = _sample(self.validation, count)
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
        began, unread = clock(), []
        for batch in self._batches():
            unread.append(self._step(batch))
            due = self.update * self.checks // self.total > (self.update - 1) * self.checks // self.total
            if due or self.update == 1 or len(unread) == self.stride:
                loss, norm = (torch.stack(unread).mean(0) if len(unread) > 1 else unread[0]).tolist()
                self.seconds += clock() - began
                self._check(loss, norm)
                yield Point(self.update, self.seconds, loss, norm, *(self._validate() if due else ()))
                began, unread = clock(), []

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
            "optimizer": self.optimiser.state,
            "best": self.best and (self.best[0], self.best[1].state_dict()),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.update, self.seconds, self.first_loss, self.recent_loss = state["counters"]
        self.network.load_state_dict(state["network"])
        for tensor, saved in zip(self.optimiser.state, state["optimizer"], strict=True):
            tensor.copy_(saved)
        if state["best"]:
            self.best = state["best"][0], self._copy()
            self.best[1].load_state_dict(state["best"][1])

    def loss(self, batch: Batch) -> Tensor:
        """What an update lowers."""
        return self.data.task.loss(self.network, self._hide_tokens(batch), self.noise)

    def _batches(self) -> Iterator[Batch]:
        while self.update < self.total:
            epoch, done = divmod(self.update, self.per_epoch)
            rng = np.random.default_rng([self.settings.seed, epoch])
            examples = self.data.task.epoch(self.data.train, rng)
            plan = examples.shuffled(self.settings.batch_size, rng)[done:]
            pads = self.replay and not self.network.architecture.window  # padding would move a forecaster's loss
            yield from examples.batches(plan, self.device, step_multiple(examples.lengths) if pads else 1)

    def _step(self, batch: Batch) -> Tensor:
        """One update. Returns the loss and the gradient's norm, still on the device."""
        self.noise.generator.manual_seed(hash((self.settings.seed, self.update)) % 2**32)
        measures = self.replay(self._differentiate, batch) if self.replay else self._differentiate(batch)
        share = min((self.update + 1) / (WARM_UP * self.total), 1 - self.update / self.total)
        self.optimiser.step(self.settings.rate * share)
        self.update += 1
        return measures

    def _differentiate(self, batch: Batch) -> Tensor:
        with torch.enable_grad():
            loss = self.loss(batch)
        return torch.stack([loss.detach(), self.optimiser.differentiate(loss)])

    def _check(self, loss: float, norm: float) -> None:
        """Stop a run that has diverged."""
        self.first_loss = loss if self.update == 1 else self.first_loss
        self.recent_loss += 0.05 * (loss - self.recent_loss)
        if not math.isfinite(loss + norm):
            cause = "the loss or its gradient is no longer finite"
        elif self.recent_loss > 5 * self.first_loss + 3:
            cause = f"the loss has grown from {self.first_loss:.3g} to {self.recent_loss:.3g}"
        else:
            return
        rate, clip = min(self.settings.rate / 10, 0.01), "" if self.settings.clip else " and clipping at 1"
        raise InputError(f"Training diverged at update {self.update}: {cause}. Try a learning rate of {rate:g}{clip}.")

    @torch.no_grad()
    def _validate(self) -> tuple[dict[str, float], dict[str, float]]:
        """Score the network as it stands, and keep it if it is the best so far."""
        score = self.data.task.score
        scores = score(self.network, self.glance)
        if math.isfinite(scores["loss"]) and (self.best is None or self._merit(scores) > self.best[0]):
            self.best = self._merit(scores), self._copy()
        elif self.best and self.update == self.total and len(self.glance) < len(self.validation):
            # An earlier checkpoint may lead by luck on so few examples, so it meets the last one on more.
            early, last = (self._merit(score(network, self.validation)) for network in (self.best[1], self.network))
            self.best = (last, self._copy()) if last > early else self.best
        return scores, score(self.network, self.seen)

    def _merit(self, scores: dict[str, float]) -> tuple[float, float]:
        return self.data.task.merit(scores), -scores["loss"]

    def _hide_tokens(self, batch: Batch) -> Batch:
        tokenizer, rate = self.data.task.tokenizer, self.settings.token_dropout
        if not rate or tokenizer is None or tokenizer.unknown is None:
            return batch
        ids = batch.inputs if batch.inputs.dim() == 2 else batch.inputs[..., 0]
        ids.masked_fill_(
            torch.rand(ids.shape, generator=self.noise.generator, device=ids.device) < rate, tokenizer.unknown
        )
        return batch

    def _copy(self) -> Network:
        network = Network.outline(self.network.architecture)
        weights = {name: value.to("cpu", copy=True) for name, value in self.network.state_dict().items()}
        network.load_state_dict(weights, assign=True)
        return network.requires_grad_(False)


def _sample(examples: Examples, count: int) -> Examples:
    return examples.select(np.random.default_rng(0).permutation(len(examples))[:count])
