"""The kernel of a trace: one sequence, every signal and both products. It is compiled once for a cell of any size.

A step of one sequence uses each weight once, so its time is that of reading U. The weights are therefore laid out in
panels, in the order they are read.
"""

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels.arithmetic import Matrix, evaluate, product
from seqviz.nets.kernels.checks import Samples, verify
from seqviz.nets.kernels.graph import leaf
from seqviz.nets.kernels.layout import parameter_planes, state_planes
from seqviz.nets.kernels.machine import Code, Compiled, Processor, Variable
from seqviz.nets.kernels.running import kernel
from seqviz.nets.kernels.signature import Signature, floats, integers, numbers
from seqviz.nets.kernels.symbolic import Equations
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
        return pad(weight, (0, 0, 0, stride - gates)).unflatten(0, (-1, panel)).transpose(1, 2).contiguous()

    signals = x.new_empty(len(names), 1, steps, width)
    for name, values in forced.items():
        signals[names.index(name), ..., :units] = values
    arrays = {"W": panels(w["weight_ih"]), "bx": pad(w["bias_ih"], (0, stride - gates)).contiguous()}
    products = {"Wx": x.new_empty(1, steps, stride)}
    if w.cell.has_u:
        arrays |= {"U": panels(w["weight_hh"]), "bh": pad(w["bias_hh"], (0, stride - gates)).contiguous()}
        products["Uh"] = x.new_empty(1, steps, stride)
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
    return signature


def _build(graph: Equations, processor: Processor) -> Compiled:
    code, panel = Code(processor, _signature(graph)), PANEL * processor.lanes
    arguments = code.arguments
    steps, inputs, units, stride, width = (arguments[name] for name in ("steps", "inputs", "units", "stride", "width"))
    states, parameters, signals = (Matrix(arguments[name], width) for name in ("states", "parameters", "signals"))
    with code.for_(stride, panel) as column:
        target, weights = Matrix(arguments["Wx"] + column, stride), Matrix(arguments["W"] + column * inputs, panel)
        product(code, target, Matrix(arguments["x"], inputs), weights, None, (steps, inputs, panel))
    with code.for_(steps) as step:
        products = {"wx": (arguments["Wx"] + step * stride, arguments["bx"])}
        if graph.cell.has_u:
            uh = arguments["Uh"] + step * stride
            products["uh"] = uh, arguments["bh"]
            with code.for_(stride, panel) as column:
                weights = Matrix(arguments["U"] + column * units, panel)
                product(code, Matrix(uh + column, 0), states, weights, None, (1, units, panel))
        with code.for_(units, code.lanes) as at:
            known = {leaf("state", plane): states.row(plane)[at] for plane in range(len(graph.after))}
            known |= {leaf("parameter", plane): parameters.row(plane)[at] for plane in range(graph.parameter_planes)}
            for kind, (row, bias) in products.items():
                for block in range(graph.blocks):
                    known[leaf(kind, block)] = code.builder.fadd(row[units * block + at], bias[units * block + at])
            for plane, node in enumerate((graph.signals or {}).values()):
                row, value = signals.row(steps * plane + step), Variable(code, evaluate(code, node, known))
                with code.if_(arguments["is_forced"].int_at(plane)):
                    value.set(code.where(row[at], "==", row[at], row[at], value.get()))  # a NaN equals nothing
                row[at] = known[node] = value.get()
            for plane, node in enumerate(graph.after):
                states.row(plane)[at] = evaluate(code, node, known)
    return code.compile()
