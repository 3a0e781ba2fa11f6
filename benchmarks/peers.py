"""The same models as people write them without seqviz: a tutorial's PyTorch loop, and Keras on JAX."""

import os
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

from seqviz.data.batching import Examples


@dataclass(frozen=True)
class Job:
    cell: str
    train: Examples
    vocabulary: int
    embedding: int
    units: int
    outputs: int
    batch_size: int
    dropout: float
    epochs: int = 1
    pad_to: int | None = None  # None: PyTorch pads each batch to its longest, and Keras all to the longest
    test: Examples | None = None
    device: str = "cpu"


@dataclass(frozen=True)
class Result:
    seconds: float
    start_up: float = 0.0  # compiling, which `seconds` leaves out
    accuracy: float | None = None


def _arrays(examples: Examples, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Padded on the left, so that the last step is the last token and no packing or mask is needed."""
    back = np.arange(-width, 0)
    index = np.maximum((examples.starts + examples.lengths)[:, None] + back, 0)
    real = back >= -examples.lengths[:, None]
    assert examples.targets is not None
    return (examples.inputs[index] * real).astype(np.int64), (
        examples.targets[index] if examples.per_step else examples.targets
    ).astype(np.int64)


class Tutorial(nn.Module):
    def __init__(self, job: Job, layer: nn.Module | None = None) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(job.vocabulary, job.embedding), nn.Dropout(job.dropout)
        self.rnn = layer or getattr(nn, job.cell.upper())(job.embedding, job.units, batch_first=True)
        self.output, self.per_step = nn.Linear(job.units, job.outputs), job.train.per_step

    def forward(self, ids: torch.Tensor) -> Any:
        states, _ = self.rnn(self.dropout(self.embedding(ids)))
        return self.output(self.dropout(states if self.per_step else states[:, -1]))


def pytorch(job: Job, layer: nn.Module | None = None) -> Result:
    """`layer` is called as `nn.LSTM` is; by default it is PyTorch's own for the cell."""
    width = job.pad_to or int(job.train.lengths.max())
    x, y = (torch.tensor(values) for values in _arrays(job.train, width))
    model = Tutorial(job, layer).to(job.device)
    optimizer = torch.optim.Adam(model.parameters())
    batches: DataLoader[Any] = DataLoader(range(len(x)), job.batch_size, shuffle=True)  # type: ignore[arg-type]
    began = time.perf_counter()
    for _ in range(job.epochs):
        for rows in batches:
            steps = job.pad_to or int(job.train.lengths[rows.numpy()].max())
            outputs, targets = model(x[rows, -steps:].to(job.device)), y[rows].to(job.device)
            if job.outputs == 1:
                loss = nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], targets.float())
            else:
                loss = nn.functional.cross_entropy(outputs.flatten(0, -2), targets.flatten())
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            loss.item()
    took = time.perf_counter() - began
    if job.test is None:
        return Result(took)
    x, y = (torch.tensor(values) for values in _arrays(job.test, width))
    with torch.no_grad():
        said = torch.cat([model.eval()(part.to(job.device))[:, 0].cpu() > 0 for part in x.split(256)])
    return Result(took, accuracy=float((said == y).float().mean()))


def keras_on_jax(job: Job) -> Result:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras
    from keras import layers

    width = job.pad_to or int(job.train.lengths.max())
    x, y = _arrays(job.train, width)
    cell = {"rnn": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}[job.cell]
    model = keras.Sequential(
        [
            layers.Embedding(job.vocabulary, job.embedding),
            layers.Dropout(job.dropout),
            cell(job.units, return_sequences=job.train.per_step),
            layers.Dropout(job.dropout),
            layers.Dense(job.outputs),
        ]
    )
    loss = keras.losses.BinaryCrossentropy if job.outputs == 1 else keras.losses.SparseCategoricalCrossentropy
    model.compile("adam", loss(from_logits=True))
    first = job.batch_size + len(x) % job.batch_size  # compiles for a full batch and for the last, shorter one
    began = time.perf_counter()
    model.fit(x[:first], y[:first], job.batch_size, verbose=0)
    compiled = time.perf_counter()
    model.fit(x, y, job.batch_size, job.epochs, verbose=0)
    took = time.perf_counter() - compiled
    if job.test is None:
        return Result(took, compiled - began)
    x, y = _arrays(job.test, width)
    return Result(took, compiled - began, float(np.mean((model.predict(x, 500, verbose=0)[:, 0] > 0) == y)))


PEERS = {"PyTorch": pytorch, "Keras": keras_on_jax}
