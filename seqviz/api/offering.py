"""The models that a teacher offers to a class."""

from collections.abc import Sequence
from pathlib import Path

from seqviz import paths
from seqviz.api.loading import load
from seqviz.formats.modelfile import SUFFIX
from seqviz.model import bundled
from seqviz.runs.workspace import free_name, safe_name


def copy_offered(names_or_files: Sequence[str], folder: Path) -> list[Path]:
    """Copies in `folder`, each under a name of its own, which stay whatever becomes of the originals.

    A bad one is refused now, not in front of the class.
    """
    models = [load(name) for name in dict.fromkeys(names_or_files)]
    paths.remove(folder)
    files: list[Path] = []
    for asked, model in zip(dict.fromkeys(names_or_files), models, strict=True):
        if asked in bundled():
            files.append(bundled()[asked])
            continue
        name = free_name(safe_name(model.name), [*bundled(), *(file.stem for file in files)])
        files.append(folder / f"{name}{SUFFIX}")
        model.save(files[-1])
    return files
