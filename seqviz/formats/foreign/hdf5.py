"""An HDF5 file as plain arrays and attributes, without following anything out of it."""

import io
import math
from dataclasses import dataclass, field
from typing import Any

import h5py
import numpy as np

from seqviz.formats.foreign.limits import check_entries, check_size, refers_elsewhere

_TRAINING = ("optimizer", "metrics", "_compile", "_loss_tracker")


@dataclass
class Tree:
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)  # path -> attributes; "" is the root
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # of floats

    def names(self, group: str, attribute: str) -> list[str]:
        """A list of names, which Keras splits over numbered attributes when it is long."""
        attributes = self.groups.get(group, {})
        chunks = [attributes[key] for key in (attribute, *(f"{attribute}{n}" for n in range(99))) if key in attributes]
        return [text(name) for chunk in chunks for name in chunk]


def text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def read(content: bytes) -> Tree:
    with h5py.File(io.BytesIO(content), "r") as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda path, link: links.append((path, link)))
        check_entries(len(links))
        for path, link in links:
            if not isinstance(link, h5py.HardLink):  # a soft link may lead through an external one
                raise refers_elsewhere(path)
        tree, size = Tree({"": dict(file.attrs)}), 0
        for stored, _ in links:
            item, path = file[stored], stored.replace("\\", "/")  # Keras 2 on Windows wrote backslashes
            if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual):
                raise refers_elsewhere(path)
            if path.startswith(_TRAINING):
                continue
            if isinstance(item, h5py.Group):
                tree.groups[path] = dict(item.attrs)
            elif isinstance(item, h5py.Dataset) and item.shape:
                size += max(math.prod(item.shape), math.prod(item.chunks or ())) * item.dtype.itemsize
                check_size(size, "Unpacked, this model")
                if text(item.attrs.get("dtype")) == "bfloat16":
                    tree.arrays[path] = (item[()].view(np.uint16).astype(np.uint32) << 16).view(np.float32)
                elif item.dtype.kind == "f":
                    tree.arrays[path] = item[()]
                elif item.dtype == np.int8:
                    raise ValueError(f"{path} is quantised")
        return tree
