"""A person's own data, cleaned and split, kept in their workspace beside the named corpora."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from seqviz import paths
from seqviz.data.corpora import Source, Splits, sources
from seqviz.data.corpus import Corpus
from seqviz.errors import InputError, lookup
from seqviz.runs.workspace import Workspace, free_name, safe_name

_PARTS = ("train", "validation", "test")


def save(folder: Path, corpus: Corpus) -> None:
    for part in _PARTS:
        paths.write_whole(folder / f"{part}.parquet", getattr(corpus, part).to_parquet())
    about = {"name": corpus.name, "task": corpus.task, "defaults": dict(corpus.defaults), "samples": corpus.samples}
    paths.write_whole(folder / "about.json", json.dumps(about).encode())  # last: without it, the folder is not listed


def stored(folder: Path) -> Source:
    damaged = InputError(f"The stored data in {folder.name} is damaged. Add the file again.")

    def read() -> Splits:
        try:
            train, validation, test = (pd.read_parquet(folder / f"{part}.parquet") for part in _PARTS)
        except (OSError, ValueError):
            raise damaged from None
        return train, validation, test

    try:
        about = json.loads((folder / "about.json").read_bytes())
        name, samples = about["name"], tuple(about["samples"])
        return Source(
            name, f"{name} (yours)", about["task"], read, defaults=about["defaults"], samples=samples, own=True
        )
    except (OSError, KeyError, TypeError, ValueError):
        raise damaged from None


def add(workspace: Workspace, corpus: Corpus) -> str:
    """Keep `corpus` under a name that no other has, and return that name."""
    workspace.check_room()
    with workspace.lock():
        name = free_name(safe_name(corpus.name), catalogue(workspace))
        save(workspace.home / "datasets" / name, replace(corpus, name=name))
    return name


def remove(workspace: Workspace, name: str) -> None:
    if lookup(catalogue(workspace), name, "data set").own:
        shutil.rmtree(workspace.home / "datasets" / name)


def catalogue(workspace: Workspace, task: str | None = None) -> dict[str, Source]:
    """All the data there is to train on, or all for one task."""
    found = dict(sources())
    for about in sorted(workspace.home.glob("datasets/*/about.json")):
        with suppress(InputError):
            found[about.parent.name] = stored(about.parent)
    return {name: source for name, source in found.items() if task in (None, source.task)}
