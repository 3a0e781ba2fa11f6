import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import seqviz
from seqviz.data.corpora.demand import hourly_demand
from seqviz.data.stretches import Track
from seqviz.nets.names import TRAINABLE
from seqviz.nets.window import FLOOR, SKIP_UNIT, Window
from seqviz.tasks import naive, task_named
from seqviz.tasks.files import OwnData
from seqviz.tasks.scores import shortfall
from seqviz.training.setup import fresh_model, prepare, settings_for
from tests.builders import randomise
from tests.tasks.tiny import DAYS, close, tiny

rng = np.random.default_rng(0)
SHOP = pd.DataFrame(
    {
        "day": pd.date_range("2024-01-01", periods=140),
        "sold": 100 + 30 * (np.arange(140) % 7 > 4) + rng.normal(size=140),
        "price": rng.uniform(4, 6, 140).round(2),
        "offer": rng.choice(["none at all", "Half price"], 140),
    }
)
SHOP.loc[[30, 125], "sold"] = np.nan


def untrained(table=SHOP, columns=None, **chosen):
    """A model with random weights, and its corpus."""
    corpus = OwnData.of(table, "forecast").corpus(columns or {"value": "sold"})
    chosen = settings_for(corpus, **{"horizon": 3, "hidden": 5, **chosen})
    model = fresh_model(prepare(corpus, chosen), chosen)
    randomise(model.network, 0, 1.0)
    return model, corpus


@pytest.fixture(scope="module")
def model():
    return untrained()[0]


def test_the_window_normalises_and_skips_as_pandas_rolls():
    window, x = Window(steps=4, horizon=2, levels=1), torch.randn(1, 11, 2, generator=torch.Generator().manual_seed(0))
    value = pd.Series(x[0, :, 0].double().numpy())
    deviation = value - value.rolling(4, 1).mean()
    spread = deviation.abs().rolling(4, 1).mean() + FLOOR
    close(window.normalise(x)[0], np.column_stack([deviation / spread, x[0, :, 1]]))
    skip = torch.tensor([[1.0, 0, 0, -1], [0, 0, 0, 0]]) / SKIP_UNIT
    expected = np.column_stack([value.shift(3).fillna(value[0]), value]) + spread.to_numpy()[:, None]
    close(window.restore(x, torch.ones(1, 11, 2), skip)[0], expected)
    close(window.restore(x, torch.ones(1, 4, 2), skip, first=7)[0], expected[7:])


def test_nothing_after_the_training_part_reaches_what_is_fitted():
    changed = SHOP.copy()
    changed.loc[98:, ["sold", "price"]] *= 50
    changed.loc[98:, "offer"] = "new"
    assert untrained(changed)[0].task == untrained()[0].task


def test_scores_are_those_of_predicting_from_the_rows_before_and_no_filled_value_is_scored():
    model, corpus = untrained()
    origins, sold = range(118, 139), SHOP["sold"].to_numpy()
    happened = np.array([np.append(sold, [np.nan] * 3)[at + 1 : at + 4] for at in origins])
    filled = SHOP["sold"].ffill().to_numpy()
    forecasts = {
        "mae": model.predict([SHOP[: at + 1] for at in origins]).to_numpy(),
        "mae_last_value": filled[origins, None],
        "mae_one_season_ago": np.array([filled[at - 6 : at - 3] for at in origins]),
    }
    scores = model.evaluate(corpus.test)
    for name, made in forecasts.items():
        errors = np.abs(made - happened)
        assert scores[name] == pytest.approx(np.nanmean(errors), rel=1e-5)
        assert [scores[f"{name}: {ahead}"] for ahead in (1, 2, 3)] == pytest.approx(np.nanmean(errors, 0), rel=1e-5)


def test_ridge_is_scikit_learns_and_a_new_network_starts_as_it(monkeypatch):
    monkeypatch.setattr(naive, "PENALTIES", np.array([0.1]))
    values = rng.normal(size=100).cumsum()
    windows = np.lib.stride_tricks.sliding_window_view(values, 7)
    x, y = windows[:, :4] - windows[:, 4:5], windows[:, 5:] - windows[:, 4:5]
    theirs = Ridge(0.1 * (x[:75] ** 2).sum(0).mean(), fit_intercept=False).fit(x, y)
    close(naive.fit_ridge(Track.of(pd.DataFrame({"v": values}), "v", 2), 5)[:, :4], theirs.coef_)
    corpus = OwnData.of(pd.Series(values), "forecast").corpus()
    chosen = settings_for(corpus, horizon=3)
    scores = fresh_model(prepare(corpus, chosen), chosen).evaluate(corpus.test)
    assert scores["mae"] == pytest.approx(scores["mae_ridge"], rel=1e-4)


@pytest.mark.parametrize(
    ("table", "season", "window"),
    [
        (hourly_demand(12 * 168)[["date", "rides"]], 168, 336),
        (pd.DataFrame({"v": np.sin(np.arange(900) * 2 * np.pi / 37) + rng.normal(0, 0.1, 900)}), 37, 74),
        (pd.DataFrame({"v": rng.normal(size=900).cumsum()}), None, 56),
    ],
)
def test_the_window_suits_the_season(table, season, window):
    corpus = OwnData.of(table, "forecast").corpus()
    task = task_named("forecast").fit(corpus.train, settings_for(corpus))
    assert (task.season, task.window) == (season, window)


@settings(max_examples=8, deadline=None)
@given(st.sampled_from(TRAINABLE), st.floats(-1e4, 1e4), st.floats(0.5, 1e3))
def test_a_forecast_follows_the_level_and_the_size_of_its_series(cell, level, size):
    model = untrained(cell=cell)[0]
    usual, moved = model.predict([SHOP, SHOP.assign(sold=(SHOP["sold"] + level) * size)]).to_numpy()
    np.testing.assert_allclose(moved / size - level, usual, atol=0.5)


def test_a_forecast_does_not_change_as_later_rows_are_read(model):
    rows = SHOP[20 : 20 + model.task.window]
    forecasts = seqviz.trace(model, rows).readout.forecasts
    close(forecasts.values, model.predict([rows[:end] for end in range(1, len(rows) + 1)]))


def test_a_table_is_read_alike_however_it_comes(model):
    rows = SHOP[110:135]
    ways = [
        rows[::-1],
        rows.sample(frac=1, random_state=0).set_index("day"),
        rows.rename(columns=str.upper).assign(note="x"),
        rows[::-1][["offer", "price", "day", "sold"]].to_csv(index=False, sep=";"),
    ]
    usual = model.predict(rows)
    assert list(usual) == ["forecast 1", "forecast 2", "forecast 3"]
    close(model.predict(ways), usual.loc[[0] * len(ways)])


def test_a_date_that_was_unset_for_training_is_not_guessed_for_predicting():
    table = SHOP.assign(day=SHOP["day"].sample(frac=1, random_state=0).to_numpy())
    model = untrained(table, {"value": "sold", "date": None})[0]
    close(model.predict(table), model.predict(table.drop(columns="day")))


def test_a_gap_is_marked_for_the_network(model):
    assert not np.allclose(model.predict(SHOP[:127]), model.predict(SHOP[:127].ffill()))


def test_a_trace_has_the_channels_and_what_was_held_back(model):
    trace = seqviz.trace(model, SHOP[120:132], hold_back=2)
    assert (trace.tokens[0], list(trace.channels)) == ("30 Apr", ["sold", "price", "offer"])
    close(trace.channels["sold"], SHOP["sold"][120:130])
    close(trace.readout.forecasts.happened, [*SHOP["sold"][120:132], np.nan])
    close(trace.readout.forecasts.values[-1], model.predict(SHOP[120:130]).iloc[0])


def test_several_series_are_forecast_each_from_its_own_rows():
    shops = pd.concat([SHOP.assign(shop="north"), SHOP[20:].assign(shop="east", sold=SHOP["sold"] * -3)])
    model, corpus = untrained(shops)
    together = model.predict(shops)
    assert together.index.tolist() == ["east", "north"]
    close(together, model.predict([rows for _, rows in shops.groupby("shop")]))
    alone = [model.evaluate(rows.reset_index(drop=True))["mae"] for _, rows in corpus.test.groupby("series")]
    assert model.evaluate(corpus.test)["mae"] == pytest.approx(np.mean(alone))


def test_it_beats_ridge_on_hourly_demand_and_scores_a_file_by_its_own_columns():
    table = hourly_demand(20 * 168, seed=3)
    table = table.assign(day=table["date"].dt.date, hr=table.pop("date").dt.hour)
    model = seqviz.train(table, task="forecast", horizon=24, columns={"value": "rides", "date": ["day", "hr"]})
    scores = model.card.scores["data"]
    assert scores["mae"] < scores["mae_ridge"] < scores["mae_one_season_ago"] < scores["mae_last_value"]
    assert shortfall(type(model.task), scores) == ""
    fresh = hourly_demand(4 * 168, seed=6)
    assert seqviz.evaluate(model, fresh)["mae"] < 1.3 * scores["mae"]


def test_it_learns_from_the_past_of_another_column():
    driver = rng.normal(size=600)
    table = pd.DataFrame({"value": np.roll(driver, 2) + rng.normal(0, 0.1, 600), "driver": driver})
    scores = seqviz.train(table, task="forecast", window=12, epochs=30).card.scores["data"]
    assert scores["mae"] < 0.7 * scores["mae_ridge"]


def test_a_model_that_only_echoes_is_said_to():
    model, corpus = untrained(skip=False)
    randomise(model.network, 0, 0.0)
    said = shortfall(type(model.task), model.evaluate(corpus.test))
    assert "does not beat ridge regression" in said
    assert "echoes its input" in said
    assert "less than 1% better" in shortfall(type(model.task), {"mae": 4.153, "mae_ridge": 4.154})


def test_fine_tuning_takes_typed_rows_of_the_models_own_columns(model):
    typed = model.task.typed_examples(SHOP[:60].to_csv(index=False))
    tuned = seqviz.fine_tune(model, typed, epochs=5)
    assert seqviz.evaluate(tuned, SHOP[:60])["mae"] < seqviz.evaluate(model, SHOP[:60])["mae"]


@pytest.mark.parametrize(
    ("chosen", "message"),
    [({"table": SHOP.assign(sold=3.0)}, "never changes"), ({"horizon": 90}, "no room for a window")],
)
def test_what_cannot_be_learned_is_refused(chosen, message):
    with pytest.raises(seqviz.InputError, match=message):
        untrained(**chosen)


@pytest.mark.parametrize(
    ("given", "message"),
    [(np.ones((5, 3)), r"\(steps, 2\)"), ("hello 1", "then high, rain"), (DAYS[["high"]], "no 'rain'")],
)
def test_input_of_the_wrong_shape_is_refused(given, message):
    with pytest.raises(seqviz.InputError, match=message):
        seqviz.trace(tiny("forecast"), given)
