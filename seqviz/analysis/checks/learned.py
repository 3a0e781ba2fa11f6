"""What a seqviz model has learned badly: these need its vocabulary, or inputs of any length."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqviz.analysis.checks.finding import Finding
from seqviz.analysis.checks.units import among_units
from seqviz.analysis.gradients import influence, reach
from seqviz.analysis.model_passages import ModelPassages
from seqviz.analysis.scanning import batches, states
from seqviz.data.batching import Examples
from seqviz.data.corpus import Progress
from seqviz.errors import InputError
from seqviz.tracing.trace import Place

LONG, LARGE, GROWTH = 512, 20.0, 1.5  # a value passes 20 in a long input, and half as much again as at its middle
SHORT = 1 / 8  # of the input's length
UNKNOWN = 0.2
REPEATS, DRIFT = 8, 0.25  # said 8 times over, the mean answer moves by this much


def _repeated(passages: ModelPassages, lengths: np.ndarray) -> ModelPassages:
    """Each passage's input (an encoder's part of it) said over and over, up to its length in `lengths`."""
    examples = passages.examples
    own = examples.lengths if examples.handover is None else examples.handover
    sequences = [passages.inputs(row)[np.arange(length) % own[row]] for row, length in enumerate(lengths)]
    return replace(passages, examples=Examples.of(sequences))


def growing_memory(passages: ModelPassages, progress: Progress) -> Iterator[Finding]:
    subject, few = passages.subject, passages.few(8)
    places = [place for place in subject.cells if place.layer < len(subject.architecture.layers)]
    half = int(np.clip(2 * np.percentile(passages.examples.lengths, 95), 16, LONG / 2))
    peaks: dict[Place, list[Tensor]] = defaultdict(list)  # (passages, halves, units)
    for seen in states(
        _repeated(few, np.full(len(few), 2 * half)), places, progress, "Reading long inputs", overflow=True
    ):
        cell = subject.cells[seen.place]
        state = seen.signals[cell.memory.state if cell.memory else cell.states[-1]]
        sizes = state.abs().nan_to_num(torch.inf, torch.inf).reshape(*state.shape[:2], -1).amax(2)
        for passage in sizes.split(np.unique(seen.passage, return_counts=True)[1].tolist()):
            read = passage if seen.place.direction == "forward" else passage.flip(0)
            peaks[seen.place].append(torch.stack([read[:half].amax(0), read[-half:].amax(0)]))
    halves = {place: torch.stack(each).median(0).values for place, each in peaks.items()}
    yield among_units(
        subject,
        "Growing memory",
        {place: (late > LARGE) & (late >= GROWTH * early) for place, (early, late) in halves.items()},
        (f"No unit keeps growing over {2 * half} steps.", f"pass ±{LARGE:g} within {2 * half} steps and keep growing"),
        "Such a unit stops responding in a long input. Train on longer sequences, or add weight decay.",
    )


def unknown_tokens(passages: ModelPassages, progress: Progress) -> Iterator[Finding]:
    tokenizer = passages.model.task.tokenizer
    if tokenizer is None or tokenizer.unknown is None:
        return
    inputs = map(passages.inputs, range(len(passages)))
    share = sum(int((ids.reshape(len(ids), -1)[:, 0] == tokenizer.unknown).sum()) for ids in inputs) / passages.tokens
    evidence = f"{share:.1%} of the tokens are not among the {len(tokenizer):,} that it knows."
    remedy = "Raise the vocabulary, use subword tokens, or train on text more like this."
    yield Finding("Unknown tokens", share > UNKNOWN, evidence, remedy)


def short_memory(passages: ModelPassages, progress: Progress) -> Iterator[Finding]:
    """Not where an answer is due at each step, for which a short memory may be right, nor where all are pooled."""
    subject, few = passages.subject, passages.few(16)
    if subject.architecture.readout in ("steps", "mean", "max"):
        return
    reaches = []
    for row in range(len(few)):
        progress("Measuring its memory", row / len(few))
        try:
            table = influence(subject, few.reading(row))
        except InputError:  # it overflows, which other checks report
            return
        if subject.looks_ahead:  # it answers from both ends, so fold the first half onto the second
            table["step"] = np.maximum(table["step"], len(table) - 1 - table["step"])
        reaches.append(reach(table))
    steps, length = np.median(reaches), np.median(few.examples.lengths)
    evidence = f"90% of the influence on its answer comes from {steps:g} of a typical {length:g} steps."
    remedy = "Use a gated cell with chrono gate biases, so that it starts with a long memory."
    yield Finding("Short memory", bool(steps <= SHORT * length), evidence, remedy)


def drift(passages: ModelPassages, progress: Progress) -> Iterator[Finding]:
    """Of text alone: a signal said twice is another signal."""
    subject, few = passages.subject, passages.few(64)
    if subject.per_step or subject.features or not subject.has_head:
        return

    @torch.no_grad()
    def answers(times: int) -> Tensor:
        repeated = _repeated(few, np.minimum(few.examples.lengths, LONG // 4) * times)
        return torch.cat([subject.answers(batch) for _, batch in batches(repeated, progress, "Repeating inputs")])

    plain = answers(1)
    once, often = plain.mean(0), answers(REPEATS).mean(0)
    shifts = (often - once).abs().nan_to_num(torch.inf) / plain.std(0, correction=0).clamp(min=1)
    moved = int(shifts.argmax())
    evidence = (
        f"With each input said {REPEATS} times over, the mean of “{subject.output_names[moved]}” goes from "
        f"{once[moved]:.2f} to {often[moved]:.2f}."
    )
    remedy = "Length itself is taken as evidence. Train on inputs of many lengths, with every answer at each length."
    yield Finding("Drift with length", bool(shifts[moved] > DRIFT), evidence, remedy)
