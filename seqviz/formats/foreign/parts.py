"""What any reader finds in a file: layers with their tensors in PyTorch's layout."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from seqviz.errors import InputError
from seqviz.formats.foreign.vocabulary import Vocabulary
from seqviz.nets.architecture import Layer
from seqviz.nets.cells import CELLS

MAX_DIAGONAL = 4096
CELL_BY_BLOCKS = {1: "rnn", 3: "gru", 4: "lstm"}
Tensors = dict[str, Tensor]
"""One layer in one direction, under the names that `Weights` gives them."""


@dataclass(frozen=True, eq=False)
class EmbeddingTable:
    name: str
    weight: Tensor  # (rows, width)
    masks_zero: bool | None = None


@dataclass(frozen=True, eq=False)
class Recurrent:
    name: str
    layers: tuple[Layer, ...]
    tensors: tuple[tuple[Tensors, ...], ...]  # by layer, then direction
    unstated: frozenset[str] = frozenset()  # the corrections that the file has no answer to
    handed: bool = False  # it starts from a state that other layers compute

    def __post_init__(self) -> None:
        width = self.inputs
        for layer, directions in zip(self.layers, self.tensors, strict=True):
            wanted = layer.shapes(width)
            for tensors in directions:
                if (shapes := {name: tuple(tensor.shape) for name, tensor in tensors.items()}) != wanted:
                    raise unreadable(self.name, f"its weights do not fit together ({shapes})")
            width = layer.width

    @property
    def inputs(self) -> int:
        return self.tensors[0][0]["weight_ih"].shape[-1]

    @property
    def width(self) -> int:
        return self.layers[-1].width


@dataclass(frozen=True, eq=False)
class Linear:
    name: str
    weight: Tensor  # (outputs, inputs)
    bias: Tensor | None = None


@dataclass(frozen=True)
class Nonlinearity:
    name: str
    function: str  # a key of ACTIVATIONS, "softmax", or the name of one that seqviz does not have


@dataclass(frozen=True)
class Pooling:
    name: str
    readout: str


@dataclass(frozen=True)
class Unsupported:
    """Anything that seqviz cannot rebuild. Nothing is joined up across it."""

    name: str
    kind: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.kind})" if self.kind else self.name


Part = EmbeddingTable | Recurrent | Linear | Nonlinearity | Pooling | Unsupported


@dataclass
class Contents:
    """Either the file says how its parts are joined, as `chains`; or it is a `bag` of them."""

    format: str
    chains: list[list[Part]] = field(default_factory=list)  # each part reads the one before it
    bag: list[Part] = field(default_factory=list)
    ordered: bool = False  # the bag is in the order the layers were defined
    vocabularies: list[Vocabulary] = field(default_factory=list)
    labels: list[tuple[str, ...]] = field(default_factory=list)
    steps: int | None = None  # the length that the model was built for
    loss: str = ""
    cautions: list[str] = field(default_factory=list)  # assumptions that no correction changes


def unreadable(name: str, why: str, way_out: str = "Trace the live model in Python instead.") -> InputError:
    return InputError(f"Cannot read the layer {name!r}: {why}. {way_out}")


def floats(name: str, values: np.ndarray | Tensor) -> Tensor:
    """A float32 copy of a layer's weights."""
    tensor = values.float() if isinstance(values, Tensor) else torch.from_numpy(np.array(values, np.float32))
    if not tensor.isfinite().all():
        raise InputError(f"The weights of {name!r} hold NaN or infinite values. Use a checkpoint from before that.")
    return tensor


def blocks(stacked: Tensor, stored: tuple[str, ...], cell: str) -> Tensor:
    """Rows that are stacked in the `stored` order of signals, in PyTorch's order."""
    by_signal = dict(zip(stored, stacked.chunk(len(stored)), strict=True))
    return torch.cat([by_signal[name] for name in CELLS[cell].blocks])


def scaling(name: str, scale: Tensor, shift: Tensor) -> Linear | Unsupported:
    """`x × scale + shift`, which is all that batch normalisation does once it is trained."""
    fits = scale.dim() == 1 and len(scale) <= MAX_DIAGONAL
    return Linear(name, floats(name, scale).diag(), floats(name, shift)) if fits else Unsupported(name, "scaling")
