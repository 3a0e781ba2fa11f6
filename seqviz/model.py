"""A model: a network with its task, the settings that trained it, and its card."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from seqviz import paths
from seqviz.data.corpus import FileReport
from seqviz.errors import InputError
from seqviz.formats import modelfile
from seqviz.formats.modelfile import Card
from seqviz.nets.network import Network
from seqviz.outputs import checked_output
from seqviz.settings import Settings
from seqviz.tasks.base import Task
from seqviz.tasks.columns import Choices, Columns
from seqviz.tasks.files import OwnData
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
        paths.write_whole(checked_output(path, "model"), self.to_bytes(half=half))

    def export(self, path: str | os.PathLike[str]) -> None:
        """For use without seqviz: ONNX (.onnx), or a PyTorch state dict with a script that runs it (.zip)."""
        from seqviz.formats.export import EXPORTERS

        file = checked_output(path, "export")
        paths.write_whole(file, EXPORTERS[file.suffix.lower()](self.network, self.task))

    @torch.no_grad()
    def predict(self, inputs: str | Iterable[Any]) -> pd.DataFrame:
        """The answer for each input. A classifier gives one probability column for each label.

        A table or a Series is read as training would read it, and lends its index to the answers.
        """
        if not isinstance(inputs, Iterable):
            raise InputError(f"Expected text, a list of inputs or a table, not {inputs!r:.40}.")
        each = self.task.inputs(inputs, self._columns)
        if not each:
            raise InputError("There is nothing to predict. Give at least one input.")
        answers = self.task.predict(self.network, each)
        if isinstance(inputs, pd.DataFrame | pd.Series) and len(answers) == len(each) == len(inputs):
            return answers.set_axis(inputs.index)
        return answers

    def rows(self, data: OwnData, columns: Choices | None = None) -> tuple[pd.DataFrame, FileReport]:
        """Every row of a person's file, ready for scoring or fine-tuning, and how it was read."""
        return data.for_trained(self.task, columns, self._columns)

    @property
    def _columns(self) -> Columns:
        return self.card.report.columns if self.card.report else {}

    @torch.no_grad()
    def evaluate(self, rows: pd.DataFrame) -> dict[str, float]:
        if rows.empty:
            raise InputError("There are no rows to score. Give at least one.")
        return self.task.evaluate(self.network, rows, self.settings or Settings(**self.task.defaults))

    @torch.no_grad()
    def read(self, sequence: Any, **options: Any) -> Reading:
        return self.task.read(self.network, sequence, self.task.Options(**options))

    def trace(self, sequence: Any, edits: Sequence[Clamp] = (), **options: Any) -> Trace:
        return record(self.network, self.task, self.read(sequence, **options), edits, self.name)

    def __repr__(self) -> str:
        layers = ", ".join(f"{layer.cell} {layer.units}" for layer in self.network.architecture.recurrent)
        return f"Model({self.name!r}: {self.task.name}; {layers}; {self.network.size:,} parameters)"


def bundled() -> dict[str, Path]:
    """The models that ship with seqviz, by name."""
    return {path.stem: path for path in sorted(paths.PRETRAINED.glob(f"*{modelfile.SUFFIX}"))}
