"""Which column of a person's file plays which role. Where two could, the person is asked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from seqviz.data.corpus import text_keys
from seqviz.errors import InputError, lookup
from seqviz.questions import Ambiguous, Question

MIN_ROWS = 10
MIN_EXAMPLES = 3  # of each class: one each to train, validate and test on

Columns = dict[str, str | tuple[str, ...]]
"""The column for each role: a tuple for a role that takes several, and an empty one for a role that is unset."""
Choices = Mapping[str, str | Sequence[str] | None]
"""The same as a person gives it."""


class Role(NamedTuple):
    """A column that a task needs from a person's file."""

    names: tuple[str, ...]  # what else people call it, in lower case
    guess: Callable[[pd.DataFrame], list[str]] | None = None  # the columns whose contents would fit
    optional: bool = False
    several: bool = False
    hints: tuple[str, ...] = ()  # names that make a column a candidate, and do not settle the matter


def listed(columns: str | Sequence[str] | None) -> tuple[str, ...]:
    return (str(columns),) if isinstance(columns, str | int) else tuple(columns or ())


def checked(chosen: Choices, roles: Mapping[str, Role], cells: pd.DataFrame) -> Columns:
    """A person's choices, spelled as the file has them."""
    spellings = {name.casefold(): name for name in cells}
    columns: Columns = {}
    for role, answer in chosen.items():
        wanted = lookup(roles, role, "column role")
        names = list(map(str, listed(answer))) if answer != "" else []
        if wanted.several and isinstance(answer, str) and answer.casefold() not in spellings:
            names = [name for name in answer.split(",") if name.strip()]
        spelled = [name if name in cells else lookup(spellings, name.strip().casefold(), "column") for name in names]
        if (len(spelled) > 1 and not wanted.several) or not (spelled or wanted.optional):
            raise InputError(f"The {role} is in one column, not {len(spelled)}. Choose it from: {', '.join(cells)}.")
        columns[role] = tuple(spelled) if wanted.several or not spelled else spelled[0]
    used = [name for names in columns.values() for name in listed(names)]
    if len(set(used)) < len(used):
        raise InputError(f"One column cannot play two roles. Choose different ones for {' and '.join(columns)}.")
    return columns


def find_columns(cells: pd.DataFrame, roles: Mapping[str, Role], chosen: Columns, needed: Iterable[str]) -> Columns:
    """`chosen`, and a column for each other role that is `needed`: by its name, else by what it holds."""
    columns = dict(chosen)
    for role in needed:
        if role in columns:
            continue
        taken = {name for names in columns.values() for name in listed(names)}
        others = {
            name for other in roles if other != role and other not in columns for name in (other, *roles[other].names)
        }
        free = [name for name in cells if name not in taken]
        own = {role, *roles[role].names}
        candidates = _candidates(role, roles[role], cells[[n for n in free if n.casefold() not in others - own]])
        if len(candidates) == 1:
            columns[role] = (candidates[0],) if roles[role].several else candidates[0]
        elif not free and not roles[role].optional:
            there = ", ".join(map(repr, cells)) or "none"
            raise InputError(f"No column is left for the {role}; the columns are: {there}. Add one.")
        elif candidates or not roles[role].optional:
            raise Ambiguous(column_question(role, candidates or free))
    return {role: columns[role] for role in roles if role in columns}


def _candidates(role: str, wanted: Role, cells: pd.DataFrame) -> list[str]:
    def called(names: Iterable[str]) -> list[str]:
        return [name for name in cells if name.casefold() in names]

    if exact := called((role, f"{role}s")):
        return exact
    fitting = wanted.guess(cells) if wanted.guess and len(cells.columns) and not called(wanted.names) else []
    return [name for name in cells if name in {*called(wanted.names + wanted.hints), *fitting}]


def column_question(role: str, candidates: Iterable[str]) -> Question:
    how = f'Say it with columns={{"{role}": NAME}} or --column {role}=NAME.'
    return Question(role, f"Cannot tell which column holds the {role}.", tuple(candidates), how=how)


def nth_of_two(place: int) -> Callable[[pd.DataFrame], list[str]]:
    """A guess for a file whose two columns of words are in the order of the roles. It sees the columns still free."""

    def guess(cells: pd.DataFrame) -> list[str]:
        worded = list(cells)
        if len(worded) > 2 - place:
            worded = [name for name in cells if letters(cells[name]) and (cells[name] != "").mean() > 0.5]
        return worded[:1] if len(worded) == 2 - place else worded

    return guess


def letters(column: pd.Series) -> int:
    """How many letters the distinct cells near the top hold. Ids and dates have none, and labels repeat."""
    return sum(map(str.isalpha, "".join(set(column.iloc[:1000]))))


def wordiest(cells: pd.DataFrame) -> list[str]:
    """The columns with about the most letters."""
    counts = {name: letters(cells[name]) for name in cells}
    return [name for name, count in counts.items() if count > max(counts.values()) / 1.5 or len(counts) == 1]


def repeats(column: pd.Series) -> bool:
    """Whether a column is mostly filled, with values that come often enough to be classes."""
    filled = column[column != ""]
    return 2 * len(filled) > len(column) and filled.str.casefold().nunique() <= len(filled) / MIN_EXAMPLES


def shortest(texts: pd.Series) -> tuple[str, ...]:
    """A few of a person's texts to open the explorer on: short ones, of several words if there are any."""
    return tuple(sorted(texts.unique(), key=lambda text: (len(text.split()) < 4, len(text)))[:3])


def complete(rows: pd.DataFrame, key: str | None = None) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows with no empty cell, if they hold enough (with different `key`s), and how many went for each reason."""
    skipped = {}
    for column in rows:
        empty = rows[column] == ""
        rows, skipped[f"no {column}"] = rows[~empty], int(empty.sum())
    if (count := text_keys(rows[key]).nunique() if key else len(rows)) < MIN_ROWS:
        counted = f"{count} different ones" if key else count
        raise InputError(f"Too few rows: {counted} have a {' and '.join(rows)}. Training needs at least {MIN_ROWS}.")
    return rows, skipped
