"""What a question about a corpus is asked of: a seeded sample of sequences, encoded, that can be read back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.nets.network import Batch
from seqviz.tasks.reading import Reading

if TYPE_CHECKING:
    from seqviz.analysis.subject import Subject
    from seqviz.analysis.subjects import Analysable

Data = Any
"""For a seqviz model: a corpus or its name (the test part is read), the task's rows, a list of inputs, or None to pick
a corpus. For a module: a batch, a list of batches or a DataLoader. For either, `Passages`."""

TOKENS = 100_000
PROBE_TOKENS = 8_000
NO_ANSWERS = "These inputs come with no right answers. Choose a corpus, or a file that has them."


@dataclass(frozen=True, repr=False)
class Passages(ABC):
    subject: "Subject"
    name: str
    examples: Examples
    numbers: np.ndarray  # of each passage, among all that were encoded
    unscored: str  # why there are no right answers; empty if there are

    @staticmethod
    def of(
        model: "Analysable", data: Data = None, tokens: int = TOKENS, name: str = "your data", **options: Any
    ) -> "Passages":
        """About `tokens` steps of `data`, or all of it if that is less."""
        from seqviz.analysis.subjects import read_corpus  # which knows every kind of passages

        return read_corpus(model, data, tokens, name, **options)

    @abstractmethod
    def batches(self, steps: int) -> Iterator[tuple[np.ndarray, Batch]]:
        """Each passage once, with its number, in batches of about `steps` steps at most."""

    @abstractmethod
    def pieces(self, passage: int) -> list[str]:
        """The text of each step, with the space before it."""

    @abstractmethod
    def reading(self, passage: int) -> Reading:
        """One passage as the questions about one input take it."""

    @abstractmethod
    def text(self, passage: int) -> str:
        """What to type into the explorer to see this passage."""

    def probe(self) -> Batch:
        """One batch to experiment on."""
        few = self.sample(PROBE_TOKENS)
        return few.examples.batch(np.arange(len(few)))

    def targets(self, batch: Batch) -> Tensor:
        """For one of `batches`: a class or numbers for each passage, or for each step with `IGNORE` where none."""
        assert batch.targets is not None
        return batch.targets

    def locate(self, passage: int, step: int) -> int:
        """The step of `text(passage)` that stands for this step of the passage."""
        return step

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def tokens(self) -> int:
        return int(self.examples.lengths.sum())

    def inputs(self, passage: int) -> np.ndarray:
        start = self.examples.starts[passage]
        return self.examples.inputs[start : start + self.examples.lengths[passage]]

    def select(self, rows: np.ndarray) -> Self:
        return replace(self, examples=self.examples.select(rows), numbers=self.numbers[rows])

    def sample(self, tokens: int) -> Self:
        """Passages drawn at random until they hold `tokens` steps."""
        order = np.random.default_rng(0).permutation(len(self))
        return self.select(np.sort(order[: np.searchsorted(self.examples.lengths[order].cumsum(), tokens) + 1]))

    def few(self, count: int) -> Self:
        """That many passages, drawn at random."""
        return self.select(np.sort(np.random.default_rng(0).permutation(len(self))[:count]))

    def label(self, table: pd.DataFrame) -> pd.DataFrame:
        """Note in `table.attrs` what was read."""
        table.attrs |= {"corpus": self.name, "passages": len(self), "tokens": self.tokens}
        return table


def excerpt(pieces: list[str], step: int, span: int = 1, context: int = 70) -> dict[str, Any]:
    """`span` pieces from `step` on, with about `context` characters before them and half as many after."""
    ends = np.cumsum([max(len(piece), 1.5) for piece in pieces])  # single letters are set wider
    start = min(int(np.searchsorted(ends, ends[step] - context)), step)
    stop = int(np.searchsorted(ends, ends[step + span - 1] + context // 2, "right"))
    parts = {
        "before": ["…"] * bool(start) + pieces[start:step],
        "token": pieces[step : step + span],
        "after": pieces[step + span : stop],
    }
    return {key: "".join(part) for key, part in parts.items()} | {"pieces": pieces[start:stop], "focus": step - start}


def as_shown(names: list[str]) -> list[str]:
    """Steps that have only their number count from 0 in Python, and from 1 for a reader."""
    numbers = [str(step) for step in range(len(names) + 1)]
    return numbers[1:] if names == numbers[:-1] else names


def numbered_pieces(names: list[str]) -> list[str]:
    """For steps that are times or numbers, not text."""
    return [f" {name} ·" for name in as_shown(names)]
