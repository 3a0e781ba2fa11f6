"""Training on a GPU: against a plain loop on the same device (cuDNN on CUDA), and against the CPU."""

import sys
import time
from dataclasses import replace
from itertools import islice
from statistics import median

import torch

from benchmarks.peers import pytorch
from benchmarks.timing import heading, row
from benchmarks.training import EPOCHS, RUNS, job_for, ours
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.settings import Settings
from seqviz.training.loop import Trainer
from seqviz.training.setup import Prepared, fresh_model, prepare, settings_for

UNITS = (32, 64, 128, 256, 512)


def _ways(device: str) -> list[str]:
    return [device, "cuda-graphs"] if device == "cuda" else [device]


def one_epoch(device: str) -> None:
    print("\nOne epoch, in seconds (times as fast). seqviz's includes setting up and one validation.")
    heading("Data", "Cell", "A plain loop", *_ways(device))
    for name, chosen in EPOCHS.items():
        corpus = source(name).load(paths.data())
        data = prepare(corpus, settings_for(corpus, **chosen))
        for cell in ("rnn", "gru", "lstm"):
            ways = [settings_for(corpus, cell=cell, epochs=1, device=way, **chosen) for way in _ways(device)]
            job = replace(job_for(data, ways[0]), device=device)
            times = [
                [pytorch(job).seconds, *(ours(data, way, seed, checks=1).seconds for way in ways)]
                for seed in range(RUNS)
            ]
            theirs, *mine = (median(column) for column in zip(*times, strict=True))
            row(name, cell, theirs, *(f"{took:.3g} ({theirs / took:.1f})" for took in mine))


def _update(data: Prepared, settings: Settings) -> float:
    """Milliseconds for one update, once its kernels are compiled or its graph is recorded."""
    trainer = Trainer(fresh_model(data, settings), data, settings, checks=1)
    trainer.stride = 4
    ends = [time.perf_counter() for _ in islice(trainer.run(), 5)]
    return 1000 * (ends[-1] - ends[1]) / (3 * trainer.stride)


def against_the_cpu(device: str) -> None:
    corpus = source("shakespeare").load(paths.data())
    usual = settings_for(corpus, embedding=32)
    data = prepare(corpus, usual)
    print(f"\nOne update of {usual.batch_size} × {usual.max_length} characters, in milliseconds, by units:", end=" ")
    print(f"{torch.get_num_threads()} threads of the CPU / {' / '.join(_ways(device))}.")
    heading("Cell", *map(str, UNITS))
    for cell in ("gru", "lstm", "peephole", "mingru", "mamba"):
        sized = [usual.replace(cell=cell, hidden=units) for units in UNITS]
        times = [[_update(data, each.replace(device=way)) for way in ("cpu", *_ways(device))] for each in sized]
        row(cell, *(" / ".join(f"{took:.3g}" for took in column) for column in times))


if __name__ == "__main__":
    if (gpu := torch.accelerator.current_accelerator(check_available=True)) is None:
        print("No GPU was found, so nothing was measured.")
    else:
        for part in (one_epoch, against_the_cpu):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(gpu.type)
