import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqviz import InputError
from seqviz.data.series import as_typed, read_series, typed_rows


def series(dates, values=None):
    return read_series(pd.DataFrame({"date": list(dates), "value": values or ["1"] * len(dates)}))


@pytest.mark.parametrize("step", ["D", "B", "W", "MS", "ME", "QS", "YS", "h"])
def test_calendar_steps_are_even_and_a_missing_one_is_a_gap(step):
    dates = pd.date_range("2020-01-01", periods=30, freq=step)
    assert series(dates[::-1].astype(str))[0]["date"].tolist() == list(dates)
    with pytest.raises(InputError, match=f"gap or an uneven step between {dates[9]:%Y-%m-%d}.* and {dates[11]:%Y}"):
        series(dates.delete(10).astype(str))


def test_dates_that_read_evenly_both_ways_are_ambiguous():
    with pytest.raises(InputError, match="01/02/2024 is ambiguous: it could be 1 February or 2 January"):
        series(["01/01/2024", "01/02/2024", "01/03/2024"])


def test_the_turn_of_a_year_settles_day_and_month():
    months = pd.date_range("2023-01-01", periods=14, freq="MS")
    assert series(months.strftime("%d/%m/%Y"))[0]["date"].tolist() == list(months)


def test_a_repeated_date_is_refused():
    with pytest.raises(InputError, match="2024-01-02 comes twice"):
        series(["2024-01-01", "2024-01-02", "2024-01-02"])


def test_empty_ends_are_dropped_and_an_empty_middle_is_a_gap():
    dates = pd.date_range("2024-01-01", periods=4).astype(str)
    rows, dropped = series(dates, ["", "2", "3", "NA"])
    assert (rows["value"].tolist(), dropped) == ([2, 3], 2)
    with pytest.raises(InputError, match="'value' has no value on 2024-01-02"):
        series(dates, ["1", "", "3", "4"])


def test_a_column_that_counts_rows_is_not_taken_for_dates():
    assert list(series(["1", "2", "3"])[0]) == ["value"]


@pytest.mark.parametrize(
    "text",
    [
        "1.5 2\n3 4.5",
        "1.5,2\n3,4.5",
        "1,5 2; 3 4,5",
        "1,5;2\n\n3;4,5\n",
        "b\ta\n2\t1.5\n4.5\t3",
        "March 30, 2024, 1.5, 2\nMarch 31, 2024, 3, 4.5",
        "30 Mar 2024 1,5 2\n31 Mar 2024 3 4,5",
        "date,a,b\n2024-03-30 10:00,1.5,2\n2024-03-30 11:00,3,4.5",
        "30.03.2024 1.5 2; 31.03.2024 3 4.5",
    ],
)
def test_typed_rows_in_any_layout(text):
    rows, _ = read_series(typed_rows(text, ["a", "b"]))
    assert rows[["a", "b"]].to_numpy().tolist() == [[1.5, 2], [3, 4.5]]


@pytest.mark.parametrize("text", ["2000 2010 7", "2000, 2010, 7", "2000;2010;7", "2000,2010,7", "2000\n2010\n7"])
def test_one_series_may_be_typed_on_one_line(text):
    assert read_series(typed_rows(text, ["a"]))[0].to_dict("list") == {"a": [2000, 2010, 7]}


def test_a_row_with_a_value_too_many_is_refused():
    with pytest.raises(InputError):
        read_series(typed_rows("2024-03-30 5 1 2\n2024-03-31 5 3 4", ["a", "b"]))


@given(st.lists(st.floats(-1e9, 1e9, width=32) | st.sampled_from([1.234, 7.0]), min_size=1, max_size=5))
def test_rows_come_back_as_they_were_written(values):
    rows = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=len(values)), "a": values})
    np.testing.assert_allclose(read_series(typed_rows(as_typed(rows), ["a"]))[0]["a"], values, rtol=1e-7)
