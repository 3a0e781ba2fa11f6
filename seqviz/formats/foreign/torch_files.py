"""The tensors and names in a file from `torch.save` or safetensors."""

import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from seqviz.formats.foreign import pickles
from seqviz.formats.foreign.limits import Archive, check_entries, check_size
from seqviz.formats.foreign.pickles import PickledObject

Key = tuple[str, ...]
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_FLOATS = {"Float": torch.float32, "Double": torch.float64, "Half": torch.float16, "BFloat16": torch.bfloat16}
_SIZES = {"Long": 8, "Int": 4, "QInt32": 4, "Short": 2, "ComplexFloat": 8, "ComplexDouble": 16}
_TRAINING = re.compile(r"optim|sched|^callbacks$|^loops$|criterion|^loss|metric|_hooks", re.IGNORECASE)
MAX_DEPTH = 40


@dataclass
class Saved:
    """Everything is listed under the keys and attributes that lead to it."""

    format: str
    ordered: bool = True
    tensors: dict[Key, Tensor] = field(default_factory=dict)  # of floats
    classes: dict[Key, str] = field(default_factory=dict)
    plain: dict[Key, Any] = field(default_factory=dict)  # strings, and lists and dicts of strings and numbers


def from_safetensors(content: bytes) -> Saved:
    saved, tensors = Saved("safetensors", ordered=False), safetensors.torch.load(content)
    check_entries(len(tensors))
    notes = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__") or {}
    tensors |= {name: tensors[kept] for name, kept in notes.items() if kept in tensors}  # tied, so stored once
    saved.tensors = {(name,): tensor for name, tensor in tensors.items() if tensor.is_floating_point()}
    saved.plain = {(name,): text for name, text in notes.items()}
    return saved


def pickle_in(archive: Archive) -> str:
    """The name of the pickle in one of PyTorch's archives; "" in any other."""
    return min((member for member in archive.members if member.endswith("/data.pkl")), key=len, default="")


def from_archive(archive: Archive, pickle: str) -> Saved:
    folder = pickle.removesuffix("data.pkl")
    if f"{folder}byteorder" in archive.members and archive.read(f"{folder}byteorder") != b"little":
        raise ValueError("it was saved on a big-endian machine")
    root = pickles.load(io.BytesIO(archive.read(pickle)), [])
    return _Walk(lambda key: archive.read(f"{folder}data/{key}"), archive.limit).over(root)


def from_stream(content: bytes, limit: int) -> Saved:
    """PyTorch's format before 1.6, a few pickles and then the storages; or any plain pickle."""
    file, stored = io.BytesIO(content), {}
    root = pickles.load(file)
    if root == LEGACY_MAGIC:
        references: list[tuple[Any, ...]] = []
        _, _, root, keys = (pickles.load(file, references) for _ in range(4))
        kinds = {_name(reference[2]): _kind(reference) for reference in references if reference[0] == "storage"}
        for key in map(_name, keys):
            each = _FLOATS[kinds[key]].itemsize if kinds[key] in _FLOATS else _SIZES.get(kinds[key], 1)
            size = each * int.from_bytes(file.read(8), "little")
            stored[key] = file.read(min(size, len(content)))
            if len(stored[key]) < size:
                raise ValueError("it ends too soon")
    return _Walk(stored.__getitem__, limit).over(root)


def _name(key: Any) -> str:
    if not isinstance(key, str | int):
        raise ValueError("a storage has no name")
    return str(key)


def _kind(reference: tuple[Any, ...]) -> str:
    return str(reference[1].name.rpartition(".")[2].removesuffix("Storage"))


class _Walk:
    """Collects what a pickle holds. Containers are entered once, however often they are referred to."""

    def __init__(self, read: Callable[[str], bytes], limit: int) -> None:
        self.storage = cache(lambda key, dtype: torch.frombuffer(bytearray(read(key)), dtype=dtype))
        self.saved = Saved("PyTorch state dict")
        self.entered: set[int] = set()
        self.bytes, self.limit = 0, limit

    def over(self, root: Any) -> Saved:
        self.enter(root, ())
        return self.saved

    def enter(self, value: Any, key: Key) -> None:
        if isinstance(value, str) or (isinstance(value, float) and key[-1:] == ("eps",)):
            self.saved.plain[key] = value
        elif _is_tensor(value):
            if (tensor := self.tensor(value)) is not None:
                self.bytes += 4 * tensor.numel()  # views may claim far more than is stored
                check_size(self.bytes // 2, "Unpacked, this model", self.limit)
                self.saved.tensors[key] = tensor
                check_entries(len(self.saved.tensors))
        elif (
            isinstance(value, PickledObject | dict | list | tuple)
            and id(value) not in self.entered
            and len(key) < MAX_DEPTH
        ):
            self.entered.add(id(value))
            children = self.children(value, key)
            if children and all(isinstance(child, str | int) for child in children.values()):
                self.saved.plain[key] = list(value) if isinstance(value, list | tuple) else children
                if len(children) > 1000:
                    return
            for name, child in children.items():
                if "param_groups" not in children and not _TRAINING.search(str(name).partition(".")[0]):
                    self.enter(child, (*key, str(name)[:300]))

    def children(self, value: Any, key: Key) -> dict[Any, Any]:
        if not isinstance(value, PickledObject):
            return value if isinstance(value, dict) else dict(enumerate(value))
        state = value.state[0] if isinstance(value.state, tuple) and value.state else value.state
        if not isinstance(state, dict) or id(state) in self.entered:
            return value.items
        self.entered.add(id(state))
        self.saved.classes[key] = value.name
        public = {name: child for name, child in state.items() if not str(name).startswith("_") or name == "_orig_mod"}
        if "_modules" not in state:
            return value.items or public
        self.saved.format = "whole PyTorch module"
        notes = {name: child for name, child in public.items() if not _holds_tensor(child)}  # not the last run's states
        return {**state["_parameters"], **state["_buffers"], **state["_modules"], **notes}

    def tensor(self, pickled: PickledObject) -> Tensor | None:
        """None for one that is not of floats."""
        if _is_array(pickled):
            return _array(pickled)
        function, arguments = pickled.name.rpartition(".")[2], pickled.arguments
        if function == "_rebuild_from_type_v2":
            return self.tensor(PickledObject(arguments[0].name, arguments[2]))
        if function.startswith(("_rebuild_parameter", "Parameter", "_rebuild_device_tensor")):  # PyTorch 0.3; early MPS
            return self.tensor(arguments[0])
        if function not in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return None
        reference, offset, shape, stride = arguments[:4]
        if isinstance(reference, PickledObject):
            raise ValueError("it was written by pickle.dump; use torch.save")
        if _kind(reference) not in _FLOATS or 0 in shape:
            return None
        view = reference[5][1] if reference[5:] and reference[5] else 0
        flat: Tensor = self.storage(_name(reference[2]), _FLOATS[_kind(reference)])
        if view + offset + sum((size - 1) * step for size, step in zip(shape, stride, strict=True)) >= len(flat):
            raise ValueError("a tensor reaches past its data")
        return flat.as_strided(shape, stride, view + offset)


def _is_array(value: Any) -> bool:
    return isinstance(value, PickledObject) and value.name.endswith(("multiarray._reconstruct", "numeric._frombuffer"))


def _is_tensor(value: Any) -> bool:
    is_call = isinstance(value, PickledObject) and bool(value.arguments)
    return is_call and (_is_array(value) or "._rebuild" in value.name or value.name == "torch.nn.parameter.Parameter")


def _holds_tensor(value: Any) -> bool:
    return _is_tensor(value[0] if isinstance(value, list | tuple) and value else value)


def _array(pickled: PickledObject) -> Tensor | None:
    if pickled.state:
        _, shape, dtype, fortran, data = pickled.state
    else:  # protocol 5
        data, dtype, shape, order = pickled.arguments[:4]
        fortran = order == "F"
    if dtype.arguments[0] not in ("f2", "f4", "f8") or 0 in shape:
        return None
    values = np.frombuffer(pickles.raw_bytes(data), dtype.arguments[0])
    return torch.tensor(values.reshape(shape, order="F" if fortran else "C"))
