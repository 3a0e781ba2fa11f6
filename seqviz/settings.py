"""Every training setting, declared once. The pages, the command line and the model file all read this.

Importing it loads no PyTorch, so that a command's help comes at once.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from seqviz.errors import Spec, lookup
from seqviz.nets.names import TRAINABLE, GateBias

if TYPE_CHECKING:
    from seqviz.nets.anatomy import Cell
    from seqviz.nets.architecture import Direction, Layer

Units = Annotated[int, Field(ge=1, le=2048)]
TEXT = frozenset({"tokens", "vocabulary", "embedding", "vectors", "token_dropout"})
"""The settings that matter only where the input is text."""
SPECIAL = frozenset({"attention", "horizon", "window", "skip", "pooling", "input_noise"})
"""The settings that only a task which names them in `uses` can take."""


def _setting(default: Any, group: str, title: str, description: str, **limits: Any) -> Any:
    extra = {"group": group} | ({"enum": limits.pop("enum")} if "enum" in limits else {})
    return Field(default, title=title, description=description, json_schema_extra=extra, **limits)


def _cell(name: str) -> "Cell":
    from seqviz.nets.cells import CELLS

    return lookup(CELLS, name.lower(), "cell")


class Settings(Spec):
    cell: str = _setting("lstm", "Network", "Cell", "The kind of recurrent cell.", enum=TRAINABLE)
    hidden: Units | tuple[Units, ...] = _setting(
        32, "Network", "Units", "Units in each layer, or one size for each layer: 64, 32."
    )
    layers: int = _setting(1, "Network", "Layers", "Recurrent layers, stacked.", ge=1, le=8)
    bidirectional: bool = _setting(False, "Network", "Bidirectional", "Also read from right to left.")
    attention: bool = _setting(False, "Network", "Attention", "A decoder looks back at every step of its source.")
    activation: Literal["tanh", "relu", "sigmoid"] = _setting(
        "tanh", "Network", "Activation", "What squashes the new state."
    )
    dense: int = _setting(0, "Network", "Dense head", "ReLU units before the output; 0 for none.", ge=0, le=4096)
    pooling: Literal["final", "mean", "max"] = _setting(
        "final", "Network", "Pooling", "What the head reads: the final state, or the mean or maximum over the steps."
    )
    skip: bool = _setting(
        True, "Network", "Linear skip", "Add a linear forecast, so the network learns what it misses."
    )
    gate_bias: GateBias = _setting(
        "chrono",
        "Network",
        "Gate biases",
        "PyTorch's default, a forget bias of 1, or chrono: long memory at the start.",
    )
    holding: bool = _setting(False, "Network", "RNN holds", "Start a simple RNN's U so that it holds its state.")

    tokens: Literal["word", "subword", "character"] = _setting("word", "Input", "Tokens", "How text is cut up.")
    vocabulary: int = _setting(10_000, "Input", "Vocabulary", "The most tokens to know.", ge=4, le=200_000)
    embedding: int = _setting(32, "Input", "Embedding", "Numbers for each token; 0 for one-hot.", ge=0, le=2048)
    max_length: int = _setting(500, "Input", "Maximum length", "The most steps of a training example.", ge=2, le=5000)
    vectors: str | None = _setting(None, "Input", "Word vectors", "A bundled model whose vectors to use, frozen.")
    horizon: int = _setting(1, "Input", "Horizon", "How many steps ahead to forecast.", ge=1, le=1000)
    window: int = _setting(
        0,
        "Input",
        "Window",
        "How many steps a forecast reads; 0 chooses from the season and the horizon.",
        ge=0,
        le=2000,
    )

    dropout: float = _setting(0.0, "Dropout", "Dropout", "Before the output layer.", ge=0, le=0.9)
    input_dropout: float = _setting(0.0, "Dropout", "Input dropout", "Before each recurrent layer.", ge=0, le=0.9)
    recurrent_dropout: float = _setting(
        0.0, "Dropout", "Recurrent dropout", "On the state handed along, one mask for the whole sequence.", ge=0, le=0.9
    )
    token_dropout: float = _setting(0.0, "Dropout", "Token dropout", "Tokens read as unknown.", ge=0, le=0.9)
    input_noise: float = _setting(
        0.0, "Dropout", "Input noise", "The standard deviation of noise added to the scaled inputs.", ge=0, le=10
    )

    optimizer: Literal["adam", "rmsprop", "sgd"] = _setting("adam", "Training", "Optimiser", "How weights are updated.")
    rate: float = _setting(0.01, "Training", "Learning rate", "The peak; it falls to zero by the end.", gt=0, le=1000)
    batch_size: int = _setting(32, "Training", "Batch size", "Examples in each update.", ge=1, le=8192)
    epochs: int = _setting(0, "Training", "Epochs", "Passes over the data; 0 chooses from its size.", ge=0, le=10_000)
    clip: float = _setting(1.0, "Training", "Clipping", "The largest gradient norm; 0 for no clipping.", ge=0)
    weight_decay: float = _setting(0.0, "Training", "Weight decay", "Shrinks weights at each update.", ge=0, le=1)
    seed: int = _setting(0, "Training", "Seed", "The same seed gives the same model.", ge=0, lt=2**31)
    device: Literal["auto", "cpu", "cuda", "cuda-graphs", "mps"] = _setting(
        "auto",
        "Training",
        "Device",
        "auto: CUDA for a large network, else the CPU. cuda-graphs and mps are experimental.",
    )

    @field_validator("cell")
    @classmethod
    def _known_cell(cls, name: str) -> str:
        return _cell(name).name

    @field_validator("hidden", mode="before")
    @classmethod
    def _typed_sizes(cls, value: Any) -> Any:
        """Accept "64, 32" as typed in a page or a shell."""
        sizes = value.replace(",", " ").split() if isinstance(value, str) else value
        return sizes[0] if isinstance(value, str) and len(sizes) == 1 else sizes

    @model_validator(mode="after")
    def _one_size_for_each_layer(self) -> Self:
        if isinstance(self.hidden, tuple) and (self.layers not in (1, len(self.hidden)) or not self.hidden):
            raise ValueError(f"hidden lists {len(self.hidden)} sizes for {self.layers} layers. Give one for each.")
        return self

    @model_validator(mode="after")
    def _suits_the_cell(self) -> Self:
        cell = _cell(self.cell)
        if self.activation != "tanh" and self.activation not in cell.activations:
            takers = ", ".join(name for name in TRAINABLE if self.activation in _cell(name).activations)
            raise ValueError(f"{cell.title} cells cannot use the activation {self.activation}. These can: {takers}.")
        if self.recurrent_dropout and not cell.has_u:
            raise ValueError(f"Recurrent dropout acts on U·h, and {cell.title} cells have no U. Set it to 0.")
        return self

    @property
    def stack(self) -> tuple["Layer", ...]:
        """The recurrent layers that these settings describe."""
        from seqviz.nets.architecture import Layer

        sizes = self.hidden if isinstance(self.hidden, tuple) else (self.hidden,) * self.layers
        directions: tuple[Direction, ...] = ("forward", "backward") if self.bidirectional else ("forward",)
        return tuple(Layer(cell=self.cell, units=n, directions=directions, activation=self.activation) for n in sizes)
