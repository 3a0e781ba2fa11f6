"""What a person's module returned, as a readout: curves where it has a value for each step, and numbers otherwise."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from seqviz.player.values import number
from seqviz.tasks.reading import Readout
from seqviz.tracing.trace import Trace

MOST_CURVES = 8
MOST_NUMBERS = 6  # printed of one tensor
MOST_TENSORS = 3


def readout_of(trace: Trace) -> Readout | None:
    """The model's own readout, or one made from `trace.output`."""
    if trace.readout is not None or trace.output is None:
        return trace.readout
    steps = len(trace.tokens)
    title, printed = "", []
    curves: dict[str, np.ndarray] = {}
    for name, whole in _tensors("output", trace.output):
        values = _of_example(whole, *trace.example)
        by_step = None if values is None else _by_step(values, steps)
        if values is None or not values.size:
            printed.append(f"{name} has shape {whole.shape}")
        elif signal := _signal_equal_to(trace, values if by_step is None else by_step):
            printed.append(f"{name} is {signal}")
        elif by_step is not None and not curves:
            width = by_step.shape[1]
            title = f"The module's {name}" + (f": the first {MOST_CURVES} of {width}" if width > MOST_CURVES else "")
            curves = {f"[{i}]" if width > 1 else name: by_step[:, i] for i in range(min(width, MOST_CURVES))}
        else:
            printed.append(f"{name} = {_numbers(values)}")
    if len(printed) > MOST_TENSORS:
        printed[MOST_TENSORS:] = [f"and {len(printed) - MOST_TENSORS} more"]
    verdicts = [f"output {number(x)}" for x in next(iter(curves.values())).tolist()] if len(curves) == 1 else []
    return Readout(title, curves, None, np.zeros(steps), ("", ""), verdicts or [""] * steps, summary="; ".join(printed))


def _tensors(name: str, output: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(output, torch.Tensor):
        yield name, output.detach().cpu().real.double().numpy()
    elif isinstance(output, np.ndarray | int | float):
        if np.asarray(output).dtype.kind in "biuf":
            yield name, np.asarray(output, float)
    elif isinstance(output, Mapping):
        for key, value in output.items():
            yield from _tensors(str(key), value)
    elif isinstance(output, tuple | list):
        names = getattr(output, "_fields", None) or [f"{name}[{index}]" for index in range(len(output))]
        for part, value in zip(names, output, strict=True):
            yield from _tensors(part, value)


def _of_example(values: np.ndarray, example: int, batch: int) -> np.ndarray | None:
    """This sequence's part, without axes of length 1. None if two axes could be the batch."""
    axes = [axis for axis, size in enumerate(values.shape[:2]) if size == batch > 1]
    if len(axes) > 1:
        return None
    return (values.take(example, axes[0]) if axes else values).squeeze()


def _by_step(values: np.ndarray, steps: int) -> np.ndarray | None:
    if values.ndim not in (1, 2) or steps not in values.shape:
        return None
    return (values if len(values) == steps else values.T).reshape(steps, -1)


def _signal_equal_to(trace: Trace, values: np.ndarray) -> str | None:
    """A name for an output that is already drawn."""
    for layer_pass in reversed(trace.passes):
        for name, signal in layer_pass.signals.items():
            for words, part in ((name, signal), (f"the last {name}", signal[-1])):
                if values.size > 1 and part.shape == values.shape and np.allclose(part, values, atol=1e-5):
                    return words
    return None


def _numbers(values: np.ndarray) -> str:
    listed = ", ".join(number(x, 3) for x in values.ravel()[:MOST_NUMBERS].tolist())
    if values.size == 1:
        return listed
    return f"[{listed}]" if values.size <= MOST_NUMBERS else f"[{listed}, …] ({values.size:,} numbers)"
