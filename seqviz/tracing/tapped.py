"""Layers made of tapped tensors alone, where no loop shows how they belong together."""

from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from seqviz.errors import InputError
from seqviz.nets.anatomy import CellSpec, Memory, Share, spread
from seqviz.tracing import flow
from seqviz.tracing.columns import AllSteps, Column, PerStep
from seqviz.tracing.handwritten import HandwrittenLayer, Stretch, signal_of
from seqviz.tracing.labels import label, looks_like_gate
from seqviz.tracing.operations import ANY, CUMULATIVE, Kind
from seqviz.tracing.ops import Op
from seqviz.tracing.passes import Placement
from seqviz.tracing.steps import LoopKinds
from seqviz.tracing.tape import Tape
from seqviz.tracing.update import alike, factors_of, shares


def tapped_layers(kinds: LoopKinds, shown: list[HandwrittenLayer]) -> list[HandwrittenLayer]:
    """The taps that are not among the signals of `shown`: a layer for each module or call that has some."""
    tape = kinds.tape
    claimed = {
        tape.ops[node]
        for layer in shown
        for stretch in layer.stretches
        for column in stretch.columns.values()
        for node in column.needs()[-1:]
    }
    taps: dict[tuple[object, ...], dict[Op, list[int]]] = {}
    for node in tape.arguments:
        op = tape.ops[node]
        if op.kind is Kind.TAP and op not in claimed:
            layers = tuple(number for loop, number in tape.places[node] if loop.key in kinds.over_layers)
            taps.setdefault((op.owner, layers), {}).setdefault(op, []).append(node)
    groups: list[tuple[object, int, dict[str, Column]]] = []
    for key, by_op in taps.items():
        for nodes in by_op.values():
            name, column, steps = _column(tape, nodes)
            if not groups or groups[-1][:2] != (key, steps) or name in groups[-1][2]:
                groups.append((key, steps, {}))
            groups[-1][2][name] = column
    return [_layer(tape, steps, columns) for _, steps, columns in groups]


def _column(tape: Tape, nodes: list[int]) -> tuple[str, Column, int]:
    (name, axis), _, _ = tape.arguments[nodes[0]]
    shape = tape.values[nodes[0]].shape
    if len(nodes) > 1 and axis is None:
        if any(tape.values[node].shape != shape for node in nodes):
            raise InputError(f"The tap {name!r} has another shape at each step. Tap a value that keeps its shape.")
        return name, PerStep(list(nodes), made_by=lambda step: nodes[step : step + 1]), len(nodes)
    axis = _axis_of_steps(tape, shape) if axis is None else axis
    if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        raise InputError(f"The tap {name!r} has shape {tuple(shape)}, so its steps cannot be along axis {axis!r}.")
    return name, AllSteps(nodes[0], axis % len(shape), list(range(shape[axis]))), shape[axis]


def _axis_of_steps(tape: Tape, shape: torch.Size) -> int:
    """The one as long as a scan or a standard layer runs; or else the second of (batch, steps, …), as is usual."""
    scanned = [call.steps for call in tape.calls]
    for node, (args, kwargs, _) in tape.arguments.items():
        if tape.ops[node].name in CUMULATIVE and isinstance(axis := kwargs.get("dim", args and args[0]), int):
            scanned.append(tape.ops[node].shape[axis])
    lengths = [x.shape[1 if x.ndim > 2 or not x.is_floating_point() else 0] for x in tape.inputs if x.ndim > 1]
    axes = [1, 0, *range(2, len(shape))] if len(shape) > 2 else list(range(len(shape)))
    return next((axis for length in scanned + lengths for axis in axes if shape[axis] == length), [*axes, 0][0])


def _layer(tape: Tape, steps: int, columns: dict[str, Column]) -> HandwrittenLayer:
    nodes = {name: column.needs()[-1] for name, column in columns.items()}
    gates = [name for name, node in nodes.items() if _is_gate(tape, node)]
    state = [*nodes, *(name for name in nodes if name not in gates)][-1]
    owner = tape.ops[nodes[state]].owner
    title = type(owner).__name__ if owner is not None else "taps"
    spec = CellSpec("custom", title, signals=(), output=state)
    layer = HandwrittenLayer(spec, owner, Stretch(tape, steps, columns, {}, state))
    signals = []
    for name, node in nodes.items():
        earlier = [other for other, source in nodes.items() if source < node]
        reads = [
            other for other in earlier if flow.nearest(tape, [node], nodes[other].__eq__, nodes[other]) is not None
        ]
        line = (label(tape, node) or ("", None))[1]
        signals.append(
            signal_of(tape, name, columns[name], layer.axes[name], name in gates, tuple(reads) or ("x",), line)
        )
    layer.spec = replace(spec, signals=tuple(signals))
    if memory := _memory(layer.passes(Placement(), 0)[0].signals, gates):
        signals = [replace(s, reads=(*s.reads, f"{s.name}.prev")) if s.name == memory.state else s for s in signals]
        layer.spec = replace(spec, signals=tuple(signals), states=(memory.state,), memory=memory)
    layer.kind = layer
    return layer


def _is_gate(tape: Tape, node: int) -> bool:
    """A scan in log space ends in an exponential, whose result is a state."""
    op, values = tape.ops[node], tape.values[node]
    if flow.nearest(tape, [node], lambda each: tape.ops[each].name in CUMULATIVE, node - 8) is not None:
        return False
    if op.range == ANY:
        return bool(0 <= values.min() <= values.max() <= 1)
    return looks_like_gate(op)


def _memory(signals: dict[str, Tensor], gate_names: list[str]) -> Memory | None:
    """With no arithmetic to run again, it takes a tap of what is written as well."""
    gates = {name: signals[name][:, 1:] for name in gate_names}
    others = {name: values[:, 1:] for name, values in signals.items() if name not in gates}
    for state, keep in product(others, shares(gates)):
        new, gate = others[state], keep.of(gates)
        if gate.shape != new.shape[: gate.ndim] or not new.numel():
            continue
        write = new - spread(gate, new) * signals[state][:, :-1]
        contents = {name: values for name, values in others.items() if name != state}
        factors: tuple[Share, str] | None = factors_of(write, gates, contents, 100 * (1 + new.abs()))
        if factors or any(
            values.shape == write.shape and alike(values, write, 100 * new) for values in contents.values()
        ):
            return Memory(state, keep, *factors or ())
    return None
