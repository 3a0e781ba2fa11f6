import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seqviz import InputError
from seqviz.data.dates import holds_dates, read_times


def readings(**columns):
    cells = pd.DataFrame(columns)
    return [times.local.tolist() for times in read_times(cells.set_axis(range(1, len(cells) + 1)))]


@settings(max_examples=25, deadline=None)
@given(
    st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y", "%d-%b-%Y"]),
)
def test_a_month_of_days_has_one_reading_in_any_format(first, form):
    days = pd.date_range(first, periods=20)
    assert readings(date=days.strftime(form)) == [list(days)]


@pytest.mark.parametrize(
    ("columns", "time"),
    [
        *(({"date": cell}, "2019-10-01") for cell in ("2019 Q4", "2019-q4", "Q4 2019", "2019Q4", "4Q2019")),
        *(
            ({"date": cell}, "2019-10-01")
            for cell in ("2019-10", "2019M10", "Oct-19", "October 2019", "10/2019", "10.2019")
        ),
        ({"date": "201910"}, "2019-10-01"),
        ({"date": "2020-W01"}, "2019-12-30"),
        ({"date": "45292"}, "2024-01-01"),
        ({"date": "1704070800"}, "2024-01-01 01:00"),
        ({"date": 1704070800_000}, "2024-01-01 01:00"),
        ({"date": "1/31/2024 1:30 PM"}, "2024-01-31 13:30"),
        ({"date": "31.01.2024 24:00"}, "2024-02-01"),
        ({"date": "2024-01-31T13:30:00.5+05:30"}, "2024-01-31 13:30:00.5"),
        ({"day": "2024-01-31", "hr": "7"}, "2024-01-31 07:00"),
        ({"clock": "07:15", "on": "31/01/2024"}, "2024-01-31 07:15"),
        ({"date": "2024-01-31", "hour": 1430}, "2024-01-31 14:30"),
        ({"month": "March", "year": 2010}, "2010-03-01"),
        ({"a": "2010", "b": "3", "c": "9", "d": "17"}, "2010-03-09 17:00"),
        ({"year": "2010", "quarter": "Q3"}, "2010-07-01"),
        ({"year": "2021", "week": "1"}, "2021-01-04"),
    ],
)
def test_a_time_is_read_from_one_column_or_several(columns, time):
    assert readings(**{name: [cell] for name, cell in columns.items()}) == [[pd.Timestamp(time)]]


def test_zones_keep_the_local_clock_and_the_true_distance():
    hours = pd.date_range("2024-11-03", periods=4, freq="h", tz="America/New_York")
    for column in (hours, hours.astype(str)):
        [times] = read_times(pd.DataFrame({"date": column}))
        assert times.local.dt.hour.tolist() == [0, 1, 1, 2]
        assert times.instants.tolist() == [hour.timestamp() for hour in hours]


@pytest.mark.parametrize("cell", ["Total", "3 March", "2024-02-30", "31/31/2024", "2024-13-01"])
def test_what_is_no_date_is_named(cell):
    with pytest.raises(InputError, match=f"'{cell}' in row 2 is not a date"):
        readings(date=["2024-01-01", cell])


@pytest.mark.parametrize("cells", [["may", "march"], ["1.5", "2.5"], ["12:00", "13:00"], ["store 2001", "store 2002"]])
def test_words_and_numbers_are_not_dates(cells):
    assert not holds_dates(pd.Series(cells, dtype="str"))
