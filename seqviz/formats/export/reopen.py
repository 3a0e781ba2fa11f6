"""Opening seqviz's own exports: their header says what the network is, and the weights are read where they stand."""

import json
from collections.abc import Mapping

import torch
from torch import Tensor

from seqviz.formats.export.program import SUFFIXES, layer_names, named_tensors
from seqviz.formats.foreign.limits import MAX_TEXT_BYTES, Archive, check_size
from seqviz.formats.modelfile import KEY, Header
from seqviz.nets.network import Network
from seqviz.tasks import task_named
from seqviz.tasks.base import Task


def read(content: bytes, limit: int) -> tuple[Network, Task] | None:
    """None if seqviz did not write `content`, or its graph has been changed since. The script in a zip is not run."""
    if content.startswith(b"PK\x03\x04"):
        archive = Archive(content, limit)
        if not {"about.json", "weights.pt"} <= archive.members.keys():
            return None
        about = json.loads(archive.read("about.json", MAX_TEXT_BYTES))
        return _build(Header(**about[KEY]), _from_zip(archive, limit), limit) if KEY in about else None
    return _from_onnx(content, limit) if content.startswith(b"\x08") and b"seqviz_graph" in content else None


def _from_zip(archive: Archive, limit: int) -> dict[str, Tensor]:
    from seqviz.formats.foreign import torch_files

    weights = Archive(archive.read("weights.pt"), limit)
    pickle = torch_files.pickle_in(weights)
    return {".".join(key): tensor for key, tensor in torch_files.from_archive(weights, pickle).tensors.items()}


def _from_onnx(content: bytes, limit: int) -> tuple[Network, Task] | None:
    from onnx.numpy_helper import to_array

    from seqviz.formats.export.to_onnx import FINGERPRINT, fingerprint
    from seqviz.formats.foreign import onnx_nodes, onnx_probe

    model = onnx_probe.parse(content)
    about = {entry.key: json.loads(entry.value) for entry in model.metadata_props if entry.key in (KEY, FINGERPRINT)}
    if about.get(FINGERPRINT) != fingerprint(model.graph):
        return None
    header = Header(**about[KEY])
    arrays = {tensor.name: to_array(tensor) for graph in onnx_probe.graphs(model.graph) for tensor in graph.initializer}
    stored = {name: torch.tensor(array) for name, array in arrays.items()}
    for node in model.graph.node:
        if node.op_type in onnx_nodes.ORDERS and node.name in layer_names(header.architecture):
            part = onnx_nodes.recurrent(node, 0, arrays, set(arrays))
            for direction, tensors in zip(part.layers[0].directions, part.tensors[0], strict=True):
                closed = dict.fromkeys(onnx_nodes.PEEPHOLES, torch.zeros(part.layers[0].units))  # read as a plain LSTM
                stored |= {f"{node.name}.{key}{SUFFIXES[direction]}": t for key, t in (closed | tensors).items()}
    return _build(header, stored, limit)


@torch.no_grad()
def _build(header: Header, stored: Mapping[str, Tensor], limit: int) -> tuple[Network, Task]:
    check_size(4 * Network.outline(header.architecture).size, "This network", limit)
    network = Network(header.architecture).requires_grad_(False)
    for name, tensor in named_tensors(network).items():
        if name not in stored or stored[name].shape != tensor.shape or not stored[name].isfinite().all():
            raise ValueError(f"its tensor {name} is missing, has another shape or is not finite")
        tensor.copy_(stored[name])
    return network, task_named(header.task).restore(header.fitted)
