"""The one reader: from a person's file, table or arrays to rows for a task, with a report of how they were read."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, TypeAlias

import pandas as pd

from seqviz.data.corpus import Corpus, FileReport
from seqviz.data.layout import SAMPLE_ROWS, Layout, Sheet
from seqviz.data.tables import MAX_BYTES, TABLE_SUFFIXES, from_frame, read_sheet
from seqviz.errors import InputError, unknown
from seqviz.questions import Ambiguous, Question
from seqviz.tasks import task_named, tasks
from seqviz.tasks.base import Task
from seqviz.tasks.columns import Choices, Columns, checked, listed

Data: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pd.Series | tuple[Any, Any]
"""The path of a file, a table, or arrays of inputs and targets."""

MOST_SKIPPED = 0.25  # a file that would lose a larger share of its rows is refused,
FEW_ROWS = 5  # unless they are no more than this


@dataclass(frozen=True)
class OwnData:
    """A file that has been read, before its columns are chosen. Whatever it leaves open raises `Ambiguous`."""

    name: str
    task: type[Task]
    sheet: Sheet
    file: str = ""

    @classmethod
    def of(
        cls,
        source: Data,
        task: str | None = None,
        *,
        sheet: str | None = None,
        header: bool | None = None,
        roles: Iterable[str] = (),
    ) -> "OwnData":
        """With no `task`, it is the one that the data suits, among those that have the column `roles`."""
        if isinstance(source, tuple) and len(source) == 2:
            kind = task_named(task) if task else next((t for t in tasks().values() if t.takes_arrays), Task)
            return cls("data", kind, from_frame(kind.from_arrays(*source), numbers=kind.reads_numbers))
        if isinstance(source, pd.DataFrame | pd.Series):
            kind = task_named(task) if task else _task_for_table(source, roles)
            return cls("data", kind, from_frame(source, numbers=kind.reads_numbers))
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"Expected a file, a DataFrame or a pair of arrays (X, y), not a {type(source).__name__}.")
        path = Path(source).expanduser()
        try:
            if not path.is_file():
                raise InputError(f"There is no file at {path}.")
            _check_size(path.stat().st_size, path.name)
            content = path.read_bytes()
        except OSError as error:
            raise InputError(f"Could not read {path}: {error.strerror}.") from None
        return cls.from_bytes(content, path.name, task, sheet=sheet, header=header, roles=roles)

    @classmethod
    def from_bytes(
        cls,
        content: bytes,
        name: str,
        task: str | None = None,
        *,
        sheet: str | None = None,
        header: bool | None = None,
        roles: Iterable[str] = (),
    ) -> "OwnData":
        _check_size(len(content), name)
        layout = Layout(sheet, header, _headings())
        kind = task_named(task) if task else _task_for_file(content, name, layout, roles)
        table = kind.open(content, name) or read_sheet(content, name, replace(layout, numbers=kind.reads_numbers))
        return cls(PurePath(name).stem, kind, table, PurePath(name).name)

    def columns(self, chosen: Choices | None = None) -> Columns:
        """The columns for the task's roles: as chosen, else by their names, else by what they hold."""
        return self.task.find_columns(self.sheet.cells, checked(chosen or {}, self.task.roles, self.sheet.cells))

    def rows(self, chosen: Choices | None = None) -> pd.DataFrame:
        """The chosen columns as the task takes them, before any cleaning."""
        return self.task.select(self.sheet.cells, self.columns(chosen))

    def corpus(self, chosen: Choices | None = None) -> Corpus:
        """Cleaned and split for training."""
        columns = self.columns(chosen)
        rows = self.task.select(self.sheet.cells, columns)
        corpus = self.task.gather(rows, self.name)
        report = self._report(columns, len(rows) - sum(corpus.skipped.values()), corpus.skipped, corpus.notes)
        return replace(corpus, skipped=report.skipped, report=report)

    def for_trained(self, task: Task, chosen: Choices | None, known: Columns) -> tuple[pd.DataFrame, FileReport]:
        """Every row, cleaned for a trained task. The columns `known` from its training count if they are all here."""
        columns = checked(chosen or {}, task.own_roles, self.sheet.cells)
        taken = {name for names in columns.values() for name in listed(names)}
        usual = {
            role: names for role, names in known.items() if role not in columns and taken.isdisjoint(listed(names))
        }
        names = [name for names in usual.values() for name in listed(names)]
        if all(name in self.sheet.cells and not name.startswith("column ") for name in names):
            columns |= usual
        rows, columns = task.rows_from(self.sheet.cells, columns)
        return rows, self._report(columns, len(rows), rows.attrs.get("skipped", {}), rows.attrs.get("notes", ()))

    def _report(self, columns: Columns, kept: int, skipped: Mapping[str, int], notes: Iterable[str] = ()) -> FileReport:
        reasons = {why: count for why, count in {**self.sheet.skipped, **skipped}.items() if count}
        lost = sum(reasons.values())
        if lost > max(FEW_ROWS, MOST_SKIPPED * (lost + kept)):
            causes = "; ".join(f"{count:,}: {why}" for why, count in reasons.items())
            raise InputError(
                f"{lost:,} of the {lost + kept:,} rows of {self.file or 'the table'} cannot be used ({causes}). "
                "Check the columns, or correct or remove those rows."
            )
        return FileReport(
            file=self.file,
            task=self.task.name,
            sheet=self.sheet.title,
            columns=columns,
            rows=kept,
            skipped=reasons,
            notes=tuple(notes),
        )


def _headings() -> frozenset[str]:
    roles = [(name, role) for task in tasks().values() for name, role in task.roles.items()]
    return frozenset(heading for name, role in roles for heading in (name, *role.names, *role.hints)) | {"id"}


def _task_for_table(table: pd.DataFrame | pd.Series, roles: Iterable[str]) -> type[Task]:
    possible, top = _tasks_with(roles), table.head(2 * SAMPLE_ROWS)
    cells = {numbers: from_frame(top, numbers=numbers).cells for numbers in (False, True)}
    return _only_task(_suited(possible, cells[False], cells[True]), "the table")


def _task_for_file(content: bytes, name: str, layout: Layout, roles: Iterable[str]) -> type[Task]:
    """The ending decides, except that a table may be for any task, and a .txt file may be a table."""
    suffix = PurePath(name).suffix.lower()
    usual = next((task for task in tasks().values() if suffix in task.suffixes), None)
    if usual is None:
        raise unknown("reader for files ending in", suffix, sorted({s for t in tasks().values() for s in t.suffixes}))
    if suffix not in (*TABLE_SUFFIXES, ".txt"):
        return usual
    possible = _tasks_with(roles)
    glance = replace(layout, header=layout.header is not False, most_rows=2 * SAMPLE_ROWS)
    if suffix in TABLE_SUFFIXES:
        cells = read_sheet(content, name, glance).cells
        return _only_task(_suited(possible, cells, cells), name)
    suited = [usual] if usual in possible else []
    for task in possible:
        with suppress(InputError):
            table = task.open(content, name) or read_sheet(content, name, glance)
            even = sum(table.skipped.values()) <= FEW_ROWS and table.cells.iloc[:, -1].ne("").mean() > 0.9
            suited += [task] if task is not usual and even and task.suits(table.cells) else []
    return _only_task(suited or possible[:1], name)


def _tasks_with(roles: Iterable[str]) -> list[type[Task]]:
    readers, wanted = [task for task in tasks().values() if task.roles], set(roles)
    return [task for task in readers if wanted <= task.roles.keys()] or readers


def _suited(possible: list[type[Task]], cells: pd.DataFrame, numbers: pd.DataFrame) -> list[type[Task]]:
    """The tasks that the table suits, or else the first. Those whose needed roles all name a column come first.

    `numbers` is the table as a task that reads numbers gets it.
    """
    names = {name.casefold() for name in cells}
    named = [task for task in possible if all(name in names or role.optional for name, role in task.roles.items())]
    for candidates in (named, [task for task in possible if task not in named]):
        if suited := [task for task in candidates if task.suits(numbers if task.reads_numbers else cells)]:
            return suited
    return possible[:1]


def _only_task(candidates: list[type[Task]], name: str) -> type[Task]:
    if len(candidates) > 1:
        names = tuple(task.name for task in candidates)
        raise Ambiguous(
            Question("task", f"What should be learned from {name}?", names, how="Say it with task= or --task.")
        )
    return candidates[0]


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} has {size / 1e6:,.0f} MB; the limit is {MAX_BYTES // 10**6} MB. Use a part of it.")
