"""Keras's arrays in PyTorch's layout, and layers from the arrays alone."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from seqviz.formats.foreign.parts import (
    CELL_BY_BLOCKS,
    EmbeddingTable,
    Linear,
    Normalisation,
    Part,
    Pooling,
    Recurrent,
    Tensors,
    Unsupported,
    blocks,
    floats,
    unreadable,
)
from seqviz.nets.architecture import Layer

Arrays = dict[str, np.ndarray]
"""One layer's weights by path, in Keras's order: kernel, recurrent kernel, bias; forward before backward."""

_GRU_ORDER = ("update", "reset", "candidate")  # an LSTM's is PyTorch's
_INNER = re.compile(r"/(forward|backward)[^/]*|/(\w*_)?cell(_\d+)?(?=/)|/layer(?=/vars)|/vars(?=/)")
_NORM = re.compile(r"(batch|layer)_normalization|gamma")
EPSILON = 1e-3  # the default of its normalisations
_JOINING = re.compile(r"(concat|add|multiply|dot|lambda|flatten|reshape|permute|repeat|attention|\w*pooling)", re.I)


def cell_arrays(arrays: Arrays) -> list[np.ndarray]:
    """Without the states that a stateful layer saves."""
    return [array for path, array in arrays.items() if re.search(r"cell/vars/|kernel|bias", path)]


def direction(name: str, arrays: Sequence[np.ndarray]) -> tuple[str, Tensors]:
    """The cell and its tensors. A GRU with one row of biases resets before its weights."""
    if len(arrays) not in (2, 3) or arrays[0].ndim != 2 or arrays[1].ndim != 2:
        raise unreadable(name, "its weights are not those of a SimpleRNN, GRU or LSTM of Keras 2 or 3", "")
    kernel, recurrent = arrays[:2]
    units, rows = recurrent.shape
    if rows / units not in CELL_BY_BLOCKS:
        raise unreadable(name, f"{rows} columns for {units} units is not an RNN, a GRU or an LSTM", "")
    cell, bias = CELL_BY_BLOCKS[rows // units], arrays[2] if arrays[2:] else np.zeros((2, rows))
    if is_cudnn(arrays):  # each gate's block is stored transposed
        kernel = np.hstack([k.T.reshape(k.shape, order="F") for k in np.hsplit(kernel, rows // units)])
        recurrent = np.hstack([k.T for k in np.hsplit(recurrent, rows // units)])
    biases = bias.reshape(2, rows) if bias.size == 2 * rows else (bias, np.zeros(rows))
    named = {"weight_ih": kernel.T, "weight_hh": recurrent.T, "bias_ih": biases[0], "bias_hh": biases[1]}
    tensors = {key: floats(name, array) for key, array in named.items()}
    if cell != "gru":
        return cell, tensors
    cell = "gru" if bias.size == 2 * rows else "gru-reset-before"
    return cell, {key: blocks(tensor, _GRU_ORDER, cell) for key, tensor in tensors.items()}


def is_cudnn(arrays: Sequence[np.ndarray]) -> bool:
    """CuDNNLSTM and CuDNNGRU keep both biases in one row."""
    return len(arrays) == 3 and arrays[2].shape == (2 * arrays[1].shape[1],)


def dense(name: str, arrays: Sequence[np.ndarray]) -> Linear | Unsupported:
    kernel, *bias = arrays
    if kernel.ndim != 2 or [array.shape for array in bias] not in ([], [kernel.shape[1:]]):
        return Unsupported(name)
    return Linear(name, floats(name, kernel.T), floats(name, bias[0]) if bias else None)


def merging(name: str, units: int, share: float) -> Linear:
    """Two directions, summed or averaged."""
    return Linear(name, share * torch.eye(units).repeat(1, 2))


def bag(layers: dict[str, Arrays], version: str) -> list[Part]:
    """What each layer must be, from the names and shapes of its weights."""
    parts: list[Part] = []
    for layer, held in layers.items():
        owners: dict[str, Arrays] = defaultdict(dict)
        for path, array in held.items():
            owners[_INNER.sub("", f"/{path}").rpartition("/")[0]][path] = array
        for owner, arrays in owners.items():
            parts.append(_recognise(layer if len(owners) == 1 else owner.strip("/"), arrays, version))
        if not held and (pooling := re.match(r"global_(average|max)_pooling", layer)):
            parts.append(Pooling(layer, "max" if pooling[1] == "max" else "mean"))
        elif held and layer.startswith("time_distributed") and isinstance(parts[-1], Linear):
            parts += [] if any(isinstance(part, Pooling) for part in parts) else [Pooling(layer, "steps")]
        elif not held and _JOINING.match(layer):
            parts.append(Unsupported(layer))
    return parts


def _recognise(name: str, arrays: Arrays, version: str) -> Part:
    paths, values = " ".join(arrays), list(arrays.values())
    for array in values:
        floats(name, array)
    if re.search(r"_U(_[ifcozrh])?\b", paths):
        raise unreadable(name, "it is from Keras 1", "Load the model in Keras 2 and save it again.")
    if "recurrent_kernel" in paths or "cell/vars" in paths:
        values = cell_arrays(arrays)
        half = len(values) // 2
        ways = [values[:half], values[half:]] if "backward" in paths and "forward" in paths else [values]
        cells, tensors = zip(*(direction(name, way) for way in ways), strict=True)
        fixed = is_cudnn(ways[0])  # cuDNN has only sigmoid and tanh
        old = re.match(r"2\.[012]\.\d+$|2\.[01]\.\d+-tf", version) and cells[0] not in ("gru", "rnn") and not fixed
        layer = Layer(
            cell=cells[0],
            units=len(ways[0][1]),
            directions=("forward", "backward") if len(ways) == 2 else ("forward",),
            gate_activation="hard_sigmoid_keras2" if old else "sigmoid",
        )
        unstated = {"activation": not fixed, "gate_activation": not fixed, "backward": len(ways) == 1}
        unstated["reset_after"] = len(ways[0]) == 2
        silent = frozenset(key for key, is_silent in unstated.items() if is_silent)
        return Recurrent(name, (layer,), (tensors,), silent, zeros_at_mask=len(ways) == 2)
    if (
        len(values) in (2, 4)
        and {array.shape for array in values} == {(values[0].size,)}
        and _NORM.search(name + paths)
    ):
        scale, shift, *moments = (floats(name, array) for array in values)
        statistics = (moments[0], moments[1]) if moments else None
        return Normalisation(name, scale, shift, EPSILON, statistics, stated=False)
    if len(values) == 1 and values[0].ndim == 2 and "emb" in (name + paths).lower():
        return EmbeddingTable(name, floats(name, values[0]))
    standard = all(re.search(r"(kernel|bias|vars/\d)(:0)?$", path) for path in arrays)
    return dense(name, values) if standard else Unsupported(name)
