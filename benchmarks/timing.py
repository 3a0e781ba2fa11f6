"""Timing by turns, so that a change in the machine's load falls on every contender alike."""

import time
from collections.abc import Callable
from statistics import median

import torch


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def by_turns(*contenders: Callable[[], object], rounds: int = 5, at_least: float = 0.2) -> list[float]:
    """Each one's median time after a first, untimed call: over `rounds`, or more until `at_least` seconds are spent."""
    for work in contenders:
        work()
    times: list[list[float]] = []
    while len(times) < rounds or sum(map(sum, times)) < at_least:
        times.append([seconds(work) for work in contenders])
    return [median(column) for column in zip(*times, strict=True)]


def matrix_peak() -> float:
    """The most operations a second that a large matrix product reaches in PyTorch."""
    a, b = torch.randn(2, 2048, 2048)
    conv = torch.nn.Conv1d(2048, 2048, 1).requires_grad_(False)  # the same product, through oneDNN
    return 2 * 2048.0**3 / min(by_turns(lambda: a @ b, lambda: conv(b[None])))


def row(*cells: object) -> None:
    """A line of a Markdown table."""
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))
