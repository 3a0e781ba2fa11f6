"""CUDA graphs: a small network's update is hundreds of short kernels, and a graph launches them all as one."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from seqviz.nets.network import Batch

STEPS = 16  # batches of many lengths are padded to a multiple of this many steps, so that few graphs are needed


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch  # where it reads
    result: Tensor  # where it writes


class Replay:
    """Calls `work` for the first batch of each shape, records it on the second, and replays it from then on.

    So `work` must not wait for the device, and all that differs between its calls must be in the batch, the weights
    or `generator`.
    """

    def __init__(self, work: Callable[[Batch], Tensor], generator: torch.Generator) -> None:
        self.work, self.generator = work, generator
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.graphs: dict[torch.Size, _Graph | None] = {}

    def __call__(self, batch: Batch) -> Tensor:
        shape = batch.inputs.shape
        if shape not in self.graphs:
            self.graphs[shape] = None
            return self._warm_up(batch)
        recorded = self.graphs[shape] = self.graphs[shape] or self._record(batch)
        for place, part in zip(recorded.batch, batch, strict=True):
            if place is not None and part is not None:
                place.copy_(part)
        recorded.graph.replay()
        return recorded.result.clone()  # the graphs share their memory

    def _warm_up(self, batch: Batch) -> Tensor:
        """cuDNN and cuBLAS set themselves up on first use, which a recording does not allow."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            result = self.work(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return result.clone()

    def _record(self, batch: Batch) -> _Graph:
        graph, places = torch.cuda.CUDAGraph(), Batch._make(None if part is None else part.clone() for part in batch)
        if torch.__version__ < "2.14":  # later versions find the generator themselves, and warn at this call
            graph.register_generator_state(self.generator)
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            result = self.work(places)
        return _Graph(graph, places, result)
