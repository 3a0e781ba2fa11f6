"""What a file may leave unsaid. The API, the command line and the page all read `Corrections`."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, cast

from pydantic import BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from seqviz.errors import Spec

T = TypeVar("T")
ActivationChoice = Literal["tanh", "relu", "sigmoid", "linear"]
Unset = SkipJsonSchema[None]


def _listed(names: Any) -> Any:
    """Names may be typed with commas between them."""
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]


def _field(title: str, description: str) -> Any:
    return Field(None, title=title, description=description)


class Corrections(Spec):
    """None leaves a choice to the file, or to an assumption that is then reported."""

    weights: str | Unset = _field("Weights", "Which copy to read, in a checkpoint that also keeps an averaged one.")
    layers: Names | Unset = _field(
        "Layers", "The recurrent layers to show, in the order they run, with commas between."
    )
    inputs: Literal["tokens", "numbers"] | Unset = _field(
        "Input", "tokens: looked up in the embedding, or one-hot. numbers: given straight to the first recurrent layer."
    )
    activation: ActivationChoice | Unset = _field("Activation", "What squashes a recurrent layer's new state.")
    gate_activation: Literal["sigmoid", "hard_sigmoid", "hard_sigmoid_keras2"] | Unset = _field(
        "Gate activation", "hard_sigmoid has a slope of 1/6, as in Keras 3; hard_sigmoid_keras2 has 0.2."
    )
    reset_after: bool | Unset = _field(
        "Reset after", "Whether a GRU applies its reset gate after the recurrent weights."
    )
    backward: bool | Unset = _field("Reads backward", "Whether the model reads from the last step to the first.")
    readout: Literal["final", "last", "mean", "max", "steps"] | Unset = _field(
        "Readout",
        "What the head sees. final: each direction's state after the whole input. last: the output at the last step. "
        "mean, max: pooled over the steps. steps: every step.",
    )
    tied: bool | Unset = _field("Tied weights", "Whether one matrix is both the embedding and the output layer.")
    dense_activation: ActivationChoice | Unset = _field(
        "Dense activation", "What stands between the head's dense layers."
    )
    predicts: Literal["classes", "multi-label", "next-token", "values", "none"] | Unset = _field(
        "Predicts", "What the outputs mean. values: numbers as they are. none: gates and no prediction."
    )
    labels: Names | Unset = _field("Labels", "The names of the outputs in order, with commas between.")
    alphabet: str | Unset = _field(
        "Alphabet",
        r"The characters in the order of their ids, with \n for a new line; or a name such as string.printable.",
    )
    first_id: Annotated[int, Field(ge=0)] | Unset = _field(
        "First id", "The id of the vocabulary's first token. Tokens past the model's last id are dropped."
    )
    tokens: Literal["word", "space", "character"] | Unset = _field(
        "Tokens", "How text is cut. word: words and punctuation apart. space: at spaces only."
    )
    lowercase: bool | Unset = _field("Lower case", "Whether text is put in lower case first.")
    padding: Literal["none", "before", "after", "masked"] | Unset = _field(
        "Padding", "before, after: text is padded or cut to a length. masked: the model skips the padding id."
    )
    length: Annotated[int, Field(ge=1, le=5000)] | Unset = _field("Length", "The steps that text is padded or cut to.")


def shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value[:12]) + (", …" if value[12:] else "")
    return ("no", "yes")[value] if isinstance(value, bool) else str(value)


class Fact(NamedTuple):
    kind: Literal["Read", "Assumed", "Corrected", "Left out"]
    text: str
    correction: str | None = None  # the field of `Corrections` that changes it
    reason: str = ""

    @property
    def sentence(self) -> str:
        return f"{self.text} {self.reason}".strip()

    def __str__(self) -> str:
        return f"{self.kind}: {self.sentence}"


@dataclass
class Ledger:
    """Every choice goes through here, so none is silent and each can be overruled."""

    corrections: Corrections
    facts: list[Fact] = field(default_factory=list)
    choices: dict[str, Any] = field(default_factory=dict)  # the corrections that apply to this file, and their values
    wants_vocabulary: bool = False  # it has none, and looks as if it reads tokens

    def read(self, text: str) -> None:
        self.facts.append(Fact("Read", text))

    def assume(self, text: str) -> None:
        self.facts.append(Fact("Assumed", text))

    def leave_out(self, text: str) -> None:
        self.facts.append(Fact("Left out", text))

    def choose(self, name: str, default: T, doubt: str | None = None) -> T:
        """The correction if there is one. Otherwise `default`: an assumption if there is `doubt`, else certain."""
        if name in self.choices:
            return cast(T, self.choices[name])
        correction = getattr(self.corrections, name)
        self.choices[name] = value = default if correction is None else correction
        text = f"{name.replace('_', ' ')} = {shown(value)}."
        if correction is not None:
            self.facts.append(Fact("Corrected", text, name))
        elif doubt:
            self.facts.append(Fact("Assumed", text, name, doubt))
        return value

    def close(self) -> None:
        for name in self.corrections.model_dump(exclude_none=True):
            if name not in self.choices:
                self.leave_out(f"the correction of {name}, which does not apply to this model.")
