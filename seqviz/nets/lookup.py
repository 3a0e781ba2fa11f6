"""Word vectors that have not been fetched yet, so that a kernel can read them straight from their table."""

from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import embedding, one_hot


class Lookup(NamedTuple):
    """Stands for `table[ids] * mask`."""

    table: Tensor  # (rows, width); a width of 0 is one-hot
    ids: Tensor  # (batch, steps)
    mask: Tensor | None = None  # input dropout, (batch, 1, width)

    @property
    def shape(self) -> tuple[int, int, int]:
        batch, steps = self.ids.shape
        return batch, steps, self.table.shape[1] or self.table.shape[0]


def fetch(x: Tensor | Lookup) -> Tensor:
    """`x` as (batch, steps, width)."""
    if isinstance(x, Tensor):
        return x
    table, ids, mask = x
    vectors = embedding(ids, table, sparse=table.is_cpu) if table.shape[1] else one_hot(ids, len(table)).to(table.dtype)
    return vectors if mask is None else vectors * mask
