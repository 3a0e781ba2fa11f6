import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqviz import InputError
from seqviz.data.notation import read_numbers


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


def test_where_points_group_thousands_three_decimals_in_every_cell_are_in_doubt():
    with pytest.raises(InputError, match=r"2\.104 in row 1 of 'x' could be 2104"):
        read_numbers(["2.104", "4.342"], "x", may_group=True)
    assert read_numbers(["2.104", "0.342"], "x", may_group=True).tolist() == [2.104, 0.342]
