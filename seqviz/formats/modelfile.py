"""The model file: safetensors weights, with everything else as JSON in the header. Nothing in it can run."""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import field_validator

from seqviz import paths
from seqviz.data.corpus import FileReport
from seqviz.errors import InputError, Spec
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks import task_named
from seqviz.tasks.base import Task

VERSION = 1
SUFFIX = ".safetensors"
KEY = "seqviz"


class Card(Spec):
    """Where a model came from and how good it is."""

    data: str = ""  # the name of what it was trained on
    data_id: str = ""  # if that was a data set in a workspace
    credit: str = ""
    scores: dict[str, dict[str, float]] = {}  # test set -> metric -> value
    samples: tuple[str, ...] = ()  # inputs worth trying
    notes: tuple[str, ...] = ()  # known weaknesses; for an imported model, how it was read
    verified: bool = False  # an imported model that gave its owner's outputs for their examples
    report: FileReport | None = None  # how the file that it was trained on was read

    @field_validator("samples")
    @classmethod
    def _each_once(cls, samples: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(samples))


class Header(Spec):
    version: int = VERSION
    task: str
    fitted: dict[str, Any]  # the task's own fields
    architecture: Architecture
    settings: Settings | None = None
    card: Card = Card()


def encode(network: Network, task: Task, settings: Settings | None, card: Card, *, half: bool = False) -> bytes:
    header = Header(
        task=task.name,
        fitted=task.model_dump(mode="json"),
        architecture=network.architecture,
        settings=settings,
        card=card,
    )
    weights = {name: value.detach().cpu().contiguous() for name, value in network.state_dict().items()}
    stored = {name: value.half() for name, value in weights.items()} if half else weights
    return safetensors.torch.save(stored, {KEY: header.model_dump_json()})


def is_ours(path: Path) -> bool:
    """Whether `path` is a whole safetensors file that seqviz wrote."""
    try:
        return KEY in _metadata(path)
    except (safetensors.SafetensorError, OSError):
        return False


def read_header(path: Path) -> Header:
    try:
        fields = json.loads(_metadata(path)[KEY])
        if fields["version"] <= VERSION:
            return Header(**fields)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise _damaged(path, error) from None
    raise InputError(f"{path.name} is in format {fields['version']}, newer than this seqviz reads. Upgrade seqviz.")


def _metadata(path: Path) -> dict[str, str]:
    def attempt() -> dict[str, str]:
        with safetensors.safe_open(path, "pt") as file:
            return file.metadata() or {}

    return paths.when_free(attempt)


def read(path: Path) -> tuple[Network, Task, Header]:
    header = read_header(path)
    tokenizer = header.fitted.get("tokenizer")
    if header.card.data == "imdb" and isinstance(tokenizer, dict) and tokenizer.get("kind") == "subword":
        tokenizer.setdefault("html_breaks", True)  # the first release stripped them from the corpus instead
    try:
        network, task = Network.outline(header.architecture), task_named(header.task).restore(header.fitted)
        weights = {name: value.float() for name, value in safetensors.torch.load(paths.read_whole(path)).items()}
        if not all(torch.isfinite(value).all() for value in weights.values()):
            raise ValueError("some weights are NaN or infinite")
        network.load_state_dict(weights, assign=True)
    except (safetensors.SafetensorError, OSError, RuntimeError, ValueError) as error:
        raise _damaged(path, error) from None
    return network.requires_grad_(False), task, header


def _damaged(path: Path, error: Exception) -> InputError:
    cause = " ".join(str(error).split())[:200]
    return InputError(f"{path.name} is damaged or is not a seqviz model ({cause}). Save or copy it again.")
