"""Labelled recordings as a long table, with a row for each step: from arrays or from a person's table.

The rows are those of `read_series`, with SERIES naming the recording, and LABEL last.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from seqviz.data.channels import as_category
from seqviz.data.series import DATE, LABEL, SERIES, Timeline, read_series, series_numbers, value_columns
from seqviz.errors import InputError


def long_table(recordings: Sequence[pd.DataFrame | np.ndarray], labels: Any, names: Sequence[str]) -> pd.DataFrame:
    """From (steps, channels) arrays and a label for each."""
    lengths = [len(recording) for recording in recordings]
    table = pd.DataFrame(np.concatenate(recordings), columns=list(names))
    table.insert(0, "recording", np.repeat(np.arange(len(lengths)), lengths))
    return table.assign(**{LABEL: np.repeat(as_category(pd.Series(labels)).to_numpy(), lengths)})


def read_recordings(
    cells: pd.DataFrame, columns: Sequence[str], timeline: Timeline, categories: Collection[str], label: str | None
) -> pd.DataFrame:
    """Each recording in the order of its steps, without the empty rows that pad its end."""
    rows = read_series(cells, columns, timeline, categories, label=label, gaps=False)
    values = rows[value_columns(rows)]
    filled = (values.notna() & (values != "")).any(axis=1)
    kept = rows[filled[::-1].groupby(series_numbers(rows)[::-1]).cummax()[::-1]].reset_index(drop=True)
    if kept.empty or (SERIES in rows and len(empty := set(rows[SERIES].unique()) - set(kept[SERIES].unique()))):
        which = "The recording" if kept.empty else f"Recording {min(empty)!r}"
        raise InputError(f"{which} has no values. Fill it in, or leave it out.")
    return kept.drop(columns=DATE, errors="ignore")


def labels_of(rows: pd.DataFrame) -> pd.Series:
    """The label of each recording, by its name; "" if it has none. One of its rows is enough to give it."""
    labels = rows[LABEL].where(rows[LABEL] != "").groupby(rows[SERIES], sort=False)
    if (counts := labels.nunique()).max() > 1:
        one, other, *_ = labels.get_group(counts.idxmax()).dropna().unique()
        raise InputError(
            f"Recording {counts.idxmax()!r} has different labels, {one!r:.40} and {other!r:.40}. Correct them, or "
            "choose the column, or the columns together, that tell the recordings apart."
        )
    return labels.first().fillna("")


def fingerprints(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each recording: SERIES, LABEL, and a `text` that its copies share. The order is that of the texts."""
    steps = rows[value_columns(rows)].assign(**{SERIES: rows.groupby(SERIES).cumcount()})
    contents = pd.util.hash_pandas_object(steps, index=False).groupby(rows[SERIES]).sum().astype("str")
    return (
        pd.DataFrame({"text": contents, LABEL: labels_of(rows)}).sort_values("text").rename_axis(SERIES).reset_index()
    )
