"""Forecasters of format 1. The numbers here are those that they gave in the release that wrote that format."""

import numpy as np
import pandas as pd
import pytest
from vega_datasets import local_data

import seqviz
from seqviz.model import Model
from seqviz.tasks import task_named
from tests.tasks.tiny import DAYS, close

TYPED = "2024-03-01 12,5 5 0 3,1\n2024-03-02 10 6 7,5 4,8"


@pytest.fixture(scope="module")
def model():
    return seqviz.load("weather-gru")


def test_typed_rows_an_array_and_a_frame_give_the_same_forecast_and_chance_of_rain(model, tmp_path):
    values = np.array([[12.5, 5, 0, 3.1], [10, 6, 7.5, 4.8]])
    frame = pd.DataFrame(values, columns=model.task.columns)[["wind", "rain", "low", "high"]]
    model.save(tmp_path / "again.safetensors")
    for each in (model, Model.open(tmp_path / "again.safetensors")):
        predicted = each.predict([TYPED, values, frame])
        assert list(predicted) == ["forecast", "chance of rain"]
        close(predicted, [[10.393405, 0.738367]] * 3)
    assert seqviz.trace(model, TYPED).readout.verdicts[-1] == "next high 10.4, rain 74%"


def test_a_table_may_call_its_columns_by_their_usual_names_or_choose_them(model):
    days = local_data.seattle_weather()
    chosen = {"date": "a", "rain": "b", "value": "c", "low": "d", "wind": "e"}
    expected = {"mae": 2.0972132, "brier": 0.1835032, "mae_as_today": 2.2247945, "mae_seasonal_mean": 2.8979885}
    for scores in (
        seqviz.evaluate(model, days),
        seqviz.evaluate(model, days.set_axis(list("abcdef"), axis=1), columns=chosen),
    ):
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-5)


def test_rows_stored_in_format_1_still_train_one_and_a_longer_horizon_trains_the_general_model():
    one, longer = (task_named("forecast").fit(DAYS, seqviz.Settings(horizon=horizon)) for horizon in (1, 2))
    assert one.wet == (DAYS["rain"] > 0).mean()
    assert longer.architecture(seqviz.Settings()).window.horizon == 2


def test_the_seasonal_mean_needs_a_whole_year():
    days = pd.DataFrame({"date": pd.date_range("2021-01-01", "2022-12-31")})
    days["high"] = days["date"].dt.day_of_year + 10.0 * (days["date"].dt.year - 2021)
    fit = task_named("forecast").fit
    assert fit(days, seqviz.Settings()).seasons[99] == 105  # day 100: 100 in one year, 110 in the other
    assert fit(days[:300], seqviz.Settings()).seasons == ()
