"""A few numbers for each gate of a module in training: small enough to take every so many updates."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from seqviz.analysis.checks.units import DEAD
from seqviz.analysis.units import OPEN, SHUT, bounded_gates
from seqviz.nets.anatomy import Cell
from seqviz.tracing.passes import BatchPass
from seqviz.tracing.recording import Recording

MEASURES = ("mean", "saturation", "half_life", "dead", "gradient")
Vitals = dict[str, dict[str, float]]
"""By signal and measure."""


def vitals(recording: Recording) -> Iterator[tuple[str, Vitals]]:
    """For each layer and direction, its name and its measures. Gradients are those that its weights hold now."""
    owners = [(layer.owner, depth) for layer in recording.recurrences for depth in range(layer.depth)]
    for each in recording.passes:
        owner, depth = owners[each.layer]
        name = recording.layers[each.layer] + (" backward" if each.direction == "backward" else "")
        yield name, _of_pass(each, _gradients(owner, depth, each))


def _of_pass(each: BatchPass, gradients: list[Tensor]) -> Vitals:
    cell, real = each.cell, torch.arange(each.steps) < each.lengths[:, None]
    gates = [signal.name for signal in cell.signals if signal.kind == "gate"]
    values = {name: each.signals[name][real] for name in [*gates, cell.output]}  # (tokens, *shape), without padding
    measures = {name: {"mean": float(signal.mean())} for name, signal in values.items()}
    for name in bounded_gates(cell):
        beyond = (values[name] < SHUT) | (values[name] > OPEN)
        measures[name]["saturation"] = int(beyond.count_nonzero()) / beyond.numel()
    if cell.memory:
        rates = -cell.memory.keep.of(values).abs().log().mean(0).clamp(max=0)
        measures[cell.memory.keep.gate]["half_life"] = float((math.log(2) / rates.abs()).quantile(0.5))
    if len(output := values[cell.output]) > 1:
        spreads = output.std(0)
        measures[cell.output]["dead"] = float((spreads <= DEAD * min(float(spreads.max()), 1)).float().mean())
    if gradients:
        measures[cell.output]["gradient"] = _length(gradients)
    if gradients and isinstance(cell, Cell):  # PyTorch gives each gate a block of the rows
        rows = len(cell.blocks) * each.signals[cell.blocks[0]].shape[-1]
        blocks = [gradient.chunk(len(cell.blocks)) for gradient in gradients if len(gradient) == rows]
        for name in gates:
            measures[name]["gradient"] = _length([parts[cell.blocks.index(name)] for parts in blocks])
    return measures


def _gradients(owner: nn.Module | None, depth: int, each: BatchPass) -> list[Tensor]:
    weights = dict(owner.named_parameters()) if owner is not None else {}
    if isinstance(owner, nn.RNNBase):
        suffix = f"_l{depth}" + "_reverse" * (owner.bidirectional and each.direction == "backward")
        weights = {name: weight for name, weight in weights.items() if name.endswith(suffix)}
    return [weight.grad for weight in weights.values() if weight.grad is not None and not weight.grad.is_sparse]


def _length(gradients: list[Tensor]) -> float:
    return math.hypot(*(float(gradient.float().norm()) for gradient in gradients))
