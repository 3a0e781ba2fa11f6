"""The tensors that a tape keeps. They stay the module's own memory until it is about to overwrite them."""

from collections import defaultdict
from itertools import islice

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge


class Values(dict[int, Tensor]):
    """By node. `setdefault` keeps one."""

    def __init__(self) -> None:
        super().__init__()
        self.edges: dict[int, GradientEdge] = {}  # where each joins the autograd graph, if gradients are wanted
        self._by_memory: dict[int, list[int]] = defaultdict(list)
        self._filed = 0  # how many have been put there

    def protect(self, target: Tensor) -> None:
        """Copy those that share memory with `target`."""
        for node, tensor in islice(reversed(self.items()), len(self) - self._filed):
            self._by_memory[_memory(tensor)].append(node)
        self._filed = len(self)
        for node in self._by_memory.pop(_memory(target), ()):
            self[node] = self[node].detach().clone()


class DifferentiableValues(Values):
    def setdefault(self, node: int, tensor: Tensor, /) -> Tensor:
        if node not in self and tensor.requires_grad:
            self.edges[node] = get_gradient_edge(tensor)
        return super().setdefault(node, tensor)


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else 0
