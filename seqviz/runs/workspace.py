"""A workspace: everything that is stored for one person."""

import itertools
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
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
    own: bool  # neither bundled nor offered
    task: str
    architecture: Architecture
    card: Card
    reads: object  # equal for models that can be given the same input


@dataclass(frozen=True)
class Limits:
    """What one visitor may use of a shared server."""

    parameters: int = 5_000_000  # of a model that is trained
    batch_values: int = 20_000_000  # batch size × steps × (units + outputs), which bounds a run's memory
    seconds: int = 300  # of one run
    runs: int = 12  # in one race
    upload_megabytes: int = 20
    disk_megabytes: int = 1000
    spare_megabytes: int = 500  # of the server's disk, kept free whoever asks


@dataclass(frozen=True)
class Workspace:
    home: Path = field(default_factory=paths.home)
    data: Path = field(default_factory=paths.data)
    offered: tuple[Path, ...] = ()  # models that everyone on a shared server may read
    limits: Limits | None = None  # None on a person's own machine

    @property
    def shared(self) -> bool:
        return self.limits is not None

    @property
    def models_folder(self) -> Path:
        return self.home / "models"

    @property
    def runs_folder(self) -> Path:
        return self.home / "runs"

    def files(self) -> dict[str, Path]:
        """Every model file by name: the bundled ones, then the person's own."""
        ours = bundled() | {path.stem: path for path in self.offered}
        own = sorted(self.models_folder.glob(f"*{modelfile.SUFFIX}"))
        return ours | {f"my-{path.stem}" if path.stem in ours else path.stem: path for path in own}

    def survey(self) -> tuple[dict[str, Entry], list[str]]:
        """The models that open, by name, and what is wrong with each file that does not."""
        entries, problems = {}, []
        for name, path in self.files().items():
            try:
                entries[name] = _entry(name, path, path.stat().st_mtime_ns, path.parent == self.models_folder)
            except (InputError, OSError) as error:
                problems.append(str(error))
        return entries, problems

    def load(self, name: str) -> Model:
        return replace(Model.open(lookup(self.files(), name, "model")), name=name)

    def add(self, model: Model, name: str | None = None) -> str:
        """Save a model under a name that no other has, and return that name. Nothing is overwritten."""
        stem = safe_name(name or model.name)
        self.check_room()
        with self.lock():
            free = free_name(stem, self.files())
            model.save(self.models_folder / f"{free}{modelfile.SUFFIX}")
        return free

    def remove(self, name: str) -> None:
        path = lookup(self.files(), name, "model")
        if path.parent != self.models_folder:
            raise InputError(f"{name} is not one of your own models, so it cannot be deleted.")
        path.unlink()

    def check_room(self) -> None:
        """Refuse to store more for a visitor who is over the limit."""
        if self.limits is None or not self.home.exists():
            return
        used = 0
        for path in self.home.rglob("*"):
            with suppress(FileNotFoundError):  # a worker may be replacing it
                used += path.stat().st_size
        if used > self.limits.disk_megabytes * 1e6:
            raise InputError(
                f"You have used your {self.limits.disk_megabytes} MB here. Delete a run, model or data set."
            )
        if shutil.disk_usage(self.home).free < self.limits.spare_megabytes * 1e6:
            raise InputError("The server's disk is nearly full, so nothing more can be stored. Tell whoever runs it.")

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
    return "-".join(re.findall(r"[^\W_]+", name))[:50].strip("-") or "model"


def free_name(stem: str, taken: Iterable[str]) -> str:
    """`stem`, or `stem-2` and so on, whichever is not taken in any letter case."""
    folded = {name.casefold() for name in taken}
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.casefold() not in folded)


@lru_cache(maxsize=1024)
def _entry(name: str, path: Path, stamp: int, own: bool) -> Entry:
    header = modelfile.read_header(path)
    a, is_bundled = header.architecture, path.parent == paths.PRETRAINED
    reads = "text" if header.fitted.get("tokenizer") else (a.features, [table.rows for table in a.tables])
    return Entry(name, path, stamp, is_bundled, own, header.task, a, header.card, reads)
