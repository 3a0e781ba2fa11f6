"""One IMDB epoch on a GPU against a plain loop on the same device (cuDNN on CUDA). Says so if there is none."""

from dataclasses import replace
from statistics import median

from benchmarks.peers import pytorch
from benchmarks.timing import heading, row
from benchmarks.training import RUNS, job_for, ours
from seqviz import paths
from seqviz.data.corpora import source
from seqviz.training.setup import pick_device, prepare, settings_for


def measure(device: str) -> None:
    corpus = source("imdb").load(paths.data())
    data = prepare(corpus, settings_for(corpus))
    heading(f"One IMDB epoch on {device}", "seqviz, s", "A plain loop, s", "Times as fast")
    for cell in ("rnn", "gru", "lstm"):
        settings = settings_for(corpus, cell=cell, epochs=1, device=device)
        job = replace(job_for(data, settings), device=device)
        times = [(ours(data, settings, seed).seconds, pytorch(job).seconds) for seed in range(RUNS)]
        mine, theirs = (median(column) for column in zip(*times, strict=True))
        row(cell, mine, theirs, theirs / mine)


if __name__ == "__main__":
    if (found := pick_device("auto").type) == "cpu":
        print("No GPU was found, so nothing was measured.")
    else:
        measure(found)
