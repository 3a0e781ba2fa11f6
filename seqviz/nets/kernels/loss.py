"""An output layer and its cross-entropy in one pass, gradients included.

Apart, the three products and the softmax take longer than the recurrent layer of a character model does.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqviz.nets.kernels.arithmetic import Matrix, add_columns, exp, product
from seqviz.nets.kernels.machine import Code, Compiled, Int, Pointer, Processor, Variable
from seqviz.nets.kernels.rows import within
from seqviz.nets.kernels.running import kernel, readable

ARGUMENTS = ("parts", "rows", "share", "x", "targets", "W", "transposed", "bias", "logits", "losses", "d_x", "sums")
"""A part is `share` rows. `transposed` is W transposed; it and `bias` are padded to whole vectors."""

BLOCK = 48  # rows whose logits are held at once
MANY_ROWS = 512  # below this, PyTorch is as fast
MOST_WEIGHTS = 2**21  # above this, each part's own sum of their gradient costs most of the gain


def cross_entropy(
    x: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, processor: Processor | None = None
) -> Tensor:
    """`cross_entropy(linear(x, weight, bias), targets)`, by a kernel where that is faster."""
    processor, (outputs, width) = processor or Processor.here(), weight.shape
    plain = readable(x) and readable(weight)
    fits = x.shape == (*targets.shape, width) and targets.dim() == 1 and not width % processor.lanes
    wins = x.requires_grad and targets.shape[0] >= MANY_ROWS and outputs * width <= MOST_WEIGHTS
    if not (plain and fits and wins and within(targets, outputs)):
        return functional.cross_entropy(functional.linear(x, weight, bias), targets)
    loss: Tensor = _Loss.apply(x, weight, bias, targets, processor)
    return loss


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, W: Tensor, bias: Tensor, targets: Tensor, processor: Processor) -> Tensor:
        (rows, width), outputs = x.shape, W.shape[0]
        more, parts = -outputs % processor.lanes, 2 * min(rows // MANY_ROWS, 4)
        transposed, padded = functional.pad(W.t(), (0, more)), functional.pad(bias, (0, more), value=-torch.inf)
        arguments = (tensor.contiguous() for tensor in (x, targets, W, transposed, padded))
        logits, losses = x.new_empty(parts, BLOCK, outputs + more), x.new_empty(2, rows)
        d_x, sums = x.new_empty(rows, width), x.new_empty(parts, outputs * width + outputs + more)
        kernel(_build, width, outputs, processor)(parts, rows, -(-rows // parts), *arguments, logits, losses, d_x, sums)
        d_W, d_bias, _ = sums.sum(0).split_with_sizes([outputs * width, outputs, more])
        ctx.save_for_backward(d_x, d_W.view_as(W), d_bias)
        return (losses[0].log() + losses[1]).mean()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        factor = float(gradients[0])
        return *(found if factor == 1 else found * factor for found in ctx.saved_tensors), None, None


def _build(width: int, outputs: int, processor: Processor) -> Compiled:
    """A row's loss is the logarithm of `losses[0]`, plus `losses[1]`. The gradients are those of their mean."""
    code, stride = Code(processor), outputs + -outputs % processor.lanes
    arguments = code.arguments(ARGUMENTS)
    x, d_x, W = (Matrix(arguments[name].floats(), width) for name in ("x", "d_x", "W"))
    transposed, bias = Matrix(arguments["transposed"].floats(), stride), Matrix(arguments["bias"].floats(), 0)
    with code.each_part() as part:
        logits = Matrix(arguments["logits"].floats() + part * (BLOCK * stride), stride)
        d_W = Matrix(arguments["sums"].floats() + part * (outputs * width + stride), width)
        code.fill(d_W.at, None, outputs * width + stride)
        end = arguments["rows"].at_most((part + 1) * arguments["share"])
        with code.for_(end, BLOCK, part * arguments["share"]) as top:
            count = (end - top).at_most(BLOCK)
            product(code, logits, x.from_row(top), transposed, bias, (count, width, stride))
            with code.for_(count) as row:
                losses = arguments["losses"].floats() + top + row
                _softmax_gradient(
                    code, logits.row(row), stride, arguments["targets"].int_at(top + row), losses, arguments["rows"]
                )
            product(code, d_x.from_row(top), logits, W, None, (count, outputs, width))
            product(code, d_W, logits.transposed, x.from_row(top), d_W, (code.int(outputs), count, width))
            add_columns(code, d_W.row(outputs), logits, count, stride)
    return code.compile()


def _softmax_gradient(code: Code, logits: Pointer, count: int, target: Int, losses: Pointer, rows: Int) -> None:
    """Turn one row of logits into their gradient: the softmax, less 1 at the target, over the number of rows."""
    builder, highest, total = code.builder, Variable(code, logits[0]), Variable(code, code.constant(0))
    with code.for_(count, code.lanes) as at:
        highest.set(code.larger(highest.get(), logits[at]))
    peak = code.across(highest.get(), code.larger)
    each = builder.fdiv(code.constant(1), rows.spread())
    (losses + rows).put(builder.fsub(peak, (logits + target).spread()))
    with code.for_(count, code.lanes) as at:
        logits[at] = weight = exp(code, builder.fsub(logits[at], peak))
        total.set(builder.fadd(total.get(), weight))
    losses.put(whole := code.across(total.get(), builder.fadd))
    share = builder.fdiv(each, whole)
    with code.for_(count, code.lanes) as at:
        logits[at] = builder.fmul(logits[at], share)
    (logits + target).put(builder.fsub((logits + target).spread(), each))
