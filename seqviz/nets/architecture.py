"""The shape of a network, as stored in a model file."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from seqviz.errors import Spec, lookup
from seqviz.nets.anatomy import ACTIVATIONS, Shapes
from seqviz.nets.cells import CELLS
from seqviz.nets.window import Window

Direction = Literal["forward", "backward"]
CellName = Annotated[str, AfterValidator(lambda name: lookup(CELLS, name.lower(), "cell").name)]
ActivationName = Annotated[str, AfterValidator(lambda name: lookup(ACTIVATIONS, name, "activation") and name)]
Size = Annotated[int, Field(ge=1, le=10_000_000)]
Count = Annotated[int, Field(ge=0, le=10_000_000)]


class Embedding(Spec):
    """Turns ids into vectors."""

    rows: Size
    width: Count  # 0: one-hot


class Layer(Spec):
    cell: CellName
    units: Size
    directions: tuple[Direction, ...] = Field(default=("forward",), min_length=1, max_length=2)
    activation: ActivationName = "tanh"
    gate_activation: ActivationName = "sigmoid"
    projection: Count = 0  # an LSTM's `proj_size`

    @property
    def width(self) -> int:
        """How many values it passes on at each step, both directions together."""
        return (self.projection or self.units) * len(self.directions)

    def shapes(self, inputs: int) -> Shapes:
        """Of the weights of one direction."""
        return CELLS[self.cell].shapes(inputs, self.units, self.projection)


class Dense(Spec):
    units: Size
    activation: ActivationName = "relu"


class Masking(Spec):
    """Keras's way with padding: a step that holds only `value` is skipped, though not always by every layer."""

    value: float = 0
    layers: Count = 0  # only this many, from the lowest, skip it; 0: all do, so it is dropped from the input
    zeros: bool = False  # there, the last of those gives zeros; otherwise what it gave at the step before


class Architecture(Spec):
    """Input, recurrent layers, readout, head.

    `readout` is what the head sees: "steps", the top layer at every step; "final", each direction's state once it has
    read everything; "last", the top layer at the last token; "mean" and "max", pooled over the steps.
    With a `decoder`, `layers` read up to a handover step and give their states to its layers, which read the rest.
    """

    tables: tuple[Embedding, ...] = ()  # one for each id that a step carries; their vectors are joined
    features: Count = 0  # with no tables, the numbers that a step carries
    channels: tuple[str, ...] = ()  # their names, in an imported model
    masking: Masking | None = None
    window: Window | None = None  # a forecaster's normalisation and linear skip
    layers: tuple[Layer, ...] = Field(min_length=1, max_length=32)
    decoder: tuple[Layer, ...] = Field(default=(), max_length=32)
    attention: bool = False  # the decoder's top layer looks back at the encoder's, and the head reads what it finds
    readout: Literal["steps", "final", "last", "mean", "max"] = "final"
    dense: tuple[Dense, ...] = Field(default=(), max_length=32)
    outputs: Count = 0  # 0: no head, so gates and no prediction
    tied: bool = False  # the output weights are the last `outputs` rows of the first table

    @property
    def input_width(self) -> int:
        return sum(table.width or table.rows for table in self.tables) or self.features

    @property
    def top_width(self) -> int:
        """How many values the head reads at a step."""
        return self.recurrent[-1].width + self.attention * self.layers[-1].width

    @property
    def recurrent(self) -> tuple[Layer, ...]:
        """All recurrent layers, in the order they run."""
        return self.layers + self.decoder

    @property
    def looks_ahead(self) -> bool:
        return any("backward" in layer.directions for layer in self.layers)

    @property
    def layer_names(self) -> list[str]:
        stacks = {"encoder": self.layers, "decoder": self.decoder} if self.decoder else {"layer": self.layers}
        return [
            f"{role} {index + 1}" if len(stack) > 1 or role == "layer" else role
            for role, stack in stacks.items()
            for index in range(len(stack))
        ]
