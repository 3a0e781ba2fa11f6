"""From a person's file or DataFrame to a corpus."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

import pandas as pd

from seqviz.data.corpus import Corpus
from seqviz.data.tables import MAX_BYTES, Sheet, from_frame
from seqviz.errors import InputError, lookup, unknown
from seqviz.tasks import task_named, tasks
from seqviz.tasks.base import Task


@dataclass(frozen=True)
class OwnData:
    """A file that has been read, before its columns are chosen."""

    name: str
    task: type[Task]
    sheet: Sheet

    @classmethod
    def of(cls, source: str | os.PathLike[str] | pd.DataFrame, task: str | None = None) -> "OwnData":
        if isinstance(source, pd.DataFrame):
            return cls("data", task_named(task or "classify"), from_frame(source))
        path = Path(source).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file at {path}.")
        try:
            _check_size(path.stat().st_size, path.name)
            return cls.from_bytes(path.read_bytes(), path.name, task)
        except OSError as error:
            raise InputError(f"Could not read {path}: {error.strerror}.") from None

    @classmethod
    def from_bytes(cls, content: bytes, name: str, task: str | None = None) -> "OwnData":
        """With no `task`, the file's ending decides: the first task that lists it."""
        _check_size(len(content), name)
        suffix = PurePath(name).suffix.lower()
        chosen = task_named(task) if task else next((t for t in tasks().values() if suffix in t.suffixes), None)
        if chosen is None:
            raise unknown(
                "reader for files ending in", suffix, sorted({s for t in tasks().values() for s in t.suffixes})
            )
        return cls(PurePath(name).stem, chosen, chosen.open(content, name))

    def columns(self, chosen: Mapping[str, str] | None = None) -> dict[str, str]:
        """The column for each of the task's roles: as chosen, else by its name, else by what it holds.

        A role that cannot be told for certain is left out.
        """
        names = {str(column).casefold(): str(column) for column in self.sheet.cells}
        found = {}
        for role, column in (chosen or {}).items():
            lookup(self.task.roles, role, "column role")
            found[role] = column if column in self.sheet.cells else lookup(names, column.strip().casefold(), "column")
        for role, wanted in self.task.roles.items():
            named = [
                names[name] for name in (role, *wanted.names) if name in names and names[name] not in found.values()
            ]
            if role not in found and named:
                found[role] = named[0]
        for role, wanted in self.task.roles.items():
            rest = self.sheet.cells.drop(columns=list(found.values()))
            if role not in found and wanted.guess and len(fitting := wanted.guess(rest)) == 1:
                found[role] = fitting[0]
        return found

    def rows(self, chosen: Mapping[str, str] | None = None) -> pd.DataFrame:
        """The chosen columns, named by their roles."""
        columns = self.columns(chosen)
        for role, wanted in self.task.roles.items():
            if role not in columns and not wanted.optional:
                there = ", ".join(map(repr, self.sheet.cells))
                raise InputError(f"Cannot tell which column holds the {role}. Choose it from: {there}.")
        if len(set(columns.values())) < len(columns):
            raise InputError(f"One column cannot play two roles. Choose different ones for {' and '.join(columns)}.")
        return pd.DataFrame({role: self.sheet.cells[columns[role]] for role in self.task.roles if role in columns})

    def corpus(self, chosen: Mapping[str, str] | None = None) -> Corpus:
        corpus = self.task.gather(self.rows(chosen), self.name)
        return replace(corpus, skipped={why: n for why, n in {**self.sheet.skipped, **corpus.skipped}.items() if n})


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} has {size / 1e6:,.0f} MB; the limit is {MAX_BYTES // 10**6} MB. Use a part of it.")
