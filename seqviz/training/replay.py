"""CUDA graphs: a small network's update is hundreds of short kernels, and a graph launches them all as one."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.network import Batch

WIDTHS = 16  # the most numbers of steps that an epoch's batches have, since each needs its own graph


def step_multiple(lengths: np.ndarray) -> int:
    """What to round a batch's steps up to a multiple of, for sequences of these lengths."""
    return 1 if len(np.unique(lengths)) <= WIDTHS else math.ceil(lengths.max() / WIDTHS)


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch  # where it reads
    result: Tensor  # where it writes


class Replay:
    """Calls `work` for the first batch of each shape, records it on the second, and replays it from then on.

    So `work` must not wait for the device, and all that differs between its calls must be in the batch, the weights
    or `generator`. The first call lets cuDNN and cuBLAS set themselves up, which a recording does not allow.
    """

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.graphs: dict[torch.Size, _Graph | None] = {}

    def __call__(self, work: Callable[[Batch], Tensor], batch: Batch) -> Tensor:
        shape = batch.inputs.shape
        if shape not in self.graphs:
            self.graphs[shape] = None
            return work(batch)
        recorded = self.graphs[shape] = self.graphs[shape] or self._record(work, batch)
        for place, part in zip(recorded.batch, batch, strict=True):
            if place is not None and part is not None:
                place.copy_(part)
        recorded.graph.replay()
        return recorded.result.clone()  # the graphs share their memory

    def _record(self, work: Callable[[Batch], Tensor], batch: Batch) -> _Graph:
        """Not by `torch.cuda.graph`, which first waits for the device and empties the allocator's cache."""
        graph, places = torch.cuda.CUDAGraph(), Batch._make(None if part is None else part.clone() for part in batch)
        if torch.__version__ < "2.14":  # later versions find the generator themselves, and warn at this call
            graph.register_generator_state(self.generator)
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            graph.capture_begin(self.pool, capture_error_mode="thread_local")
            try:
                result = work(places)
            finally:
                graph.capture_end()
        torch.cuda.current_stream().wait_stream(self.stream)
        return _Graph(graph, places, result)
