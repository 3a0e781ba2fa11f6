"""A model for use without seqviz."""

from collections.abc import Callable
from functools import partial

from seqviz.errors import InputError
from seqviz.formats.to_pytorch import is_standard, to_pytorch
from seqviz.nets.network import Network
from seqviz.tasks.base import Task


def refusal(network: Network, suffix: str) -> str | None:
    """Why the network cannot be written exactly in this form, if it cannot. Only imported ones ever cannot."""
    for name, layer in zip(network.architecture.layer_names, network.architecture.recurrent, strict=True):
        if suffix == ".onnx" and (layer.projection or layer.directions == ("backward", "forward")):
            what = "a projection" if layer.projection else "its backward half first"
            return f"ONNX has no node like this model's {name}, with {what}. Export it for PyTorch (.zip) instead."
        if layer.projection and not is_standard(layer):
            return f"PyTorch projects only its standard LSTM, and {name} is not one. Keep it as a seqviz model."
    return None


def _export(suffix: str, network: Network, task: Task) -> bytes:
    if why := refusal(network, suffix):
        raise InputError(why)
    if suffix == ".zip":
        return to_pytorch(network, task)
    from seqviz.formats.to_onnx import to_onnx

    return to_onnx(network, task)


EXPORTERS: dict[str, Callable[[Network, Task], bytes]] = {
    suffix: partial(_export, suffix) for suffix in (".onnx", ".zip")
}
"""By the file's ending. The zip holds a plain PyTorch state dict and a script that runs it."""
