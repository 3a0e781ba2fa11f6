"""A layer's compiled passes behind one autograd function."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.anatomy import State, Weights, spread
from seqviz.nets.kernels import passes
from seqviz.nets.kernels.embedding import within
from seqviz.nets.kernels.graph import compute, leaf
from seqviz.nets.kernels.layout import (
    PlaneStates,
    filled,
    parameter_planes,
    partition,
    state_planes,
    widen,
    widen_blocks,
)
from seqviz.nets.kernels.machine import LINE, Compiled, Processor
from seqviz.nets.kernels.running import kernel, refuse_second_derivative, verify
from seqviz.nets.kernels.samples import Samples
from seqviz.nets.kernels.shape import Shape
from seqviz.nets.kernels.symbolic import Equations
from seqviz.nets.lookup import Lookup, fetch
from seqviz.nets.unroll import unroll

SMALL_TABLE = 256  # up to this many rows, W·x is computed for each row of the table, not for each step
GAP = 2048  # floats between the memory of two parts, so that a core which reads ahead takes none of the other's
HEADROOM = 2**23  # the most floats by which a new buffer is larger than was asked

_spare: list[Tensor] = []  # buffers, since fresh memory costs more to touch than to compute on
_forward = lru_cache(maxsize=64)(passes.forward)  # training and scoring share it


class _Passes(NamedTuple):
    shape: Shape
    forward: Compiled
    backward: Compiled | None


def scan(
    graph: Equations, w: Weights, x: Tensor | Lookup, state: State | None, lengths: Tensor, final: bool
) -> tuple[Tensor, Mapping[str, Tensor]] | None:
    if x.shape[2] != w["weight_ih"].shape[1] or lengths.shape != x.shape[:1] or not all(x.shape):
        raise ValueError("The lengths and weights do not fit the input.")
    shape = _shape(graph, w, x, final)
    inputs_learn = (x if isinstance(x, Tensor) else x.table).requires_grad
    weights_learn = any(tensor.requires_grad for tensor in w.tensors.values())
    states_learn = any(tensor.requires_grad for tensor in (state or {}).values())
    learning = torch.is_grad_enabled() and (inputs_learn or weights_learn or states_learn)
    with_inputs = learning and (inputs_learn or not shape.inputs)
    compiled = kernel(_checked, shape, learning, with_inputs, wait=weights_learn)
    return compiled and _run(compiled, w, x, state, lengths)


def _shape(graph: Equations, w: Weights, x: Tensor | Lookup, final: bool) -> Shape:
    processor, by_id, multiplied = Processor.here(), False, bool(graph.products)
    if isinstance(x, Lookup) and within(x.ids, len(x.table)):  # if not, PyTorch refuses them
        rows, width = x.table.shape
        if rows <= SMALL_TABLE and x.mask is None:
            by_id = multiplied = True
        else:
            by_id = not multiplied and width > 0 and not width % processor.lanes
    inputs, units = (size + -size % processor.lanes for size in (x.shape[2], w.units))
    return Shape(graph, 0 if multiplied else inputs, units, processor, "table" if by_id else "steps", final)


def _run(
    compiled: _Passes, w: Weights, x: Tensor | Lookup, state: State | None, lengths: Tensor
) -> tuple[Tensor, Mapping[str, Tensor]]:
    shape, graph, (batch, steps, inputs), units = compiled.shape, compiled.shape.equations, x.shape, w.units
    constants: dict[str, Any] = {"batch": batch, "steps": steps, "table_rows": 0}
    if isinstance(x, Tensor) or shape.source == "steps":
        rows = widen(fetch(x), shape.inputs) if shape.inputs else _products(shape, w, w.W(fetch(x)).flatten(0, 1))
    else:
        constants |= {"ids": x.ids.contiguous(), "table_rows": len(x.table)}
        if shape.inputs:
            rows = x.table
            constants["input_mask"] = _mask(x.mask if x.mask is None else x.mask[:, 0], batch, inputs)
        else:
            rows = _products(shape, w, w.W(x.table) if x.table.shape[1] else w["weight_ih"].t() + w["bias_ih"])

    weights = [parameter_planes(graph, w, shape.units)]  # in the order of `shape.sums`
    for matrix, bias, width in (("weight_ih", "bias_ih", shape.inputs), ("weight_hh", "bias_hh", shape.fed_back)):
        if width:
            weights += [widen_blocks(values, units, shape.units) for values in (widen(w[matrix], width), w[bias])]
    if shape.fed_back:
        constants["mask"] = _mask(w.mask, batch, shape.units)
    states = state_planes(graph, state, shape.units) if state else filled(0, len(graph.after), batch, shape.units)
    output, last = _Layer.apply(compiled, constants, lengths, rows, states, *weights)
    return output if units == shape.units else output[..., :units], PlaneStates(graph, last, units)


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
    def forward(
        ctx: Any, compiled: _Passes, constants: dict[str, Any], lengths: Tensor, *tensors: Tensor
    ) -> tuple[Tensor, Tensor]:
        shape, batch, steps = compiled.shape, constants["batch"], constants["steps"]
        x, states, *weights = (tensor.contiguous() for tensor in tensors)
        named = dict(zip(shape.sums, weights, strict=True))
        order, lengths, most_steps = partition(tuple(lengths.tolist()), steps)
        (parts, rows), keeping = order.shape, compiled.backward is not None
        tape_rows = most_steps if keeping else rows
        buffer = _take_buffer(parts * (shape.scratch(rows) + tape_rows * shape.tape_width + GAP))
        share = len(buffer) // parts // LINE * LINE  # the same for each batch, so a thread keeps its memory
        common = dict(constants, parts=parts, rows=rows, order=order, lengths=lengths, keeping=int(keeping))
        common |= {"memory": buffer[: parts * share], "share": share, "x": x, "parameters": named.pop("parameters")}

        transposed = states.new_empty(shape.inputs + shape.fed_back, shape.stride)
        if shape.inputs:
            transposed[: shape.inputs, : shape.gates] = named["W"].t()
        if shape.fed_back:
            transposed[shape.inputs :, : shape.gates] = named["U"].t()
        output = states.new_empty((batch, shape.units) if shape.final else (batch, steps, shape.units))
        last = torch.empty_like(states)
        compiled.forward(**common, **named, states=states, transposed=transposed, output=output, last=last)
        if keeping:
            ctx.save_for_backward(*weights)
            ctx.set_materialize_grads(False)
            ctx.compiled, ctx.common, ctx.buffer, ctx.shapes = compiled, common, buffer, (output.shape, last.shape)
        else:
            _release_buffer(buffer)
        return output, last

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        if ctx.buffer is None:
            raise RuntimeError("The compiled layer can be differentiated only once.")
        (shape, _, backward), common = ctx.compiled, ctx.common
        weights, x, parts = dict(zip(shape.sums, ctx.saved_tensors, strict=True)), common["x"], common["parts"]
        d_output, d_last = (
            filled(0, *size) if gradient is None else gradient.contiguous()
            for gradient, size in zip(gradients, ctx.shapes, strict=True)
        )
        # With short vectors a product reads one cache line of each row, and these rows would all share a few places.
        margin = LINE if shape.processor.lanes < LINE and not shape.units % 128 and common["rows"] > 6 else 0
        spaced: dict[str, Any] = {"W_stride": shape.inputs + margin, "U_stride": shape.units + margin}
        spaced |= {name: widen(weights[name], spaced[f"{name}_stride"]) for name in "WU" if name in backward.signature}
        d_x, d_states, sums = None, torch.empty_like(d_last), x.new_empty(parts, sum(shape.sums.values()))
        if "d_x" in backward.signature:
            rows = (parts, len(x)) if shape.sums_table else (common["batch"] * common["steps"],)
            d_x = x.new_empty(*rows, x.shape[-1])
        backward(**common, **spaced, d_output=d_output, d_last=d_last, d_x=d_x, d_states=d_states, sums=sums)
        _release_buffer(ctx.buffer)
        ctx.buffer = ctx.common = None

        if d_x is not None and shape.sums_table:
            d_x = d_x.sum(0)
        elif d_x is not None and shape.source == "table":
            d_x = torch.sparse_coo_tensor(common["ids"].view(1, -1), d_x, x.shape, check_invariants=False)
        elif d_x is not None:
            d_x = d_x.view_as(x)
        totals = (sums.sum(0) if parts > 1 else sums[0]).split_with_sizes(list(shape.sums.values()))
        d_weights = (total.view_as(weight) for total, weight in zip(totals, weights.values(), strict=True))
        return None, None, None, d_x, d_states, *d_weights


def _take_buffer(size: int) -> Tensor:
    """At least `size` floats of working memory."""
    try:
        if len(spare := _spare.pop()) >= size:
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
    """The passes, once they have matched the plain equations on ragged lengths, with dropout and a padded unit."""
    compiled = _Passes(shape, _forward(shape), passes.backward(shape, with_inputs) if learning else None)
    samples, batch, steps, inputs, units = Samples(), 26, 3, shape.inputs or 4, shape.units - 1
    w = replace(samples.weights(shape.equations, inputs, units), mask=samples.positive(batch, units))
    state, lengths = samples.state(w, batch), 1 + samples.ids(steps, batch)
    x: Tensor | Lookup = samples.normal(batch, steps, inputs)
    if shape.source == "table":
        mask = samples.positive(batch, 1, inputs) if shape.inputs else None
        x = Lookup(samples.normal(5, inputs), samples.ids(5, batch, steps), mask)
    leaves = [*w.tensors.values(), *state.values(), *([x if isinstance(x, Tensor) else x.table] if with_inputs else [])]
    for tensor in leaves:
        tensor.requires_grad_(learning)

    output, last = _run(compiled, w, x, state, lengths)
    seen = unroll(w, fetch(x), state)
    ends = {name: values[torch.arange(batch), lengths - 1] for name, values in seen.items()}
    real = spread(torch.arange(steps) < lengths[:, None], seen["hidden"])
    fast = torch.cat([values.flatten() for values in (output, *last.values())])
    plain = [ends["hidden"] if shape.final else seen["hidden"] * real, *(ends[name] for name in last)]
    verify("layer's output", fast, expected := torch.cat([values.flatten() for values in plain]))
    if learning:
        direction = samples.normal(len(fast))
        gradients = (
            torch.autograd.grad(values @ direction, leaves, materialize_grads=True) for values in (fast, expected)
        )
        for ours, theirs in zip(*gradients, strict=True):
            verify("layer's gradient", ours, theirs, 1e-2)  # rounding may put a unit on the other side of a ReLU's bend
    return compiled
