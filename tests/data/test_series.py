import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqviz import InputError
from seqviz.data.clock import Clock
from seqviz.data.series import Timeline, read_series, split_in_time
from seqviz.data.typed_rows import as_typed, typed_rows


def series(dates, values=None, clock=None):
    cells = pd.DataFrame({"date": list(dates), "value": np.arange(len(dates)) if values is None else values})
    return read_series(cells, ["value"], Timeline(date=("date",), clock=clock))


def typed(text, columns):
    cells = typed_rows(text, columns)
    return read_series(cells, columns, Timeline(date=("date",) * ("date" in cells)))


@pytest.mark.parametrize("step", ["D", "W", "MS", "ME", "QS", "YS", "h", "15min", "2D"])
def test_calendar_steps_are_even_and_a_missing_one_is_an_empty_row(step):
    dates = pd.date_range("2020-01-01", periods=30, freq=step)
    assert series(dates[::-1].astype(str))["date"].tolist() == list(dates)
    rows = series(dates.delete([10, 11]).astype(str))
    assert np.flatnonzero(rows["value"].isna()).tolist() == [10, 11]
    assert (abs(rows["date"] - dates) <= pd.Timedelta(days=3 * (step == "ME"))).all()
    assert "1 gap in the times, 2 steps missing" in rows.attrs["notes"][-1]


def test_trading_days_are_even_across_weekends_and_holidays_but_not_a_lost_month():
    days = pd.bdate_range("2024-01-01", periods=80)
    assert len(series(days.delete([10, 40, 41]))) == 77
    assert series(days.delete(slice(20, 40)))["date"].tolist() == list(days)


@pytest.mark.parametrize("step", ["D", "h"])
def test_changing_the_clocks_makes_no_gap(step):
    times = pd.date_range("2024-03-01", "2024-11-10", freq=step, tz="America/New_York")
    assert series(times.astype(str))["value"].tolist() == list(range(len(times)))


def test_local_hours_with_no_zone_lose_only_the_hour_that_comes_twice():
    times = pd.date_range("2024-10-26", periods=48, freq="h", tz="Europe/Berlin").tz_localize(None)
    rows = series(times)
    assert (len(rows), rows.attrs["skipped"]["a time that has come before"]) == (47, 1)


def test_a_loggers_jitter_is_even_and_events_are_a_step_each():
    rng = np.random.default_rng(0)
    jittered = pd.Timestamp("2024") + pd.to_timedelta(60 * np.arange(200) + rng.uniform(-3, 3, 200), unit="s")
    assert series(jittered.delete(50))["value"].isna().sum() == 1
    events = series(rng.exponential(size=200).cumsum())
    assert (len(events), events.attrs["notes"]) == (200, ["The times are uneven, so each row is read as one step."])


def test_plain_numbers_are_times():
    rows = series([f"{tenth / 10}" for tenth in range(30) if tenth != 7])
    np.testing.assert_allclose(rows["date"], np.arange(30) / 10)


def test_a_stray_date_far_away_adds_no_more_than_a_window():
    times = pd.date_range("2024", periods=100, freq="s").insert(0, pd.Timestamp("1970"))
    assert len(series(times)) == 2_100


def test_dates_that_read_evenly_both_ways_are_ambiguous_unless_a_model_knows_its_step():
    dates = ["01/01/2024", "01/02/2024", "01/03/2024"]
    with pytest.raises(InputError, match="01/02/2024 is ambiguous: it could be 1 February or 2 January"):
        series(dates)
    assert series(dates, clock=Clock(step=86_400, dated=True))["date"].dt.day.tolist() == [1, 2, 3]


def test_the_turn_of_a_year_settles_day_and_month():
    months = pd.date_range("2023-01-01", periods=14, freq="MS")
    assert series(months.strftime("%d/%m/%Y"))["date"].tolist() == list(months)


def test_a_copied_row_is_skipped_and_two_values_for_one_time_are_refused():
    dates = ["2024-01-01", "2024-01-02", "2024-01-02"]
    assert len(series(dates, [1, 2, 2])) == 2
    with pytest.raises(InputError, match="2024-01-02 comes twice"):
        series(dates, [1, 2, 3])


def test_rows_at_another_step_than_the_models_are_refused():
    with pytest.raises(InputError, match="steps of 1 hour, and these rows are 1 day apart"):
        series(pd.date_range("2024", periods=20), clock=Clock(step=3_600, dated=True))


def test_several_series_are_cut_at_the_same_times():
    days = pd.date_range("2024", periods=100)
    cells = pd.DataFrame({"day": [*days, *days[40:]], "shop": ["b"] * 100 + ["a"] * 60, "sold": range(160)})
    rows = read_series(cells.sample(frac=1, random_state=0), ["sold"], Timeline(date=("day",), series=("shop",)))
    train, validation, test = (part[~part["history"]] for part in split_in_time(rows, 112, 136))
    assert train["date"].max() < validation["date"].min() <= validation["date"].max() < test["date"].min()
    assert sorted(pd.concat([train, validation, test])["sold"]) == list(range(160))


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2\n3 4.5",
        "1.5,2\n3,4.5",
        "1,5 2; 3 4,5",
        "1,5;2\n\n3;4,5\n",
        "b\ta\n2\t1.5\n4.5\t3",
        "b,other,date,a\n2,x,2024-03-30,1.5\n4.5,y,2024-03-31,3",
        "date b a\n30 Mar 2024 2 1.5\n31 Mar 2024 4.5 3",
        "March 30, 2024, 1.5, 2\nMarch 31, 2024, 3, 4.5",
        "30 Mar 2024 1,5 2\n31 Mar 2024 3 4,5",
        "date,a,b\n2024-03-30 10:00,1.5,2\n2024-03-30 11:00,3,4.5",
        "31.03.2024 3 4.5; 30.03.2024 1.5 2",
    ],
)
def test_typed_rows_in_any_layout(text):
    assert typed(text, ["a", "b"])[["a", "b"]].to_numpy().tolist() == [[1.5, 2], [3, 4.5]]


@pytest.mark.parametrize("text", ["2000 2010 7", "2000, 2010, 7", "2000;2010;7", "2000,2010,7", "2000\n2010\n7"])
def test_one_series_may_be_typed_on_one_line(text):
    assert typed(text, ["a"]).to_dict("list") == {"a": [2000, 2010, 7]}


def test_a_row_with_a_value_too_many_is_refused():
    with pytest.raises(InputError):
        typed("2024-03-30 5 1 2\n2024-03-31 5 3 4", ["a", "b"])


@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.floats(-1e9, 1e9, width=32) | st.sampled_from([1.234, 7.0, np.nan]), min_size=1, max_size=5),
    st.sampled_from(["a", "PM2.5", "load, net (kW)"]),
    st.booleans(),
)
def test_rows_come_back_as_they_were_written(values, name, dated):
    rows = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=len(values)), name: values})
    np.testing.assert_allclose(typed(as_typed(rows if dated else rows[[name]]), [name])[name], values, rtol=1e-7)
