"""Faults of the numbers themselves: NaN, and inputs too large for the gates."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqviz.analysis.checks.finding import RECURRENT_LAYER, Finding, pointing_at, with_line
from seqviz.analysis.live.runner import CallBatch
from seqviz.analysis.passages import Passages
from seqviz.analysis.scanning import batches
from seqviz.analysis.subject import Recorded, Subject, real_steps
from seqviz.analysis.units import bounded_gates
from seqviz.data.corpus import Progress
from seqviz.errors import InputError
from seqviz.nets.network import Batch

NOT_A_NUMBER, UNSCALED = "NaN or infinity", "Unscaled inputs"
STANDARDISE = "Standardise each feature with the training data's mean and standard deviation."
NAN_TOKENS = 20_000
LARGE_INPUT = 5.0  # root mean square
MOST_SUSPECTS = 8
PINNED = 0.01  # from the end of a gate's range
PINNED_SHARE = 0.2  # of all gate values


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
    if values.sum().isfinite():  # far quicker than to test each
        return None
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
    subject = passages.subject
    if not subject.cells:
        return
    batch = passages.probe()
    if isinstance(batch, CallBatch) and (finding := _unscaled_argument(subject, batch)):
        yield finding
        return
    if not subject.features:
        return
    x = subject.embed(batch)
    values = x[real_steps(batch)].double()
    sizes, mean, spread = values.square().mean(0).sqrt(), values.mean(0), values.std(0, correction=0)
    if not (is_large := sizes > LARGE_INPUT).any():
        yield Finding(UNSCALED, False, f"No feature's typical size is over {LARGE_INPUT:g}.", STANDARDISE)
        return

    def pinned(standardised: Tensor) -> float:
        inputs = torch.where(standardised, (x - mean) / spread.clamp(min=1e-9), x).to(batch.inputs)
        return _first_layer_pinned(subject, subject.vary(batch, inputs=inputs.reshape(batch.inputs.shape)))

    raw = pinned(torch.zeros_like(is_large))
    try:
        scaled = pinned(is_large)
    except InputError:  # it looks some of them up, such as the hour
        is_large &= (values != values.round()).any(0)
        scaled = pinned(is_large)
    if raw < max(PINNED_SHARE, 2 * scaled):
        evidence = f"Some inputs are large, but they do not pin the gates ({raw:.0%} are)."
        yield Finding(UNSCALED, False, evidence, STANDARDISE)
        return
    suspects = sizes.argsort(descending=True)[: min(int(is_large.sum()), MOST_SUSPECTS)].tolist()
    alone = {index: pinned(is_large & (torch.arange(len(sizes)) != index)) - scaled for index in suspects}
    guilty = [index for index in suspects if alone[index] >= min((raw - scaled) / 4, max(alone.values()))]
    named = ", ".join(f"{subject.features[i]} (mean {mean[i]:,.4g}, spread {spread[i]:,.3g})" for i in guilty)
    yield _pinned_by(named, raw, scaled)


def _unscaled_argument(subject: Subject, batch: CallBatch) -> Finding | None:
    """The same experiment on the numbers that a module takes beside its sequence, such as static features."""
    call = batch.call
    for index in call.axes:
        values = call.values[index]
        if not values.is_floating_point() or not values.square().mean().sqrt() > LARGE_INPUT:
            continue
        rescaled = [values / values.abs().max() if at == index else each for at, each in enumerate(call.values)]
        with suppress(InputError):  # it does not take them scaled
            raw = _first_layer_pinned(subject, batch)
            scaled = _first_layer_pinned(subject, CallBatch.of(replace(call, values=rescaled), batch.rows))
            if raw >= max(PINNED_SHARE, 2 * scaled):
                return _pinned_by(f"the argument {call.names[index]} (up to {values.abs().max():,.4g})", raw, scaled)
    return None


def _pinned_by(cause: str, raw: float, scaled: float) -> Finding:
    evidence = (
        f"{raw:.0%} of the first layer's gate values are pinned, against {scaled:.0%} once scaled. Cause: {cause}."
    )
    return Finding(UNSCALED, True, evidence, STANDARDISE)


def _first_layer_pinned(subject: Subject, batch: Batch) -> float:
    layers = subject.signals(batch, [place for place in subject.cells if place.layer == 0])
    return sum(_pinned_share(subject, layer) for layer in layers) / len(layers)


def _pinned_share(subject: Subject, layer: Recorded) -> float:
    """Of a cell's gates; or if it has none, of its tanh."""
    cell = subject.cells[layer.place]
    if gates := bounded_gates(cell):
        pinned = [(layer.values[gate][layer.real] - 0.5).abs() > 0.5 - PINNED for gate in gates]
    else:
        pinned = [(layer.values[cell.output][layer.real].abs() - 1).abs() < PINNED]
    return sum(float(each.float().mean()) for each in pinned) / len(pinned)
