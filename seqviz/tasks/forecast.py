"""Numbers in, numbers out: read a series and, at each step, forecast the next."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from seqviz.data.batching import Examples
from seqviz.data.corpus import Corpus
from seqviz.data.notation import is_number
from seqviz.data.series import DATE, HISTORY, as_typed, read_series, split_in_time, typed_rows
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError, Spec
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.nets.scan import at_end
from seqviz.settings import Settings
from seqviz.tasks.base import Rerun, Role, Task
from seqviz.tasks.reading import Reading, Readout, check_text, read

RAIN = "rain"
MIN_ROWS = 50
SAMPLE_ROWS = 14  # of a person's training rows, to open the explorer on
MAX_WINDOWS = 4_000  # in one epoch; a longer series gets windows further apart
SEASON_DAYS = 15  # the seasonal mean of a date is over this many days on either side


def _numeric(cells: pd.DataFrame) -> list[str]:
    return [column for column in cells if cells[column][:200].map(is_number).mean() > 0.8]


def _dated(cells: pd.DataFrame) -> list[str]:
    dates = r"\d{4}[-/.]\d\d?\b.*[-/.]\d|\d\d?[-/.]\w+[-/.]\d\d|[A-Za-z]{3}.* \d{4}"
    return [column for column in cells if cells[column][:200].str.contains(dates).mean() > 0.8]


class Forecast(Task):
    """Rows are evenly spaced in time. Each column of numbers is read, and the first is forecast.

    A column called `rain` adds the chance that it is above zero. The network predicts the change from the last value.
    """

    name = "forecast"
    title = "Forecast a series"
    rank = 5
    prompt = "Your series: a row for each step, with a date if you like"
    metric = "mae"
    higher_is_better = False
    corpus = "weather"
    defaults = {"cell": "gru", "max_length": 28, "rate": 0.005, "gate_bias": "default"}
    roles = {
        DATE: Role(("datetime", "timestamp", "day", "month", "time", "year", "datum"), _dated, optional=True),
        "value": Role(("target", "y", "sales", "close", "high", "temp_max", "tmax", "temperature"), _numeric),
        "low": Role(("temp_min", "tmin"), optional=True),
        RAIN: Role(("precipitation", "rainfall", "prcp"), optional=True),
        "wind": Role(("wind_speed", "awnd"), optional=True),
    }
    file_help = "A column of numbers at even steps in time; if you like, also dates, the low, the rain and the wind."

    columns: tuple[str, ...]
    centre: tuple[float, ...]  # of each column in the training rows, as is everything here
    spread: tuple[float, ...]
    change: float  # the usual size of one step of the first column
    seasons: tuple[float, ...] = ()  # its mean around each day of the year, if the dates cover them all
    wet: float | None = None  # the share of rows with rain

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        series, dropped = read_series(cls._filled(rows))
        if (count := len(series)) < MIN_ROWS:
            raise InputError(f"Too few rows: {count} have values. Training needs at least {MIN_ROWS}.")
        parts = split_in_time(series, int(count * 0.7), int(count * 0.85))
        sample = as_typed(parts[0].drop(columns=HISTORY).tail(SAMPLE_ROWS))
        skipped = {"no value, at the start or the end": dropped}
        return Corpus(name, cls.name, *parts, samples=(sample,), skipped=skipped)

    @classmethod
    def _filled(cls, rows: pd.DataFrame) -> pd.DataFrame:
        """The columns in the order of the roles, without optional ones that are empty."""
        return rows[[name for name, role in cls.roles.items() if not role.optional or any(rows.get(name, ()))]]

    def clean(self, rows: pd.DataFrame) -> pd.DataFrame:
        return read_series(self._filled(rows))[0].rename(columns={"value": self.columns[0]})

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        columns = tuple(column for column in rows if column not in (DATE, HISTORY))
        values = _compress(rows[list(columns)].to_numpy(float), columns)
        if tokenizer:
            raise InputError("A series has no words, so it cannot use word vectors. Leave `vectors` out.")
        if not (change := float(np.abs(np.diff(values[:, 0])).mean())):
            raise InputError(f"{columns[0]!r} never changes in the training rows. Choose a column that does.")
        return cls(
            columns=columns,
            centre=values.mean(0).tolist(),
            spread=np.where(np.ptp(values, axis=0) > 0, values.std(0), 1).tolist(),
            change=change,
            seasons=_seasons(rows[DATE], values[:, 0]) if DATE in rows else (),
            wet=float((rows[RAIN] > 0).mean()) if RAIN in columns else None,
        )

    @classmethod
    def sees_answer(cls, settings: Settings) -> str | None:
        return "A bidirectional network would read tomorrow before forecasting it. Turn bidirectional off."

    def architecture(self, settings: Settings) -> Architecture:
        return self.assemble(settings, features=len(self.columns), readout="steps", outputs=1 + (RAIN in self.columns))

    def _table(self, rows: pd.DataFrame) -> np.ndarray:
        if missing := [column for column in self.columns if column not in rows]:
            raise InputError(f"This model reads {', '.join(self.columns)}; the data has no {missing[0]!r}. Add it.")
        return rows[list(self.columns)].to_numpy(float)

    def _scale(self, values: np.ndarray) -> np.ndarray:
        return ((_compress(values, self.columns) - self.centre) / self.spread).astype(np.float32)

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        """Training learns from every step of a window. Scoring has a window for each row, and uses its last step."""
        values = self._table(rows)
        targets = np.diff(values[:, :1], axis=0) / self.change
        if RAIN in self.columns:
            targets = np.column_stack([targets, values[1:, self.columns.index(RAIN)] > 0])
        ends = np.flatnonzero(_scored(rows))  # each window stops before the row it forecasts
        if not len(ends):
            raise InputError("Too few rows: a forecast needs one to read and one to predict. Give more.")
        if training:
            ends = ends[::-1][:: min(settings.max_length, 1 + len(ends) // MAX_WINDOWS)]
        lengths = np.minimum(ends, settings.max_length)
        return Examples(self._scale(values), ends - lengths, lengths, targets, per_step=True)

    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        assert batch.targets is not None
        real = torch.arange(batch.inputs.shape[1], device=network.device) < batch.lengths[:, None]
        return _losses(network(batch, noise=noise), batch.targets).where(real, 0).sum() / real.sum()

    @torch.no_grad()
    def score(self, network: Network, examples: Examples) -> dict[str, float]:
        assert examples.targets is not None
        found = torch.empty(len(examples), network.architecture.outputs)
        plan = list(examples.by_length())
        for rows, batch in zip(plan, examples.batches(plan, network.device), strict=True):
            found[rows] = at_end(network(batch), batch.lengths).float().cpu()
        targets = torch.tensor(examples.targets[examples.starts + examples.lengths - 1], dtype=torch.float32)
        scores = {
            "mae": self.change * float((found - targets)[:, 0].abs().mean()),
            "loss": float(_losses(found, targets).mean()),
        }
        if RAIN in self.columns:
            scores["brier"] = float((found.sigmoid() - targets)[:, 1].square().mean())
        return scores

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        """Adds the errors of forecasts that need no network."""
        scores, scored = super().evaluate(network, rows, settings), _scored(rows)
        series = self._table(rows)[:, 0]
        scores["mae_as_today"] = float(np.abs(np.diff(series))[scored[1:]].mean())
        if self.seasons and DATE in rows:
            scores["mae_seasonal_mean"] = float(np.abs(series - self._usual(rows[DATE]))[scored].mean())
        if self.wet is not None:
            scores["brier_usual_chance"] = float((((rows[RAIN] > 0) - self.wet) ** 2)[scored].mean())
        return scores

    def _usual(self, dates: Any) -> np.ndarray:
        return np.array(self.seasons)[pd.DatetimeIndex(dates).day_of_year - 1]

    def read(self, network: Network, given: Any, options: Spec) -> Reading:
        """Typed rows, a DataFrame, or a (steps, columns) array, all in the data's own units."""
        if isinstance(given, str):
            given, _ = read_series(typed_rows(check_text(given), self.columns))
        dates = None
        if isinstance(given, pd.DataFrame):
            dates = pd.DatetimeIndex(given[DATE]) if DATE in given else None
            given = self._table(given)
        reading = read(given, None, network.architecture)
        inputs = torch.tensor(self._scale(reading.batch.inputs[0].double().numpy()))[None]
        tokens = reading.tokens if dates is None else _short(dates)
        return replace(reading, tokens=tokens, batch=reading.batch._replace(inputs=inputs), dates=dates)

    def output_names(self, network: Network) -> Sequence[str]:
        return [f"change in {self.columns[0]}", "chance of rain"][: network.architecture.outputs]

    def values(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs[..., :1] * self.change, outputs[..., 1:].sigmoid()], -1)

    def _forecasts(self, reading: Reading, outputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The series as it was read, and at each step the forecast and (if there is one) the chance of rain."""
        series = reading.batch.inputs[0, :, 0].double().numpy() * self.spread[0] + self.centre[0]
        found = self.values(outputs).double().numpy()
        found[:, 0] += series
        return series, found

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """For each series, the forecast for the step after its last."""
        readings = [self.read(network, given, Spec()) for given in inputs]
        found = [self._forecasts(reading, network(reading.batch)[0])[1][-1] for reading in readings]
        return pd.DataFrame(found, columns=["forecast", *self.output_names(network)[1:]])

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        series, found = self._forecasts(reading, network.head(top))
        name, dates, forecast = self.columns[0], reading.dates, found[:, 0]
        daily = dates is not None and len(dates) > 1 and (dates[1] - dates[0]).days == 1
        curves = {f"forecast for the next {'day' if daily else 'step'}": forecast, name: series}
        if self.seasons and dates is not None:
            curves["seasonal mean"] = self._usual(dates)
        digits = int(np.clip(1 - np.floor(np.log10(self.change)), 0, 8))
        rain = found[:, 1].tolist() if self.wet is not None else []
        verdicts = [f"next {name} {value:z.{digits}f}" for value in forecast]
        for step, chance in enumerate(rain):
            verdicts[step] += f", rain {chance:.0%}"
        return Readout(
            title=f"The {name} as read, and the forecast made at each step",
            curves=curves,
            domain=None,
            tint=np.append(np.nan, (series[1:] - forecast[:-1]) / (3 * self.change)).clip(-1, 1),
            tint_key=("below the forecast", "above the forecast"),
            verdicts=verdicts,
            choices=[[("rain", chance), ("dry", 1 - chance)] for chance in rain],
            captions=[f"{value:z.{digits}f}" for value in series],
            summary=f"Forecast: {verdicts[-1]}",
        )


def _losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """For each day: close to the absolute error of the change, plus the cross-entropy of rain."""
    losses = smooth_l1_loss(outputs[..., 0], targets[..., 0], beta=0.2, reduction="none")
    if outputs.shape[-1] == 1:
        return losses
    return losses + binary_cross_entropy_with_logits(outputs[..., 1], targets[..., 1], reduction="none")


def _compress(values: np.ndarray, columns: Sequence[str]) -> np.ndarray:
    """Rain is mostly nothing and now and then a lot, so the network reads it on a scale that flattens out."""
    return np.where([column == RAIN for column in columns], np.arcsinh(values), values)


def _scored(rows: pd.DataFrame) -> np.ndarray:
    """Which rows are forecast: not the first, and none that is there as history."""
    return (np.arange(len(rows)) > 0) & ~np.asarray(rows.get(HISTORY, False))


def _seasons(dates: pd.Series, values: np.ndarray) -> tuple[float, ...]:
    days = dates.dt.day_of_year.to_numpy()
    near = (np.minimum(abs(days - day), 366 - abs(days - day)) <= SEASON_DAYS for day in range(1, 367))
    means = [float(values[rows].mean()) for rows in near if rows.any()]
    return tuple(means) if len(means) == 366 else ()


def _short(dates: pd.DatetimeIndex) -> list[str]:
    """The least that tells neighbouring steps apart."""
    if (dates != dates.normalize()).any():
        return list(dates.strftime("%H:%M"))
    if len(dates) > 1 and (dates[1] - dates[0]).days >= 28:
        return list(dates.strftime("%b %Y"))
    return [f"{date.day} {date:%b}" for date in dates]
