"""A person's own data, cleaned and split, kept in their workspace beside the named corpora."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from seqviz import paths
from seqviz.data.corpora import Source, Splits, sources
from seqviz.data.corpus import Corpus, FileReport
from seqviz.errors import InputError, unknown
from seqviz.formats.modelfile import Card
from seqviz.runs.workspace import Workspace, checked_name, free_name, new_id, safe_name

_PARTS = ("train", "validation", "test")
_ABOUT = "about.json"


def save(folder: Path, corpus: Corpus) -> None:
    for part in _PARTS:
        paths.write_whole(folder / f"{part}.parquet", getattr(corpus, part).to_parquet())
    about = {
        "id": corpus.id,
        "name": corpus.name,
        "task": corpus.task,
        "defaults": dict(corpus.defaults),
        "samples": corpus.samples,
        "report": corpus.report and corpus.report.model_dump(mode="json"),
    }
    paths.write_whole(folder / _ABOUT, json.dumps(about).encode())  # last: without it, the folder is not listed


def stored(folder: Path) -> Source:
    damaged = InputError(f"The stored data in {folder.name} is damaged. Add the file again.")

    def read() -> Splits:
        try:
            train, validation, test = (pd.read_parquet(folder / f"{part}.parquet") for part in _PARTS)
        except (OSError, ValueError):
            raise damaged from None
        return train, validation, test

    try:
        about = json.loads(paths.read_whole(folder / _ABOUT))
        return Source(
            about["name"],
            f"{about['name']} (yours)",
            about["task"],
            read,
            defaults=about["defaults"],
            samples=tuple(dict.fromkeys(about["samples"])),
            own_id=about.get("id") or folder.name,
            report=FileReport(**about["report"]) if about.get("report") else None,
        )
    except (OSError, KeyError, TypeError, ValueError):
        raise damaged from None


def add(workspace: Workspace, corpus: Corpus) -> str:
    """Keep `corpus` under a name that no other has, and return its id."""
    workspace.check_room()
    with workspace.lock():
        name = free_name(safe_name(corpus.name), _names(workspace))
        data_id = new_id(name)
        save(_folder(workspace, data_id), replace(corpus, name=name, id=data_id))
    return data_id


def find(workspace: Workspace, id_or_name: str) -> str | None:
    """The id of a person's data set, if they have one by this id or name."""
    own = [source for source in catalogue(workspace).values() if source.own]
    return next((source.id for source in own if id_or_name in (source.id, source.name)), None)


def trained_on(workspace: Workspace, card: Card) -> Source | None:
    """The data that a model was trained on, if it is still here, under whatever name."""
    return catalogue(workspace).get(card.data_id or card.data)


def rename(workspace: Workspace, id_or_name: str, name: str) -> None:
    with workspace.lock():
        folder = _existing(workspace, id_or_name)
        about = json.loads(paths.read_whole(folder / _ABOUT))
        about["name"] = checked_name(name, _names(workspace, besides=folder.name))
        paths.write_whole(folder / _ABOUT, json.dumps(about).encode())


def remove(workspace: Workspace, id_or_name: str) -> None:
    paths.remove(_existing(workspace, id_or_name))


def catalogue(workspace: Workspace, task: str | None = None) -> dict[str, Source]:
    """All the data there is to train on, or all for one task, by id."""
    every = dict(sources())
    for about in sorted(workspace.home.glob(f"datasets/*/{_ABOUT}")):
        with suppress(InputError):
            every[about.parent.name] = stored(about.parent)
    return {data_id: source for data_id, source in every.items() if task in (None, source.task)}


def _folder(workspace: Workspace, data_id: str) -> Path:
    return workspace.home / "datasets" / data_id


def _existing(workspace: Workspace, id_or_name: str) -> Path:
    if (data_id := find(workspace, id_or_name)) is None:
        own = [source.name for source in catalogue(workspace).values() if source.own]
        raise unknown("data set of yours called", id_or_name, own)
    return _folder(workspace, data_id)


def _names(workspace: Workspace, besides: str | None = None) -> list[str]:
    """Ids count too, so that a word never means two data sets."""
    others = [source for source in catalogue(workspace).values() if source.id != besides]
    return [word for source in others for word in (source.id, source.name)]
