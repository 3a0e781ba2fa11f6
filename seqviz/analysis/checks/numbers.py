"""Faults of the numbers themselves: NaN, inputs too large for the gates, and forecasts that are only the input."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from seqviz.analysis.checks.finding import RECURRENT_LAYER, Finding, pointing_at, with_line
from seqviz.analysis.passages import Passages
from seqviz.analysis.scanning import batches
from seqviz.analysis.subject import Recorded, Subject, last_steps, real_steps
from seqviz.analysis.units import bounded_gates
from seqviz.data.corpus import Progress
from seqviz.errors import InputError
from seqviz.nets.network import Batch

NOT_A_NUMBER, UNSCALED = "NaN or infinity", "Unscaled inputs"
NAN_TOKENS = 20_000
LARGE_INPUT = 5.0  # root mean square
MOST_SUSPECTS = 8
PINNED = 0.01  # from the end of a gate's range
PINNED_SHARE = 0.2  # of all gate values
COPY, NEAR_COPY = 0.1, 0.5  # of a usual step of the series
SKILL = 0.95  # of the last value's error, under which a forecast is better than that


@torch.no_grad()
def first_nan(passages: Passages, progress: Progress) -> Finding:
    """Every input is looked at, and the signals for a sample of them."""
    subject = passages.subject
    spoiled = np.flatnonzero([not np.isfinite(passages.inputs(row)).all() for row in range(len(passages))])
    sample = passages.select(spoiled[:1]) if len(spoiled) else passages.sample(NAN_TOKENS)
    for rows, batch in batches(sample, progress, "Looking for NaN"):
        examples = sample.numbers[rows].tolist()
        if finding := _in_inputs(subject, batch, examples) or _in_signals(subject, batch, examples):
            return finding
        if len(bad := (~subject.answers(batch).isfinite()).nonzero()):
            evidence = f"The answer for example {examples[bad[0, 0]]} is not finite, though every state and gate is."
            remedy = "Look for a division, logarithm or root after the recurrent layers, or a NaN in their weights."
            return Finding(NOT_A_NUMBER, True, evidence, with_line(remedy, subject, r"log\(|sqrt\(|exp\(", " / "))
    return Finding(NOT_A_NUMBER, False, "Every input, state, gate and answer is finite.", "")


def _first_bad(values: Tensor, real: Tensor, backward: bool = False) -> tuple[int, int, int] | None:
    """The step, row and unit of the first value read that is not finite, in (batch, steps, …)."""
    bad = ~values.reshape(*real.shape, -1).isfinite() & real[..., None]
    places = bad.transpose(0, 1).nonzero()
    if not len(places):
        return None
    step, row, unit = places[places[:, 0] == places[-1 if backward else 0, 0]][0].tolist()
    return step, row, unit


def _in_inputs(subject: Subject, batch: Batch, examples: list[int]) -> Finding | None:
    if not subject.features or not (first := _first_bad(batch.inputs, real_steps(batch))):
        return None
    step, row, feature = first
    value = batch.inputs[row, step].flatten()[feature]
    evidence = f"The input is {value} at step {step} of example {examples[row]}, in {subject.features[feature]}."
    if subject.answers(batch).isfinite().all():
        return Finding(NOT_A_NUMBER, False, f"{evidence} It does not reach the answer.", "")
    return Finding(NOT_A_NUMBER, True, evidence, "Fill or drop missing values before they are read.")


def _in_signals(subject: Subject, batch: Batch, examples: list[int]) -> Finding | None:
    """A layer passes a NaN on to those above it, and a signal to those that are computed after it."""
    for layer in subject.signals(batch, list(subject.cells)) if subject.cells else ():
        backward = layer.place.direction == "backward"
        firsts = {name: first for name, v in layer.values.items() if (first := _first_bad(v, layer.real, backward))}
        if not firsts:
            continue
        name = min(firsts, key=lambda name: -firsts[name][0] if backward else firsts[name][0])
        step, row, unit = firsts[name]
        evidence = (
            f"The first is {layer.values[name][row, step].flatten()[unit]}, in “{name}” of "
            f"{subject.place_name(layer.place)} at step {step + int(layer.start[row])} of example {examples[row]}."
        )
        remedy = (
            "Guard the division, logarithm, root or exponential that leads there. If the state grew until then, "
            "scale the recurrent weights down; if this is the first step, look for a NaN in the weights."
        )
        line = subject.cells[layer.place].signal(name).line
        remedy = (
            pointing_at(remedy, line)
            if line
            else with_line(remedy, subject, r"log\w*\(|sqrt\(", " / ", RECURRENT_LAYER)
        )
        return Finding(NOT_A_NUMBER, True, evidence, remedy, *layer.place)
    return None


@torch.no_grad()
def unscaled_inputs(passages: Passages, progress: Progress) -> Iterator[Finding]:
    """Large inputs are a fault only if gates are pinned, and come free once those inputs are standardised."""
    subject, check = passages.subject, UNSCALED
    if not (subject.features and subject.cells):
        return
    batch = passages.probe()
    x = subject.embed(batch)
    values = x[real_steps(batch)].double()
    sizes, mean, spread = values.square().mean(0).sqrt(), values.mean(0), values.std(0, correction=0)
    remedy = "Standardise each feature with the training data's mean and standard deviation."
    if not (is_large := sizes > LARGE_INPUT).any():
        yield Finding(check, False, f"No feature's typical size is over {LARGE_INPUT:g}.", remedy)
        return

    def pinned(standardised: Tensor) -> float:
        inputs = torch.where(standardised, (x - mean) / spread.clamp(min=1e-9), x).to(batch.inputs)
        first = [place for place in subject.cells if place.layer == 0]
        layers = subject.signals(subject.vary(batch, inputs=inputs.reshape(batch.inputs.shape)), first)
        return sum(_pinned_share(subject, layer) for layer in layers) / len(layers)

    raw, scaled = pinned(torch.zeros_like(is_large)), pinned(is_large)
    if raw < max(PINNED_SHARE, 2 * scaled):
        yield Finding(check, False, f"Some inputs are large, but they do not pin the gates ({raw:.0%} are).", remedy)
        return
    suspects = sizes.argsort(descending=True)[: min(int(is_large.sum()), MOST_SUSPECTS)].tolist()
    alone = {index: pinned(is_large & (torch.arange(len(sizes)) != index)) - scaled for index in suspects}
    guilty = [index for index in suspects if alone[index] >= min((raw - scaled) / 4, max(alone.values()))]
    named = ", ".join(f"{subject.features[i]} (mean {mean[i]:,.4g}, spread {spread[i]:,.3g})" for i in guilty)
    evidence = (
        f"{raw:.0%} of the first layer's gate values are pinned, against {scaled:.0%} once scaled. Cause: {named}."
    )
    yield Finding(check, True, evidence, remedy)


def _pinned_share(subject: Subject, layer: Recorded) -> float:
    """Of a cell's gates; or if it has none, of its tanh."""
    cell = subject.cells[layer.place]
    if gates := bounded_gates(cell):
        pinned = [(layer.values[gate][layer.real] - 0.5).abs() > 0.5 - PINNED for gate in gates]
    else:
        pinned = [(layer.values[cell.output][layer.real].abs() - 1).abs() < PINNED]
    return sum(float(each.float().mean()) for each in pinned) / len(pinned)


@torch.no_grad()
def echo(passages: Passages, progress: Progress) -> Iterator[Finding]:
    """Whether the answers are the last value of an input, or near it and no better than it at the next step."""
    subject = passages.subject
    if not (subject.features and subject.has_head) or passages.examples.lengths.max() < 3:
        return
    batch = passages.select(np.flatnonzero(passages.examples.lengths >= 3)).probe()
    x, real = subject.embed(batch).double(), real_steps(batch)
    rows, steps = real[:, 1:].nonzero().T if subject.per_step else last_steps(batch)
    answers, last = subject.answers(batch, (rows, steps))[:, :64], x[rows, steps]
    usual_step = x.diff(dim=1)[real[:, 1:]].abs().mean(0)
    distances = (answers[:, :, None] - last[:, None]).abs().mean(0)  # (outputs, features)
    follows = distances < 0.5 * (last - last.mean(0)).abs().mean(0) if len(last) > 1 else distances < usual_step
    ratios, features = torch.where(follows & (usual_step > 0), distances / usual_step, torch.inf).min(1)
    ratio, feature = float(ratios.median()), int(features[ratios.argmin()])
    check = "Repeats its last input"
    remedy = (
        "Score it against the last value. Check that the targets are shifted ahead of the inputs; forecast the change "
        "instead of the level; or give it a longer window and more inputs."
    )
    if ratio > NEAR_COPY or (ratio > COPY and _beats_last_value(subject, batch, int(ratios.argmin()), feature)):
        yield Finding(check, False, "Its answers are not a copy of the last input.", remedy)
    else:
        evidence = (
            f"Its answers differ from the last value of {subject.features[feature]} by {ratio:.0%} of "
            f"a usual step of that series ({usual_step[feature]:.3g})."
        )
        yield Finding(check, True, evidence, remedy)


def _beats_last_value(subject: Subject, batch: Batch, output: int, feature: int) -> bool:
    """At forecasting steps that the input itself holds."""
    series = subject.embed(batch)[..., feature].double()
    if subject.per_step:
        rows, steps = real_steps(batch)[:, 1:].nonzero().T
        forecasts = subject.answers(batch, (rows, steps))
    else:
        rows, steps = torch.arange(len(series)), batch.lengths - 2
        try:
            forecasts = subject.answers(subject.vary(batch, lengths=batch.lengths - 1))
        except InputError:  # it takes windows of one length only
            return True
    truth = series[rows, steps + 1]
    return bool((forecasts[:, output] - truth).abs().mean() < SKILL * (series[rows, steps] - truth).abs().mean())
