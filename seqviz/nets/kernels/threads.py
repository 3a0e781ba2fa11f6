"""Running machine code on PyTorch's own threads. A second pool would fight them, as they spin while idle."""

import ctypes
import sys
from functools import cache
from typing import Any

import torch

# Both call a function with one argument on every thread. GCC's and LLVM's OpenMP have the first, Intel's the second.
_FORK = "_vcomp_fork" if sys.platform == "win32" else "GOMP_parallel"


@cache
def openmp() -> ctypes.CDLL | None:
    """The OpenMP library that PyTorch has loaded, if a kernel can use it."""
    try:  # Windows looks a name up in one library only, and the others also in those that it needs
        library = ctypes.CDLL("libiomp5md.dll" if sys.platform == "win32" else torch._C.__file__)
    except OSError:
        return None
    return library if hasattr(library, _FORK) else None


def lacks_threads() -> bool:
    """Whether PyTorch has several threads here and a kernel only one."""
    return openmp() is None and torch.get_num_threads() > 1


def run_on_all(function: Any, argument: Any) -> None:
    library, threads = openmp(), torch.get_num_threads()
    if library is None or threads == 1:
        function(argument)
    elif sys.platform == "win32":
        library._vcomp_set_num_threads(threads)
        library._vcomp_fork(True, 1, function, argument)
    else:
        library.GOMP_parallel(function, argument, threads, 0)
