"""Data with arrays in it as one block of bytes: the length of a JSON header, the header, and its arrays."""

import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

_ALIGNMENT = 4  # a typed array in the browser starts on a multiple of its item's size


@dataclass(frozen=True)
class Part:
    """Some steps of an array that has `steps` in all."""

    values: np.ndarray
    first: int
    steps: int

    @classmethod
    def of(cls, array: np.ndarray, steps: range) -> "Part | np.ndarray":
        """An array that holds for every step stays whole."""
        return array if len(array) == 1 else cls(array[steps.start : steps.stop], steps.start, len(array))


def pack(data: dict[str, Any]) -> bytes:
    """Arrays travel as float32, unless they are int16."""
    blocks: list[bytes] = []
    offset = 0

    def pointer(array: np.ndarray | np.generic | Part) -> Any:
        nonlocal offset
        if isinstance(array, Part):
            return pointer(array.values) | {"first": array.first, "steps": array.steps}
        if isinstance(array, np.generic):
            return array.item()
        dtype, start = "<i2" if array.dtype == np.int16 else "<f4", offset
        blocks.append(_padded(np.asarray(array, dtype).tobytes()))
        offset += len(blocks[-1])
        return {"dtype": dtype, "shape": array.shape, "offset": start}

    header = _padded(json.dumps(data, default=pointer, allow_nan=False).encode())
    return b"".join([len(header).to_bytes(4, "little"), header, *blocks])


def unpack(packed: bytes) -> dict[str, Any]:
    """What `pack` was given. The browser does the same in `basics.js`."""
    start = 4 + int.from_bytes(packed[:4], "little")

    def array(node: dict[str, Any]) -> Any:
        if not isinstance(node.get("offset"), int):
            return node
        values = np.frombuffer(packed, node["dtype"], math.prod(node["shape"]), start + node["offset"])
        return values.reshape(node["shape"])

    data: dict[str, Any] = json.loads(packed[4:start], object_hook=array)
    return data


def _padded(block: bytes) -> bytes:
    return block + b" " * (-len(block) % _ALIGNMENT)
