"""Series as people save them."""

import numpy as np
import pandas as pd
import pytest

from seqviz import InputError
from seqviz.questions import Ambiguous
from seqviz.tasks.files import OwnData

VALUES = (100 + np.arange(120) + 5 * np.sin(np.arange(120))).round(2)
DAYS = pd.date_range("2020-01-01", periods=120)
MONTHS = pd.period_range("2010-01", periods=120, freq="M")
QUARTERS = pd.period_range("1990Q1", periods=120, freq="Q")


def csv(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def read(source, task="forecast", **columns):
    data = OwnData.from_bytes(source.encode(), "own.csv", task) if isinstance(source, str) else OwnData.of(source, task)
    corpus = data.corpus(columns)
    rows = pd.concat([part[~part["history"]] for part in (corpus.train, corpus.validation, corpus.test)])
    return rows.drop(columns="history").reset_index(drop=True), corpus.report


WHOLE = {
    "trading days": csv(date=pd.bdate_range("2024", periods=121).delete(10), sold=VALUES),
    "zones": csv(date=pd.date_range("2024", periods=120, tz="America/New_York"), sold=VALUES),
    "year and month": csv(year=MONTHS.year, month=MONTHS.month, sold=VALUES),
    "newest quarter first": csv(Quarter=QUARTERS.strftime("%Y Q%q")[::-1], sold=VALUES[::-1]),
    "newest month first": csv(Period=MONTHS[::-1], sold=VALUES[::-1]),
    "newest year first": csv(Year=range(2019, 1899, -1), sold=VALUES[::-1]),
    "tenths of a second": csv(time=np.arange(120)[::-1] / 10, sold=VALUES[::-1]),
    "unnamed ticks": csv(x=np.arange(120)[::-1] / 4, sold=VALUES[::-1]),
    "an index of durations": pd.DataFrame({"sold": VALUES}, pd.to_timedelta(np.arange(120), unit="h"))[::-1],
    "a total": csv(Period=[*MONTHS, "Total"], sold=[*VALUES, VALUES.sum()]),
    "units": csv(date=["", *DAYS], sold=["kWh", *VALUES]),
    "a row counter": csv(row=range(1, 121), sold=VALUES),
    "decimal commas": "sold\n" + "\n".join(f"{value:.2f}".replace(".", ",") for value in VALUES),
    "an index of dates": pd.DataFrame({"sold": VALUES}, DAYS)[::-1],
    "an index of periods": pd.Series(VALUES, QUARTERS, name="sold")[::-1],
}


@pytest.mark.parametrize("kind", list(WHOLE))
def test_every_value_is_read_oldest_first_with_no_gap(kind):
    rows, report = read(WHOLE[kind], task=None)
    assert [name for name in rows if name != "date"] == ["sold"]
    assert (rows["sold"].tolist(), report.rows) == (VALUES.tolist(), 120)


def test_a_file_with_no_header_keeps_its_first_row():
    rows, _ = read(csv(date=DAYS.strftime("%Y-%m-%dT%H:%M:%S"), sold=VALUES).split("\n", 1)[1])
    assert rows.iloc[:, 1].tolist() == VALUES.tolist()


@pytest.mark.parametrize(
    "source",
    [
        csv(date=DAYS.delete(50), sold=np.delete(VALUES, 50)),
        pd.DataFrame({"sold": VALUES}, DAYS).drop(DAYS[50]),
        csv(sold=np.where(np.arange(120) == 50, np.nan, VALUES)).replace('""', ""),
    ],
    ids=["a missing row", "a hole in the index", "an empty line"],
)
def test_a_gap_is_kept_and_reported(source):
    rows, report = read(source)
    assert np.flatnonzero(rows["sold"].isna()).tolist() == [50]
    assert "Steps with no value: 1 of 'sold'" in " ".join(report.lines())


def test_a_date_and_an_hour_are_one_time_and_a_counter_is_no_input():
    hours = pd.date_range("2024", periods=120, freq="h")
    text = csv(row=range(120), day=hours.date, hr=hours.hour, temp=VALUES[::-1], sky=["sun", "Fog"] * 60, rides=VALUES)
    rows, report = read(text, value="rides")
    assert (list(rows), rows["date"].tolist()) == (["date", "rides", "temp", "sky"], list(hours))
    assert "Left out: 'row' (it counts the rows)." in report.notes
    assert read(text, value="rides", date=["day", "hr"], inputs=["temp"])[0].equals(rows.drop(columns="sky"))


def test_of_two_columns_of_numbers_the_person_chooses_and_the_other_is_an_input():
    text = csv(date=DAYS, kWh=VALUES, temperature=np.arange(120) % 7)
    with pytest.raises(Ambiguous) as doubt:
        read(text)
    assert doubt.value.questions[0].choices == ("kWh", "temperature")
    assert list(read(text, value="kwh")[0]) == ["date", "kWh", "temperature"]


def test_a_guessed_date_can_be_unset():
    rows, _ = read(csv(date=DAYS[::-1], sold=VALUES), date=None)
    assert (list(rows), rows["sold"].tolist()) == (["sold"], VALUES.tolist())


def test_points_that_may_group_thousands_are_not_read_as_decimals():
    lines = [f"{day:%d.%m.%Y};{value / 50:.3f}" for day, value in zip(DAYS, VALUES, strict=True)]
    with pytest.raises(InputError, match=r"2\.000 in row 2 of 'sold' could be 2000"):
        read("\n".join(["date;sold", *lines]))


@pytest.mark.parametrize("keys", [{"shop": ["a", "b", "c", "d"]}, {"shop": [1, 1, 2, 2], "item": [1, 2, 1, 2]}])
def test_the_columns_that_tell_series_apart_are_found(keys):
    columns = {name: np.tile(values, 120) for name, values in keys.items()}
    rows, report = read(csv(date=DAYS.repeat(4), **columns, sold=np.outer(VALUES, [1, 2, 3, 4]).ravel()))
    assert report.columns["series"] == tuple(keys)
    for factor, (_, own) in enumerate(rows.groupby("series"), 1):
        np.testing.assert_allclose(own["sold"], factor * VALUES)


def test_series_stacked_with_no_times_are_each_split_in_order():
    corpus = OwnData.of(pd.DataFrame({"shop": np.repeat(["a", "b"], 60), "sold": VALUES}), "forecast").corpus()
    assert corpus.train["sold"].tolist() == [*VALUES[:42], *VALUES[60:102]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (csv(date=DAYS[:40], sold=VALUES[:40]), "Too few rows: 40"),
        (csv(date=DAYS, sky=["sun", "fog"] * 60), "No column holds numbers"),
        (csv(date=DAYS, sold=[*VALUES[:60], "ERR", *VALUES[61:]]), "'ERR' in row 62 of 'sold' is not a number"),
    ],
    ids=["short", "no numbers", "a word"],
)
def test_a_series_that_cannot_be_used_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)
