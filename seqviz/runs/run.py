"""A training run, which lives in a folder so that it outlasts the page, the worker and the server.

plan.json      what to train; written last, so a folder without it is no run
status.json    how far it is, and its curves
data/          the person's own rows, if it trains on those
start.safetensors, model.safetensors   the model that is fine-tuned; the model so far, then the result
checkpoint.pt  what resuming needs; gone once the run is done
stop, resumed  empty: the worker is asked to end; the run has been taken up again
snapshots/     the weights that are trained, at a few updates, in float16
"""

import copy
import filecmp
import io
import json
import time
import uuid
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TypeVar

import pandas as pd
import safetensors.torch

from seqviz import paths
from seqviz.data.corpora import Source, source
from seqviz.data.corpus import Corpus, Progress, quiet
from seqviz.errors import InputError, Spec
from seqviz.formats.modelfile import SUFFIX
from seqviz.model import Model
from seqviz.runs import datasets
from seqviz.runs.workspace import Entry, Workspace, checked_name, free_name, is_unique_id, safe_name
from seqviz.settings import Settings

VERSION = 1
S = TypeVar("S", bound=Spec)


class Plan(Spec):
    version: int = VERSION
    name: str
    task: str
    data: str
    settings: Settings
    race: str | None = None  # runs of one race share this
    with_baseline: bool = False
    tags: dict[str, Any] = {}  # what sets it apart from the others in its race


class Status(Spec):
    state: Literal["waiting", "running", "done", "stopped", "failed"] = "waiting"
    message: str = ""  # what it is doing if not updating, or why it failed
    done: float = 0.0  # of what `message` says, or of the updates
    seconds_left: float | None = None
    parameters: int = 0
    device: str = ""
    history: tuple[dict[str, float], ...] = ()  # see `training.history`
    previews: dict[str, str] = {}
    scores: dict[str, float] = {}  # on the test rows
    baseline: float | None = None  # a bag of words on the test rows; one run of a race carries it
    model: str | None = None  # the result's id in the workspace

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def can_resume(self) -> bool:
        """A run that diverged would do so again, from the same checkpoint on the same batches."""
        return self.state in ("stopped", "failed") and not self.message.startswith("Training diverged")


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    id: str

    @classmethod
    def create(
        cls, workspace: Workspace, data: Source | Corpus, settings: Settings, start: Model | None = None, **plan: Any
    ) -> "Run":
        run = cls(workspace, f"{time.time_ns():x}-{uuid.uuid4().hex[:6]}")
        name = safe_name(plan.pop("name", None) or f"{data.name}-{settings.cell}")
        if not plan.get("race"):
            name = free_name(name, _names(workspace))
        workspace.check_room()
        if isinstance(data, Source) and data.own:  # copied, so that the run can go on if the original is deleted
            data = data.load(workspace.data)
        try:
            if isinstance(data, Corpus):
                datasets.save(run.data_folder, data)
            if start:
                start.save(run.start_file)
            run._write("plan", Plan(name=name, task=data.task, data=data.name, settings=settings, **plan))
        except InputError:
            run.delete()
            raise
        return run

    @classmethod
    def all(cls, workspace: Workspace) -> list["Run"]:
        """Newest first."""
        return [cls(workspace, plan.parent.name) for plan in sorted(workspace.runs_folder.glob("*/plan.json"))[::-1]]

    @classmethod
    def find(cls, workspace: Workspace, run_id: str | None) -> "Run | None":
        """The run with this id, which may come from a link."""
        return next((run for run in cls.all(workspace) if run.id == run_id), None) if run_id else None

    @property
    def exists(self) -> bool:
        return (self.folder / "plan.json").exists()

    @property
    def folder(self) -> Path:
        return self.workspace.runs_folder / self.id

    @property
    def data_folder(self) -> Path:
        return self.folder / "data"

    @property
    def start_file(self) -> Path:
        return self.folder / f"start{SUFFIX}"

    @property
    def model_file(self) -> Path:
        return self.folder / f"model{SUFFIX}"

    @property
    def checkpoint_file(self) -> Path:
        return self.folder / "checkpoint.pt"

    @property
    def stop_file(self) -> Path:
        return self.folder / "stop"

    def snapshot_file(self, update: int) -> Path:
        return self.folder / "snapshots" / f"{update}{SUFFIX}"

    def snapshot(self, update: int, latest: Model) -> Model:
        """The model as it was at `update`. `latest`, the run's model so far, has what training does not change."""
        network = copy.deepcopy(latest.network)
        try:
            network.load_state_dict(safetensors.torch.load(paths.read_whole(self.snapshot_file(update))), strict=False)
        except (OSError, RuntimeError, safetensors.SafetensorError):
            raise InputError(f"The snapshot at update {update} is damaged. Choose another.") from None
        return replace(latest, name=f"{latest.name} at {update}", network=network)

    def snapshots(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob(f"snapshots/[0-9]*{SUFFIX}"))

    @property
    def plan(self) -> Plan:
        return self._read("plan", Plan)

    @property
    def status(self) -> Status:
        return self._read("status", Status) if (self.folder / "status.json").exists() else Status()

    @property
    def model(self) -> Entry | None:
        """Its result in the workspace. None if there is none yet, or it was deleted."""
        model_id = self.status.model
        entry = self.workspace.survey()[0].get(model_id) if model_id else None
        if entry is None or is_unique_id(entry.id) or (self.folder / "resumed").exists():
            return entry
        # Format 1 knew the result by a name, which a later model may have taken.
        is_same = self.model_file.exists() and filecmp.cmp(entry.path, self.model_file, shallow=False)
        return entry if is_same else None

    def keep_model(self, model: Model) -> str:
        """Put its result in the workspace, in place of the one that it left when it was stopped. Returns the id."""
        if earlier := self.model:
            self.workspace.replace(earlier.id, model)
            return earlier.id
        return self.workspace.find(self.workspace.add(model, self.plan.name, once=self.id)).id

    def report(self, status: Status) -> None:
        self._write("status", status)

    def source(self) -> Source:
        return datasets.stored(self.data_folder) if self.data_folder.exists() else source(self.plan.data)

    def corpus(self, progress: Progress = quiet) -> Corpus:
        return self.source().load(self.workspace.data, progress)

    def stop(self) -> None:
        """Ask the worker to end after this update and keep the model so far."""
        paths.write_whole(self.stop_file, b"")

    def reopen(self) -> None:
        """Make a stopped or failed run ready to go on."""
        paths.remove(self.stop_file)
        model = self.model
        self.report(self.status.replace(state="waiting", message="", model=model and model.id))
        paths.write_whole(self.folder / "resumed", b"")

    def rename(self, name: str) -> None:
        """Its model takes the name too."""
        label = checked_name(name, _names(self.workspace, besides=self))
        if model := self.model:
            self.workspace.rename(model.id, label)
        self._write("plan", self.plan.replace(name=label))

    def delete(self) -> None:
        """The model that it added to the workspace stays."""
        paths.remove(self.folder / "plan.json")
        with suppress(InputError):  # on Windows, a worker that is just ending may still hold its lock
            paths.remove(self.folder)

    def archive(self) -> bytes:
        """A zip of its settings, curves and model."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr("settings.json", self.plan.settings.model_dump_json(indent=2))
            archive.writestr("history.csv", pd.DataFrame(self.status.history).to_csv(index=False))
            if self.model_file.exists():
                archive.writestr(f"{safe_name(self.plan.name)}{SUFFIX}", paths.read_whole(self.model_file))
        return buffer.getvalue()

    def _write(self, name: str, spec: Spec) -> None:
        paths.write_whole(self.folder / f"{name}.json", spec.model_dump_json().encode())

    def _read(self, name: str, kind: type[S]) -> S:
        try:
            fields = json.loads(paths.read_whole(self.folder / f"{name}.json"))
            if fields.get("version", VERSION) <= VERSION:
                return kind(**fields)
        except (OSError, AttributeError, TypeError, ValueError):
            raise InputError(f"The run {self.id} is damaged: its {name}.json cannot be read. Delete the run.") from None
        raise InputError(f"The run {self.id} is in a newer format than this seqviz reads. Upgrade seqviz.")


def survey(workspace: Workspace) -> tuple[list[tuple[Run, Plan, Status]], list[tuple[Run, str]]]:
    """The runs that open, newest first, and what is wrong with each that does not."""
    sound, damaged = [], []
    for run in Run.all(workspace):
        try:
            sound.append((run, run.plan, run.status))
        except InputError as error:
            damaged.append((run, str(error)))
    return sound, damaged


def _names(workspace: Workspace, besides: Run | None = None) -> list[str]:
    return [plan.name for run, plan, _ in survey(workspace)[0] if not plan.race and run != besides]
