"""`seqviz.trace`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import nn

from seqviz.api.loading import load
from seqviz.errors import InputError, unknown
from seqviz.model import Model
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.modules import trace_module
from seqviz.tracing.trace import Trace


def trace(
    model: Model | nn.Module | str | os.PathLike[str],
    given: Any,
    *,
    example: int = 0,
    edits: Sequence[Clamp] = (),
    tokens: Sequence[str] | None = None,
    **options: Any,
) -> Trace:
    """Every gate and state of `model` as it reads one sequence.

    A seqviz model (or its name or path) takes text, token ids or a (steps, features) array. Any other PyTorch module
    takes what its `forward` does: a tensor, a tuple of arguments or a dict of keyword arguments. `example` picks the
    sequence from a batch, and `tokens` names the steps.
    """
    if isinstance(model, nn.Module):
        if options:
            raise unknown("option for a PyTorch module", next(iter(options)), ["example", "edits", "tokens"])
        return trace_module(model, given, edits, example, tokens)
    if not isinstance(model, Model | str | os.PathLike):
        raise InputError(
            f"Cannot trace a {type(model).__name__}. Give a seqviz model, a PyTorch module, or a saved model's path."
        )
    model = model if isinstance(model, Model) else load(model)
    batch = given if _is_batch(given, model) else [given]
    found = model.trace(batch[indices([example], len(batch), "example")[0]], edits, **options)
    if tokens is not None and len(tokens) != len(found.tokens):
        raise InputError(f"There are {len(tokens)} tokens for {len(found.tokens)} steps. Give one for each.")
    return found if tokens is None else replace(found, tokens=[str(token) for token in tokens])


def _is_batch(given: Any, model: Model) -> bool:
    """An array with one more axis than a sequence has."""
    return bool(getattr(given, "ndim", 0) == (2 if len(model.network.architecture.tables) == 1 else 3))
