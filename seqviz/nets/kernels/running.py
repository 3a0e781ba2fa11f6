"""Compiling each kernel once, and running it on PyTorch's threads."""

import ctypes
import threading
import time
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqviz.nets.kernels.machine import LINE, Compiled, openmp

ROOM = 2**23  # floats

_compiling = threading.Lock()
_waited = ContextVar("waited", default=0.0)  # seconds, in each thread
_spare: list[Tensor] = []  # fresh memory costs more to touch than to compute on

never_wait = threading.Event()
"""Set by a process that draws pages: there PyTorch does a kernel's work until the kernel has compiled."""


class Kernel:
    def __init__(self, build: Callable[[], Compiled]) -> None:
        self._build, self._started = build, False
        self._compiled: Compiled | None = None

    def compile(self) -> Compiled:
        if self._compiled is None:
            began = clock()
            with _compiling:
                self._compiled = self._compiled or self._build()
            _waited.set(time.perf_counter() - began)
        return self._compiled

    def ready(self) -> bool:
        """Whether to use it now. If not, it is compiling in the background."""
        if self._compiled or not never_wait.is_set():
            return True
        if not self._started:
            self._started = True
            threading.Thread(target=self.compile, name="seqviz-compile").start()
        return False

    def __call__(self, parts: int, *rest: Any) -> None:
        """Run it on whole numbers and contiguous tensors, whose shapes the caller has checked."""
        run, values = self.compile().run, [value if type(value) is int else value.data_ptr() for value in rest]
        arguments = (ctypes.c_int64 * (1 + len(values)))(parts, *values)
        threads = torch.get_num_threads()
        if parts > 1 and threads > 1 and (library := openmp()):
            library.GOMP_parallel(run, arguments, threads, 0)
        else:
            run(arguments)


def readable(values: Tensor) -> bool:
    """Whether a kernel may stand in for PyTorch on these values."""
    return values.is_cpu and values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def clock() -> float:
    """Seconds that stand still while this thread waits for a kernel, so that a race does not count compiling."""
    return time.perf_counter() - _waited.get()


@lru_cache(maxsize=256)
def kernel(build: Callable[..., Compiled], *arguments: Hashable) -> Kernel:
    return Kernel(lambda: build(*arguments))


def take_buffer(size: int) -> Tensor:
    """At least `size` floats of working memory."""
    try:
        if (spare := _spare.pop()).shape[0] >= size:
            return spare
    except IndexError:
        pass
    # Room to grow costs nothing until it is touched. NumPy asks Linux for huge pages, and PyTorch does not.
    values = np.empty(size + min(3 * size, ROOM) + LINE, np.float32)
    return torch.from_numpy(values[-values.ctypes.data // 4 % LINE :])


def release_buffer(memory: Tensor) -> None:
    if len(_spare) < 8:
        _spare.append(memory)
