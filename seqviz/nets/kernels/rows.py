"""Adding up the gradients of word vectors."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.kernels.machine import Code, Compiled, Processor
from seqviz.nets.kernels.running import kernel


def within(ids: Tensor, rows: int) -> bool:
    """Whether a kernel may use `ids` as rows of a table. Read without a sign, a negative id is a huge one."""
    return ids.dtype == torch.int64 and bool(ids.numpy().view(np.uint64).max() < rows)


def add_rows(table: Tensor, ids: Tensor, rows: Tensor) -> None:
    """`table.index_add_(0, ids, rows)`, which in PyTorch spends far longer on each short row than adding it takes."""
    plain = table.dtype == rows.dtype == torch.float32 and table.is_contiguous()
    count, (height, width) = ids.shape[0], table.shape
    if plain and rows.shape == (count, width) and within(ids, height):
        kernel(_adder, width)(1, count, table, ids.contiguous(), rows.contiguous())
    else:
        table.index_add_(0, ids, rows)


def _adder(width: int) -> Compiled:
    code = Code(replace(Processor.here(), lanes=math.gcd(width, Processor.here().lanes)))
    _, count, table, ids, rows = code.arguments(("parts", "count", "table", "ids", "rows")).values()
    with code.for_(count) as row:
        code.add_to(table.floats() + ids.int_at(row) * width, rows.floats() + row * width, width)
    return code.compile()
