"""The forecaster of the weather example, which is also what every forecaster in a file of format 1 is.

It reads its columns at fixed scales, predicts the next change of the first, and adds the chance of rain.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from seqviz.data.batching import Examples
from seqviz.data.channels import Encoding, Number
from seqviz.data.series import DATE, MAX_WINDOW, value_columns
from seqviz.data.stretches import Stretches, Track
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks.base import Rerun
from seqviz.tasks.columns import Columns, Role, listed
from seqviz.tasks.forecast import Forecast
from seqviz.tasks.naive import usual_change
from seqviz.tasks.reading import Reading, Readout
from seqviz.tasks.series_columns import find_time, find_value

RAIN = "rain"
WINDOW = 28  # unless the settings give one
MAX_WINDOWS = 4_000  # in one epoch; a longer series gets windows further apart
SEASON_DAYS = 15  # the seasonal mean of a date is over this many days on either side
_NAMES = {
    "value": ("value", "target", "y", "sales", "close", "high", "temp_max", "tmax", "temperature"),
    "low": ("low", "temp_min", "tmin"),
    RAIN: (RAIN, "precipitation", "rainfall", "prcp"),
    "wind": ("wind", "wind_speed", "awnd"),
}


class OneStep(Forecast):
    seasons: tuple[float, ...] = ()  # the first column's mean around each day of the year, if the dates cover them all
    wet: float | None = None  # the share of training rows with rain

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, settings: Settings) -> Self:
        numbers = rows[value_columns(rows)].astype(float)
        value = numbers.columns[0]
        return cls(
            encoding=Encoding.fit(numbers.apply(lambda column: np.arcsinh(column) if column.name == RAIN else column)),
            change=usual_change(Track.of(rows, value, 1), value),
            seasons=_seasons(rows[DATE], numbers[value].to_numpy()) if DATE in rows else (),
            wet=float((rows[RAIN] > 0).mean()) if RAIN in rows else None,
        )

    @classmethod
    def from_stored(cls, fitted: dict[str, Any]) -> Self:
        if "encoding" in fitted:
            return cls(**fitted)
        fields = dict(fitted)
        scales = zip(*(fields.pop(name, ()) for name in ("columns", "centre", "spread")), strict=True)
        numbers = [Number(name=name, centre=centre, spread=spread) for name, centre, spread in scales]
        return cls(encoding=Encoding(numbers=tuple(numbers)), **fields)

    @property
    def own_roles(self) -> Mapping[str, Role]:
        return {**self.roles, **{name: Role((), optional=True) for name in self.columns[1:]}}

    def sources(self, cells: pd.DataFrame, chosen: Columns) -> dict[str, str]:
        """Its columns are named for their roles, so a table may call them by any usual name."""
        sources, spellings = super().sources(cells, chosen), {name.casefold(): name for name in cells}
        for column, role in zip(self.columns, ("value", *self.columns[1:]), strict=True):
            usual = [spellings[name] for name in (column, *_NAMES.get(role, ())) if name in spellings]
            if column not in sources and (names := listed(chosen.get(role)) or usual):
                sources[column] = names[0]
        if self.columns[0] not in sources:
            free = cells.drop(columns=[*sources.values(), *listed(chosen.get(DATE))])
            sources[self.columns[0]] = find_value(free.drop(columns=list(find_time(free, keeps_one=True))))
        return sources

    def scale(self, table: Tensor) -> Tensor:
        """Rain is mostly nothing and now and then a lot, so it is read on a scale that flattens out: asinh."""
        if RAIN in self.columns:
            flattened = table.sign() * (table.abs() + (table * table + 1).sqrt()).log()
            rain = table.new_tensor([name == RAIN for name in self.export_columns])
            table = rain * flattened + (1 - rain) * table
        return super().scale(table)

    def architecture(self, settings: Settings) -> Architecture:
        features = len(self.encoding.input_names)
        return self.assemble(settings, features=features, readout="steps", outputs=1 + (RAIN in self.columns))

    def _targets(self, rows: pd.DataFrame, track: Track) -> np.ndarray:
        targets = [(track.ahead(track.known)[:, 0] - track.filled) / self.change]
        if RAIN in self.columns:
            targets.append(track.ahead(track.spread_out(np.sign(rows[RAIN].clip(0).to_numpy(float))))[:, 0])
        return np.column_stack(targets).astype(np.float32)

    def window_under(self, settings: Settings | None) -> int:
        if settings is None or (not settings.window and settings.max_length == MAX_WINDOW):
            return WINDOW
        return settings.window or settings.max_length

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        """Training learns from every step of a window."""
        stretches, window = self._stretches(rows), self.window_under(settings)
        origins = stretches.track.origins
        if training:
            origins = origins[::-1][:: min(window, 1 + len(origins) // MAX_WINDOWS)]
        return stretches.ending_at(origins, window)

    def epoch(self, examples: Examples, rng: np.random.Generator) -> Examples:
        return examples

    def _losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        losses = super()._losses(outputs[..., :1], targets[..., :1])
        if RAIN not in self.columns:
            return losses
        return losses + binary_cross_entropy_with_logits(outputs[..., 1:], targets[..., 1:], reduction="none")

    def _scores(self, examples: Examples, outputs: Tensor) -> dict[str, float]:
        assert isinstance(examples, Stretches)
        assert examples.targets is not None
        scores = super()._scores(examples, outputs)
        if self.wet is not None:
            rained = examples.targets[examples.origins, 1]
            scores["brier"] = float(np.nanmean((outputs[:, 1].sigmoid().numpy() - rained) ** 2))
            scores["brier_usual_chance"] = float(np.nanmean((rained.astype(float) - self.wet) ** 2))
        return scores

    def evaluate(self, network: Network, rows: pd.DataFrame, settings: Settings) -> dict[str, float]:
        scores = super().evaluate(network, rows, settings)
        scores["mae_as_today"] = scores.pop("mae_last_value")
        scores.pop("movement", None)
        if self.seasons and DATE in rows and rows[DATE].dtype.kind == "M":
            track = Track.of(rows, self.columns[0], 1)
            errors = np.abs(track.known - track.spread_out(self._usual(rows[DATE])))
            scores["mae_seasonal_mean"] = float(errors[track.origins + 1].mean())
        return scores

    def _usual(self, dates: Any) -> np.ndarray:
        return np.array(self.seasons)[pd.DatetimeIndex(dates).day_of_year - 1]

    def output_names(self, network: Network) -> Sequence[str]:
        return [f"change in {self.columns[0]}", "chance of rain"][: network.architecture.outputs]

    def _predicted_names(self, network: Network) -> list[str]:
        return ["forecast", *self.output_names(network)[1:]]

    def values(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs[..., :1] * self.change, outputs[..., 1:].sigmoid()], -1)

    def answers(self, table: Tensor, outputs: Tensor) -> Tensor:
        values = self.values(outputs)
        return torch.cat([table[..., :1] + values[..., :1], values[..., 1:]], -1)

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        readout = super().readout(network, reading, top, rerun)
        if self.seasons and reading.dates is not None:
            readout = replace(readout, curves=readout.curves | {"seasonal mean": self._usual(reading.dates)})
        if RAIN not in self.columns:
            return readout
        chances = self._answers_at_steps(network, reading, top)[:, 1].tolist()
        verdicts = [f"{verdict}, rain {chance:.0%}" for verdict, chance in zip(readout.verdicts, chances, strict=True)]
        return replace(
            readout,
            verdicts=verdicts,
            choices=[[("rain", chance), ("dry", 1 - chance)] for chance in chances],
            summary=readout.summary.replace(readout.verdicts[-1], verdicts[-1]),
        )


def _seasons(dates: pd.Series, values: np.ndarray) -> tuple[float, ...]:
    days = dates.dt.day_of_year.to_numpy()
    near = (np.minimum(abs(days - day), 366 - abs(days - day)) <= SEASON_DAYS for day in range(1, 367))
    means = [float(values[rows].mean()) for rows in near if rows.any()]
    return tuple(means) if len(means) == 366 else ()
