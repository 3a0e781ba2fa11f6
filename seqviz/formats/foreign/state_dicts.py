"""Layers from the names and shapes of PyTorch's tensors."""

import re
from collections import defaultdict
from itertools import takewhile

import torch
from torch import Tensor

from seqviz.errors import lookup
from seqviz.formats.foreign import vocabulary
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.parts import (
    CELL_BY_BLOCKS,
    TORCH_EPSILON,
    Contents,
    EmbeddingTable,
    Linear,
    Nonlinearity,
    Normalisation,
    Part,
    Pooling,
    Recurrent,
    Tensors,
    Unsupported,
    floats,
    unreadable,
)
from seqviz.formats.foreign.torch_files import Key, Saved
from seqviz.nets.architecture import Direction, Layer

_WRAPPERS = {"module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "parametrizations"}
_RECURRENT = re.compile(r"((?:weight|bias)_(?:ih|hh|hr))(?:_l(\d+))?(_reverse)?")
_COPY = re.compile(r"(?:[^.]*\.)*?(?:[^.]*_)?(?:ema|swa|averaged|best)(?:_[^.]*)?\.", re.IGNORECASE)
_EMBEDDING = re.compile(r"emb|lookup|wte|vec|w2v|glove", re.IGNORECASE)
_OUTPUT = re.compile(r"fc|linear|dense|out|head|proj|classif|decoder$|^\w*2\w+$", re.IGNORECASE)
_ACTIVATIONS = "torch.nn.modules.activation."


class Checkpoint:
    """The order in which PyTorch's layers run is in their class's code, so they come as a bag."""

    def __init__(self, saved: Saved) -> None:
        levels = zip(*(key[:-1] for key in saved.tensors if "weight" in "".join(key[-1:])), strict=False)
        root = tuple(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
        if any(key[:-1] == root and key[-1].startswith("weight_") for key in saved.tensors if key):  # a lone layer
            root = root[:-1]
        tensors = {_name(key, root): tensor for key, tensor in saved.tensors.items() if key[: len(root)] == root}
        self.copies, self.saved, self.root = _copies(tensors), saved, root  # what is outside `root` is training's
        self.parsed: dict[str, Contents] = {}

    def contents(self, ledger: Ledger) -> Contents:
        copy = "main"
        if len(self.copies) > 1:
            names = sorted(self.copies, key=lambda name: name != "main")
            copy = ledger.ask("weights", "gates", "The file keeps several copies of the weights. Which one?", names)
        if copy not in self.parsed:
            self.parsed[copy] = _contents(lookup(self.copies, copy, "copy of the weights"), self.saved, self.root)
        return self.parsed[copy]


def _contents(tensors: Tensors, saved: Saved, root: Key) -> Contents:
    classes = {_name(key, root): kind for key, kind in saved.classes.items()}
    plain = {_name(key, root): value for key, value in saved.plain.items()}
    owners: dict[str, Tensors] = defaultdict(dict)
    for name, tensor in tensors.items():
        if tensor.dim():
            owner, _, leaf = re.sub(r"\.original(\d)$", r"_original\1", name).rpartition(".")
            owners[owner][leaf] = floats(name, tensor)
    bag: list[Part] = []
    for owner, leaves in owners.items():
        leaves = _in_use(leaves)
        if recurrent := {leaf: leaves.pop(leaf) for leaf in list(leaves) if _RECURRENT.fullmatch(leaf)}:
            if any(re.match(rf"{re.escape(owner)}\.(layer_?norm|ln)", other) for other in owners):
                raise unreadable(owner, "it has normalisation inside its cell")
            bag.append(_recurrent(owner, recurrent, plain.get(f"{owner}.nonlinearity".lstrip("."))))
        if leaves:
            kind = classes.get(owner, "").rpartition(".")[2]
            bag.append(_normalisation(owner, leaves, kind, plain.get(f"{owner}.eps")) or _other(owner, leaves, kind))
    for name, kind in classes.items():
        if kind.startswith(_ACTIVATIONS) and name not in owners:
            bag.append(Nonlinearity(name, kind.removeprefix(_ACTIVATIONS).lower().removeprefix("log")))
        elif pooling := re.search(r"Adaptive(Avg|Max)Pool1d$", kind):
            bag.append(Pooling(name, "max" if pooling[1] == "Max" else "mean"))
        elif kind.endswith("Norm") and name not in owners:  # it has no weights, so its size is not known
            bag.append(Unsupported(name, kind.rpartition(".")[2]))
        elif ".quantized." in kind:
            raise unreadable(name, "it is quantised", "Save the model before quantising it.")
    contents = Contents(saved.format, bag=bag, ordered=saved.ordered)
    contents.vocabularies, contents.labels = vocabulary.among(plain)
    return contents


def _name(key: Key, root: Key) -> str:
    pieces = ".".join(key[len(root) :] if key[: len(root)] == root else key).split(".")
    return ".".join(piece for piece in pieces if piece not in _WRAPPERS)


def _copies(tensors: Tensors) -> dict[str, Tensors]:
    copies: dict[str, Tensors] = defaultdict(dict)
    for name, tensor in tensors.items():
        copies[match[0][:-1] if (match := _COPY.match(name)) else "main"][name] = tensor
    whole = {copy: held for copy, held in copies.items() if any("weight_hh" in name for name in held)}
    return whole if len(whole) > 1 else {"main": tensors}


def _in_use(leaves: Tensors) -> Tensors:
    """The weights that a layer computes with, where it stores them dropped, pruned or normalised."""
    weights = dict(leaves)
    for leaf in leaves:
        stem, _, ending = leaf.rpartition("_")
        direction = stem + {"g": "_v", "original0": "_original1"}.get(ending, "?")
        if ending == "raw":
            weights[stem] = weights.pop(leaf)
        elif ending == "orig" and f"{stem}_mask" in leaves:
            weights[stem] = weights.pop(leaf) * weights.pop(f"{stem}_mask")
        elif direction in leaves and leaves[leaf].shape == (len(leaves[direction]), 1):
            weights[stem] = weights.pop(leaf) * torch.nn.functional.normalize(weights.pop(direction), dim=1)
    return weights


def _recurrent(owner: str, leaves: Tensors, nonlinearity: object) -> Recurrent:
    by_depth: dict[int, dict[Direction, Tensors]] = defaultdict(lambda: defaultdict(dict))
    for leaf, tensor in leaves.items():
        match = _RECURRENT.fullmatch(leaf)
        assert match is not None
        by_depth[int(match[2] or 0)]["backward" if match[3] else "forward"][match[1]] = tensor
    layers, stack = [], []
    for depth in range(len(by_depth)):
        directions: tuple[Direction, ...] = ("forward", "backward") if "backward" in by_depth[depth] else ("forward",)
        ways = [by_depth[depth][direction] for direction in directions]
        for tensors in ways:
            for name in ("weight_ih", "weight_hh"):
                if name not in tensors or tensors[name].dim() != 2:
                    raise unreadable(owner or "model", f"it has no matrix {name} for layer {depth}")
            if not tensors.keys() & {"bias_ih", "bias_hh"}:
                tensors |= dict.fromkeys(("bias_ih", "bias_hh"), torch.zeros(len(tensors["weight_hh"])))
        rows, width = ways[0]["weight_hh"].shape
        units = ways[0]["weight_hr"].shape[-1] if "weight_hr" in ways[0] else width
        if rows / units not in CELL_BY_BLOCKS:
            raise unreadable(owner or "model", f"{rows} rows for {units} units is not an RNN, a GRU or an LSTM")
        cell, activation = CELL_BY_BLOCKS[rows // units], "relu" if nonlinearity == "relu" else "tanh"
        projection = width if "weight_hr" in ways[0] else 0
        layers.append(
            Layer(cell=cell, units=units, directions=directions, activation=activation, projection=projection)
        )
        stack.append(tuple(ways))
    unstated = {"activation"} if layers[0].cell == "rnn" and nonlinearity is None else set()
    return Recurrent(owner or layers[0].cell, tuple(layers), tuple(stack), frozenset(unstated))


def _normalisation(owner: str, leaves: Tensors, kind: str, epsilon: object) -> Normalisation | None:
    affine, running = {"weight", "bias"}, {"running_mean", "running_var"}
    shapes = {tensor.shape for tensor in leaves.values()}
    if set(leaves) not in (affine, running, affine | running) or len(shapes) > 1 or len(shape := shapes.pop()) > 1:
        return None
    if kind not in ("", "LayerNorm", "BatchNorm1d"):
        return None
    return Normalisation(
        owner,
        leaves.get("weight", torch.ones(shape)),
        leaves.get("bias", torch.zeros(shape)),
        epsilon if isinstance(epsilon, float) else TORCH_EPSILON,
        (leaves["running_mean"], leaves["running_var"]) if "running_mean" in leaves else None,
        stated=isinstance(epsilon, float),
    )


def _other(owner: str, leaves: Tensors, kind: str) -> Part:
    weight, bias = leaves.get("weight"), leaves.get("bias")
    if leaves.keys() == {"bias"} and bias is not None and bias.dim() == 1:
        return Linear(owner, torch.empty(len(bias), 0), bias)  # its weight is tied, and was stored once
    if weight is None or weight.dim() != 2 or leaves.keys() - {"weight", "bias"} or not _fits(weight, bias):
        own = [f"{owner}.{leaf}".lstrip(".") for leaf in leaves]  # parameters of the model itself, such as h0
        return Unsupported(owner if owner and any("weight" in leaf for leaf in leaves) else ", ".join(own[:4]), kind)
    if kind and not kind.endswith(("Embedding", "Linear")):
        return Unsupported(owner, kind)
    named_as_output = _OUTPUT.search(owner.rpartition(".")[2]) and not _EMBEDDING.search(owner)
    is_table = kind.endswith("Embedding") if kind else bias is None and not named_as_output
    return EmbeddingTable(owner, weight) if is_table else Linear(owner, weight, bias)


def _fits(weight: Tensor, bias: Tensor | None) -> bool:
    return bias is None or bias.shape == (len(weight),)
