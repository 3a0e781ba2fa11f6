"""A few inputs with the outputs of the owner's own code."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqviz.errors import InputError
from seqviz.tasks.reading import as_numbers

MAX_EXAMPLES = 100
ARROW = "=>"
_FORM = f"Give each as an input with its outputs: {{'not bad': [0.04, 0.96]}}, or the line: not bad {ARROW} 0.04 0.96"
_PRINTED = re.compile(r"\b(grad_fn|dtype|device|shape)=(\([^)]*\)|[^,)]*)|[\w.]+\(|[\[\]()]")
ExamplesLike = str | Mapping[Any, Any] | Iterable[tuple[Any, Any]]


class Example(NamedTuple):
    input: Any  # text, ids or numbers
    outputs: np.ndarray  # flat


def parse_examples(examples: ExamplesLike, labels: Sequence[str] | None = None) -> list[Example]:
    """A mapping, pairs, or text: either of those as JSON, or a line for each example."""
    pairs = _from_text(examples) if isinstance(examples, str) else examples
    try:
        listed = [(value, outputs) for value, outputs in (pairs.items() if isinstance(pairs, Mapping) else pairs)]
    except (TypeError, ValueError):
        raise InputError(f"Cannot read the examples. {_FORM}") from None
    if not 0 < len(listed) <= MAX_EXAMPLES:
        raise InputError(f"There are {len(listed):,} examples; give from 1 to {MAX_EXAMPLES}. {_FORM}")
    return [Example(value, _outputs(outputs, labels, number)) for number, (value, outputs) in enumerate(listed, 1)]


def _from_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        lines = [line.rpartition(ARROW) for line in text.splitlines() if line.strip()]
    for _, arrow, line in lines:
        if not arrow:
            raise InputError(f"The example {line!r:.60} has no {ARROW}. {_FORM}")
    return [(value.strip(), outputs) for value, _, outputs in lines]


def _outputs(outputs: Any, labels: Sequence[str] | None, number: int) -> np.ndarray:
    if isinstance(outputs, Mapping):
        outputs = [outputs[label] for label in (labels if labels and set(labels) == set(outputs) else outputs)]
    if isinstance(outputs, str):  # perhaps pasted as PyTorch or NumPy prints it
        outputs = _PRINTED.sub(" ", outputs).replace(";", " ").replace("\n", " ")
    try:
        values = as_numbers(outputs).ravel()
    except InputError:
        raise InputError(f"The outputs of example {number} are not numbers. {_FORM}") from None
    if not np.isfinite(values).all():
        raise InputError(f"The outputs of example {number} hold NaN or infinite values. Leave it out.")
    return values


def rounding(examples: Sequence[Example]) -> float:
    """How far the outputs may be from the true ones, going by their decimals. At least two are taken to be given."""
    values = np.concatenate([example.outputs for example in examples])
    exact = (decimals for decimals in range(2, 7) if np.allclose(values, values.round(decimals), rtol=2e-7, atol=0))
    return 0.5 * 10.0 ** -next(exact, 9)
