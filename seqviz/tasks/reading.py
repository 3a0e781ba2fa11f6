"""One input as a network reads it, and what the network makes of it at each step."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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

    @classmethod
    def of(cls, tokens: Sequence[Token]) -> "Reading":
        check_length(len(tokens))
        texts, ids, ends, known = map(list, zip(*tokens, strict=True))
        return cls(texts, Batch(torch.tensor([ids]), torch.tensor([len(ids)])), known, ends)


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


def read(given: Any, tokenizer: Tokenizer | None, architecture: Architecture) -> Reading:
    """Text, ids or numbers, whichever the network takes. Ids and numbers may be typed: "4 17 2", "0.1 2; 0.3 1"."""
    if tokenizer is not None and isinstance(given, str):
        return Reading.of(tokenizer.split(check_text(given)))
    values = _numbers(given)
    if architecture.tables:
        rows = architecture.tables[0].rows
        ids = values.ravel() if isinstance(given, str) else values
        if ids.ndim != 1 or not np.all((ids == ids.round()) & (ids >= 0) & (ids < rows)):
            raise InputError(f"This model takes one sequence of token ids, each a whole number from 0 to {rows - 1}.")
        ids = tokenizer.unmasked(ids) if tokenizer else ids
        check_length(len(ids))
        names, whole = tokenizer.vocabulary if tokenizer else (), ids.astype(np.int64)
        named = len(names)
        return _all_known([names[i] if i < named else str(i) for i in whole.tolist()], torch.from_numpy(whole))
    if architecture.features == 1 and (values.ndim == 1 or isinstance(given, str)):
        values = values.reshape(-1, 1)
    if values.ndim != 2 or values.shape[1] != architecture.features:
        raise InputError(f"This model takes (steps, {architecture.features}) numbers, not shape {values.shape}.")
    check_length(len(values))
    return _all_known([str(step) for step in range(len(values))], torch.from_numpy(values.astype(np.float32, "C")))


def _all_known(tokens: list[str], inputs: torch.Tensor) -> Reading:
    steps = len(tokens)
    return Reading(tokens, Batch(inputs[None], torch.tensor([steps])), [True] * steps, list(range(1, steps + 1)))


def _numbers(given: Any) -> np.ndarray:
    if isinstance(given, str):
        lines = check_text(given).replace(";", "\n").replace(",", " ").splitlines()
        given = [line.split() for line in lines if line.strip()]
    try:
        values = np.asarray(given.detach().cpu() if isinstance(given, torch.Tensor) else given, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "Expected numbers, the same count for each step. Text needs a model with a vocabulary."
        ) from None
    if not values.size:
        check_length(0)
    if not np.all(np.abs(values) <= np.finfo(np.float32).max):
        raise InputError("The input holds NaN or infinite values. Fill or remove them.")
    return values
