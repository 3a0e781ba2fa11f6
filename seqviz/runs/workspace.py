"""A workspace: everything that is stored for one person.

What is stored has an id, which never changes and is never used again, and a name, which is only a label. A model's id
is the name of its file, such as `reviews-lstm.3f9a1c2b`; a later name lies beside it, in `reviews-lstm.3f9a1c2b.name`.
"""

import hashlib
import itertools
import re
import shutil
import uuid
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

MAX_NAME = 60  # characters
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
_ID_MARK = re.compile(r"\.[0-9a-f]{8}$")


@dataclass(frozen=True)
class Entry:
    """A model in the list, known from its header alone."""

    id: str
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
        return dict(self._listing().values())

    def survey(self) -> tuple[dict[str, Entry], list[str]]:
        """The models that open, by id, and what is wrong with each file that does not."""
        entries, problems = {}, []
        for model_id, (name, path) in self._listing().items():
            try:
                entries[model_id] = self._entry(model_id, name, path)
            except InputError as error:
                problems.append(str(error))
        return entries, problems

    def find(self, model: str) -> Entry:
        """The model with this id, or else with this name."""
        listing = self._listing()
        ids = {name: model_id for model_id, (name, _) in listing.items()}
        model_id = model if model in listing else lookup(ids, model, "model")
        return self._entry(model_id, *listing[model_id])

    def load(self, model: str) -> Model:
        entry = self.find(model)
        return replace(Model.open(entry.path), name=entry.name)

    def add(self, model: Model, name: str | None = None, *, once: str | None = None) -> str:
        """Save a model under a name that no other has, and return that name.

        Nothing is overwritten, but for what was added with the same `once`: a repeated request makes one model.
        """
        self.check_room()
        with self.lock():
            listing = self._listing()
            free = free_name(safe_name(name or model.name), _taken(listing))
            model_id = new_id(free, once)
            for earlier_id, (earlier_name, path) in listing.items():
                if path.parent == self.models_folder and Path(earlier_id).suffix == Path(model_id).suffix:
                    model.save(path)
                    return earlier_name
            model.save(self.models_folder / f"{model_id}{modelfile.SUFFIX}")
        return free

    def replace(self, model_id: str, model: Model) -> None:
        """Put `model` in the place of one of the person's own, which keeps its id and name."""
        with self.lock():
            model.save(self._own(model_id, "replaced").path)

    def rename(self, model: str, name: str) -> None:
        with self.lock():
            entry = self._own(model, "renamed")
            label = checked_name(name, _taken(self._listing(), besides=entry.id))
            paths.write_whole(entry.path.with_suffix(".name"), label.encode())

    def remove(self, model: str) -> None:
        with self.lock():
            entry = self._own(model, "deleted")
            for path in (entry.path, entry.path.with_suffix(".name"), self.home / "imports" / entry.id):
                paths.remove(path)

    def _own(self, model: str, action: str) -> Entry:
        entry = self.find(model)
        if not entry.own:
            raise InputError(f"{entry.name} is not one of your own models, so it cannot be {action}.")
        return entry

    def _listing(self) -> dict[str, tuple[str, Path]]:
        """The name and file of each model, by id."""
        ours = bundled() | {path.stem: path for path in self.offered}
        listing = {name: (name, path) for name, path in ours.items()}
        names = {name.casefold() for name in ours}
        for path in sorted(self.models_folder.glob(f"*{modelfile.SUFFIX}")):
            name = _stored_name(path)
            name = f"my-{name}" if name in ours else name
            if name.casefold() in names:  # a file that was copied in
                name = free_name(name, names)
            names.add(name.casefold())
            listing[f"my-{path.stem}" if path.stem in ours else path.stem] = name, path
        return listing

    def _entry(self, model_id: str, name: str, path: Path) -> Entry:
        try:
            stamp = path.stat().st_mtime_ns
        except OSError:
            raise InputError(f"The file of the model {name} is gone.") from None
        return _read_entry(model_id, name, path, stamp, own=path.parent == self.models_folder)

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


def new_id(name: str, key: str | None = None) -> str:
    """An id that is safe as a file name. Its end is random, or made from `key`."""
    return f"{safe_name(name)}.{hashlib.sha256((key or uuid.uuid4().hex).encode()).hexdigest()[:8]}"


def is_unique_id(stored_id: str) -> bool:
    """False for a bare name, which is the id of what format 1 stored, and which could be used again there."""
    return bool(_ID_MARK.search(stored_id))


def checked_name(name: str, taken: Iterable[str]) -> str:
    """A name that a person typed, without stray spaces, if it will do."""
    label = " ".join(name.split())
    if not label or len(label) > MAX_NAME or not label.isprintable():
        raise InputError(f"A name needs 1 to {MAX_NAME} printable characters.")
    if label.casefold() in {other.casefold() for other in taken}:
        raise InputError(f"The name {label} is taken. Choose another.")
    return label


def safe_name(name: str) -> str:
    """`name` with only letters, digits and hyphens, so that it is safe as a file name and as a label."""
    safe = "-".join(re.findall(r"[^\W_]+", name))[:50].strip("-") or "model"
    return f"{safe}-model" if _WINDOWS_DEVICE.fullmatch(safe) else safe


def free_name(stem: str, taken: Iterable[str]) -> str:
    """`stem`, or `stem-2` and so on, whichever is not taken in any letter case."""
    folded = {name.casefold() for name in taken}
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name.casefold() not in folded)


def _taken(listing: dict[str, tuple[str, Path]], besides: str | None = None) -> list[str]:
    """Ids count too, so that a word never means two models."""
    return [word for model_id, (name, _) in listing.items() if model_id != besides for word in (model_id, name)]


def _stored_name(path: Path) -> str:
    try:
        return paths.read_whole(path.with_suffix(".name")).decode()
    except (OSError, ValueError):
        return _ID_MARK.sub("", path.stem)


@lru_cache(maxsize=1024)
def _read_entry(model_id: str, name: str, path: Path, stamp: int, *, own: bool) -> Entry:
    header = modelfile.read_header(path)
    a, is_bundled = header.architecture, path.parent == paths.PRETRAINED
    reads = "text" if header.fitted.get("tokenizer") else (a.features, [table.rows for table in a.tables])
    return Entry(model_id, name, path, stamp, is_bundled, own, header.task, a, header.card, reads)
