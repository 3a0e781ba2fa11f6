"""What a file may leave unsaid. The API, the command line and the page all read `Corrections`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from seqviz.data.rules import MAX_LENGTH, Cut, Side
from seqviz.errors import Spec

Function = Literal["tanh", "relu", "sigmoid", "linear"]
Unset = SkipJsonSchema[None]
Id = Annotated[int, Field(ge=0)]
IdOrNone = Annotated[Id | Literal["none"], WithJsonSchema({"type": "string"})]


def _listed(names: Any) -> Any:
    """Names may be typed with commas between them."""
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]


def _field(title: str, description: str) -> Any:
    return Field(None, title=title, description=description)


class Corrections(Spec):
    """None leaves a choice to the file; if that does not settle it, it is asked."""

    defaults: bool | Unset = _field("Defaults", "Take the framework's default for every question that is left open.")
    weights: str | Unset = _field("Weights", "Which copy to read, in a checkpoint that also keeps an averaged one.")
    layers: Names | Unset = _field(
        "Layers", "The recurrent layers to show, in the order they run, with commas between."
    )
    inputs: Literal["tokens", "numbers"] | Unset = _field(
        "Input", "tokens: looked up in the embedding, or one-hot. numbers: given straight to the first recurrent layer."
    )
    channels: Names | Unset = _field("Channels", "The names of the numbers at each step, with commas between.")
    activation: Function | Unset = _field("Activation", "What squashes a recurrent layer's new state.")
    gate_activation: Literal["sigmoid", "hard_sigmoid", "hard_sigmoid_keras2"] | Unset = _field(
        "Gate activation", "hard_sigmoid has a slope of 1/6, as in Keras 3; hard_sigmoid_keras2 has 0.2."
    )
    reset_after: bool | Unset = _field(
        "Reset after", "Whether a GRU applies its reset gate after the recurrent weights."
    )
    backward: bool | Unset = _field("Reads backward", "Whether the model reads from the last step to the first.")
    zero_state: bool | Unset = _field("Start from zero", "Show the gates from a zero state, whatever the model's own.")
    readout: Literal["final", "last", "mean", "max", "steps"] | Unset = _field(
        "Readout",
        "What the head sees. final: each direction's state after the whole input. last: the output at the last step. "
        "mean, max: pooled over the steps. steps: every step.",
    )
    tied: bool | Unset = _field("Tied weights", "Whether one matrix is both the embedding and the output layer.")
    dense_activation: Function | Unset = _field("Dense activation", "What stands between the head's dense layers.")
    head: Names | Unset = _field("Head", "The layers and activations after the readout, in order: norm, relu, fc.")
    epsilon: Annotated[float, Field(gt=0, le=1)] | Unset = _field("Epsilon", "Of the normalisations in the head.")
    predicts: Literal["classes", "multi-label", "next-token", "values", "none"] | Unset = _field(
        "Predicts",
        "classes: a softmax, or one sigmoid. multi-label: a sigmoid each. values: the numbers as they are. "
        "none: gates and no prediction.",
    )
    labels: Names | Unset = _field("Labels", "The names of the outputs in order, with commas between.")
    alphabet: str | Unset = _field(
        "Alphabet",
        r"The characters in the order of their ids, with \n for a new line; or a name such as string.printable.",
    )
    first_id: Id | Unset = _field(
        "First id", "The id of the vocabulary's first token. Tokens past the model's last id are dropped."
    )
    tokens: Cut | Unset = _field(
        "Tokens",
        "How “it's 2-D!” is cut. word: it's|2|-|D|!  space: it's|2-D!  symbols: it|'|s|2|-|D|!  "
        "no-punctuation: it|s|2|D  keep-apostrophes: it's|2|D  delete-punctuation: its|2D  letters: it|s|D  "
        "basic-english: as torchtext  unspaced: as word, with Chinese, Japanese and Thai by character.",
    )
    lowercase: bool | Unset = _field("Lower case", "Whether text is put in lower case first.")
    unknown_id: IdOrNone | Unset = _field("Unknown id", "The id of what is not in the vocabulary; none skips it.")
    start_id: IdOrNone | Unset = _field("Start id", "The id that is put before a text, or none.")
    end_id: IdOrNone | Unset = _field("End id", "The id that is put after a text, or none.")
    padding: Literal["none", "before", "after", "masked"] | Unset = _field(
        "Padding", "before, after: text is padded to a length. masked: the model skips the padding id."
    )
    padding_id: Id | Unset = _field("Padding id", "The id that text is padded with.")
    length: Annotated[int, Field(ge=1, le=MAX_LENGTH)] | Unset = _field(
        "Length", "The steps that text is padded or cut to."
    )
    truncate: Side | Unset = _field("Truncate", "before: a text that is too long loses its front. after: its end.")
    mask_zero: bool | Unset = _field("Mask zero", "Whether a Keras embedding marks id 0 as padding, to be skipped.")
    masked_layers: Literal["all", "first"] | Unset = _field(
        "Masked layers", "Which layers Keras hands the mask to. Keras 3.16.0 drops it after the first."
    )
