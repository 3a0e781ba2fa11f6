"""`seqviz.trace`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from seqviz.api.loading import is_keras, load
from seqviz.errors import InputError, unknown
from seqviz.model import Model
from seqviz.tasks.reading import is_batch
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.isolation import Function
from seqviz.tracing.recording import trace_module
from seqviz.tracing.trace import Trace


def trace(
    model: Model | Function | str | os.PathLike[str],
    inputs: Any,
    *,
    example: int = 0,
    edits: Sequence[Clamp] = (),
    tokens: Sequence[str] | None = None,
    **options: Any,
) -> Trace:
    """Every gate and state of `model` as it reads one sequence.

    A seqviz model (or its name or path) takes text, token ids or a (steps, features) array. Any PyTorch module or other
    callable takes its own input: a tensor, a tuple of arguments or a dict of keyword arguments. `example` picks the
    sequence from a batch, and `tokens` names the steps.
    """
    if is_keras(model):
        model = load(model)
    if callable(model):
        if options:
            raise unknown("option for a PyTorch module", next(iter(options)), ["example", "edits", "tokens"])
        return trace_module(model, inputs, edits, example, tokens)
    if not isinstance(model, Model | str | os.PathLike):
        raise InputError(
            f"Cannot trace a {type(model).__name__}. Give a seqviz model or its path, or a PyTorch module or function."
        )
    model = model if isinstance(model, Model) else load(model)
    batch = inputs if is_batch(inputs, model.network.architecture) else [inputs]
    recorded = model.trace(batch[indices([example], len(batch), "example")[0]], edits, **options)
    if tokens is not None and len(tokens) != len(recorded.tokens):
        raise InputError(f"There are {len(tokens)} tokens for {len(recorded.tokens)} steps. Give one for each.")
    return recorded if tokens is None else replace(recorded, tokens=[str(token) for token in tokens])
