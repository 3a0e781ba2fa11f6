"""Training against its peers. Needs IMDB, SST-2 and Tiny Shakespeare, which it downloads.

Each peer runs once; the faster then runs by turns with seqviz until each has three times, whose medians are shown.
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

from benchmarks.peers import PEERS, Job, Result
from benchmarks.timing import heading, matrix_peak, row, seconds
from seqviz import paths
from seqviz.data.batching import Examples
from seqviz.data.corpora import source
from seqviz.model import Model
from seqviz.settings import Settings
from seqviz.training.loop import CHECKS, Trainer
from seqviz.training.setup import Prepared, fresh_model, prepare, settings_for

RUNS = 3
EPOCHS: dict[str, dict[str, Any]] = {"imdb": {}, "sst2": {}, "shakespeare": {"embedding": 32}, "recall": {}}


def timed_run(data: Prepared, settings: Settings, checks: int = CHECKS) -> tuple[Model, Result]:
    """A whole run as the API does it, with its validations; the first update of a spare run compiles."""
    spare = Trainer(fresh_model(data, settings), data, settings).run()
    start_up = seconds(lambda: next(spare))
    began = time.perf_counter()
    trainer = Trainer(fresh_model(data, settings), data, settings, checks)
    for _ in trainer.run():
        pass
    return trainer.result(), Result(time.perf_counter() - began, start_up)


def ours(data: Prepared, settings: Settings, seed: int, test: Examples | None = None, checks: int = CHECKS) -> Result:
    model, result = timed_run(data, settings.replace(seed=seed), checks)
    return replace(result, accuracy=data.task.score(model.network, test)["accuracy"] if test else None)


def job_for(data: Prepared, settings: Settings) -> Job:
    a = data.task.architecture(settings)
    sizes = a.tables[0].rows, a.input_width, a.layers[0].units, a.outputs
    return Job(settings.cell, data.train, *sizes, settings.batch_size, settings.dropout)


def contest(job: Job, run: Callable[[int], Result]) -> tuple[list[Result], dict[str, Result], str, float]:
    """Our results, each peer's first, the faster peer, and its median time."""
    first = {name: peer(job) for name, peer in PEERS.items()}
    faster = min(first, key=lambda name: first[name].seconds)
    mine, theirs = [run(0)], [first[faster].seconds]
    for seed in range(1, RUNS):
        theirs.append(PEERS[faster](replace(job, test=None)).seconds)
        mine.append(run(seed))
    first[faster] = replace(first[faster], seconds=median(theirs))
    return mine, first, faster, median(theirs)


def _shown(result: Result) -> str:
    start_up = f" (+{result.start_up:.1f})" if result.start_up >= 0.05 else ""
    return f"{result.seconds:.3g}{start_up}" + (f", {result.accuracy:.1%}" if result.accuracy else "")


def to_accuracy() -> None:
    print(
        "\nThe recipe and the engine: our defaults against three epochs of the textbook recipe. Seconds (+ compiling)."
    )
    heading("IMDB, 32 units", "seqviz", "Its test accuracy by seed", *PEERS, "Times as fast")
    corpus = source("imdb").load(paths.data())
    data = prepare(corpus, settings_for(corpus))
    test = data.task.examples(corpus.test, settings_for(corpus))
    for cell in ("gru", "lstm"):
        settings = settings_for(corpus, cell=cell, device="cpu")
        textbook = replace(job_for(data, settings), batch_size=256, epochs=3, pad_to=500, test=test)
        mine, peers, _, theirs = contest(textbook, partial(ours, data, settings, test=test))
        took = median(result.seconds for result in mine)
        accuracies = ", ".join(f"{result.accuracy:.2%}" for result in mine)
        row(cell, _shown(Result(took, mine[0].start_up)), accuracies, *map(_shown, peers.values()), theirs / took)


def one_epoch() -> None:
    peak = matrix_peak()
    print("\nThe engine alone: one epoch of the same model, data and batch size.")
    print(f"PyTorch's largest matrix products reach {peak / 1e9:.0f} GFLOP/s here.")
    heading("One epoch", "Cell", "seqviz", *PEERS, "Times as fast", "Share of that peak: seqviz, the faster peer")
    for name, chosen in EPOCHS.items():
        corpus = source(name).load(paths.data())
        data = prepare(corpus, settings_for(corpus, **chosen))
        for cell in ("rnn", "gru", "lstm"):
            settings = settings_for(corpus, cell=cell, epochs=1, device="cpu", **chosen)
            job = job_for(data, settings)
            mine, peers, _, theirs = contest(job, partial(ours, data, settings, checks=1))
            took = median(result.seconds for result in mine)
            weights = sum(p.numel() for p in fresh_model(data, settings).network.layers.parameters())
            work = 6 * (weights + job.units * job.outputs * job.train.per_step) * int(job.train.lengths.sum())
            shares = f"{work / took / peak:.0%}, {work / theirs / peak:.0%}"
            row(name, cell, _shown(Result(took, mine[0].start_up)), *map(_shown, peers.values()), theirs / took, shares)


if __name__ == "__main__":
    for part in (to_accuracy, one_epoch):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
