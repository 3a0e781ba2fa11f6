"""An HDF5 file as plain arrays and attributes, without following anything out of it.

A few damaged bytes can crash or hang the HDF5 library, so it runs in a process of its own: this module, as a script.
"""

import io
import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqviz.errors import InputError
from seqviz.formats.foreign.limits import check_entries, check_size, refers_elsewhere

SECONDS = 20
_REFUSED = 3  # the exit status that comes with a message for the person
_TRAINING = ("optimizer", "metrics", "_compile", "_loss_tracker")
_ATTRIBUTES = ("layer_names", "weight_names", "model_config", "training_config", "keras_version")


@dataclass
class Tree:
    groups: dict[str, dict[str, Any]] = field(default_factory=dict)  # path -> attributes, as text; "" is the root
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # of floats

    def names(self, group: str, attribute: str) -> list[str]:
        """A list of names, which Keras splits over numbered attributes when it is long."""
        attributes = self.groups.get(group, {})
        keys = (attribute, *(f"{attribute}{number}" for number in range(99)))
        return [name for key in keys for name in attributes.get(key, ())]


def read(content: bytes, limit: int) -> Tree:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", __name__, str(limit)]
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=SECONDS, env=environment)
    except subprocess.TimeoutExpired:
        raise ValueError(f"reading it took more than {SECONDS} seconds") from None
    if done.returncode == _REFUSED:
        raise InputError(done.stdout.decode())
    if done.returncode:
        raise ValueError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it crashed its reader")
    output = io.BytesIO(done.stdout)
    groups, paths = json.loads(output.readline())
    return Tree(groups, {path: np.load(output, allow_pickle=False) for path in paths})


def _text(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [_text(item) for item in value.ravel()]
    return value.decode() if isinstance(value, bytes) else str(value)


def _attributes(group: Any) -> dict[str, Any]:
    return {name: _text(group.attrs[name]) for name in group.attrs if name.startswith(_ATTRIBUTES)}


def _parse(content: bytes, limit: int) -> Tree:
    import h5py

    with h5py.File(io.BytesIO(content), "r") as file:
        links: list[tuple[str, Any]] = []
        file.visititems_links(lambda path, link: links.append((path, link)))
        check_entries(len(links))
        for path, link in links:
            if not isinstance(link, h5py.HardLink):  # a soft link may lead through an external one
                raise refers_elsewhere(path)
        tree, size = Tree({"": _attributes(file)}), 0
        for stored, _ in links:
            item, path = file[stored], stored.replace("\\", "/")  # Keras 2 on Windows wrote backslashes
            if isinstance(item, h5py.Dataset) and (item.external or item.is_virtual):
                raise refers_elsewhere(path)
            if path.startswith(_TRAINING):
                continue
            if isinstance(item, h5py.Group):
                tree.groups[path] = _attributes(item)
            elif isinstance(item, h5py.Dataset) and item.shape:
                size += max(math.prod(item.shape), math.prod(item.chunks or ())) * item.dtype.itemsize
                check_size(size, "Unpacked, this model", limit)
                if _text(item.attrs.get("dtype")) == "bfloat16":
                    tree.arrays[path] = (item[()].view(np.uint16).astype(np.uint32) << 16).view(np.float32)
                elif item.dtype.kind == "f":
                    tree.arrays[path] = item[()]
                elif item.dtype == np.int8:
                    raise InputError(f"The weights {path!r} are quantised. Save the model before quantising it.")
        return tree


def _serve() -> None:
    """The file comes in on standard input. A line of JSON goes out, then each array as NumPy writes it."""
    output = io.BytesIO()
    try:
        tree = _parse(sys.stdin.buffer.read(), int(sys.argv[1]))
    except InputError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(_REFUSED)
    output.write(json.dumps([tree.groups, list(tree.arrays)]).encode() + b"\n")
    for array in tree.arrays.values():
        np.save(output, array, allow_pickle=False)
    sys.stdout.buffer.write(output.getbuffer())


if __name__ == "__main__":
    _serve()
