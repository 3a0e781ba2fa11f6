"""Numbers in, one class out: read a whole recording, then name it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from seqviz.data.batching import Examples
from seqviz.data.channels import Encoding
from seqviz.data.corpus import Corpus, split
from seqviz.data.recordings import fingerprints, labels_of, long_table, read_recordings
from seqviz.data.series import LABEL, SERIES, Timeline, gap_notes, joined, series_numbers, value_columns
from seqviz.data.tokenizer import Tokenizer
from seqviz.data.typed_rows import as_typed
from seqviz.errors import InputError, Spec, unknown
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Batch, Dropout, Network
from seqviz.settings import Settings
from seqviz.tasks.base import Rerun, outputs
from seqviz.tasks.classify import Classify, label_key
from seqviz.tasks.columns import MIN_EXAMPLES, MIN_ROWS, Columns, listed
from seqviz.tasks.numeric import SAMPLE_VALUES, NumericTask, Selection, left_out_note, refuse_vectors
from seqviz.tasks.reading import Reading, Readout, as_numbers, channel_names, read_steps
from seqviz.tasks.signal_columns import (
    RECORDING,
    ROLES,
    STEP,
    called,
    find_signal_columns,
    find_step,
    looks_like_signals,
    why_no_signal,
)

EPOCH = 128  # fewer recordings than this come several times in an epoch
SHORTEST_CROP = 0.8  # of a recording that is trained on
SMOOTHING = 0.1  # of the labels


class Signals(NumericTask, Classify):
    """Its rows are those of `read_recordings`."""

    name = "signals"
    title = "Classify signals"
    rank = 6
    prompt = "Your recording: a row for each step"
    corpus = "shapes"
    defaults = {
        "cell": "gru",
        "hidden": 64,
        "bidirectional": True,
        "gate_bias": "default",
        "pooling": "mean",
        "input_noise": 0.3,
        "max_length": 1_000,
    }
    uses = frozenset({"pooling", "input_noise"})
    roles = ROLES
    takes_arrays = True
    file_help = "A row for each step, with columns for the recording that it is in, its label, and the signals."

    @classmethod
    def from_arrays(cls, inputs: Any, targets: Any) -> pd.DataFrame:
        """X is (recordings, steps, channels), or a list of (steps, channels). One channel needs no axis of its own."""
        labels = np.asarray(targets.cpu() if isinstance(targets, Tensor) else targets)
        inputs = inputs.to_numpy() if isinstance(inputs, pd.DataFrame) else inputs
        if labels.shape[1:] not in ((), (1,)) or not labels.ndim or not hasattr(inputs, "__len__"):
            raise InputError(f"Expected recordings X and a label for each in y, not a y of shape {labels.shape}.")
        if len(inputs) != len(labels) or not len(labels):
            raise InputError(f"X has {len(inputs):,} recordings and y has {len(labels):,} labels. Give one for each.")
        first = next(iter(inputs))
        names = list(first) if isinstance(first, pd.DataFrame) and isinstance(first.columns[0], str) else []
        recordings = [_recording(one, names, number) for number, one in enumerate(inputs)]
        if len(widths := {recording.shape[1] for recording in recordings}) > 1:
            raise InputError(
                f"Recordings have from {min(widths)} to {max(widths)} channels. Give each as (steps, channels); "
                "transpose them if they are (channels, steps)."
            )
        return long_table(recordings, labels.ravel(), names or channel_names(widths.pop()))

    @classmethod
    def suits(cls, cells: pd.DataFrame) -> bool:
        return looks_like_signals(cells)

    @classmethod
    def find_columns(cls, cells: pd.DataFrame, chosen: Columns) -> Columns:
        return find_signal_columns(cells, chosen)

    @classmethod
    def gather(cls, rows: pd.DataFrame, name: str) -> Corpus:
        columns, categories, left_out = Selection.of(rows)
        timeline = Timeline(date=columns[STEP], series=columns[RECORDING])
        steps = _labelled(read_recordings(rows, columns["inputs"], timeline, categories, columns[LABEL][0]))
        recordings = fingerprints(steps)
        common = recordings[recordings.groupby(LABEL)["text"].transform("nunique") >= MIN_EXAMPLES]
        if len(common) < MIN_ROWS or common[LABEL].nunique() < 2:
            raise InputError(
                f"Too few recordings: {len(recordings)} have a label, in {recordings[LABEL].nunique()} classes. "
                f"Training needs at least {MIN_ROWS}, and {MIN_EXAMPLES} different ones in each of two classes."
            )
        skipped, named_parts = steps.attrs.pop("skipped"), split(common)
        parts = [steps[steps[SERIES].isin(part[SERIES])].reset_index(drop=True) for part in named_parts]
        skipped[f"a label with fewer than {MIN_EXAMPLES} different recordings"] = len(steps) - sum(map(len, parts))
        names = joined(rows[[*timeline.series]])
        notes = (
            *gap_notes(steps),
            *left_out_note({column: why_no_signal(rows[column], names) for column in left_out}),
            "{:,} recordings train, {:,} validate and {:,} test.".format(*map(len, named_parts)),
        )
        train, validation, test = parts
        return Corpus(name, cls.name, train, validation, test, samples=_samples(train), skipped=skipped, notes=notes)

    def rows_from(self, cells: pd.DataFrame, chosen: Columns) -> tuple[pd.DataFrame, Columns]:
        names = {str(name).casefold() for name in self.columns}
        own = [name for name in cells if name.casefold() in names]
        columns = find_signal_columns(cells, {**({"inputs": tuple(own)} if len(own) == len(names) else {}), **chosen})
        rows = _labelled(self._read(cells, columns))
        if rows.empty:
            raise InputError("No recording has a label. Give at least one.")
        rows.attrs["notes"] = gap_notes(rows)
        return rows, columns

    def _read(self, cells: pd.DataFrame, columns: Columns) -> pd.DataFrame:
        timeline = Timeline(date=listed(columns[STEP]), series=listed(columns[RECORDING]))
        label = listed(columns.get(LABEL))
        sources = self.chosen_sources(columns, self.columns)
        named = self.under_own_names(cells, sources, (*timeline.date, *timeline.series, *label))
        return read_recordings(named, self.columns, timeline, self.encoding.categories, label[0] if label else None)

    def recordings(self, sequence: Any) -> dict[str, pd.DataFrame]:
        """The rows of each recording in an input, by name, in the order that they first come."""
        cells = self.cells_of(sequence)
        free = cells.drop(columns=[name for name in cells if name in self.columns])
        keys = self.timeline.series if set(self.timeline.series) <= set(free) else ()
        keys = keys or tuple(called(free, RECORDING)[:1])
        names = joined(cells[list(keys)]) if keys else pd.Series("", cells.index)
        steps = self.timeline.date if set(self.timeline.date) <= set(free) else ()
        if not steps and free.shape[1] < cells.shape[1]:
            steps = find_step(cells.drop(columns=list(keys)), names)
        rows = self._read(cells, {RECORDING: keys, STEP: tuple(name for name in steps if name in free)})
        by_name = dict(list(rows.groupby(SERIES))) if keys else {"": rows}
        return {name: by_name[name] for name in names.unique()}

    @property
    def typed_help(self) -> str:
        return (
            f"One recording to a line: its steps ({' '.join(self.columns)}) with ; between them, then | and its label: "
            f"{', '.join(self.labels[:12])}{', …' * (len(self.labels) > 12)}"
        )

    def typed_examples(self, text: str) -> pd.DataFrame:
        lines = [line.rpartition("|") for line in text.splitlines() if line.strip()]
        if bad := [label for steps, _, label in lines if not (steps.strip() and label.strip())]:
            raise InputError(f"The line {bad[0]!r:.60} is not written as steps | label.")
        tables = [self.cells_of(steps).assign(**{LABEL: label.strip()}) for steps, _, label in lines]
        return pd.concat(tables, keys=range(len(tables)), names=[RECORDING]).reset_index(RECORDING)

    @classmethod
    def fit(cls, rows: pd.DataFrame, settings: Settings, tokenizer: Tokenizer | None = None) -> Self:
        refuse_vectors(tokenizer)
        encoding, timeline = Encoding.fit(rows[value_columns(rows)]), Timeline.of(rows) or Timeline()
        return cls(encoding=encoding, timeline=timeline, labels=tuple(sorted(rows[LABEL].unique())))

    def architecture(self, settings: Settings) -> Architecture:
        features, classes = len(self.encoding.input_names), len(self.labels)
        return self.assemble(settings, features=features, readout=settings.pooling, outputs=classes)

    def examples(self, rows: pd.DataFrame, settings: Settings, *, training: bool = False) -> Examples:
        """A few recordings come several times in an epoch of training, and a long one comes in pieces."""
        groups, labels = series_numbers(rows), labels_of(rows)
        targets = pd.Index(self.labels).get_indexer(labels)
        if (targets < 0).any():
            raise unknown("label", labels.iloc[int(targets.argmin())], self.labels)
        lengths = np.bincount(groups)
        examples = Examples(self.encode(rows, groups), np.cumsum(lengths) - lengths, lengths, targets)
        if not training:
            return examples
        pieces = -(-lengths // settings.max_length)
        pieces_of = examples.select(np.repeat(np.arange(len(lengths)), pieces))
        sizes = pieces_of.lengths // np.repeat(pieces, pieces)
        before = np.arange(len(sizes)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
        pieces_of = replace(pieces_of, starts=pieces_of.starts + before * sizes, lengths=sizes)
        return pieces_of.select(np.tile(np.arange(len(sizes)), max(1, EPOCH // len(sizes))))

    def epoch(self, examples: Examples, rng: np.random.Generator) -> Examples:
        """Each recording without a little of its two ends, since where one starts and stops is partly chance."""
        lengths = np.ceil(examples.lengths * rng.uniform(SHORTEST_CROP, 1, len(examples))).astype(int)
        return replace(examples, starts=examples.starts + rng.integers(examples.lengths - lengths + 1), lengths=lengths)

    def loss(self, network: Network, batch: Batch, noise: Dropout | None = None) -> Tensor:
        """Input noise also moves each channel's gain and offset for a whole recording, as another sensor would."""
        if noise and noise.jitter:
            size = 2, len(batch.inputs), 1, batch.inputs.shape[2]
            gain, offset = noise.jitter * torch.randn(size, generator=noise.generator, device=network.device)
            batch = batch._replace(inputs=batch.inputs * (1 + gain) + offset)
        assert batch.targets is not None
        return cross_entropy(network(batch, noise=noise), batch.targets, label_smoothing=SMOOTHING)

    def merit(self, scores: Mapping[str, float]) -> float:
        """The loss, since among a few recordings the most are often right by luck."""
        return -scores["loss"]

    def as_input(self, rows: pd.DataFrame, examples: Examples, index: int) -> Any:
        return rows.iloc[examples.starts[index] :][: examples.lengths[index]][list(self.columns)]

    def predict(self, network: Network, inputs: Sequence[Any]) -> pd.DataFrame:
        """A row for each recording. Those of a long table are indexed by their names."""
        named = [pair for sequence in inputs for pair in self.recordings(sequence).items()]
        sequences = [self.encode(rows, np.zeros(len(rows))) for _, rows in named]
        index = pd.Index([name for name, _ in named], name=RECORDING) if len(named) > len(inputs) else None
        return pd.DataFrame(self.values(outputs(network, Examples.of(sequences))).numpy(), index, list(self.labels))

    def read(self, network: Network, sequence: Any, options: Spec) -> Reading:
        rows, *others = self.recordings(sequence).values()
        if others:
            raise InputError(f"These rows hold {1 + len(others):,} recordings. Give the rows of one.")
        return read_steps(self.encode(rows, np.zeros(len(rows))), self.encoding.channels(rows, self.columns))

    def readout(self, network: Network, reading: Reading, top: Tensor, rerun: Rerun) -> Readout:
        architecture = network.architecture
        if architecture.looks_ahead:
            readout = super().readout(network, reading, top, rerun)
            return replace(readout, title=readout.title.replace("text", "recording"))
        if architecture.readout == "mean":
            top = top.cumsum(0) / torch.arange(1, len(top) + 1)[:, None]
        elif architecture.readout == "max":
            top = top.cummax(0).values
        return self._describe(self.values(network.head(top)), "so far")


def _recording(steps: Any, names: list[str], number: int) -> np.ndarray:
    if isinstance(steps, str):
        raise InputError("X holds text, not numbers. Give a DataFrame with the columns text and label.")
    if names and not (isinstance(steps, pd.DataFrame) and set(names) <= set(steps)):
        raise InputError(f"Recording {number} does not have the first one's columns: {', '.join(names)}.")
    numbers = as_numbers(steps[names] if names else steps) if np.ndim(steps) and len(steps) else np.empty(())
    if numbers.ndim not in (1, 2):
        raise InputError(f"Recording {number} has shape {np.shape(steps)}. Give each as (steps, channels).")
    return numbers.reshape(len(numbers), -1)


def _labelled(steps: pd.DataFrame) -> pd.DataFrame:
    """The recordings that have a label, with it in one spelling on all their rows."""
    spelled = steps.assign(**{LABEL: steps[LABEL].map({one: label_key(one) for one in steps[LABEL].unique()})})
    spelled[LABEL] = spelled[SERIES].map(labels_of(spelled)).astype("str")
    kept = spelled[spelled[LABEL] != ""].reset_index(drop=True)
    kept.attrs["skipped"]["no label"] = len(steps) - len(kept)
    return kept


def _samples(rows: pd.DataFrame) -> tuple[str, ...]:
    """The first recording of each of a few classes."""
    names, columns = labels_of(rows).sort_values(kind="stable").drop_duplicates().index[:4], value_columns(rows)
    steps = SAMPLE_VALUES // len(columns) + 1
    return tuple(as_typed(rows.loc[rows[SERIES] == name, columns][:steps]) for name in names)
