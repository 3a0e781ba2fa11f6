"""A workspace: everything that is stored for one person."""

import itertools
import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from filelock import FileLock

from seqviz import paths
from seqviz.errors import InputError, lookup
from seqviz.formats import modelfile
from seqviz.formats.modelfile import Card
from seqviz.model import Model, bundled
from seqviz.nets.architecture import Architecture


@dataclass(frozen=True)
class Entry:
    """A model in the list, known from its header alone."""

    name: str
    path: Path
    stamp: int  # changes when the file does
    bundled: bool
    task: str
    architecture: Architecture
    card: Card


@dataclass(frozen=True)
class Workspace:
    home: Path = field(default_factory=paths.home)
    data: Path = field(default_factory=paths.data)

    @property
    def models_folder(self) -> Path:
        return self.home / "models"

    def files(self) -> dict[str, Path]:
        """Every model file by name: the bundled ones, then the person's own."""
        ours = bundled()
        own = sorted(self.models_folder.glob(f"*{modelfile.SUFFIX}"))
        return ours | {f"my-{path.stem}" if path.stem in ours else path.stem: path for path in own}

    def survey(self) -> tuple[dict[str, Entry], list[str]]:
        """The models that open, by name, and what is wrong with each file that does not."""
        entries, problems = {}, []
        for name, path in self.files().items():
            try:
                entries[name] = _entry(name, path, path.stat().st_mtime_ns)
            except (InputError, OSError) as error:
                problems.append(str(error))
        return entries, problems

    def load(self, name: str) -> Model:
        return replace(Model.open(lookup(self.files(), name, "model")), name=name)

    def add(self, model: Model, name: str | None = None) -> str:
        """Save a model under a name that no other has, and return that name. Nothing is overwritten."""
        stem = safe_name(name or model.name)
        with self.lock():
            taken = {other.casefold() for other in self.files()}
            names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
            free = next(candidate for candidate in names if candidate.casefold() not in taken)
            model.save(self.models_folder / f"{free}{modelfile.SUFFIX}")
        return free

    def remove(self, name: str) -> None:
        path = lookup(self.files(), name, "model")
        if path.parent != self.models_folder:
            raise InputError(f"{name} ships with seqviz and cannot be deleted.")
        path.unlink()

    def lock(self) -> FileLock:
        """Held while a name is chosen, by threads and processes alike."""
        if not (self.home / ".lock").exists():
            try:
                self.home.mkdir(parents=True, exist_ok=True)
                (self.home / ".lock").touch()
            except OSError as error:
                raise InputError(f"Could not write to {self.home}: {error.strerror}. Set SEQVIZ_HOME.") from None
        return FileLock(self.home / ".lock")


def safe_name(name: str) -> str:
    """`name` with only letters, digits and hyphens, so that it is safe as a file name and as a label."""
    return "-".join(re.findall(r"[^\W_]+", name))[:60] or "model"


@lru_cache(maxsize=1024)
def _entry(name: str, path: Path, stamp: int) -> Entry:
    header = modelfile.read_header(path)
    return Entry(name, path, stamp, path.parent == paths.PRETRAINED, header.task, header.architecture, header.card)
