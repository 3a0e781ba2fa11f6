"""One input as a network reads it, and what the network makes of it at each step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from seqviz.data.tokenizer import Token, Tokenizer
from seqviz.errors import InputError
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Batch

CHOICES = 5  # how many outputs a readout lists for a step
MAX_STEPS = 5_000
MAX_CHARACTERS = 200_000


@dataclass(frozen=True)
class Reading:
    tokens: list[str]  # what to show for each step
    batch: Batch  # of one sequence
    known: list[bool]
    positions: list[int]  # rising: where each step ends in the input, which lines up models that cut it differently
    given: int | None = None  # the steps from here on were written by the model
    text: str = ""  # what a model that writes has to show for it
    dates: pd.DatetimeIndex | None = None  # of the steps of a series
    channels: dict[str, np.ndarray] = field(default_factory=dict)  # numeric inputs, (steps,), in their units; NaN: gap
    following: np.ndarray = field(default_factory=lambda: np.empty(0))  # what a series did next, if that is known
    notes: tuple[str, ...] = ()  # what the reader of a trace must be told

    @classmethod
    def of(cls, tokens: Sequence[Token]) -> "Reading":
        check_length(len(tokens))
        texts, ids, ends, known = map(list, zip(*tokens, strict=True))
        return cls(texts, Batch(torch.tensor([ids]), torch.tensor([len(ids)])), known, ends)


@dataclass(frozen=True)
class Forecasts:
    """`values[t, k]` is made at step t, for `happened[t + 1 + k]`. Both are in the data's units."""

    name: str  # of the channel
    values: np.ndarray  # (steps, horizon)
    happened: np.ndarray  # (steps + horizon,); NaN in a gap, and past the end of what is known


@dataclass(frozen=True)
class Readout:
    """The prediction at each step, in the terms that the player draws. NaN stands where there is none."""

    title: str  # of the chart of `curves`
    curves: dict[str, np.ndarray]  # name -> (steps,); the first is the one that models are compared on
    domain: tuple[float, float] | None  # the curves' range, if it is fixed
    tint: np.ndarray  # (steps,), from −1 to 1
    tint_key: tuple[str, str]  # what −1 and 1 mean; "" for an end that is not used
    verdicts: list[str]  # a few words for each step, such as "negative 0.81"
    choices: list[list[tuple[str, float]]] = field(default_factory=list)  # each step's likeliest outputs
    captions: list[str] = field(default_factory=list)  # a word under each token
    marks: dict[int, str] = field(default_factory=dict)  # steps worth a look, and why
    summary: str = ""  # the result as a whole, if the last verdict is not it
    forecasts: Forecasts | None = None


def likeliest(chances: torch.Tensor, names: Sequence[str]) -> list[list[tuple[str, float]]]:
    """For each row of (steps, outputs), the few likeliest by name, best first."""
    count = min(CHOICES, chances.shape[1])
    values, indices = (part.numpy().ravel() for part in chances.topk(count))
    pairs = list(zip(np.array(names, object)[indices].tolist(), values.tolist(), strict=True))
    return [pairs[at : at + count] for at in range(0, len(pairs), count)]


def check_length(steps: int) -> None:
    if not steps:
        raise InputError("There is nothing to read. Type a few words.")
    if steps > MAX_STEPS:
        raise InputError(f"This input has {steps:,} tokens; the limit is {MAX_STEPS:,}. Shorten it.")


def check_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"Expected text, not {type(text).__name__} {text!r:.40}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"This text has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}. Shorten it.")
    return text


def read(value: Any, tokenizer: Tokenizer | None, architecture: Architecture) -> Reading:
    """Text, ids or numbers, whichever the network takes. Ids and numbers may be typed: "4 17 2", "0.1 2; 0.3 1"."""
    if tokenizer is not None and isinstance(value, str):
        return Reading.of(tokenizer.split(check_text(value)))
    names = list(architecture.channels) or channel_names(architecture.features)
    if isinstance(value, pd.DataFrame) and names and set(names) <= set(value):
        value = value[names]
    numbers = as_numbers(value)
    if not np.all(np.abs(numbers) <= np.finfo(np.float32).max):
        raise InputError("The input holds NaN or infinite values. Fill or remove them.")
    if architecture.tables:
        return _read_ids(numbers.ravel() if isinstance(value, str) else numbers, tokenizer, architecture.tables[0].rows)
    if architecture.features == 1 and isinstance(value, str):
        numbers = numbers.ravel()
    steps = as_steps(numbers, architecture.features)
    if (masking := architecture.masking) and not masking.layers:  # every layer skips these steps
        steps = steps[(steps.astype(np.float32) != np.float32(masking.value)).any(1)]
    return read_steps(steps, dict(zip(names, steps.T, strict=True)))


def is_batch(value: Any, architecture: Architecture) -> bool:
    """Whether `value` is an array with one more axis than a sequence has."""
    axes = getattr(value, "ndim", 0)
    if len(architecture.tables) == 1 and axes == 2:
        table = architecture.tables[0]
        as_vectors = table.width == 0 and value.shape[1] == table.rows and "float" in str(getattr(value, "dtype", ""))
        return not (as_vectors or _is_one_hot(as_numbers(value), table.rows))
    return axes == 3


def channel_names(count: int) -> list[str]:
    """For numeric inputs that come with no names."""
    return [f"input {index}" for index in range(count)]


def as_steps(numbers: np.ndarray, features: int) -> np.ndarray:
    """(steps, features). A single feature needs no axis of its own."""
    steps = numbers[:, None] if features == 1 and numbers.ndim == 1 else numbers
    if steps.ndim != 2 or steps.shape[1] != features:
        raise InputError(f"This model takes (steps, {features}) numbers, not shape {numbers.shape}.")
    return steps


def read_steps(inputs: np.ndarray, channels: dict[str, np.ndarray], tokens: list[str] | None = None) -> Reading:
    """(steps, features) as the network takes them, with the channels that they were made from."""
    check_length(len(inputs))
    tokens = tokens or [str(step) for step in range(len(inputs))]
    return replace(_all_known(tokens, torch.from_numpy(inputs.astype(np.float32, "C"))), channels=channels)


def _read_ids(numbers: np.ndarray, tokenizer: Tokenizer | None, rows: int) -> Reading:
    ids = numbers.argmax(1) if _is_one_hot(numbers, rows) else numbers
    if ids.ndim != 1 or not np.all((ids == ids.round()) & (ids >= 0) & (ids < rows)):
        raise InputError(
            f"This model takes one sequence of token ids, each a whole number from 0 to {rows - 1}; "
            f"or (steps, {rows}) one-hot rows, each with a single 1."
        )
    ids = (tokenizer.unmasked(ids) if tokenizer else ids).astype(np.int64)
    check_length(len(ids))
    names = tokenizer.vocabulary if tokenizer else ()
    named = len(names)
    return _all_known([names[i] if i < named else str(i) for i in ids.tolist()], torch.from_numpy(ids))


def _is_one_hot(numbers: np.ndarray, rows: int) -> bool:
    if numbers.ndim != 2 or numbers.shape[1] != rows:
        return False
    return bool(np.isin(numbers, (0, 1)).all() and (numbers.sum(1) == 1).all())


def _all_known(tokens: list[str], inputs: torch.Tensor) -> Reading:
    steps = len(tokens)
    return Reading(tokens, Batch(inputs[None], torch.tensor([steps])), [True] * steps, list(range(1, steps + 1)))


def as_numbers(value: Any) -> np.ndarray:
    """An array, a tensor, nested lists or typed rows, in float64."""
    if isinstance(value, str):
        lines = check_text(value).replace(";", "\n").replace(",", " ").splitlines()
        value = [line.split() for line in lines if line.strip()]
    try:
        numbers = np.asarray(value.detach().cpu().double() if isinstance(value, torch.Tensor) else value, np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "Expected numbers, the same count for each step. Text needs a model with a vocabulary."
        ) from None
    if not numbers.size:
        check_length(0)
    return numbers
