"""The files that an imported model was made from, kept so that its answers can be changed."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from seqviz import paths
from seqviz.errors import InputError
from seqviz.runs.workspace import Workspace


class File(NamedTuple):
    name: str
    content: bytes


class Import(NamedTuple):
    model: File
    vocabulary: File | None
    corrections: dict[str, Any]
    examples: str


def _folder(workspace: Workspace, model_id: str) -> Path:
    return workspace.home / "imports" / workspace.find(model_id).id


def is_kept(workspace: Workspace, model_id: str) -> bool:
    return (_folder(workspace, model_id) / "about.json").is_file()


def keep(workspace: Workspace, model_id: str, source: Import) -> None:
    folder, files = _folder(workspace, model_id), {"model": source.model, "vocabulary": source.vocabulary}
    names = {role: file.name for role, file in files.items() if file}
    for role, file in files.items():
        if file:
            paths.write_whole(folder / role, file.content)
    about = {"names": names, "corrections": source.corrections, "examples": source.examples}
    paths.write_whole(folder / "about.json", json.dumps(about).encode())


def kept(workspace: Workspace, model_id: str) -> Import:
    folder = _folder(workspace, model_id)
    try:
        about = json.loads(paths.read_whole(folder / "about.json"))
        files = {role: File(name, paths.read_whole(folder / role)) for role, name in about["names"].items()}
        return Import(files["model"], files.get("vocabulary"), about["corrections"], about["examples"])
    except (OSError, ValueError, KeyError):
        raise InputError("The file that this model was imported from is not kept here. Import it again.") from None
