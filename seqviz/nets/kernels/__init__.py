"""Training's fast way along a sequence on the CPU: machine code generated from the cell's own equations.

It needs no compiler on the machine and no cache: llvmlite builds a layer's two passes in a fraction of a second.
"""

import ctypes
import math
import threading
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels import passes
from seqviz.nets.kernels.machine import Code, Compiled, Processor
from seqviz.nets.kernels.passes import Shape
from seqviz.nets.kernels.symbolic import equations

_compiling = threading.Lock()
_spare: list[Tensor] = []  # tapes that are free again: fresh memory costs more to touch than to compute on


def suits(w: Weights, x: Tensor) -> bool:
    plain = w.gate_activation == "sigmoid" and w.weight_hr is None and x.is_cpu and x.dtype == torch.float32
    return plain and not torch.is_autocast_enabled("cpu") and equations(w.cell, w.activation) is not None


def scan(w: Weights, x: Tensor, state: State, lengths: Tensor, processor: Processor | None = None) -> Tensor:
    """The hidden state at every step, and zeros past each sequence's length."""
    found, processor = equations(w.cell, w.activation), processor or Processor.here()
    assert found is not None and x.shape[2] == w.weight_ih.shape[1]
    units = w.weight_hh.shape[1]
    more_units, more_inputs = -units % processor.lanes, -x.shape[2] % processor.lanes

    def widen(values: Tensor, more: int) -> Tensor:
        return pad(values, (0, more)) if more else values

    def widen_blocks(values: Tensor) -> Tensor:
        if not more_units:
            return values
        blocks = values.unflatten(0, (found.blocks, units))
        return pad(blocks, (0, 0) * (values.dim() - 1) + (0, more_units)).flatten(0, 1)

    shape = Shape(found, x.shape[2] + more_inputs, units + more_units, processor)
    tensors = [
        widen(x, more_inputs),
        widen(torch.stack([state[name] for name in found.after]), more_units),
        *map(widen_blocks, (widen(w.weight_ih, more_inputs), widen(w.weight_hh, more_units), w.bias_ih, w.bias_hh)),
    ]
    mask = x.new_ones(len(x), shape.units) if w.mask is None else widen(w.mask, more_units).expand(len(x), -1)
    learning = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    output: Tensor = _Layer.apply(shape, learning, lengths, mask.contiguous(), *tensors)
    return output[..., :units] if more_units else output


def add_rows(table: Tensor, ids: Tensor, rows: Tensor) -> None:
    """`table.index_add_(0, ids, rows)`, which in PyTorch spends far longer on each short row than adding it takes."""
    plain = table.dtype == rows.dtype == torch.float32 and table.is_contiguous() and ids.dtype == torch.int64
    low, high = ids.aminmax()
    if plain and rows.shape == (len(ids), table.shape[1]) and 0 <= int(low) <= int(high) < len(table):
        _launch(_row_adder(table.shape[1]), 1, len(ids), table, ids.contiguous(), rows.contiguous())
    else:
        table.index_add_(0, ids, rows)


@lru_cache(maxsize=64)
def _row_adder(width: int) -> Compiled:
    with _compiling:
        code = Code(replace(Processor.here(), lanes=math.gcd(width, Processor.here().lanes)))
        count, table, ids, rows = map(code.arguments.int_at, range(2, 6))
        with code.for_(count) as row, code.for_(width, code.lanes) as at:
            target = table.floats() + ids.int_at(row) * width
            target[at] = code.builder.fadd(target[at], (rows.floats() + row * width)[at])
        return code.compile()


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shape: Shape, learning: bool, lengths: Tensor, mask: Tensor, *tensors: Tensor) -> Tensor:
        x, states, W, U, bx, bh = (tensor.contiguous() for tensor in tensors)
        batch, steps, _ = x.shape
        if lengths.shape != (batch,) or states.shape[1:] != mask.shape or len(W) != shape.gates:
            raise ValueError("The lengths, states and weights do not fit the input.")
        order, sorted_lengths, most = _deal(tuple(lengths.tolist()), steps)
        parts, rows = order.shape
        tape_rows = most + rows if learning else rows
        tape = _borrow(parts * (tape_rows * shape.tape_width + shape.scratch(rows)))
        scratch = tape[parts * tape_rows * shape.tape_width :]
        common = (parts, rows, batch, steps, order, sorted_lengths, mask, tape, tape_rows, scratch)
        turned = x.new_empty(shape.inputs + shape.units, shape.stride)
        turned[: shape.inputs, : shape.gates], turned[shape.inputs :, : shape.gates] = W.t(), U.t()
        output = x.new_empty(batch, steps, shape.units)
        _launch(_kernel(shape), *common, x, states, turned, turned[shape.inputs], bx, bh, output)
        if learning:
            ctx.save_for_backward(W, U)
            ctx.shape, ctx.common, ctx.tape = shape, common, tape
        else:
            _give_back(tape)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.tape is None:
            raise RuntimeError("The compiled layer can be differentiated only once.")
        shape, (W, U), (parts, _, batch, steps, *_) = ctx.shape, ctx.saved_tensors, ctx.common
        with_inputs = ctx.needs_input_grad[4]
        d_x = W.new_empty(batch, steps * with_inputs, shape.inputs)
        d_states = W.new_empty(len(shape.equations.after), batch, shape.units)
        d_weights = W.new_empty(parts, shape.weights)
        _launch(_kernel(shape, with_inputs), *ctx.common, gradients[0].contiguous(), W, U, d_x, d_states, d_weights)
        _give_back(ctx.tape)
        ctx.tape = ctx.common = None
        total = d_weights.sum(0) if parts > 1 else d_weights[0]
        d_W, d_U, d_bx, d_bh = total.split_with_sizes([W.numel(), U.numel(), shape.gates, shape.gates])
        return (
            None,
            None,
            None,
            None,
            d_x if with_inputs else None,
            d_states,
            d_W.view_as(W),
            d_U.view_as(U),
            d_bx,
            d_bh,
        )


@lru_cache(maxsize=16)
def _deal(given: tuple[int, ...], steps: int) -> tuple[Tensor, Tensor, int]:
    """Rows and their lengths as (parts, rows), longest first, and the most steps in a part.

    The parts do not depend on the number of threads, so neither does the result.
    """
    batch, lengths = len(given), np.array(given).clip(1, steps)
    parts = 1 if batch < 4 else 2 if batch < 128 else 4 if batch < 256 else 8
    dealt = np.zeros((2, batch + -batch % parts), np.int64)
    dealt[0, :batch] = order = np.argsort(-lengths, kind="stable")
    dealt[1, :batch] = lengths[order]
    order, lengths = np.ascontiguousarray(dealt.reshape(2, -1, parts).transpose(0, 2, 1))
    return torch.from_numpy(order), torch.from_numpy(lengths), int(lengths.sum(1).max())


@lru_cache(maxsize=256)
def _kernel(shape: Shape, with_inputs: bool | None = None) -> Compiled:
    """The forward pass; or, told whether the inputs need a gradient, the backward pass."""
    with _compiling:
        return passes.forward(shape) if with_inputs is None else passes.backward(shape, with_inputs)


def _launch(kernel: Compiled, parts: int, *rest: Any) -> None:
    values = [value if type(value) is int else value.data_ptr() for value in rest]
    arguments = (ctypes.c_int64 * (2 + len(values)))(0, parts, *values)
    threads = torch.get_num_threads()
    if parts > 1 and threads > 1 and (parallel := _openmp()):
        parallel(kernel.run, arguments, threads, 0)
    else:
        kernel.run(arguments)


@cache
def _openmp() -> Any:
    """PyTorch's own threads, where they can be borrowed. A second pool would fight them, as they spin while idle."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def _borrow(size: int) -> Tensor:
    try:
        tape = _spare.pop()
    except IndexError:
        return torch.empty(size, dtype=torch.float32)
    return tape if len(tape) >= size else torch.empty(size, dtype=torch.float32)


def _give_back(tape: Tensor) -> None:
    if len(_spare) < 8:
        _spare.append(tape)
