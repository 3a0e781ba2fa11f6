"""A kernel's arguments. Each is declared once: the machine code reads it by that, and every call is checked by it."""

import math
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch


class Array(NamedTuple):
    """A contiguous tensor on the CPU, whose size is `factor` times the whole-number arguments that it `names`."""

    dtype: torch.dtype
    factor: int
    names: tuple[str, ...]


Signature = Mapping[str, Array | None]
"""None is a whole number. Those come before the arrays whose sizes they give."""


def numbers(*names: str) -> dict[str, Array | None]:
    return dict.fromkeys(names)


def floats(*sizes: int | str, dtype: torch.dtype = torch.float32) -> Array:
    factor = math.prod(size for size in sizes if isinstance(size, int))
    return Array(dtype, factor, tuple(size for size in sizes if isinstance(size, str)))


def integers(*sizes: int | str) -> Array:
    return floats(*sizes, dtype=torch.int64)


def pack(signature: Signature, arguments: Mapping[str, Any]) -> bytes:
    """The numbers and addresses in order, 64 bits each. Arguments that the signature does not name are left out."""
    values = []
    for name, array in signature.items():
        value = arguments[name]
        if array is not None:
            dtype, size, names = array
            for other in names:
                size *= arguments[other]
            if value.dtype is not dtype or value.numel() != size or not value.is_cpu or not value.is_contiguous():
                raise ValueError(
                    f"The kernel's {name} must be {size} contiguous values of {dtype} on the CPU, "
                    f"not {tuple(value.shape)} of {value.dtype} on {value.device}."
                )
            value = value.data_ptr()
        values.append(value)
    return struct.pack(f"{len(values)}q", *values)
