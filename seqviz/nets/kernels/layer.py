"""A layer's compiled passes behind one autograd function."""

from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels import packing, passes
from seqviz.nets.kernels.checks import check_layer
from seqviz.nets.kernels.embedding import within
from seqviz.nets.kernels.graph import compute, leaf
from seqviz.nets.kernels.layout import (
    MOST_PARTS,
    add_up,
    filled,
    named_states,
    parameter_planes,
    partition,
    state_planes,
    widen,
    widen_blocks,
)
from seqviz.nets.kernels.machine import LINE, Compiled, Processor
from seqviz.nets.kernels.running import kernel, refuse_second_derivative
from seqviz.nets.kernels.shape import Outputs, Shape, Source
from seqviz.nets.kernels.symbolic import Equations
from seqviz.nets.lookup import Lookup, fetch

SMALL_TABLE = 256  # up to this many rows, W·x is computed for each row of the table, not for each step
MANY_WEIGHTS = 2**17  # floats, from which threads share their packing
GAP = 2048  # floats between the memory of two parts, so that a core which reads ahead takes none of the other's
HEADROOM = 2**23  # the most floats by which a new buffer is larger than was asked

_spare: list[Tensor] = []  # buffers, since fresh memory costs more to touch than to compute on


class _Passes(NamedTuple):
    shape: Shape
    pack: Compiled
    forward: Compiled
    backward: Compiled | None


def scan(
    graph: Equations, w: Weights, x: Tensor | Lookup, state: State | None, lengths: Tensor, outputs: Outputs
) -> tuple[Tensor, State] | None:
    (batch, steps, inputs), units, processor = x.shape, w.units, Processor.here()
    if inputs != w["weight_ih"].shape[1] or lengths.shape != (batch,) or not batch * steps:
        raise ValueError("The lengths and weights do not fit the input.")
    source, multiplied = _source(graph, x, processor.lanes)
    inputs = 0 if multiplied else inputs + -inputs % processor.lanes
    shape = Shape(graph, inputs, units + -units % processor.lanes, processor, source, outputs)
    inputs_learn = (x if isinstance(x, Tensor) else x.table).requires_grad
    weights_learn = any(tensor.requires_grad for tensor in w.tensors.values())
    learning = torch.is_grad_enabled() and (
        weights_learn or inputs_learn or any(tensor.requires_grad for tensor in (state or {}).values())
    )
    compiled = kernel(_checked, shape, learning, learning and (inputs_learn or multiplied), wait=weights_learn)
    return None if compiled is None else _run(compiled, w, x, state, lengths)


def _source(graph: Equations, x: Tensor | Lookup, lanes: int) -> tuple[Source, bool]:
    """What the kernel reads, and whether PyTorch has multiplied that by W first."""
    if isinstance(x, Lookup) and within(x.ids, x.table.shape[0]):  # if not, PyTorch refuses them
        rows, width = x.table.shape
        if rows <= SMALL_TABLE and x.mask is None:
            return "table", True
        if width and not width % lanes and not graph.products:
            return "table", False
    return "steps", bool(graph.products)


def _run(
    compiled: _Passes, w: Weights, x: Tensor | Lookup, state: State | None, lengths: Tensor
) -> tuple[Tensor, State]:
    shape, graph, (batch, steps, inputs), units = compiled.shape, compiled.shape.equations, x.shape, w.units
    order, lengths, most_steps = partition(tuple(lengths.tolist()), steps)
    constants = {"batch": batch, "steps": steps, "table_rows": 0, "order": order, "lengths": lengths}
    if isinstance(x, Tensor) or shape.source == "steps":
        rows = widen(fetch(x), shape.inputs) if shape.inputs else _products(shape, w, w.W(fetch(x)).flatten(0, 1))
    else:
        constants |= {"ids": x.ids.contiguous(), "table_rows": x.table.shape[0]}
        if shape.inputs:
            rows = x.table
            constants["input_mask"] = _mask(x.mask if x.mask is None else x.mask.squeeze(1), batch, inputs)
        else:
            rows = _products(shape, w, w.W(x.table) if x.table.shape[1] else w["weight_ih"].t() + w["bias_ih"])
    if shape.fed_back:
        constants["mask"] = _mask(w.mask, batch, shape.units)

    weights = [parameter_planes(graph, w, shape.units)] if graph.parameters else []  # in the order of `shape.sums`
    for matrix, bias, width in (("weight_ih", "bias_ih", shape.inputs), ("weight_hh", "bias_hh", shape.fed_back)):
        if width:
            weights.append(widen_blocks(widen(w[matrix], width), units, shape.units))
            weights.append(widen_blocks(w[bias], units, shape.units))
    if graph.midway:
        weights.append(widen_blocks(widen(w[graph.midway[0]], shape.units), units, shape.units))
    states = state_planes(graph, state, shape.units) if state else filled(0, len(graph.after), batch, shape.units)
    output, last = _Layer.apply((compiled, constants, most_steps), rows, states, *weights)
    output = output if units == shape.units else output[..., :units]
    return output, named_states(graph, last, units) if shape.hands_over else {}


def _mask(dropout: Tensor | None, batch: int, width: int) -> Tensor:
    return filled(1, batch, width) if dropout is None else widen(dropout, width).expand(batch, -1).contiguous()


def _products(shape: Shape, w: Weights, wx: Tensor) -> Tensor:
    """Rows of W·x + b, with the products that the cell makes from them, as `Shape.gates` lays them out."""
    blocks, shared = [widen_blocks(wx, w.units, shape.units, 1)], list[Tensor]()
    if not shape.equations.products:
        return blocks[0]
    leaves = {leaf("wx", block): values for block, values in enumerate(wx.split(w.units, 1))}
    operands = {node: compute(node, leaves) for node in {node for _, node in shape.equations.products}}
    for matrix, node in shape.equations.products:
        product = w.times(matrix, operands[node])
        if dict(w.cell.parameters)[matrix][0] == "units":
            blocks.append(widen(product, shape.units))
        else:
            shared.append(product)
    return widen(torch.cat(blocks + shared, 1), shape.gates)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[_Passes, dict[str, Any], int], *tensors: Tensor) -> tuple[Tensor, Tensor | None]:
        (shape, pack, forward, backward), arguments, most_steps = call
        x, states, *weights = [tensor.contiguous() for tensor in tensors]
        (parts, rows), keeping = arguments["order"].shape, backward is not None
        tape_rows = most_steps if keeping else rows
        buffer = _take_buffer(shape.packed + parts * (shape.scratch(rows) + tape_rows * shape.tape_width + GAP))
        room = buffer.numel() - shape.packed
        share = room // parts // LINE * LINE  # the same for each batch, so a thread keeps its memory
        packed, memory, _ = buffer.split_with_sizes([shape.packed, parts * share, room - parts * share])
        arguments.update(zip(shape.sums, weights, strict=True))
        arguments.update(keeping=int(keeping), packed=packed, memory=memory, share=share, x=x, rows=rows)
        pack(**arguments, parts=MOST_PARTS if shape.packed > MANY_WEIGHTS else 1)
        arguments["parts"] = parts
        leading = (arguments["batch"],) if shape.final else (arguments["batch"], arguments["steps"])
        output, last = states.new_empty(*leading, shape.units), torch.empty_like(states) if shape.hands_over else None
        forward(**arguments, states=states, output=output, last=last)
        if keeping:
            ctx.save_for_backward(*weights)  # so that autograd notices if one is changed
            ctx.call = shape, backward, arguments, buffer
        else:
            _release_buffer(buffer)
        return output, last

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        if ctx.call is None:
            raise RuntimeError("The compiled layer can be differentiated only once.")
        (shape, backward, arguments, buffer), weights, ctx.call = ctx.call, ctx.saved_tensors, None
        x, parts, batch = arguments["x"], arguments["parts"], arguments["batch"]
        d_x = None
        if "d_x" in backward.signature:
            rows = (parts, x.shape[0]) if shape.sums_table else (batch * arguments["steps"],)
            d_x = x.new_empty(x.shape if shape.source == "steps" else (*rows, x.shape[1]))
        sizes = list(shape.sums.values())
        d_states, sums = x.new_empty(len(shape.equations.after), batch, shape.units), x.new_empty(parts, sum(sizes))
        d_output, d_last = gradients[0].contiguous(), gradients[1].contiguous() if shape.hands_over else None
        backward(**arguments, d_output=d_output, d_last=d_last, d_x=d_x, d_states=d_states, sums=sums)
        _release_buffer(buffer)

        if d_x is not None and shape.sums_table:
            d_x = add_up(d_x)
        elif d_x is not None and shape.source == "table":
            d_x = torch.sparse_coo_tensor(arguments["ids"].view(1, -1), d_x, x.shape, check_invariants=False)
        totals = add_up(sums).split_with_sizes(sizes)
        d_weights = [
            total if weight.dim() == 1 else total.view(*weight.shape)
            for total, weight in zip(totals, weights, strict=True)
        ]
        return None, d_x, d_states, *d_weights


def _take_buffer(size: int) -> Tensor:
    """At least `size` floats of working memory."""
    try:
        if (spare := _spare.pop()).numel() >= size:
            return spare
    except IndexError:
        pass
    # Room to grow costs nothing until it is touched. NumPy asks Linux for huge pages, and PyTorch does not.
    values = np.empty(size + min(3 * size, HEADROOM) + LINE, np.float32)
    return torch.from_numpy(values[-values.ctypes.data // 4 % LINE :])


def _release_buffer(buffer: Tensor) -> None:
    if len(_spare) < 8:
        _spare.append(buffer)


def _checked(shape: Shape, learning: bool, with_inputs: bool) -> _Passes:
    compiled = _Passes(shape, *_forward(shape), passes.backward(shape, with_inputs) if learning else None)
    check_layer(partial(_run, compiled), shape, learning, with_inputs)
    return compiled


@lru_cache(maxsize=64)
def _forward(shape: Shape) -> tuple[Compiled, Compiled]:
    """Training and scoring share these."""
    return packing.pack(shape), passes.forward(shape)
