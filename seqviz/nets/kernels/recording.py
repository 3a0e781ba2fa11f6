"""The kernel of a trace: one sequence, every signal and both products. It is compiled once for a cell of any size.

A step of one sequence uses each weight once, so its time is that of reading U. The weights are therefore laid out in
panels, in the order they are read.
"""

from collections.abc import Container
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels.arithmetic import Matrix, evaluate, product
from seqviz.nets.kernels.checks import Samples, verify
from seqviz.nets.kernels.graph import Node, in_order, leaf
from seqviz.nets.kernels.layout import parameter_planes, state_planes
from seqviz.nets.kernels.machine import Code, Compiled, Int, Pointer, Processor, Variable
from seqviz.nets.kernels.running import kernel
from seqviz.nets.kernels.signature import Signature, floats, integers, numbers
from seqviz.nets.kernels.symbolic import MIDWAY, Equations
from seqviz.nets.unroll import Forced, Signals, forcing, unroll

PANEL = 8  # vectors across


def record(graph: Equations, w: Weights, x: Tensor, state: State, forced: Forced) -> Signals | None:
    processor = Processor.here()
    compiled = kernel(_checked, graph, processor)
    return None if compiled is None else _run(compiled, graph, processor.lanes, w, x, state, forced)


def _run(
    compiled: Compiled, graph: Equations, lanes: int, w: Weights, x: Tensor, state: State, forced: Forced
) -> Signals:
    (_, steps, inputs), units, names = x.shape, w.units, list(graph.signals or ())
    # A block's last vector may reach past the block. Those lanes are computed, and left out of what is returned.
    gates, panel, width = graph.blocks * units, PANEL * lanes, units + -units % lanes
    reach = gates + width - units
    stride = reach + -reach % panel

    def panels(weight: Tensor) -> Tensor:
        return pad(weight, (0, 0, 0, stride - len(weight))).unflatten(0, (-1, panel)).transpose(1, 2).contiguous()

    signals = x.new_empty(len(names), 1, steps, width)
    for name, values in forced.items():
        signals[names.index(name), ..., :units] = values
    arrays = {"W": panels(w["weight_ih"]), "bx": pad(w["bias_ih"], (0, stride - gates)).contiguous()}
    products = {"Wx": x.new_empty(1, steps, stride)}
    if w.cell.has_u:
        arrays |= {"U": panels(w["weight_hh"]), "bh": pad(w["bias_hh"], (0, stride - gates)).contiguous()}
        products["Uh"] = x.new_empty(1, steps, stride)
    if graph.midway:
        arrays |= {"V": panels(w[graph.midway[0]]), "midway": x.new_empty(2, stride)}
    compiled(
        steps=steps,
        inputs=inputs,
        units=units,
        stride=stride,
        width=width,
        x=x.contiguous(),
        states=state_planes(graph, state, width),
        parameters=parameter_planes(graph, w, width),
        is_forced=torch.tensor([int(name in forced) for name in names]),
        signals=signals,
        **arrays,
        **products,
    )
    seen = dict(zip(names, signals[..., :units], strict=True))
    return seen | {name: values[..., :gates] for name, values in products.items()}


def _checked(graph: Equations, processor: Processor) -> Compiled:
    compiled, samples, steps, inputs, units = _build(graph, processor), Samples(), 14, 5, 21
    w, x = samples.weights(graph, inputs, units), samples.normal(1, steps, inputs)
    state, held = samples.state(w, 1), samples.positive(1, steps, units)
    forced = {"hidden": held.masked_fill(held < 1.2, torch.nan)}
    seen = _run(compiled, graph, processor.lanes, w, x, state, forced)
    for name, values in (unroll(w, x, state, forcing(forced)) | {"Wx": linear(x, w["weight_ih"])}).items():
        verify(f"trace of {name}", seen[name], values)
    return compiled


def _signature(graph: Equations) -> Signature:
    """`width` is `units` in whole vectors, and `stride` is all blocks in whole panels."""
    count = len(graph.signals or ())
    signature = numbers("steps", "inputs", "units", "stride", "width") | {
        "x": floats("steps", "inputs"),
        "states": floats(len(graph.after), "width"),  # before the first step, and then written over
        "parameters": floats(graph.parameter_planes, "width"),
        "is_forced": integers(count),  # if so, its plane of `signals` comes filled with its `Forced` values
        "signals": floats(count, "steps", "width"),
        "W": floats("stride", "inputs"),
        "bx": floats("stride"),
        "Wx": floats("steps", "stride"),
    }
    if graph.cell.has_u:
        signature |= {"U": floats("stride", "units"), "bh": floats("stride"), "Uh": floats("steps", "stride")}
    if graph.midway:
        signature |= {"V": floats("stride", "units"), "midway": floats(2, "stride")}  # what V multiplies; the product
    return signature


def _build(graph: Equations, processor: Processor) -> Compiled:
    code, panel = Code(processor, _signature(graph)), PANEL * processor.lanes
    arguments = code.arguments
    steps, inputs, units, stride = (arguments[name] for name in ("steps", "inputs", "units", "stride"))
    states = Matrix(arguments["states"], arguments["width"])

    def multiply(target: Pointer, name: str, source: Pointer, rows: Int | int, inner: Int, columns: Int) -> None:
        with code.for_(columns, panel) as column:
            weights = Matrix(arguments[name] + column * inner, panel)
            product(code, Matrix(target + column, stride), Matrix(source, inner), weights, None, (rows, inner, panel))

    multiply(arguments["Wx"], "W", arguments["x"], steps, inputs, stride)
    with code.for_(steps) as step:
        if graph.cell.has_u:
            multiply(arguments["Uh"] + step * stride, "U", states.at, 1, units, stride)
        if graph.midway:
            with code.for_(units, code.lanes) as at:
                known = _leaves(code, graph, step, at)
                _signals(code, graph, step, at, known, in_order([graph.midway[1]]))
                arguments["midway"][at] = evaluate(code, graph.midway[1], known)
            multiply(arguments["midway"] + stride, "V", arguments["midway"], 1, units, units)
        with code.for_(units, code.lanes) as at:
            known = _leaves(code, graph, step, at)
            if graph.midway:
                known[MIDWAY] = arguments["midway"][stride + at]
            _signals(code, graph, step, at, known, (graph.signals or {}).values())
            for plane, node in enumerate(graph.after):
                states.row(plane)[at] = evaluate(code, node, known)
    return code.compile()


def _leaves(code: Code, graph: Equations, step: Int, at: Int) -> dict[Node, Any]:
    """What a step is given, for a vector of units."""
    arguments, known = code.arguments, dict[Node, Any]()
    for kind, count in (("state", len(graph.after)), ("parameter", graph.parameter_planes)):
        planes = Matrix(arguments[f"{kind}s"], arguments["width"])
        known |= {leaf(kind, plane): planes.row(plane)[at] for plane in range(count)}
    for kind, name, bias in (("wx", "Wx", "bx"), ("uh", "Uh", "bh")):
        for block in range(graph.blocks if name in arguments else 0):
            column = arguments["units"] * block + at
            value = arguments[name][step * arguments["stride"] + column]
            known[leaf(kind, block)] = code.builder.fadd(value, arguments[bias][column])
    return known


def _signals(code: Code, graph: Equations, step: Int, at: Int, known: dict[Node, Any], wanted: Container[Node]) -> None:
    """Write the signals that are `wanted`, each forced where asked before the next one reads it."""
    arguments = code.arguments
    for plane, node in enumerate((graph.signals or {}).values()):
        if node in wanted:
            row = arguments["signals"] + (arguments["steps"] * plane + step) * arguments["width"]
            value = Variable(code, evaluate(code, node, known))
            with code.if_(arguments["is_forced"].int_at(plane)):
                value.set(code.where(row[at], "==", row[at], row[at], value.get()))  # a NaN equals nothing
            row[at] = known[node] = value.get()
