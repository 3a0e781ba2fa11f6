"""What any reader finds in a file: layers with their tensors in PyTorch's layout."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from seqviz.errors import InputError
from seqviz.formats.foreign.vocabulary import Vocabulary
from seqviz.nets.architecture import Layer
from seqviz.nets.cells import CELLS

MAX_DIAGONAL = 4096
TORCH_EPSILON = 1e-5  # the default of its normalisations, and that of the activation "layer_norm"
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
    zeros_at_mask: bool = False  # at a masked step it gives zeros, not what it gave at the step before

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
    kind: str = "dense"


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
    keeps_shape: bool = False  # so the model's own input could be mistaken for what this layer puts out

    def __str__(self) -> str:
        return f"{self.name} ({self.kind})" if self.kind else self.name


@dataclass(frozen=True)
class Mask:
    """Marks the steps that hold only `value`, for later layers to skip."""

    name: str
    value: float


@dataclass(frozen=True, eq=False)
class Normalisation:
    """Batch normalisation if it has statistics of its own, and otherwise layer normalisation."""

    name: str
    scale: Tensor
    shift: Tensor
    epsilon: float
    statistics: tuple[Tensor, Tensor] | None = None  # mean and variance
    stated: bool = True  # False if `epsilon` is only the framework's default

    @property
    def width(self) -> int:
        return len(self.scale)

    def parts(self, epsilon: float) -> list["Part"]:
        if self.statistics:
            mean, variance = self.statistics
            scale = self.scale / (variance.double() + epsilon).sqrt()
            return [scaling(self.name, scale, self.shift - mean * scale)]
        standardised: list[Part] = [Nonlinearity(self.name, "layer_norm"), scaling(self.name, self.scale, self.shift)]
        if math.isclose(epsilon, TORCH_EPSILON, rel_tol=1e-6):
            return standardised
        # Scaling the values by k is the same as dividing epsilon by k².
        factor = torch.full([self.width], math.sqrt(TORCH_EPSILON / epsilon))
        return [scaling(self.name, factor, torch.zeros(self.width)), *standardised]


Part = EmbeddingTable | Recurrent | Linear | Nonlinearity | Pooling | Mask | Normalisation | Unsupported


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
    keras: str | None = None  # the version that saved it, "" if that is not known; None for another framework
    remarks: list[str] = field(default_factory=list)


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
    return (
        Linear(name, floats(name, scale).diag(), floats(name, shift), "scaling")
        if fits
        else Unsupported(name, "scaling")
    )
