"""Four years of daily weather in Seattle. The file comes with the vega-datasets package."""

import datetime

from seqviz.data.corpora import Source, Splits
from seqviz.data.series import split_in_time


def read_weather() -> Splits:
    """Trains on 2012 and 2013, validates on 2014 and tests on 2015."""
    from vega_datasets import local_data

    names = {"date": "date", "temp_max": "high", "temp_min": "low", "precipitation": "rain", "wind": "wind"}
    days = local_data.seattle_weather()[list(names)].rename(columns=names)
    return split_in_time(days, *(int((days["date"].dt.year < year).sum()) for year in (2014, 2015)))


def _sample(first: str, days: str) -> str:
    start = datetime.date.fromisoformat(first)
    rows = [f"{start + datetime.timedelta(n)} {day.strip()}" for n, day in enumerate(days.split(";"))]
    return "\n".join(["date high low rain wind", *rows])


WEATHER = Source(
    "weather",
    "Seattle weather",
    "forecast",
    read_weather,
    credit="Seattle's daily weather, 2012 to 2015 (°C, mm, m/s): NOAA, through vega-datasets.",
    defaults={"max_length": 28, "batch_size": 32, "rate": 0.005, "input_dropout": 0.0, "input_noise": 0.0},
    samples=(  # invented
        _sample(
            "2024-10-07",
            "19 9 0 1.8; 20.5 9.5 0 1.5; 21 10 0 1.6; 19.5 10.5 0 2.1; 16 11 1.5 3.8; 13.5 10 12 5.6; 12 8.5 18 6.2;"
            "12.5 8 6.5 4.4; 13 7 0.5 2.9; 14 5.5 0 2; 15.5 5 0 1.7; 16 6 0 1.9",
        ),
        _sample(
            "2024-07-08",
            "22 13 0 2.6; 23.5 13.5 0 2.4; 25 14 0 2.7; 27.5 15 0 3; 30 16.5 0 3.2; 33 18 0 2.8; 34.5 19 0 2.5;"
            "29 17 0 3.1; 23 15 0 3.4; 21.5 14 0.3 2.9",
        ),
        _sample(
            "2024-01-08",
            "9 5 8 4.5; 8.5 4 14 5.8; 6.5 2 3 3.6; 3 -2 0 4.9; 0.5 -5 0 4.2; 1 -6 0 2.3; 2.5 -4.5 0 1.4;"
            "4 -1 0 1.8; 6.5 2 5.5 3.3; 9.5 5 16 5.1",
        ),
    ),
)
SOURCES = (WEATHER,)
