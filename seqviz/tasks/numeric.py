"""What forecasting and classifying signals share: named columns of numbers, scaled as in training."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.data.channels import Encoding
from seqviz.data.notation import holds_numbers
from seqviz.data.series import Timeline, own_name
from seqviz.data.tables import from_frame
from seqviz.data.tokenizer import Tokenizer
from seqviz.data.typed_rows import as_typed, typed_rows
from seqviz.errors import InputError
from seqviz.nets.network import Network
from seqviz.tasks.base import Task
from seqviz.tasks.columns import Columns, listed
from seqviz.tasks.reading import as_numbers, as_steps

MAX_CHARACTERS = 2_000_000  # of typed rows
SAMPLE_VALUES = 4_000  # at most, in an example from a person's training rows to open the explorer on


class NumericTask(Task):
    """`answers(table, network(scale(table)))` is the whole model in plain operations, which is what is exported."""

    reads_numbers = True

    encoding: Encoding
    timeline: Timeline = Timeline()

    @property
    def columns(self) -> tuple[str, ...]:
        """What an input must hold, in the order of an array's columns."""
        return self.encoding.columns

    @property
    def export_columns(self) -> list[str]:
        return self.encoding.headings

    def scale(self, table: Tensor) -> Tensor:
        """(batch, steps, export_columns) in the data's units, as the network's inputs."""
        return self.encoding.scale(table)

    def answers(self, table: Tensor, outputs: Tensor) -> Tensor:
        """The network's outputs for `table` as `predict` gives them."""
        return self.values(outputs)

    def input_names(self, network: Network) -> Sequence[str]:
        return self.encoding.input_names

    @classmethod
    def select(cls, cells: pd.DataFrame, columns: Columns) -> pd.DataFrame:
        """The whole table, since `gather` also reports what it leaves out."""
        rows = cells.copy(deep=False)
        rows.attrs = cells.attrs | {"columns": columns}
        return rows

    def as_text(self, sequence: Any) -> str:
        return as_typed(sequence) if isinstance(sequence, pd.DataFrame) else super().as_text(sequence)

    def encode(self, rows: pd.DataFrame, groups: np.ndarray, times: pd.Series | None = None) -> np.ndarray:
        """(rows, features) as the network reads them."""
        return self.scale(torch.from_numpy(self.encoding.table(rows, groups, times))).numpy()

    def inputs(self, data: Any, columns: Columns) -> list[Any]:
        """A table, or an array with no axis to spare, is one input."""
        shape = getattr(data, "shape", ())
        whole = isinstance(data, str | pd.DataFrame) or len(shape) == 1 or shape[1:] == (len(self.columns),)
        nested = len(shape) == 1 and getattr(data, "dtype", None) == np.dtype(object) and np.ndim(next(iter(data), 0))
        return [data] if whole and not nested else list(data)

    def cells_of(self, sequence: Any) -> pd.DataFrame:
        """Typed rows, a DataFrame, a Series or a (steps, columns) array, as the table that a file would hold."""
        if isinstance(sequence, str):
            if len(sequence) > MAX_CHARACTERS:
                raise InputError(f"These rows have {len(sequence):,} characters; the limit is {MAX_CHARACTERS:,}.")
            return typed_rows(sequence, self.columns)
        if isinstance(sequence, pd.DataFrame | pd.Series):
            if not len(sequence):
                raise InputError("The table has no rows. Give at least one.")
            return from_frame(sequence, numbers=True).cells
        if texts := [name for name in self.columns if name in self.encoding.categories]:
            raise InputError(f"This model reads the categories of {texts[0]!r}, so give it a DataFrame, not an array.")
        steps = as_steps(as_numbers(sequence), len(self.columns))
        return pd.DataFrame(steps, range(1, len(steps) + 1), list(self.columns))

    def under_own_names(self, cells: pd.DataFrame, sources: dict[str, str], taken: Collection[str]) -> pd.DataFrame:
        """`cells` with each of `columns`: from its source if that is known, else from the column of its name.

        A table whose columns have no names is read by position, leaving out those that are `taken`.
        """
        free = [name for name in cells if name not in taken]
        spellings = {own_name(name).casefold(): name for name in free} | {own_name(name): name for name in free}
        unnamed = all(name.removeprefix("column ").isdecimal() for name in free)
        if len(free) == len(self.columns) and unnamed and not set(self.columns) & set(free):
            spellings = dict(zip(self.columns, free, strict=True))
        named = cells[list(taken)]
        for column in self.columns:
            source = sources.get(column) or spellings.get(column) or spellings.get(column.casefold())
            if source is None:
                raise InputError(f"This model reads {', '.join(self.columns)}; the data has no {column!r}. Add it.")
            named = named.assign(**{column: cells[source]})
        return named

    def chosen_sources(self, chosen: Columns, columns: Sequence[str]) -> dict[str, str]:
        """For `columns`, the inputs that a person chose in their order, unless those have the same names."""
        inputs = listed(chosen.get("inputs"))
        if not inputs or {own_name(name) for name in inputs} == set(columns):
            return {}
        if len(inputs) != len(columns):
            raise InputError(f"This model's inputs are {', '.join(columns) or 'none'}. Choose a column for each.")
        return dict(zip(columns, inputs, strict=True))


class Selection(NamedTuple):
    """What `select` left for `gather`."""

    columns: dict[str, tuple[str, ...]]  # for each role
    categories: list[str]  # the inputs that are not numbers
    left_out: tuple[str, ...]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Selection":
        columns = {role: listed(names) for role, names in rows.attrs["columns"].items()}
        used = {name for names in columns.values() for name in names}
        categories = [name for name in columns["inputs"] if not holds_numbers(rows[name])]
        return cls(columns, categories, tuple(name for name in rows if name not in used))


def refuse_vectors(tokenizer: Tokenizer | None) -> None:
    if tokenizer:
        raise InputError("Numbers have no words, so they cannot use word vectors. Leave `vectors` out.")


def left_out_note(reasons: dict[str, str | None]) -> list[str]:
    """For the columns that are not read, by name. No reason means that the person chose others."""
    parts = [f"{name!r} ({reason or 'not chosen'})" for name, reason in reasons.items()]
    return [f"Left out: {', '.join(parts)}."] if parts else []
