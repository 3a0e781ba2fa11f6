"""One Keras layer, from its configuration and weights, as parts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqviz.formats.foreign import keras_weights
from seqviz.formats.foreign.keras_weights import Arrays
from seqviz.formats.foreign.parts import (
    EmbeddingTable,
    Mask,
    Nonlinearity,
    Normalisation,
    Part,
    Pooling,
    Recurrent,
    Unsupported,
    floats,
    scaling,
    unreadable,
)
from seqviz.nets.anatomy import ACTIVATIONS
from seqviz.nets.architecture import Direction, Layer

Config = dict[str, Any]

_RECURRENT = {"SimpleRNN", "GRU", "LSTM", "CuDNNGRU", "CuDNNLSTM", "RNN"}
_CELLS = {"SimpleRNNCell", "GRUCell", "LSTMCell"}
_IDLE = {  # once training is over
    *("InputLayer", "Identity", "ActivityRegularization", "GaussianNoise"),
    *("Dropout", "SpatialDropout1D", "GaussianDropout", "AlphaDropout"),
}
_NORMALISATIONS = ("BatchNormalization", "LayerNormalization", "Normalization")
_UNUSUAL = ("renorm", "rms_scaling", "invert")  # options of those
_POOLS = {"GlobalAveragePooling1D": "mean", "GlobalMaxPooling1D": "max"}


def parts(layer: Config, arrays: Arrays, version: str) -> list[Part]:
    """A recurrent layer's directions are as it sees its input, which an earlier layer may have reversed."""
    kind, config = layer["class_name"], layer["config"]
    name, values = str(config.get("name", kind)), list(arrays.values())
    for array in values:
        floats(name, array)
    if kind == "TimeDistributed":
        return parts(config["layer"] | {"config": config["layer"]["config"] | {"name": name}}, arrays, version)
    if kind in _IDLE:
        return []
    if kind in _RECURRENT or kind == "Bidirectional":
        return _recurrent(name, layer, keras_weights.cell_arrays(arrays), version)
    if kind.startswith("ConvLSTM"):
        raise unreadable(name, f"a {kind} has a picture for each gate, not a row of units", "")
    if kind in ("Embedding", "Dense") and not values:
        raise unreadable(name, "its weights are not in the file", "Build the model, then save it again.")
    if kind == "Embedding" and len(values) == 1:
        return [EmbeddingTable(name, floats(name, values[0]), bool(config.get("mask_zero")))]
    if kind in ("Dense", "Activation"):
        function = _activation(config.get("activation"), version)
        squash = (
            []
            if function == "linear"
            else [Nonlinearity(name, function.removeprefix("log_") if "softmax" in function else function)]
        )
        return [*([keras_weights.dense(name, values)] if kind == "Dense" else []), *squash]
    if kind == "Softmax" and config.get("axis", -1) == -1:
        return [Nonlinearity(name, "softmax")]
    if kind == "ReLU" and not any(config.get(key) for key in ("max_value", "negative_slope", "threshold")):
        return [Nonlinearity(name, "relu")]
    if kind in _POOLS and config.get("data_format", "channels_last") == "channels_last":
        return [Pooling(name, _POOLS[kind])]
    if kind == "Masking":
        return [Mask(name, float(config.get("mask_value", 0)))]
    if kind in _NORMALISATIONS and values and _on_features(layer) and not any(map(config.get, _UNUSUAL)):
        return _normalisation(name, kind, config, [floats(name, array).flatten() for array in values])
    return [Unsupported(name, kind, keeps_shape=kind in (*_NORMALISATIONS, "Rescaling", "Lambda"))]


def _normalisation(name: str, kind: str, config: Config, values: list[Tensor]) -> list[Part]:
    ones = torch.ones_like(values[0])
    if kind == "Normalization":
        mean, deviation = values[0], values[1].sqrt().clamp(min=1e-7)
        return [scaling(name, 1 / deviation, -mean / deviation)]
    scale = values.pop(0) if config.get("scale", True) else ones
    shift = values.pop(0) if config.get("center", True) else 0 * ones
    statistics = (values[0], values[1]) if kind == "BatchNormalization" else None
    return Normalisation(name, scale, shift, config["epsilon"], statistics).parts(config["epsilon"])


def _on_features(layer: Config) -> bool:
    """Keras 2 stores the last axis by its number; the caller notes how many the input has."""
    return bool(np.ravel(layer["config"].get("axis", -1)).tolist() in ([-1], [layer["rank"] - 1]))


def _activation(stored: Any, version: str) -> str:
    if isinstance(stored, dict):  # a function or a layer, named in either of two places
        inner = stored.get("config")
        stored = inner if isinstance(inner, str) else f"{stored.get('class_name')} layer"
    name = str(stored or "linear")
    return "hard_sigmoid_keras2" if name == "hard_sigmoid" and version.startswith("2") else name


def _recurrent(name: str, layer: Config, arrays: list[np.ndarray], version: str) -> list[Part]:
    config = layer["config"]
    if layer["class_name"] != "Bidirectional":
        spec, tensors = _one_way(name, layer, arrays, version)
        zeros = bool(config.get("zero_output_for_mask"))
        return [Recurrent(name, (spec,), ((tensors,),), zeros_at_mask=zeros), *_ending(name, config)]
    inner, half = config["layer"], len(arrays) // 2
    spec, ahead = _one_way(name, inner, arrays[:half], version)
    other, back = _one_way(name, config.get("backward_layer") or inner, arrays[half:], version)
    if spec != other.replace(directions=spec.directions) or spec.directions != ("forward",):
        raise unreadable(name, "its two directions are not alike, or the first of them reads backward", "")
    both: list[Part] = [
        Recurrent(name, (spec.replace(directions=("forward", "backward")),), ((ahead, back),), zeros_at_mask=True)
    ]
    both += _ending(name, inner["config"])
    mode = config.get("merge_mode", "concat")
    if mode in ("sum", "ave"):
        return [*both, keras_weights.merging(name, spec.units, 1.0 if mode == "sum" else 0.5)]
    return both if mode == "concat" else [*both, Unsupported(name, f"merge_mode {mode}")]


def _ending(name: str, config: Config) -> list[Part]:
    return [] if config.get("return_sequences") else [Pooling(name, "final")]


def _one_way(name: str, layer: Config, arrays: list[np.ndarray], version: str) -> tuple[Layer, Any]:
    kind, config = layer["class_name"], layer["config"]
    if kind == "RNN":
        kind, config = config["cell"]["class_name"], config | config["cell"]["config"]
    if kind not in _RECURRENT | _CELLS:
        raise unreadable(name, f"its cell, {kind}, is not a SimpleRNN, GRU or LSTM", "")
    cell, tensors = keras_weights.direction(name, arrays)
    if cell == "gru" and not config.get("reset_after", kind == "CuDNNGRU"):  # with no biases, the weights do not tell
        cell = "gru-reset-before"
    functions = [
        _activation(config.get(key, default), version)
        for key, default in (("activation", "tanh"), ("recurrent_activation", "sigmoid"))
    ]
    for function in functions:
        if function not in ACTIVATIONS:
            raise unreadable(name, f"seqviz has no activation {function!r}", f"It has {', '.join(ACTIVATIONS)}.")
    directions: tuple[Direction] = ("backward" if config.get("go_backwards") else "forward",)
    units = tensors["weight_hh"].shape[1]
    spec = Layer(cell=cell, units=units, directions=directions, activation=functions[0], gate_activation=functions[1])
    return spec, tensors
