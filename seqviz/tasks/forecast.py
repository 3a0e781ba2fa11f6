"""Numbers in, numbers out: read a series and, at each step, forecast the next ones."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from seqviz.data.batching import Examples
from seqviz.data.channels import MAX_CATEGORIES, Encoding, calendar_for
from seqviz.data.clock import Clock
from seqviz.data.series import HISTORY, MAX_WINDOW, SERIES, Timeline, series_numbers, value_columns
from seqviz.data.stretches import Stretches, Track, at_most
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.nets.scan import at_end
from seqviz.nets.window import SKIP_UNIT, Window
from seqviz.settings import Settings
from seqviz.tasks import naive
from seqviz.tasks.base import Rerun, Task
from seqviz.tasks.forecast_results import describe, error_scores
from seqviz.tasks.numeric import refuse_vectors
from seqviz.tasks.reading import MAX_STEPS, Reading, Readout
from seqviz.tasks.series_task import SeriesTask

STRETCHES = (64, 1_024)  # the fewest and the most in an epoch
TARGETS = 4_096  # about the most that one stretch is trained on
SCORED_STEPS = 4_000_000  # read for one score; a longer series is scored from a sample of its origins
PENALTY = 3e-4  # on the squares of the weights beside a skip, so that they add only what the data bears out
ECHO = 0.15  # forecasts that move less than this share of what the series does only echo it


class Forecast(SeriesTask):
    """The network's outputs are the next values of the first column, on the scale at which it reads that column."""

    name = "forecast"
    title = "Forecast a series"
    rank = 5
    metric = "mae"
    higher_is_better = False
    corpus = "demand"
    defaults = {
        "cell": "gru",
        "max_length": MAX_WINDOW,
        "gate_bias": "default",
        "batch_size": 16,
        "input_dropout": 0.1,
        "input_noise": 0.2,
    }
    uses = frozenset({"horizon", "window", "skip", "input_noise"})
    baselines = {
        "last_value": "the last value",
        "one_season_ago": "one season ago",
        "ridge": "ridge regression",
        # A card knows only the name of its task, so those of format 1 are here too.
        "as_today": "the last value",
        "seasonal_mean": "the seasonal mean",
        "usual_chance": "the usual chance",
    }

    horizon: int = 1
    change: float  # the usual size of one step of the first column
    season: int | None = None  # in steps
    ridge: str = ""  # the weights of `naive.fit_ridge`, as float32 in base64
    shares: tuple[float, ...] = (0,)  # of ridge's forecasts that are left to the layers, which read the calendar

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> "Forecast":
        from seqviz.tasks.one_step import OneStep

        refuse_vectors(tokenizer)
        if Timeline.of(rows) is None and settings.horizon == 1:
            return OneStep.from_rows(rows, settings)
        return Forecast.from_rows(rows, settings)

    @classmethod
    def restore(cls, fitted: dict[str, Any]) -> Task:
        from seqviz.tasks.one_step import OneStep

        return cls(**fitted) if fitted.get("window") else OneStep.from_stored(fitted)

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, settings: Settings) -> Self:
        timeline, columns = Timeline.of(rows) or Timeline.guessed(rows), value_columns(rows)
        track = Track.of(rows, columns[0], settings.horizon)
        change, clock = naive.usual_change(track, columns[0]), timeline.clock or Clock()
        season = naive.find_season(track, clock)
        window = settings.window or min(naive.suited_window(track, season, clock), settings.max_length)
        if window < 2:
            raise InputError("A window needs at least 2 steps. Give more, or 0 to have it chosen.")
        keys = [SERIES] if SERIES in rows and rows[SERIES].nunique() <= MAX_CATEGORIES else []
        encoding = Encoding.fit(rows[columns + keys], calendar_for(clock, rows))
        (value, *others), ridge = encoding.numbers, naive.fit_ridge(track, window)
        shares = naive.calendar_shares(track, ridge, season) if season and clock.repeats_weekly(season) else [0]
        return cls(
            encoding=encoding.replace(numbers=(value.replace(spread=change), *others)),
            timeline=timeline,
            horizon=settings.horizon,
            window=window,
            change=change,
            season=season,
            ridge=base64.b64encode(ridge.astype("<f4").tobytes()).decode(),
            shares=tuple(shares),
        )

    def window_under(self, settings: Settings | None) -> int:
        """The steps that a forecast is scored from."""
        assert self.window
        return self.window

    @property
    def ridge_weights(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.ridge), "<f4").reshape(self.horizon, -1)

    @classmethod
    def sees_answer(cls, settings: Settings) -> str | None:
        return "A bidirectional network would read the next value before forecasting it. Turn bidirectional off."

    def architecture(self, settings: Settings) -> Architecture:
        features, levels = len(self.encoding.input_names), len(self.encoding.numbers)
        window = Window(steps=self.window_under(settings), horizon=self.horizon, levels=levels, skip=settings.skip)
        return self.assemble(settings, features=features, window=window, readout="steps", outputs=self.horizon)

    def initialise(self, network: Network) -> None:
        """The skip starts as ridge regression, or part of the way to the window's mean. The layers learn the rest."""
        if "weight" in network.skip:
            weights = naive.toward_mean(self.ridge_weights, np.array(self.shares))
            network.skip["weight"].copy_(torch.from_numpy(weights / SKIP_UNIT))
            network.output_weight.zero_()

    def _targets(self, rows: pd.DataFrame, track: Track) -> np.ndarray:
        """(places, outputs), NaN where nothing is known."""
        return track.ahead(((track.known - self.encoding.numbers[0].centre) / self.change).astype(np.float32))

    def _stretches(self, rows: pd.DataFrame) -> Stretches:
        """All that there is to cut examples from; it has none yet."""
        inputs, track = self._inputs(rows), Track.of(rows, self.columns[0], self.horizon)
        if not len(track.origins):
            raise InputError("Too few rows: a forecast needs one to read and one to predict. Give more.")
        none = track.origins[:0]
        return Stretches(track.spread_out(inputs), none, none, self._targets(rows, track), True, track=track)

    @property
    def _span(self) -> int:
        """How many steps of a training stretch are learned from. A window comes before them."""
        return min(self.window or 0, max(16, TARGETS // self.horizon))

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        """Scoring has a window for each origin, and uses its last step."""
        assert self.window
        stretches = self._stretches(rows)
        track = stretches.track
        if training:
            count = int(np.clip(len(track.origins) // self._span, *STRETCHES))
            return self.epoch(replace(stretches, lengths=np.empty(count)), np.random.default_rng(0))
        origins = track.origins if HISTORY in rows and rows[HISTORY].any() else track.settled(self.window)
        return stretches.ending_at(at_most(origins, SCORED_STEPS // self.window), self.window)

    def epoch(self, examples: Examples, rng: np.random.Generator) -> Examples:
        """Stretches at new places. Some stop short at the end, so that the newest rows are met as often as the rest."""
        assert isinstance(examples, Stretches)
        assert self.window
        track, count = examples.track, len(examples)
        anchors = rng.choice(track.settled(self.window), count)
        ends = np.minimum(anchors + rng.integers(self._span, size=count), track.lasts[anchors] - 1)
        return examples.ending_at(ends, self.window - 1 + self._span)

    def _outputs_from(self, network: Network, batch: Batch, first: int, noise: Dropout | None = None) -> Tensor:
        """`network(batch)[:, first:]`, without the work for the steps before."""
        outputs, window = network.head(network.run(batch, noise=noise)[:, first:], noise), network.architecture.window
        return window.restore(batch.inputs, outputs, network.skip.get("weight"), first) if window else outputs

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Close to the absolute error, for each step of the horizon."""
        return smooth_l1_loss(outputs, targets, beta=0.2, reduction="none")

    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        """Over the steps that have a window behind them, or in a short stretch half of it."""
        assert batch.targets is not None
        steps = batch.inputs.shape[1]
        first = min((self.window or 1) - 1, max(steps - self._span, steps // 2))
        targets = batch.targets[:, first:]
        real = torch.arange(first, steps, device=network.device) < batch.lengths[:, None]
        scored = real[..., None] & ~targets[..., : self.horizon].isnan()
        losses = self._losses(self._outputs_from(network, batch, first, noise), targets.nan_to_num())
        loss = losses.where(scored, 0).sum() / scored.sum().clamp(min=1)
        if "weight" not in network.skip:
            return loss
        matrices = [tensor for name, tensor in network.named_parameters() if "weight" in name and "skip" not in name]
        return loss + PENALTY * sum(matrix.square().sum() for matrix in matrices)

    @torch.no_grad()
    def _last_outputs(self, network: Network, examples: Examples) -> Tensor:
        outputs, plan = torch.empty(len(examples), network.architecture.outputs), list(examples.by_length())
        for rows, batch in zip(plan, replace(examples, targets=None).batches(plan, network.device), strict=True):
            first = int(examples.lengths[rows].min()) - 1
            outputs[rows] = at_end(self._outputs_from(network, batch, first), batch.lengths - first).float().cpu()
        return outputs

    def _scores(self, examples: Examples, outputs: Tensor) -> dict[str, float]:
        assert examples.targets is not None
        targets = torch.from_numpy(examples.targets[examples.starts + examples.lengths - 1])
        errors = (outputs - targets)[:, : self.horizon].abs()
        return {"mae": self.change * float(errors.nanmean()), "loss": float(self._losses(outputs, targets).nanmean())}

    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        return self._scores(examples, self._last_outputs(network, examples))

    def _without_network(self, examples: Stretches) -> dict[str, np.ndarray]:
        """The baselines' forecasts, (origins, horizon)."""
        track, origins = examples.track, examples.origins
        forecasts = {"last_value": track.filled[origins, None]}
        if self.season:
            forecasts["one_season_ago"] = naive.season_ago(track, origins, self.season)
        return forecasts | ({"ridge": naive.by_ridge(track, origins, self.ridge_weights)} if self.ridge else {})

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        """Adds the baselines, every error by how far ahead it is, and how far forecasts move from the last value."""
        examples = self.examples(rows, settings)
        assert isinstance(examples, Stretches)
        outputs, track = self._last_outputs(network, examples), examples.track
        last, happened = track.filled[examples.origins, None], track.ahead(track.known)[examples.origins]
        own = self.answers(torch.from_numpy(last), outputs.double())[:, : self.horizon].numpy()
        forecasts = {"mae": own} | {f"mae_{name}": made for name, made in self._without_network(examples).items()}
        return self._scores(examples, outputs) | error_scores(forecasts, happened)

    @classmethod
    def caveats(cls, scores: Mapping[str, float]) -> list[str]:
        sentences = []
        if "mae_ridge" in scores and 0.99 * scores["mae_ridge"] < scores["mae"] < scores["mae_ridge"]:
            sentences.append("It is less than 1% better than ridge regression, which needs no network.")
        if (movement := scores.get("movement", 1)) < ECHO:
            sentences.append(f"It mostly echoes its input: forecasts move {movement:.0%} as far as the series does.")
        return sentences

    def as_input(self, rows: pd.DataFrame, examples: Examples, index: int) -> Any:
        assert isinstance(examples, Stretches)
        first = int(np.searchsorted(examples.track.places, examples.starts[index]))
        return rows.iloc[first : first + examples.lengths[index]].drop(columns=HISTORY, errors="ignore")

    def output_names(self, network: Network) -> Sequence[str]:
        return [f"forecast {ahead + 1}" for ahead in range(self.horizon)] if self.horizon > 1 else ["forecast"]

    def values(self, outputs: Tensor) -> Tensor:
        return outputs * self.change + self.encoding.numbers[0].centre

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """For each series, the steps after its last. A table of several series gives a row for each, by its name."""
        names, stretches, lasts = list[str](), list[np.ndarray](), list[float]()
        for sequence in inputs:
            rows = self.history(sequence)
            encoded, groups = self._inputs(rows), series_numbers(rows)
            ends = np.cumsum(np.bincount(groups))
            stretches += [part[-(self.window or MAX_STEPS) :] for part in np.split(encoded, ends[:-1])]
            lasts += rows[self.columns[0]].ffill().iloc[ends - 1].tolist()
            names += rows[SERIES].iloc[ends - 1].tolist() if SERIES in rows else [""]
        outputs = self._last_outputs(network, Examples.of(stretches)).double()
        forecasts = self.answers(torch.tensor(lasts, dtype=torch.float64)[:, None], outputs).numpy()
        index = pd.Index(names, name=SERIES) if len(names) > len(inputs) else None
        return pd.DataFrame(forecasts, index, self._predicted_names(network))

    def _predicted_names(self, network: Network) -> list[str]:
        return list(self.output_names(network))

    def _answers_at_steps(self, network: Network, reading: Reading, top: Tensor) -> np.ndarray:
        outputs = network.finish(network.head(top)[None], reading.batch.inputs)[0].double()
        filled = pd.Series(reading.channels[self.columns[0]]).ffill().to_numpy(copy=True)
        return self.answers(torch.from_numpy(filled)[:, None], outputs).numpy()

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        forecasts = self._answers_at_steps(network, reading, top)[:, : self.horizon]
        return describe(self.columns[0], reading, forecasts, self.change)
