"""A year of invented hourly demand for a hire scheme, generated anew from a seed."""

import numpy as np
import pandas as pd

from seqviz.data.corpora import Source, Splits
from seqviz.data.series import DATE, Timeline, split_in_time


def hourly_demand(hours: int = 52 * 168, seed: int = 0) -> pd.DataFrame:
    """Two rush hours on weekdays and one slow peak at weekends, more in warm spells, with counting noise."""
    rng = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=hours, freq="h")
    hour, weekend = times.hour.to_numpy(), times.day_of_week.to_numpy() >= 5

    def peak(at: float, width: float) -> np.ndarray:
        return np.asarray(np.exp(-(((hour - at) / width) ** 2)))

    def drift(half_life: float) -> np.ndarray:
        wandering = pd.Series(rng.normal(size=hours + 2_000)).ewm(halflife=half_life).mean().to_numpy()[2_000:]
        return np.asarray(wandering / wandering.std())

    spell = drift(36)
    temperature = 12 - 8 * np.cos(2 * np.pi * np.arange(hours) / 8_766) + 5 * peak(15, 6) + 3 * spell
    pattern = 0.05 + np.where(weekend, 0.7 * peak(14, 4.5), peak(8, 1.4) + 0.3 * peak(13, 4) + 0.9 * peak(17.5, 1.8))
    rides = rng.poisson(200 * pattern * np.exp(0.04 * (temperature - 12) + 0.08 * drift(4)))
    return pd.DataFrame({DATE: times, "rides": rides.astype(float), "temperature": temperature.round(1)})


def read_demand() -> Splits:
    rows = hourly_demand()
    return split_in_time(Timeline.guessed(rows).stamp(rows), 36 * 168, 44 * 168)


DEMAND = Source(
    "demand",
    "Hourly demand",
    "forecast",
    read_demand,
    credit="Generated: a year of hourly rides with a weekly pattern, and the temperature.",
    defaults={"horizon": 24, "window": 168},
)
SOURCES = (DEMAND,)
