"""Finding and checking the columns of a person's file, for the tasks that take pairs of texts."""

from collections.abc import Callable

import pandas as pd

from seqviz.errors import InputError

MIN_ROWS = 10


def nth_of_two(place: int) -> Callable[[pd.DataFrame], list[str]]:
    """A guess for a file whose two columns are in the order of the roles. It is shown only the columns still free."""
    return lambda cells: [cells.columns[0]] if cells.shape[1] == 2 - place else []


def shortest(texts: pd.Series) -> tuple[str, ...]:
    """A few of a person's texts to open the explorer on: short ones, of several words if there are any."""
    return tuple(sorted(texts.unique(), key=lambda text: (len(text.split()) < 4, len(text)))[:3])


def complete(rows: pd.DataFrame, key: str) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows with no empty cell, if they hold enough different `key`s, and how many went for each reason."""
    skipped = {}
    for column in rows:
        empty = rows[column] == ""
        rows, skipped[f"no {column}"] = rows[~empty], int(empty.sum())
    if (count := rows[key].str.lower().nunique()) < MIN_ROWS:
        raise InputError(
            f"Too few rows: {count} different ones have a {' and '.join(rows)}. Training needs at least {MIN_ROWS}."
        )
    return rows, skipped
