"""A layer's compiled passes behind one autograd function."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels import passes
from seqviz.nets.kernels.machine import LINE, Processor
from seqviz.nets.kernels.passes import Shape, Source
from seqviz.nets.kernels.rows import within
from seqviz.nets.kernels.running import take_buffer, release_buffer, kernel
from seqviz.nets.kernels.symbolic import equations
from seqviz.nets.lookup import Lookup, fetch

SMALL_TABLE = 256  # up to this many rows, W·x is computed for each row of the table, not for each step
PART_STEPS = 1024  # the fewest that repay a further part its own sums of the gradients
GAP = 2048  # floats between the memory of two parts, so that a core which reads ahead takes none of the other's


class _Constants(NamedTuple):
    """What the passes need that has no gradient."""

    shape: Shape
    learning: bool
    steps: int
    lengths: Tensor
    ids: Tensor | int  # 0 if the source is "steps"
    input_mask: Tensor | int  # 0 unless the source is "table"
    mask: Tensor


def scan(
    w: Weights,
    x: Tensor | Lookup,
    state: State | None,
    lengths: Tensor,
    final: bool = False,
    processor: Processor | None = None,
) -> Tensor | None:
    """The hidden state at every step, with zeros past each sequence's length; or, if `final`, after its last step.

    None if the kernel is still compiling. Training waits for it, so that a seed always gives the same model.
    """
    graph, processor = equations(w.cell, w.activation), processor or Processor.here()
    (batch, steps, inputs), units = x.shape, w["weight_hh"].shape[1]
    assert graph is not None and inputs == w["weight_ih"].shape[1]
    source = _source(x, processor.lanes)
    more_units, more_inputs = -units % processor.lanes, -inputs % processor.lanes
    width = 0 if source == "products" else inputs + more_inputs
    shape = Shape(graph, width, units + more_units, processor, source, final)
    if not w["weight_hh"].requires_grad and not kernel(passes.forward, shape).ready():
        return None

    def widen_blocks(values: Tensor, dim: int = 0) -> Tensor:
        if not more_units:
            return values
        blocks = values.unflatten(dim, (graph.blocks, units))
        return pad(blocks, (0, 0) * (values.dim() - 1 - dim) + (0, more_units)).flatten(dim, dim + 1)

    ids: Tensor | int = 0
    input_mask: Tensor | int = 0
    if isinstance(x, Tensor) or source == "steps":
        values = _widen(fetch(x), more_inputs)
    elif source == "table":
        values, ids = x.table, x.ids.contiguous()
        input_mask = _filled(1, batch, inputs) if x.mask is None else x.mask.expand(batch, 1, inputs).contiguous()
    else:
        products = w.W(x.table) if x.table.shape[1] else w["weight_ih"].t() + w["bias_ih"]
        values, ids = widen_blocks(products, 1), x.ids.contiguous()
    if state is None:
        states = _filled(0, len(graph.after), batch, shape.units)
    else:
        states = _widen(torch.stack([state[name] for name in graph.after]), more_units)
    tensors = [values, states, widen_blocks(_widen(w["weight_hh"], more_units)), widen_blocks(w["bias_hh"])]
    if width:
        tensors += widen_blocks(_widen(w["weight_ih"], more_inputs)), widen_blocks(w["bias_ih"])
    mask = _filled(1, batch, shape.units) if w.mask is None else _widen(w.mask, more_units).expand(batch, -1)
    learning = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    constants = _Constants(shape, learning, steps, lengths, ids, input_mask, mask.contiguous())
    output: Tensor = _Layer.apply(constants, *tensors)
    return output[..., :units] if more_units else output


def _widen(values: Tensor, more: int) -> Tensor:
    return pad(values, (0, more)) if more else values


def _source(x: Tensor | Lookup, lanes: int) -> Source:
    if isinstance(x, Tensor):
        return "steps"
    rows, width = x.table.shape
    if not within(x.ids, rows):
        return "steps"  # where PyTorch refuses it
    if rows <= SMALL_TABLE and x.mask is None:
        return "products"
    return "table" if width and not width % lanes else "steps"


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, constants: _Constants, *tensors: Tensor) -> Tensor:
        x, states, U, bh, *of_inputs = (tensor.contiguous() for tensor in tensors)
        shape, steps, (batch, _) = constants.shape, constants.steps, constants.mask.shape
        W, bx = of_inputs or (U, bh)  # which then go unread
        if constants.lengths.shape != (batch,) or states.shape[1:] != constants.mask.shape or W.shape[0] != shape.gates:
            raise ValueError("The lengths, states and weights do not fit the input.")
        if not x.dtype == states.dtype == constants.mask.dtype == torch.float32:
            raise ValueError("The input and states must be float32, as the weights are.")
        order, lengths, most = _partition(tuple(constants.lengths.tolist()), steps)
        parts, rows = order.shape
        tape = take_buffer(
            parts * ((most if constants.learning else rows) * shape.tape_width + shape.scratch(rows) + GAP)
        )
        share = tape.shape[0] // parts // LINE * LINE  # the same for each batch, so a thread keeps its memory
        memory = tape, share, int(constants.learning)
        common = parts, rows, batch, steps, order, lengths, constants.ids, constants.input_mask, constants.mask, *memory
        transposed = U.new_empty(shape.inputs + shape.units, shape.stride)
        transposed[shape.inputs :, : shape.gates] = U.t()
        if of_inputs:
            transposed[: shape.inputs, : shape.gates] = W.t()
        output = U.new_empty((batch, shape.units) if shape.final else (batch, steps, shape.units))
        kernel(passes.forward, shape)(*common, x, states, transposed, bx, bh, output)
        if constants.learning:
            ctx.save_for_backward(W, U)
            ctx.constants, ctx.common, ctx.tape, ctx.x_shape = constants, common, tape, x.shape
        else:
            release_buffer(tape)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.tape is None:
            raise RuntimeError("The compiled layer can be differentiated only once.")
        shape, (W, U), (parts, rows, batch, steps, *_) = ctx.constants.shape, ctx.saved_tensors, ctx.common
        with_inputs = ctx.needs_input_grad[1] and shape.inputs > 0
        table_rows = 0 if shape.inputs else ctx.x_shape[0]
        d_x = U.new_empty(batch * steps * with_inputs, shape.inputs)
        d_states = U.new_empty(len(shape.equations.after), batch, shape.units)
        sizes = shape.sums(table_rows)
        sums = U.new_empty(parts, sum(sizes))
        # With short vectors a product reads one cache line of each row, and these rows would all share a few places.
        margin = LINE if shape.processor.lanes < LINE and not shape.units % 128 and rows > 6 else 0
        spaced = _widen(W, margin if with_inputs else 0), _widen(U, margin)
        kernel(passes.backward, shape, with_inputs)(
            *ctx.common, gradients[0].contiguous(), *spaced, margin, table_rows, d_x, d_states, sums
        )
        release_buffer(ctx.tape)
        ctx.tape = ctx.common = None
        d_U, d_bh, d_W, d_bx, d_products = (sums.sum(0) if parts > 1 else sums[0]).split_with_sizes(sizes)
        shared = d_states, d_U.view_as(U), d_bh
        if shape.source == "products":
            return None, d_products.view(ctx.x_shape), *shared
        if with_inputs and shape.source == "table":
            d_x = torch.sparse_coo_tensor(ctx.constants.ids.view(1, -1), d_x, ctx.x_shape, check_invariants=False)
        elif with_inputs:
            d_x = d_x.view(ctx.x_shape)
        return None, d_x if with_inputs else None, *shared, d_W.view_as(W), d_bx


@lru_cache(maxsize=16)
def _filled(value: int, *shape: int) -> Tensor:
    """Shared, so never written to."""
    return torch.from_numpy(np.full(shape, value, np.float32))


@lru_cache(maxsize=16)
def _partition(constants: tuple[int, ...], steps: int) -> tuple[Tensor, Tensor, int]:
    """Rows and their lengths as (parts, rows), longest first, and the most steps in a part.

    The parts do not depend on the number of threads, so neither does the result.
    """
    batch, lengths = len(constants), np.array(constants).clip(1, steps)
    room = min(batch // 32, int(lengths.sum()) // PART_STEPS)
    parts = 1 if batch < 4 else 2 if room < 4 else 4 if room < 8 else 8
    dealt = np.zeros((2, batch + -batch % parts), np.int64)
    dealt[0, :batch] = order = np.argsort(-lengths, kind="stable")
    dealt[1, :batch] = lengths[order]
    even = lengths.min() == lengths.max()  # then a part can be a run of rows, which the same core works on next
    order, lengths = dealt.reshape(2, parts, -1) if even else dealt.reshape(2, -1, parts).transpose(0, 2, 1).copy()
    return torch.from_numpy(order), torch.from_numpy(lengths), int(lengths.sum(1).max())
