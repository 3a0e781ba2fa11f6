"""`seqviz.trace`."""

from collections.abc import Sequence
from typing import Any

from seqviz.api.loading import load
from seqviz.model import Model
from seqviz.tracing.edits import Clamp
from seqviz.tracing.trace import Trace


def trace(model: Model | str, given: Any, *, edits: Sequence[Clamp] = (), **options: Any) -> Trace:
    """Every gate and state of `model` as it reads one text, one array of ids or one (steps, features) array."""
    return (model if isinstance(model, Model) else load(model)).trace(given, edits, **options)
