"""A person's models, runs and data sets in one list, for the command line."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from seqviz.errors import InputError, unknown
from seqviz.runs import datasets
from seqviz.runs.run import survey
from seqviz.runs.workspace import Workspace


class Item(NamedTuple):
    kind: str  # "model", "run" or "data"
    id: str
    name: str
    rename: Callable[[str], None]
    delete: Callable[[], None]


def inventory(workspace: Workspace) -> list[Item]:
    models = [
        Item("model", entry.id, entry.name, partial(workspace.rename, entry.id), partial(workspace.remove, entry.id))
        for entry in workspace.survey()[0].values()
        if entry.own
    ]
    runs = [
        Item("run", run.id, plan.name, run.rename, run.delete) for run, plan, _ in survey(workspace)[0] if not plan.race
    ]
    data = [
        Item(
            "data", id_, source.name, partial(datasets.rename, workspace, id_), partial(datasets.remove, workspace, id_)
        )
        for id_, source in datasets.catalogue(workspace).items()
        if source.own
    ]
    return [*models, *runs, *data]


def find(workspace: Workspace, id_or_name: str, kind: str | None = None) -> Item:
    """A run and its model usually share a name, which then means the model."""
    items = [item for item in inventory(workspace) if kind in (None, item.kind)]
    matches = [item for item in items if id_or_name in (item.id, item.name)]
    if not matches:
        raise unknown(f"{kind or 'model, run or data set'} of yours called", id_or_name, [item.name for item in items])
    if len(matches) > 1 and [item.kind for item in matches] != ["model", "run"]:
        listed = ", ".join(f"the {item.kind} {item.id}" for item in matches)
        raise InputError(f"{id_or_name} could be {listed}. Give its id, or --kind.")
    return matches[0]
