"""The tensors that a tape keeps. They stay the module's own memory until it is about to overwrite them."""

import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, get_gradient_edge


class Values(dict[int, Tensor]):
    """By node."""

    def __init__(self, grad: bool) -> None:
        super().__init__()
        self.grad = grad
        self.edges: dict[int, GradientEdge] = {}  # where each joins the autograd graph
        self._new: list[int] = []
        self._by_memory: dict[int, list[int]] = {}

    def keep(self, node: int, tensor: Tensor) -> None:
        if node not in self:
            self[node] = tensor
            self._new.append(node)
            if self.grad and tensor.requires_grad:
                self.edges[node] = get_gradient_edge(tensor)

    def protect(self, target: Tensor) -> None:
        """Copy those that share memory with `target`."""
        for node in self._new:
            self._by_memory.setdefault(_memory(self[node]), []).append(node)
        self._new.clear()
        for node in self._by_memory.pop(_memory(target), ()):
            self[node] = self[node].detach().clone()


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else 0
