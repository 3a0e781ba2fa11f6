"""Starting weights."""

from itertools import chain

import torch

from seqviz.nets.anatomy import Share, Weights
from seqviz.nets.names import GateBias
from seqviz.nets.network import Network

EMBEDDING_SPREAD = 0.1
SPANS = {"default": 2.0, "forget-one": 3.7}  # 1 / (1 − σ(bias)): how many steps a memory lasts at a bias of 0 and 1


@torch.no_grad()
def initialise(
    network: Network, seed: int, gate_bias: GateBias = "default", span: int = 100, *, holding: bool = False
) -> Network:
    """PyTorch's own uniform weights, small word vectors, and gate biases as asked.

    "forget-one" starts the gate that keeps the memory at a bias of 1. "chrono" (Tallec and Ollivier, 2018) spreads the
    units' memory from 1 to `span` steps; with neither, a gated cell starts out forgetting half its state at each step.
    A cell with no gates can get its long memory from U instead: `holding`.
    """
    generator = torch.Generator().manual_seed(seed)
    for table in network.tables:
        table.normal_(0, EMBEDDING_SPREAD, generator=generator)
    for index, layer in enumerate(network.architecture.recurrent):
        for parameter in network.layers[index].parameters():
            parameter.uniform_(-(layer.units**-0.5), layer.units**-0.5, generator=generator)
        for direction in layer.directions:
            spans = torch.empty(layer.units).uniform_(1, max(span, 2), generator=generator)
            w = network.weights(index, direction)
            if w.cell.initialise:
                w.cell.initialise(w, spans if gate_bias == "chrono" else torch.full_like(spans, SPANS[gate_bias]))
            elif gate_bias != "default":
                _bias_gates(w, spans.log() if gate_bias == "chrono" else None)
            if holding and w.cell.has_u and len(w.cell.blocks) == 1:
                _hold_state(w["weight_hh"], generator)
    head = (network.attention, network.dense, network.output)
    for name, parameter in chain.from_iterable(part.named_parameters() for part in head):
        if name.endswith("weight"):
            bound = parameter.shape[1] ** -0.5
            parameter.uniform_(-bound, bound, generator=generator)
    return network


def _hold_state(u: torch.Tensor, generator: torch.Generator) -> None:
    """Half the units keep most of their own value, which suits adding up; the others rotate, which keeps order."""
    half = len(u) // 2
    rotation = torch.nn.init.orthogonal_(torch.empty(len(u) - half, len(u) - half), generator=generator)
    u.copy_(torch.block_diag(0.9 * torch.eye(half), rotation))


def _bias_gates(w: Weights, keep: torch.Tensor | None) -> None:
    memory = w.cell.memory
    if memory is None:
        return
    biases: list[tuple[Share | None, torch.Tensor]] = (
        [(memory.keep, torch.tensor(1.0))] if keep is None else [(memory.keep, keep), (memory.write, -keep)]
    )
    for share, bias in biases:
        if share is None or share.gate not in w.cell.blocks:
            continue
        block = w.cell.blocks.index(share.gate)
        w["bias_ih"].view(-1, w.units)[block] = -bias if share.inverted else bias
        if w.cell.has_u:
            w["bias_hh"].view(-1, w.units)[block] = 0
