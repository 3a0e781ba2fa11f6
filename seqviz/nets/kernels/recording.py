"""The kernel of a trace: one sequence, every signal and both products. It is compiled once for a cell of any size.

A step of one sequence uses each weight once, so its time is that of reading U. The weights are therefore laid out in
panels, in the order they are read.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels.arithmetic import Matrix, evaluate, product
from seqviz.nets.kernels.machine import Code, Compiled, Processor
from seqviz.nets.kernels.running import kernel
from seqviz.nets.kernels.symbolic import Equations, Node, equations

SIZES = ("steps", "inputs", "units", "stride", "width")
ARGUMENTS = ("parts", *SIZES, "x", "W", "U", "bx", "bh", "wx", "uh", "signals")
"""`stride` is the length of a row of `wx` and `uh`, and `width` that of a row of `signals`."""

PANEL = 8  # vectors across


def record(
    w: Weights, x: Tensor, state: State, processor: Processor | None = None
) -> tuple[dict[str, Tensor], Tensor, Tensor] | None:
    """For `x` as (1, steps, inputs): the signals, then W·x and U·h without their biases. None while it compiles."""
    graph, processor = equations(w.cell, w.activation), processor or Processor.here()
    assert graph is not None and w.mask is None
    run = kernel(_build, graph, processor)
    if not run.ready():
        return None
    (batch, steps, inputs), (gates, units) = x.shape, w["weight_hh"].shape
    if (
        batch != 1
        or x.dtype != torch.float32
        or w["weight_ih"].shape != (gates, inputs)
        or gates != graph.blocks * units
    ):
        raise ValueError("The weights do not fit the input.")
    # A block's last vector may reach past the block. Those lanes are computed, and left out of what is returned.
    panel, width = PANEL * processor.lanes, units + -units % processor.lanes
    reach = gates + width - units
    stride = reach + -reach % panel

    def panels(weight: Tensor) -> Tensor:
        return pad(weight, (0, 0, 0, stride - gates)).unflatten(0, (-1, panel)).transpose(1, 2).contiguous()

    signals, products = x.new_empty(len(graph.signals), 1 + steps, width), x.new_empty(2, 1, steps, stride)
    for plane, name in enumerate(graph.signals):
        if name in graph.after:
            signals[plane, :1] = pad(state[name], (0, width - units))
    biases = pad(torch.stack([w["bias_ih"], w["bias_hh"]]), (0, stride - gates))
    weights = panels(w["weight_ih"]), panels(w["weight_hh"]), *biases
    run(1, steps, inputs, units, stride, width, x.contiguous(), *weights, *products, signals)
    wx, uh = products[..., :gates]
    return dict(zip(graph.signals, signals[:, None, 1:, :units], strict=True)), wx, uh


def _build(graph: Equations, processor: Processor) -> Compiled:
    """`signals` is (signals, 1 + steps, width), and holds the starting states in its first rows."""
    code, panel = Code(processor), PANEL * processor.lanes
    arguments = code.arguments(ARGUMENTS)
    steps, inputs, units, stride, width = (arguments[name] for name in SIZES)
    products = {kind: Matrix(arguments[kind].floats(), stride) for kind in ("wx", "uh")}
    biases = {"wx": arguments["bx"].floats(), "uh": arguments["bh"].floats()}
    signals = {
        name: Matrix(arguments["signals"].floats() + (steps + 1) * width * plane, width)
        for plane, name in enumerate(graph.signals)
    }
    with code.for_(stride, panel) as column:
        target, weights = Matrix(products["wx"].at + column, stride), arguments["W"].floats() + column * inputs
        product(
            code, target, Matrix(arguments["x"].floats(), inputs), Matrix(weights, panel), None, (steps, inputs, panel)
        )
    with code.for_(steps) as step:
        with code.for_(stride, panel) as column:
            target, weights = Matrix(products["uh"].row(step) + column, 0), arguments["U"].floats() + column * units
            product(code, target, signals["hidden"].from_row(step), Matrix(weights, panel), None, (1, units, panel))
        with code.for_(units, code.lanes) as at:
            known: dict[Node, object] = {("state", name): signals[name].row(step)[at] for name in graph.after}
            for kind, matrix in products.items():
                for block in range(graph.blocks):
                    place = units * block + at
                    known[kind, block] = code.builder.fadd(matrix.row(step)[place], biases[kind][place])
            for name, node in graph.signals.items():
                signals[name].row(step + 1)[at] = evaluate(code, node, known)
    return code.compile()
