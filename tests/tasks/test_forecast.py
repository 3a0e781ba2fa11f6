import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqviz
from seqviz.data.series import split_in_time
from seqviz.tasks import task_named
from seqviz.tasks.files import OwnData
from tests.tasks.tiny import ROWS, close, tiny

DAYS = ROWS["forecast"]


@settings(max_examples=15)
@given(st.integers(50, 400), st.integers(0, 99))
def test_a_series_is_split_in_time_and_scaled_from_the_training_part_alone(count, seed):
    days = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=count), "kwh": np.arange(count) + 0.5})
    corpus = OwnData.of(days.sample(frac=1, random_state=seed), "forecast").corpus()
    parts = [part[~part["history"]] for part in (corpus.train, corpus.validation, corpus.test)]
    assert pd.concat(parts)["value"].tolist() == days["kwh"].tolist()
    assert not corpus.train["history"].any()
    task = task_named("forecast").fit(corpus.train, seqviz.Settings())
    seen = days["kwh"][: len(parts[0])]
    close([task.centre[0], task.spread[0]], [seen.mean(), seen.std(ddof=0)])
    assert len(task.examples(corpus.test, seqviz.Settings())) == len(parts[2])


def test_scores_are_those_of_forecasting_each_day_from_the_days_before():
    model, test = tiny("forecast"), split_in_time(DAYS, 20, 30)[2]
    found = model.predict([DAYS[day - 8 : day] for day in range(30, 40)])
    high, wet = DAYS["high"].to_numpy(), DAYS["rain"].to_numpy() > 0
    scores = model.evaluate(test)
    close(scores["mae"], np.abs(found["forecast"] - high[30:]).mean())
    close(scores["mae_as_today"], np.abs(high[29:39] - high[30:]).mean())
    close(scores["brier"], ((found["chance of rain"] - wet[30:]) ** 2).mean())
    close(scores["brier_usual_chance"], ((wet.mean() - wet[30:]) ** 2).mean())


def test_the_seasonal_mean_needs_a_whole_year():
    days = pd.DataFrame({"date": pd.date_range("2021-01-01", "2022-12-31")})
    days["high"] = days["date"].dt.day_of_year + 10.0 * (days["date"].dt.year - 2021)
    fit = task_named("forecast").fit
    assert fit(days, seqviz.Settings()).seasons[99] == 105  # day 100: 100 in one year, 110 in the other
    assert fit(days[:300], seqviz.Settings()).seasons == ()


def test_a_forecast_does_not_change_as_later_days_are_read():
    model, values = tiny("forecast"), DAYS[["high", "rain"]].to_numpy()
    readout = seqviz.trace(model, values).readout
    found = model.predict([values[:end] for end in range(1, 41)])
    close(readout.curves["forecast for the next step"], found["forecast"])
    close([choices[0][1] for choices in readout.choices], found["chance of rain"])
    close(readout.curves["high"], values[:, 0])


def test_typed_rows_an_array_and_a_frame_are_read_alike():
    model = tiny("forecast")
    typed = seqviz.trace(model, "2024-03-01;12,5;0\n2024-03-02;-3;4,2")
    assert (typed.tokens, typed.readout.captions) == (["1 Mar", "2 Mar"], ["12.5", "-3.0"])
    for same in (np.array([[12.5, 0], [-3, 4.2]]), pd.DataFrame({"rain": [0, 4.2], "high": [12.5, -3]})):
        close(seqviz.trace(model, same).signal("hidden"), typed.signal("hidden"))


def test_a_persons_series_trains_and_opens_on_its_own_rows(tmp_path):
    rows = [
        f"{day:%d.%m.%Y};{1000 + 100.125 * (day.day_of_week > 4):.2f}" for day in pd.date_range("2024", periods=140)
    ]
    (tmp_path / "till.csv").write_text(
        "\n".join(["Tag;Umsatz", *(row[:11] + row[11:].replace(".", ",") for row in rows)])
    )
    corpus = OwnData.of(tmp_path / "till.csv", "forecast").corpus()
    model = seqviz.train(tmp_path / "till.csv", task="forecast", epochs=40, max_length=8, rate=0.03, hidden=16)
    scores = model.evaluate(corpus.test)
    assert scores["mae"] < scores["mae_as_today"] / 3
    assert set(seqviz.trace(model, corpus.samples[0]).readout.captions) == {"1000", "1100"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [(DAYS[["high"]], "Too few rows: 40"), (pd.DataFrame({"a": range(60), "b": range(60)}), "which column holds")],
)
def test_a_series_that_cannot_be_used_is_refused(rows, message):
    with pytest.raises(seqviz.InputError, match=message):
        OwnData.of(rows, "forecast").corpus()


def test_a_constant_series_is_refused():
    with pytest.raises(seqviz.InputError, match="never changes"):
        task_named("forecast").fit(DAYS.assign(high=3.0), seqviz.Settings())


@pytest.mark.parametrize(
    ("given", "message"),
    [(np.ones((5, 3)), r"\(steps, 2\)"), ("hello 1", "then high, rain"), (DAYS[["high"]], "no 'rain'")],
)
def test_input_of_the_wrong_shape_is_refused(given, message):
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.trace(tiny("forecast"), given)
