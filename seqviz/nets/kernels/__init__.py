"""The fast ways along a sequence on the CPU: machine code generated from the cell's own equations.

It needs no compiler on the machine and no cache: llvmlite builds a kernel in a fraction of a second. Whatever imports
llvmlite is loaded only once that is known to work, and wherever there is no kernel, PyTorch does the work.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from torch import Tensor
from torch.nn import functional

from seqviz.nets.anatomy import State, Weights
from seqviz.nets.kernels.running import available, clock, never_wait
from seqviz.nets.kernels.symbolic import equations
from seqviz.nets.kernels.threads import lacks_threads
from seqviz.nets.lookup import Lookup

if TYPE_CHECKING:
    from seqviz.nets.kernels.shape import Outputs

__all__ = ["add_rows", "clock", "cross_entropy", "lacks_threads", "never_wait", "record", "scan"]


def scan(
    w: Weights, x: Tensor | Lookup, state: State | None, lengths: Tensor, outputs: "Outputs" = "steps"
) -> tuple[Tensor, State] | None:
    """The hidden states, with zeros past each sequence's length; and if asked for, every state after its last step.

    None if there is no kernel, or none yet. Training waits for one, so that a seed always gives the same model.
    """
    if not available(*w.tensors.values()) or (graph := equations(w)) is None:
        return None
    from seqviz.nets.kernels import layer

    return layer.scan(graph, w, x, state, lengths, outputs)


def record(w: Weights, x: Tensor, state: State, forced: Mapping[str, Tensor] | None = None) -> dict[str, Tensor] | None:
    """For `x` as (1, steps, inputs): what `unroll` gives, with "Wx" and "Uh". None if there is no kernel yet."""
    if w.mask is not None or not available(*w.tensors.values()) or (graph := equations(w)) is None or not graph.signals:
        return None
    from seqviz.nets.kernels import recording

    return recording.record(graph, w, x, state, forced or {})


def cross_entropy(x: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """`cross_entropy(linear(x, weight, bias), targets)`, by a kernel where that is faster."""
    if x.requires_grad and available(x, weight, bias):
        from seqviz.nets.kernels import loss

        if (fused := loss.cross_entropy(x, weight, bias, targets)) is not None:
            return fused
    return functional.cross_entropy(functional.linear(x, weight, bias), targets)


def add_rows(table: Tensor, ids: Tensor, rows: Tensor) -> None:
    """`table.index_add_(0, ids, rows)`, which in PyTorch spends far longer on each short row than adding it takes."""
    if available(table, rows):
        from seqviz.nets.kernels import embedding

        if embedding.add_rows(table, ids, rows):
            return
    table.index_add_(0, ids, rows)
