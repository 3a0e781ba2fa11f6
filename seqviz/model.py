"""A model: a network with its task, the settings that trained it, and its card."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from seqviz import paths
from seqviz.errors import InputError, lookup
from seqviz.formats import modelfile
from seqviz.formats.modelfile import Card
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.tasks.base import Task
from seqviz.tasks.reading import Reading
from seqviz.tracing.edits import Clamp
from seqviz.tracing.record import record
from seqviz.tracing.trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Lives on the CPU and is never changed, so threads and visitors can share one."""

    name: str
    network: Network
    task: Task
    settings: Settings | None = None  # None if it was trained elsewhere
    card: Card = field(default_factory=Card)

    @classmethod
    def open(cls, path: Path) -> "Model":
        """Read a file in seqviz's own format."""
        network, task, header = modelfile.read(path)
        return cls(path.stem, network, task, header.settings, header.card)

    def to_bytes(self, *, half: bool = False) -> bytes:
        return modelfile.encode(self.network, self.task, self.settings, self.card, half=half)

    def save(self, path: str | os.PathLike[str], *, half: bool = False) -> None:
        """Write the model exactly, or with `half` in float16 at half the size."""
        paths.write_whole(Path(path).expanduser(), self.to_bytes(half=half))

    def export(self, path: str | os.PathLike[str]) -> None:
        """For use without seqviz: ONNX (.onnx), or a PyTorch state dict with a script that runs it (.zip)."""
        from seqviz.formats.export import EXPORTERS

        file = Path(path).expanduser()
        paths.write_whole(file, lookup(EXPORTERS, file.suffix.lower(), "kind of export")(self.network, self.task))

    @torch.no_grad()
    def predict(self, inputs: str | Iterable[Any]) -> pd.DataFrame:
        """The answer for each input. A classifier gives one probability column for each label."""
        given = [inputs] if isinstance(inputs, str) else list(inputs)
        if not given:
            raise InputError("There is nothing to predict. Give at least one input.")
        return self.task.predict(self.network, given)

    @torch.no_grad()
    def evaluate(self, rows: pd.DataFrame) -> dict[str, float]:
        return self.task.evaluate(self.network, rows, self.settings or Settings(**self.task.defaults))

    @torch.no_grad()
    def read(self, given: Any, **options: Any) -> Reading:
        return self.task.read(self.network, given, self.task.Options(**options))

    def trace(self, given: Any, edits: Sequence[Clamp] = (), **options: Any) -> Trace:
        return record(self.network, self.task, self.read(given, **options), edits, self.name)

    def __repr__(self) -> str:
        layers = ", ".join(f"{layer.cell} {layer.units}" for layer in self.network.architecture.recurrent)
        return f"Model({self.name!r}: {self.task.name}; {layers}; {self.network.size:,} parameters)"


def bundled() -> dict[str, Path]:
    """The models that ship with seqviz, by name."""
    return {path.stem: path for path in sorted(paths.PRETRAINED.glob(f"*{modelfile.SUFFIX}"))}
