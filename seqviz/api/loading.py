"""`seqviz.load`."""

import os
from pathlib import Path

from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.runs.workspace import Workspace


def load(source: str | os.PathLike[str], *, workspace: Workspace | None = None) -> Model:
    """A bundled or saved model by name, or a model file by path."""
    workspace, path = workspace or Workspace(), Path(source).expanduser()
    if isinstance(source, str) and (source in workspace.files() or not (path.suffix or path.exists())):
        return workspace.load(source)
    if not path.is_file():
        raise InputError(f"There is no file at {path}.")
    return Model.open(path)
