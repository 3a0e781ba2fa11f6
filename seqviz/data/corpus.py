"""What training reads: rows already split three ways."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from seqviz.errors import Spec

OPENING = 12  # words
Progress = Callable[[str, float], None]
"""Told what is being done and how far along it is, from 0 to 1."""


def quiet(message: str, done: float) -> None:
    """The progress that shows nothing."""


class FileReport(Spec):
    """How a person's file or table was read."""

    file: str = ""
    task: str
    sheet: str = ""
    columns: dict[str, str | tuple[str, ...]] = {}  # for each role
    rows: int  # that were used
    skipped: dict[str, int] = {}  # why -> how many rows
    notes: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        """What was read, then a line for each reason to skip rows and for each note."""
        source = (self.file or "the table") + (f", sheet {self.sheet!r}," if self.sheet else "")
        named = {role: (names,) if isinstance(names, str) else names for role, names in self.columns.items()}
        roles = "; ".join(f"{role} from {', '.join(map(repr, names))}" for role, names in named.items() if names)
        return [
            f"Read {self.rows:,} {'row' if self.rows == 1 else 'rows'} of {source} for the task {self.task}: {roles}.",
            *(f"Skipped {count:,} of the rows: {why}." for why, count in self.skipped.items()),
            *self.notes,
        ]


@dataclass(frozen=True)
class Corpus:
    """The columns of the rows are the task's business: a classifier has `text` and `label`."""

    name: str
    task: str
    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    credit: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)  # settings that suit this data
    samples: tuple[str, ...] = ()  # inputs worth trying in the explorer; never text from a download
    skipped: Mapping[str, int] = field(default_factory=dict)  # rows of a person's file that were left out: why -> count
    notes: tuple[str, ...] = ()  # what else a person should know of how their file was read
    report: FileReport | None = None  # the reader fills it in
    id: str = ""  # of a data set that a person has added; its name may change


def split(rows: pd.DataFrame, by: str | None = "label") -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Training, validation and test rows: about 80, 10 and 10 in a hundred."""
    rest, test = hold_out(rows, 0.1, by)
    return *hold_out(rest, 1 / 9, by), test


def hold_out(rows: pd.DataFrame, share: float, by: str | None = "label") -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows to keep and those held out: `share` of each class, with all copies of a text on one side.

    The split does not follow the training seed, so that runs can be compared.
    """
    key = text_keys(rows["text"])
    labels = pd.DataFrame({"key": key, "class": rows[by] if by else 0})
    distinct = labels.drop_duplicates("key").sample(frac=1, random_state=0)
    classes = distinct.groupby("class")["key"]
    sizes = classes.transform("size")
    held = key.isin(distinct["key"][classes.cumcount() < (sizes * share).round().clip(lower=1).clip(upper=sizes - 1)])
    return rows[~held].reset_index(drop=True), rows[held].reset_index(drop=True)


def text_keys(texts: pd.Series) -> pd.Series:
    """A number for each text, shared by texts that differ only in case or spacing."""
    lowered = [text.lower().replace("<br />", " ") for text in texts.tolist()]
    # Most texts differ from all others in their first words, and the rest of those need not be read.
    plain = pd.Series([" ".join(text.split(maxsplit=OPENING)[:OPENING]) for text in lowered], dtype=object)
    alike = np.flatnonzero(plain.duplicated(keep=False))
    plain.iloc[alike] = [" ".join(lowered[at].split()) for at in alike]
    return pd.Series(plain.factorize()[0], texts.index)
