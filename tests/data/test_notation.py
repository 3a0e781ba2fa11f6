import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqviz import InputError
from seqviz.data.notation import read_dates, read_numbers


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "−2", "1.234,5"], [1.5, -2, 1234.5]),
        (["1,234.5", "1,234", ".5"], [1234.5, 1234, 0.5]),
        (["1 234,5 €", "(2,5)", "12,5 °C"], [1234.5, -2.5, 12.5]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1e-3", "n/a", ""], [0.001, np.nan, np.nan]),
        (["0", "1e+09"], [0, 1e9]),
        (["Yes", "no"], [1, 0]),
    ],
)
def test_numbers_are_read_as_written(cells, values):
    np.testing.assert_array_equal(read_numbers(cells, "x"), values)


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_amount_survives_any_separators(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert read_numbers(cells, "x").tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["987", "1.012"], "1.012 in row 2 of 'x' could be 1012 or 1.0120"),
        (["1,234"], "could be 1234 or"),
        (["1,5", "2.5"], "mixes decimal commas"),
        (["1", "warm"], "'warm' in row 2 of 'x' is not a number"),
        (["1e999"], "too large"),
    ],
)
def test_doubtful_numbers_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read_numbers(cells, "x")


@given(
    st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%d-%m-%Y"]),
)
def test_a_month_of_days_has_one_reading_in_any_format(first, form):
    days = [first + datetime.timedelta(n) for n in range(20)]
    [dates] = read_dates([f"{day:{form}}" for day in days])
    assert list(dates.date) == days


def test_excel_day_numbers_are_dates():
    assert read_dates(["45292"])[0][0] == datetime.datetime(2024, 1, 1)


@pytest.mark.parametrize("cell", ["Total", "3 March", "2024-02-30", "31/31/2024", ""])
def test_what_is_no_date_is_named(cell):
    with pytest.raises(InputError, match=f"'{cell}' in row 2 is not a date"):
        read_dates(["2024-01-01", cell])
