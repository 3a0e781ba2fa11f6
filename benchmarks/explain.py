"""How long the Explain page's questions take: `python -m benchmarks.explain [model ...]`.

Each scan runs in a process of its own, so that its peak memory is its own. Scans read the training part of the
model's corpus, repeated if it is too short.
"""

import math
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import pandas as pd
import psutil

import seqviz
from seqviz import analysis, paths
from seqviz.analysis.search import testable
from seqviz.model import Model

MODELS = ("sentiment-lstm", "shakespeare-lstm")
SIZES = (100_000, 1_000_000)
REPEATS = 5
LONG = 4_400  # steps

ONE_INPUT: dict[str, Callable[[Model, str], Any]] = {
    "gradients and influence": lambda m, text: (analysis.gradients(m, text), analysis.influence(m, text)),
    "memory": lambda m, text: analysis.memory(m.trace(text)),
    "attribution": analysis.attribution,
    "what if": lambda m, text: analysis.changes(t := m.trace(text), m.trace(text, analysis.silence(t, [0]))),
}
SCANS: dict[str, Callable[[Model, analysis.Passages], Any]] = {
    "contexts": lambda m, data: analysis.contexts(m, 0, data),
    "saturation": analysis.saturation,
    "similar": lambda m, data: analysis.similar(m, m.trace(m.card.samples[0]), 1, 4, data),
    "find_units": lambda m, data: analysis.find_units(m, testable(data)[-1], data),
    "state_space": analysis.state_space,
    "errors": analysis.errors,
    "health": analysis.health,
}


def seconds(question: Callable[..., Any], *args: Any) -> float:
    began = time.perf_counter()
    question(*args)
    return time.perf_counter() - began


def scan(name: str, question: str, passages: analysis.Passages) -> tuple[float, float]:
    """Seconds, and the process's peak memory in MB."""
    model, process, peak = seqviz.load(name), psutil.Process(), 0
    with ThreadPoolExecutor(1) as thread:
        timed = thread.submit(seconds, SCANS[question], model, passages)
        while not timed.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    return timed.result(), peak / 1e6


def measure(name: str) -> None:
    model = seqviz.load(name)
    text, source = max(model.card.samples, key=len), analysis.corpora_for(model)[0]
    print(f"\n{model}\nOne input of {len(model.read(text).tokens)} steps, median of {REPEATS}")
    for question, ask in ONE_INPUT.items():
        print(f"  {question:<24}{statistics.median(seconds(ask, model, text) for _ in range(REPEATS)):8.3f} s")

    long = " ".join([text] * math.ceil(LONG / len(model.read(text).tokens)))
    trace, gradients = (
        min(seconds(ask, model, long) for _ in range(REPEATS)) for ask in (seqviz.trace, analysis.gradients)
    )
    steps = len(model.read(long).tokens)
    print(f"Gradients over {steps:,} steps: {gradients:.3f} s, {gradients / trace:.1f}× a plain trace")

    rows = source.load(paths.data()).train
    copies = math.ceil(SIZES[-1] / analysis.Passages.of(model, rows, SIZES[-1]).tokens)
    samples = [analysis.Passages.of(model, pd.concat([rows] * copies, ignore_index=True), size) for size in SIZES]
    print(f"{'Scans of ' + source.name:<26}" + "".join(f"{sample.tokens:>15,} tokens" for sample in samples))
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for question in SCANS:
            results = [pool.submit(scan, name, question, sample).result() for sample in samples]
            print(
                f"  {question:<24}" + "".join(f"{taken:10.2f} s{peak:7.0f} MB" for taken, peak in results), flush=True
            )


if __name__ == "__main__":
    for chosen in sys.argv[1:] or MODELS:
        measure(chosen)
