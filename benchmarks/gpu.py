"""One epoch on a GPU against a plain loop on the same device (cuDNN on CUDA). Says so if there is none."""

from dataclasses import replace
from statistics import median

import torch

from benchmarks.peers import pytorch
from benchmarks.timing import heading, row
from benchmarks.training import EPOCHS, RUNS, job_for, ours
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.training.setup import prepare, settings_for


def measure(device: str) -> None:
    ways = [device, "cuda-graphs"] if device == "cuda" else [device]
    print(
        f"One epoch on {device}, in seconds, with the times as fast as a plain loop. Recording the graphs is counted."
    )
    heading("Data", "Cell", "A plain loop", *(f"seqviz, {way}" for way in ways))
    for name, chosen in EPOCHS.items():
        corpus = source(name).load(paths.data())
        data = prepare(corpus, settings_for(corpus, **chosen))
        for cell in ("rnn", "gru", "lstm"):
            each = [settings_for(corpus, cell=cell, epochs=1, device=way, **chosen) for way in ways]
            job = replace(job_for(data, each[0]), device=device)
            times = [
                (pytorch(job).seconds, *(ours(data, settings, seed, checks=1).seconds for settings in each))
                for seed in range(RUNS)
            ]
            theirs, *mine = (median(column) for column in zip(*times, strict=True))
            row(name, cell, theirs, *(f"{took:.3g} ({theirs / took:.1f})" for took in mine))


if __name__ == "__main__":
    if (gpu := torch.accelerator.current_accelerator(check_available=True)) is None:
        print("No GPU was found, so nothing was measured.")
    else:
        measure(gpu.type)
