"""Compiling each kernel once. One that cannot be built or gives wrong numbers is dropped, and PyTorch does its work."""

import importlib
import logging
import os
import threading
import time
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")

_compiling = threading.Lock()
_complained = threading.Lock()  # taken once and kept
_waited = ContextVar("waited", default=0.0)  # seconds, in each thread

never_wait = threading.Event()
"""Set by a process that draws pages: there PyTorch does a kernel's work until the kernel has compiled."""


def available(*values: Tensor) -> bool:
    """Whether kernels may stand in for PyTorch on these values."""
    for tensor in values:
        if not tensor.is_cpu or tensor.dtype is not torch.float32:
            return False
    return not torch.is_autocast_enabled("cpu") and os.environ.get("SEQVIZ_KERNELS") != "0" and _has_llvm()


@cache
def _has_llvm() -> bool:
    began = clock()
    try:
        importlib.import_module("seqviz.nets.kernels.machine").Processor.here()
    except Exception as error:
        _complain(error)
        return False
    finally:
        _waited.set(time.perf_counter() - began)
    return True


def kernel(build: Callable[..., T], *arguments: Hashable, wait: bool = False) -> T | None:
    """What `build` compiles and checks. None if that failed, or if it is not finished and a page should not wait."""
    job = _job(build, *arguments)
    if not job.done.is_set():
        began = clock()
        job.start()
        if wait or not never_wait.is_set():
            job.done.wait()
        _waited.set(time.perf_counter() - began)
    built: T | None = job.built
    return built


class _Job:
    """Builds in a thread of its own, where the caller's `no_grad`, autocast or tracing does not reach the check."""

    def __init__(self, build: Callable[..., Any], *arguments: Hashable) -> None:
        self.built: Any = None
        self.done, self._started = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, args=(build, *arguments), name="seqviz-compile")

    def start(self) -> None:
        if self._started.acquire(blocking=False):
            self._thread.start()

    def _run(self, build: Callable[..., Any], *arguments: Hashable) -> None:
        try:
            with _compiling:
                self.built = build(*arguments)
        except Exception as error:
            _complain(error)
        finally:
            self.done.set()


_job = lru_cache(maxsize=256)(_Job)


def _complain(error: Exception) -> None:
    if _complained.acquire(blocking=False):
        cause = str(error).strip().partition("\n")[0]
        logging.getLogger("seqviz").warning(
            f"seqviz cannot use a compiled kernel here ({type(error).__name__}: {cause}). "
            "PyTorch does its work, more slowly. SEQVIZ_KERNELS=0 turns the kernels and this note off."
        )


def refuse_second_derivative() -> None:
    """For a kernel's backward pass, whose results autograd would otherwise take for constants."""
    if torch.is_grad_enabled():
        raise RuntimeError("A compiled kernel has no second derivative. Set SEQVIZ_KERNELS=0 to use create_graph=True.")


def clock() -> float:
    """Seconds that stand still while this thread waits for a kernel, so that a race does not count compiling."""
    return time.perf_counter() - _waited.get()
