"""An output layer and its cross-entropy in one pass, gradients included.

Apart, the three products and the softmax take longer than the recurrent layer of a character model does.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqviz.nets.kernels.arithmetic import Matrix, add_columns, exp, product
from seqviz.nets.kernels.checks import Samples, verify
from seqviz.nets.kernels.embedding import within
from seqviz.nets.kernels.layout import add_up
from seqviz.nets.kernels.machine import Code, Compiled, Int, Pointer, Processor, Variable
from seqviz.nets.kernels.running import kernel, refuse_second_derivative
from seqviz.nets.kernels.signature import floats, integers, numbers

BLOCK = 48  # rows whose logits are held at once
MANY_ROWS = 512  # below this, PyTorch is as fast
MOST_WEIGHTS = 2**21  # above this, each part's own sum of their gradient costs most of the gain


def cross_entropy(x: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor | None:
    """None where PyTorch is as fast, or must take the case."""
    processor, (outputs, width) = Processor.here(), weight.shape
    fits = x.shape == (*targets.shape, width) and targets.dim() == 1 and not width % processor.lanes
    wins = fits and targets.shape[0] >= MANY_ROWS and outputs * width <= MOST_WEIGHTS and within(targets, outputs)
    if not wins or (compiled := kernel(_checked, width, outputs, processor, wait=True)) is None:
        return None
    loss: Tensor = _Loss.apply(x, weight, bias, targets, compiled, processor.lanes)
    return loss


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, W: Tensor, bias: Tensor, targets: Tensor, run: Compiled, lanes: int) -> Tensor:
        (rows, width), outputs = x.shape, W.shape[0]
        padding, parts = -outputs % lanes, 2 * min(max(rows // MANY_ROWS, 1), 4)
        losses, d_x = x.new_empty(2, rows), x.new_empty(rows, width)
        sums = x.new_empty(parts, outputs * width + outputs + padding)
        run(
            parts=parts,
            rows=rows,
            x=x.contiguous(),
            targets=targets.contiguous(),
            W=W.contiguous(),
            transposed=functional.pad(W.t(), (0, padding)).contiguous(),
            bias=functional.pad(bias, (0, padding), value=-torch.inf).contiguous(),
            logits=x.new_empty(parts, BLOCK, outputs + padding),
            losses=losses,
            d_x=d_x,
            sums=sums,
        )
        d_W, d_bias, _ = add_up(sums).split_with_sizes([outputs * width, outputs, padding])
        ctx.save_for_backward(d_x, d_W.view_as(W), d_bias)
        return (losses[0].log() + losses[1]).mean()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        refuse_second_derivative()
        factor = float(gradients[0])
        return *(gradient if factor == 1 else gradient * factor for gradient in ctx.saved_tensors), None, None, None


def _checked(width: int, outputs: int, processor: Processor) -> Compiled:
    compiled, samples, rows = _build(width, outputs, processor), Samples(), 2 * (BLOCK + 13)
    x, weight, bias = samples.normal(rows, width), samples.normal(outputs, width) / width**0.5, samples.normal(outputs)
    leaves, targets = [tensor.requires_grad_() for tensor in (x, weight, bias)], samples.ids(outputs, rows)
    fast = _Loss.apply(x, weight, bias, targets, compiled, processor.lanes)
    plain = functional.cross_entropy(functional.linear(x, weight, bias), targets)
    verify("loss", fast, plain)
    for ours, theirs in zip(torch.autograd.grad(fast, leaves), torch.autograd.grad(plain, leaves), strict=True):
        verify("loss's gradient", ours, theirs)
    return compiled


def _build(width: int, outputs: int, processor: Processor) -> Compiled:
    """A row's loss is the logarithm of `losses[0]`, plus `losses[1]`. The gradients are those of their mean."""
    stride = outputs + -outputs % processor.lanes
    signature = numbers("parts", "rows") | {
        "x": floats("rows", width),
        "targets": integers("rows"),
        "W": floats(outputs, width),
        "transposed": floats(width, stride),  # W again
        "bias": floats(stride),
        "logits": floats("parts", BLOCK, stride),
        "losses": floats(2, "rows"),
        "d_x": floats("rows", width),
        "sums": floats("parts", outputs * width + stride),  # of the gradients of W and the bias
    }
    code = Code(processor, signature)
    arguments, rows, parts = code.arguments, code.arguments["rows"], code.arguments["parts"]
    x, d_x, W = (Matrix(arguments[name], width) for name in ("x", "d_x", "W"))
    transposed, bias = Matrix(arguments["transposed"], stride), Matrix(arguments["bias"], 0)
    share = (rows + parts - 1) // parts
    with code.each_part() as part:
        logits = Matrix(arguments["logits"] + part * (BLOCK * stride), stride)
        d_W = Matrix(arguments["sums"] + part * (outputs * width + stride), width)
        code.fill(d_W.at, None, outputs * width + stride)
        end = rows.at_most((part + 1) * share)
        with code.for_(end, BLOCK, part * share) as top:
            count = (end - top).at_most(BLOCK)
            product(code, logits, x.from_row(top), transposed, bias, (count, width, stride))
            with code.for_(count) as row:
                target = arguments["targets"].int_at(top + row)
                _softmax_gradient(code, logits.row(row), stride, target, arguments["losses"] + top + row, rows)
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
