"""Is it healthy? Common faults of trained recurrent networks, each with its evidence and a remedy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.gradients import influence, reach
from seqviz.analysis.moments import Moments
from seqviz.analysis.passages import Data, Passages
from seqviz.analysis.scanning import Place, batches, states
from seqviz.analysis.target import answers, output_names, per_step
from seqviz.data.batching import Examples
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError
from seqviz.model import Model

TOO_MANY = 0.1  # of a layer's units: a few odd ones do no harm
DEAD = 1e-3  # standard deviation
PINNED, PINNED_SHARE = 0.95, 0.9  # beyond ±0.95 at nine tokens in ten
TWINS = 0.999  # correlation
LONG, LARGE, GROWTH = 512, 20.0, 1.5  # a value passes 20 in a long input, and half as much again as at its middle
SHORT = 1 / 8  # of the input's length
UNKNOWN = 0.2
REPEATS, DRIFT = 8, 0.25  # said 8 times over, the mean answer moves by this much


class Finding(NamedTuple):
    check: str
    flagged: bool
    evidence: str
    remedy: str
    layer: int | None = None
    direction: str | None = None
    units: tuple[int, ...] = ()


def health(model: Model, data: Data = None, *, progress: Progress = quiet) -> pd.DataFrame:
    """One row for each check that has a meaning for this model, the `flagged` ones first.

    Columns: `check`, `flagged`, `evidence`, `remedy`, and for a fault of units the `layer`, `direction` and `units`.
    """
    passages = Passages.of(model, data)
    findings = [*_units(model, passages, progress), _growth(model, passages, progress), *_unknown(model, passages)]
    if not per_step(model):  # where the answer is due at each step, a short memory and a moving answer may be right
        findings += [*_memory(model, passages, progress), *_drift(model, passages, progress)]
    table = pd.DataFrame(findings).astype({"layer": "Int64"})
    return passages.label(table.sort_values("flagged", ascending=False, kind="stable", ignore_index=True))


def _among_units(model: Model, check: str, faulty: Mapping[Place, Tensor], fault: str, remedy: str) -> Finding:
    """The finding for the layer in which most units have the fault."""
    place = max(faulty, key=lambda each: float(faulty[each].float().mean()))
    units, count = faulty[place].nonzero()[:, 0].tolist(), len(faulty[place])
    if not units:
        return Finding(check, False, f"No units {fault}.", remedy)
    where = model.network.architecture.layer_names[place.layer] + " (backward)" * (place.direction == "backward")
    evidence = f"{len(units)} of {count} units in {where} {fault}."
    return Finding(check, len(units) >= TOO_MANY * count, evidence, remedy, *place, tuple(units))


def _units(model: Model, passages: Passages, progress: Progress) -> Iterator[Finding]:
    moments: dict[Place, Moments] = defaultdict(Moments)
    pinned: dict[Place, Any] = defaultdict(int)
    for found in states(model, passages, Place.all(model), progress, "Watching every unit", gates=False, overflow=True):
        moments[found.place].add(found.signals["hidden"])
        pinned[found.place] += (found.signals["hidden"].abs() > PINNED).sum(0)
    dead, saturated, twins = {}, {}, {}
    for place, seen in moments.items():
        layer = model.network.architecture.recurrent[place.layer]
        bounded = layer.activation == "tanh" and not layer.projection
        saturated[place] = (pinned[place] >= PINNED_SHARE * seen.count) & bounded
        dead[place] = (seen.spreads[0] < DEAD) & ~saturated[place]
        alive = ~(dead[place] | saturated[place])
        twins[place] = ((seen.correlation.abs() > TWINS) & alive.outer(alive)).tril(-1).any(1)
    yield _among_units(
        model,
        "Dead units",
        dead,
        f"never move (standard deviation under {DEAD})",
        "Lower the learning rate or the weight decay, use tanh in place of ReLU, or use fewer units.",
    )
    yield _among_units(
        model,
        "Saturated units",
        saturated,
        f"sit beyond ±{PINNED} at least {PINNED_SHARE:.0%} of the time",
        "Little gradient passes through them. Lower the learning rate, add weight decay, or scale the inputs down.",
    )
    yield _among_units(
        model,
        "Duplicate units",
        twins,
        f"copy another (correlation over {TWINS})",
        "Use fewer units, or add dropout so that they learn different things.",
    )


def _repeated(passages: Passages, lengths: np.ndarray) -> Passages:
    """Each passage's input (an encoder's part of it) said over and over, up to its length in `lengths`."""
    examples = passages.examples
    own = examples.lengths if examples.handover is None else examples.handover
    sequences = [passages.inputs(row)[np.arange(length) % own[row]] for row, length in enumerate(lengths)]
    return replace(passages, examples=Examples.of(sequences))


def _growth(model: Model, passages: Passages, progress: Progress) -> Finding:
    few = passages.select(np.random.default_rng(0).permutation(len(passages))[:8])
    places = [place for place in Place.all(model) if place.layer < len(model.network.architecture.layers)]
    long = 2 * int(np.clip(2 * np.percentile(passages.examples.lengths, 95), 16, LONG / 2))
    sizes: dict[Place, list[Tensor]] = defaultdict(list)
    repeated = _repeated(few, np.full(len(few), long))
    for found in states(model, repeated, places, progress, "Reading long inputs", overflow=True):
        size = found.signals[model.network.weights(*found.place).cell.states[-1]].abs().unflatten(0, (-1, long))
        size = size if found.place.direction == "forward" else size.flip(1)
        sizes[found.place].append(size.nan_to_num(torch.inf, torch.inf).unflatten(1, (2, -1)).amax(2))
    halves = {place: torch.cat(parts).median(0).values for place, parts in sizes.items()}
    return _among_units(
        model,
        "Growing memory",
        {place: (late > LARGE) & (late >= GROWTH * early) for place, (early, late) in halves.items()},
        f"pass ±{LARGE:g} within {long} steps and keep growing",
        "Such a unit stops responding in a long input. Train on longer sequences, or add weight decay.",
    )


def _unknown(model: Model, passages: Passages) -> Iterator[Finding]:
    tokenizer = model.task.tokenizer
    if tokenizer is None or tokenizer.unknown is None:
        return
    inputs = map(passages.inputs, range(len(passages)))
    share = sum(int((ids.reshape(len(ids), -1)[:, 0] == tokenizer.unknown).sum()) for ids in inputs) / passages.tokens
    evidence = f"{share:.1%} of the tokens are not among the {len(tokenizer):,} that it knows."
    remedy = "Raise the vocabulary, use subword tokens, or train on text more like this."
    yield Finding("Unknown tokens", share > UNKNOWN, evidence, remedy)


def _memory(model: Model, passages: Passages, progress: Progress) -> Iterator[Finding]:
    a = model.network.architecture
    if a.readout in ("mean", "max"):  # the head sees every step
        return
    chosen = np.random.default_rng(0).permutation(len(passages))[:16]
    reaches = []
    for count, row in enumerate(chosen):
        progress("Measuring its memory", count / len(chosen))
        try:
            table = influence(model, passages.reading(row))
        except InputError:  # it overflows, which the check of growth reports
            return
        if a.looks_ahead:  # it answers from both ends, so fold the first half onto the second
            table["step"] = np.maximum(table["step"], len(table) - 1 - table["step"])
        reaches.append(reach(table) * (1 + a.looks_ahead))
    steps, length = np.median(reaches), np.median(passages.examples.lengths[chosen])
    evidence = f"90% of the influence on its answer comes from {min(steps, length):g} of a typical {length:g} steps."
    remedy = "Use a gated cell with chrono gate biases, so that it starts with a long memory."
    yield Finding("Short memory", bool(steps <= SHORT * length), evidence, remedy)


@torch.no_grad()
def _drift(model: Model, passages: Passages, progress: Progress) -> Iterator[Finding]:
    network = model.network
    if not network.architecture.outputs:
        return
    few = passages.select(np.random.default_rng(0).permutation(len(passages))[:64])
    means = []
    for times in (1, REPEATS):
        repeated = _repeated(few, np.minimum(few.examples.lengths, LONG // 4) * times)
        read = batches(model, repeated, progress, "Repeating inputs")
        means.append(torch.cat([answers(model, network.pool(network.run(b), b.lengths)) for _, b in read]))
    once, often = (values.mean(0) for values in means)
    shifts = ((often - once) / means[0].std(0, correction=0).clamp(min=1)).nan_to_num(torch.inf)
    moved = int(shifts.abs().argmax())
    evidence = (
        f"With each input said {REPEATS} times over, the mean of “{output_names(model)[moved]}” goes from "
        f"{once[moved]:.2f} to {often[moved]:.2f}."
    )
    remedy = "Length itself is taken as evidence. Train on inputs of many lengths, with every answer at each length."
    yield Finding("Drift with length", bool(shifts[moved].abs() > DRIFT), evidence, remedy)
