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
from seqviz.data.corpus import Corpus
from seqviz.model import Model
from seqviz.tasks.files import OwnData
from seqviz.training.cache import Cache
from seqviz.training.setup import settings_for

SEEDS = range(3)
WINDOW, HORIZON = 168, 24
METHOD = (
    "\nMeans of three seeds. The race ends at the best test score that both reach; testing is not timed for either."
)
RACE = "To the same score: seqviz, s", "Tutorial, s", "Times as fast"
Recordings = tuple[list[np.ndarray], list[str]]
Curve = list[tuple[float, float]]
"""Seconds so far and the test error, as training goes on."""


class Tutorial(nn.Module):
    """An LSTM of 64 units whose state at a sequence's end feeds one linear layer."""

    def __init__(self, features: int, outputs: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(features, 64, batch_first=True), nn.Linear(64, outputs)

    def forward(self, x: Tensor, lengths: Tensor) -> Any:
        return self.head(self.lstm(x)[0][torch.arange(len(x)), lengths - 1])


def tutorial_loop(
    net: Tutorial, batches: Iterable[Any], loss: nn.Module, epochs: int, error: Callable[[], float]
) -> Curve:
    optimiser, took, curve = torch.optim.Adam(net.parameters(), 1e-3), 0.0, []
    for _ in range(epochs):
        began = clock()
        for x, lengths, y in batches:
            optimiser.zero_grad()
            loss(net(x, lengths), y).backward()
            optimiser.step()
        took += clock() - began
        with torch.no_grad():
            curve.append((took, error()))
    return curve


def our_loop(data: Any, error: Callable[[Model, Corpus], float], columns: Any = None, **chosen: Any) -> Curve:
    """A run with the defaults, tested every few updates. Reading the data and validating count."""
    began, took, curve = clock(), 0.0, []
    corpus = OwnData.of(data, "forecast" if columns else None).corpus(columns)
    trainer = Cache().trainer(corpus, settings_for(corpus, device="cpu", **chosen))
    for point in trainer.run():
        if point.update % 5 == 0:
            took += clock() - began
            curve.append((took, error(trainer.current(), corpus)))
            began = clock()
    return curve


def to_same_score(ours: Curve, theirs: Curve) -> tuple[float, ...]:
    """The tutorial's lowest error; and the seconds that each needs for the lowest error that both reach."""
    lowest = [min(error for _, error in curve) for curve in (ours, theirs)]
    times = [next(took for took, error in curve if error <= max(lowest) + 1e-9) for curve in (ours, theirs)]
    return lowest[1], *times


def tutorial_forecast(table: pd.DataFrame, value: str, seed: int) -> Curve:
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
    return tutorial_loop(net, batches, nn.MSELoss(), 5, lambda: float((net(x, lengths) - y).abs().mean()) * spread)


def tutorial_signals(train: Recordings, test: Recordings, seed: int) -> Curve:
    torch.manual_seed(seed)
    steps, labels = np.concatenate(train[0]), sorted(set(train[1]))

    def tensors(recordings: Recordings) -> tuple[Tensor, Tensor, Tensor]:
        scaled = [torch.tensor((one - steps.mean(0)) / steps.std(0)).float() for one in recordings[0]]
        classes = torch.tensor([labels.index(label) for label in recordings[1]])
        return pad_sequence(scaled, batch_first=True), torch.tensor([len(one) for one in scaled]), classes

    net, (x, lengths, y) = Tutorial(steps.shape[1], len(labels)), tensors(test)
    batches = DataLoader(TensorDataset(*tensors(train)), 16, shuffle=True)
    return tutorial_loop(
        net, batches, nn.CrossEntropyLoss(), 300, lambda: float((net(x, lengths).argmax(1) != y).double().mean())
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
    print(METHOD)
    heading("24 hours ahead", "Ridge: MAE", "seqviz: MAE", "Its whole run, s", "Tutorial: best of 5 epochs", *RACE)
    tables = {"rides": hourly_demand(seed=1)}
    if (path := paths.data() / "ETTh1.csv").exists():
        tables["OT"] = pd.read_csv(path)

    def error(model: Model, corpus: Corpus) -> float:
        return model.evaluate(corpus.test)["mae"]

    for value, table in tables.items():
        chosen = {"horizon": HORIZON, "columns": {"value": value}}
        timed_training(table, task="forecast", epochs=1, **chosen)  # compiles
        runs = [timed_training(table, task="forecast", seed=seed, **chosen) for seed in SEEDS]
        scores = [f"{mean(model.card.scores['data'][name] for _, model in runs):.4g}" for name in ("mae_ridge", "mae")]
        curves = [(our_loop(table, error, seed=n, **chosen), tutorial_forecast(table, value, n)) for n in SEEDS]
        lowest, ours, theirs = np.mean([to_same_score(*pair) for pair in curves], 0)
        row(value, *scores, mean(took for took, _ in runs), f"{lowest:.4g}", ours, theirs, theirs / ours)


def signals() -> None:
    print(METHOD)
    heading("Signals", "seqviz: accuracy", "Its whole run, s", "Tutorial: best of 300 epochs", *RACE)
    for path in sorted(paths.data().glob("*_TRAIN.ts")):
        train, test = read_ts(path), read_ts(path.with_name(path.name.replace("TRAIN", "TEST")))
        timed_training(train, epochs=1)  # compiles
        runs = [timed_training(train, seed=seed) for seed in SEEDS]
        rows = runs[0][1].rows(OwnData.of(test))[0]

        def error(model: Model, corpus: Corpus | None = None, rows: pd.DataFrame = rows) -> float:
            return 1 - model.evaluate(rows)["accuracy"]

        curves = [(our_loop(train, error, seed=seed), tutorial_signals(train, test, seed)) for seed in SEEDS]
        lowest, ours, theirs = np.mean([to_same_score(*pair) for pair in curves], 0)
        accuracy, whole = 1 - mean(error(model) for _, model in runs), mean(took for took, _ in runs)
        row(
            path.stem.removesuffix("_TRAIN"), f"{accuracy:.1%}", whole, f"{1 - lowest:.1%}", ours, theirs, theirs / ours
        )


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
