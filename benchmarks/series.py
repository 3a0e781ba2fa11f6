"""Forecasting and signals against a tutorial's PyTorch loop, and a long series against a tenth of it.

ETTh1.csv and the UEA archive's BasicMotions and JapaneseVowels (.ts) are read from the data folder if they are there.
"""

import multiprocessing
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import mean
from time import perf_counter as clock
from typing import Any

import numpy as np
import pandas as pd
import psutil
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import seqviz
from benchmarks.timing import heading, row
from seqviz import paths
from seqviz.data.corpora.demand import hourly_demand

SEEDS = range(3)
WINDOW, HORIZON = 168, 24
Recordings = tuple[list[np.ndarray], list[str]]


class Tutorial(nn.Module):
    """An LSTM of 64 units whose state at a sequence's end feeds one linear layer."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(features, 64, batch_first=True), nn.Linear(64, outputs)

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        return self.head(self.lstm(x)[0][torch.arange(len(x)), lengths - 1])


def race_tutorial(
    net: Tutorial, batches: Iterable[Any], loss: nn.Module, epochs: int, error: Callable[[], float], goal: float
) -> tuple[float, float]:
    """Seconds until its test error is down to `goal`, or else until its lowest; and that error. Testing is free."""
    optimiser, took, best = torch.optim.Adam(net.parameters(), 1e-3), 0.0, (np.inf, 0.0)
    for _ in range(epochs):
        began = clock()
        for x, lengths, y in batches:
            optimiser.zero_grad()
            loss(net(x, lengths), y).backward()
            optimiser.step()
        took += clock() - began
        with torch.no_grad():
            best = min(best, (error(), took))
        if best[0] <= goal + 1e-9:
            break
    return best[1], best[0]


def tutorial_forecast(table: pd.DataFrame, value: str, goal: float, seed: int) -> tuple[float, float]:
    """Standardised windows less their last value, without which it cannot follow a level that drifts."""
    torch.manual_seed(seed)
    numbers = table[[value, *table.select_dtypes("number").columns.drop(value)]]
    train, test = int(len(table) * 0.7), int(len(table) * 0.85)
    scaled = torch.tensor(((numbers - numbers[:train].mean()) / numbers[:train].std()).to_numpy(np.float32))

    def windows(steps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cut = steps.unfold(0, WINDOW + HORIZON, 1).transpose(1, 2)
        cut = cut - cut[:, WINDOW - 1 : WINDOW]
        return cut[:, :WINDOW], torch.full((len(cut),), WINDOW), cut[:, WINDOW:, 0]

    net, (x, lengths, y) = Tutorial(numbers.shape[1], HORIZON), windows(scaled[test - WINDOW :])
    batches = DataLoader(TensorDataset(*windows(scaled[:train])), 64, shuffle=True)
    spread = numbers[value][:train].std()
    return race_tutorial(
        net, batches, nn.MSELoss(), 10, lambda: float((net(x, lengths) - y).abs().mean()) * spread, goal
    )


def tutorial_signals(train: Recordings, test: Recordings, goal: float, seed: int) -> tuple[float, float]:
    torch.manual_seed(seed)
    steps, labels = np.concatenate(train[0]), sorted(set(train[1]))

    def tensors(recordings: Recordings) -> tuple[Tensor, Tensor, Tensor]:
        scaled = [torch.tensor((one - steps.mean(0)) / steps.std(0)).float() for one in recordings[0]]
        classes = torch.tensor([labels.index(label) for label in recordings[1]])
        return pad_sequence(scaled, batch_first=True), torch.tensor([len(one) for one in scaled]), classes

    net, (x, lengths, y) = Tutorial(steps.shape[1], len(labels)), tensors(test)
    batches = DataLoader(TensorDataset(*tensors(train)), 16, shuffle=True)
    return race_tutorial(
        net, batches, nn.CrossEntropyLoss(), 300, lambda: float((net(x, lengths).argmax(1) != y).double().mean()), goal
    )


def read_ts(path: Path) -> Recordings:
    lines = [line.split(":") for line in path.read_text(encoding="utf-8").partition("@data")[2].split()]
    return [np.array([part.split(",") for part in line[:-1]], float).T for line in lines], [line[-1] for line in lines]


def timed_training(data: Any, **chosen: Any) -> tuple[float, Any]:
    """All of `seqviz.train`: reading the data, validations and the test scores."""
    began = clock()
    model = seqviz.train(data, device="cpu", **chosen)
    return clock() - began, model


def forecasting() -> None:
    print("\nMeans of three seeds. The tutorial stops once its test score is ours, or at its best of 10 epochs.")
    heading("24 hours ahead", "Ridge: MAE", "seqviz: MAE", "Seconds", "Tutorial: MAE", "Seconds", "Times as fast")
    tables = {"rides": hourly_demand(seed=1)}
    if (path := paths.data() / "ETTh1.csv").exists():
        tables["OT"] = pd.read_csv(path)
    for value, table in tables.items():
        chosen = {"task": "forecast", "horizon": HORIZON, "columns": {"value": value}}
        timed_training(table, epochs=1, **chosen)  # compiles
        runs = [timed_training(table, seed=seed, **chosen) for seed in SEEDS]
        scores, took = [model.card.scores["data"] for _, model in runs], mean(took for took, _ in runs)
        mae = mean(one["mae"] for one in scores)
        theirs, their_mae = np.mean([tutorial_forecast(table, value, mae, seed) for seed in SEEDS], 0)
        row(value, f"{scores[0]['mae_ridge']:.4g}", f"{mae:.4g}", took, f"{their_mae:.4g}", theirs, theirs / took)


def signals() -> None:
    print("\nMeans of three seeds. The tutorial stops once its test score is ours, or at its best of 300 epochs.")
    heading("Signals", "seqviz: accuracy", "Seconds", "Tutorial: accuracy", "Seconds", "Times as fast")
    for path in sorted(paths.data().glob("*_TRAIN.ts")):
        train, test = read_ts(path), read_ts(path.with_name(path.name.replace("TRAIN", "TEST")))
        timed_training(train, epochs=1)  # compiles
        runs = [timed_training(train, seed=seed) for seed in SEEDS]
        accuracy = mean(seqviz.evaluate(model, test)["accuracy"] for _, model in runs)
        took = mean(took for took, _ in runs)
        theirs, error = np.mean([tutorial_signals(train, test, 1 - accuracy, seed) for seed in SEEDS], 0)
        row(path.stem.removesuffix("_TRAIN"), f"{accuracy:.1%}", took, f"{1 - error:.1%}", theirs, theirs / took)


def _measure(file: Path) -> tuple[float, float, float, float]:
    """In a fresh process: seconds, megabytes beyond those that a short run leaves in use, and two scores."""
    chosen = {"task": "forecast", "horizon": HORIZON, "columns": {"value": "rides"}}
    timed_training(hourly_demand(2_000), epochs=1, **chosen)
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    took, model = timed_training(file, **chosen)
    done.set()
    scores = model.card.scores[file.stem]
    return took, (max(sizes) - sizes[0]) / 1e6, scores["mae"], scores["mae_ridge"]


def long_series() -> None:
    heading("Rows of hourly demand, from CSV to scores", "Seconds", "More memory, MB", "MAE", "Ridge")
    with tempfile.TemporaryDirectory() as folder:
        for rows in (50_000, 500_000):
            hourly_demand(rows).to_csv(file := Path(folder) / "rides.csv", index=False)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                row(f"{rows:,}", *pool.apply(_measure, (file,)))


if __name__ == "__main__":
    for part in (forecasting, signals, long_series):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
