"""Adding up the gradients of word vectors."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.kernels.checks import Samples, verify
from seqviz.nets.kernels.machine import Code, Compiled, Processor
from seqviz.nets.kernels.running import kernel
from seqviz.nets.kernels.signature import floats, integers, numbers

AHEAD = 16  # rows, by which the table is asked for before it is needed


def within(ids: Tensor, rows: int) -> bool:
    """Whether a kernel may use `ids` as rows of a table. Read without a sign, a negative id is a huge one."""
    return ids.dtype == torch.int64 and bool(ids.numpy().view(np.uint64).max(initial=0) < rows)


def add_rows(table: Tensor, ids: Tensor, rows: Tensor) -> bool:
    """Whether it has added `rows` to those of `table` that `ids` name."""
    height, width = table.shape
    fits = table.is_contiguous() and rows.shape == (*ids.shape, width) and within(ids, height)
    if not fits or (add := kernel(_build, width, wait=True)) is None:
        return False
    add(count=ids.shape[0], height=height, table=table, ids=ids.contiguous(), rows=rows.contiguous())
    return True


def _build(width: int) -> Compiled:
    signature = numbers("count", "height")
    signature |= {"table": floats("height", width), "ids": integers("count"), "rows": floats("count", width)}
    code = Code(replace(Processor.here(), lanes=math.gcd(width, Processor.here().lanes)), signature)
    count, _, table, ids, rows = code.arguments.values()
    with code.for_(count) as row:
        (table + ids.int_at((row + AHEAD).at_most(count - 1)) * width).prefetch(width)
        code.add_to(table + ids.int_at(row) * width, rows + row * width, width)
    add, samples = code.compile(), Samples()
    table, ids, rows = samples.normal(3, width), samples.ids(3, 7), samples.normal(7, width)
    expected = table.index_add(0, ids, rows)
    add(count=7, height=3, table=table, ids=ids, rows=rows)
    verify("sum of rows", table, expected)
    return add
