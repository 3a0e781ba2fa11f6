"""Finding the answers in whatever a module returns: a tensor, or tuples, dicts and dataclasses of them."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import PackedSequence, pad_packed_sequence

from seqviz.analysis.live.calls import BATCH_FIRST, Axes
from seqviz.errors import InputError, lookup
from seqviz.questions import Ambiguous, Question

Selector = str | int | Callable[[Any], Tensor] | None
"""A key or position in what is returned ("logits", 0, "1.0"), or a function of it."""


def tensors_in(returned: Any, path: str = "") -> dict[str, Tensor | PackedSequence]:
    """By their keys and positions, joined with dots."""
    if isinstance(returned, Tensor | PackedSequence):
        return {path: returned}
    parts: Any = ()
    if isinstance(returned, Mapping):
        parts = returned.items()
    elif isinstance(returned, list | tuple):
        parts = zip(getattr(returned, "_fields", range(len(returned))), returned, strict=True)
    elif dataclasses.is_dataclass(returned):
        parts = vars(returned).items()
    return {name: each for key, part in parts for name, each in tensors_in(part, f"{path}.{key}".lstrip(".")).items()}


def candidates(returned: Any, final_states: Sequence[Tensor]) -> list[str]:
    """The tensors that could be the answers: not a loss, a class's number or the state that a layer ended on."""
    tensors = {
        path: each.data if isinstance(each, PackedSequence) else each for path, each in tensors_in(returned).items()
    }
    floats = [path for path, each in tensors.items() if each.is_floating_point()]
    with_axes = [path for path in floats if tensors[path].dim()] or floats
    return [path for path in with_axes if not _is_state(tensors[path], final_states)] or with_axes[:1]


def _is_state(values: Tensor, final_states: Sequence[Tensor]) -> bool:
    """Whether it is some of the final states, stacked."""
    for size in {state.numel() for state in final_states if not values.numel() % state.numel()}:
        alike = [state.flatten() for state in final_states if state.numel() == size]
        parts = values.detach().cpu().reshape(-1, size).to(alike[0])
        if len(parts) <= len(alike) and all(any(torch.allclose(a, b, atol=1e-4) for b in alike) for a in parts):
            return True
    return False


def chooser(name: str, paths: list[str], select: Selector) -> Callable[[Any], Tensor | PackedSequence]:
    """What takes the answers from what is returned. `paths` are the candidates."""
    if callable(select):
        return select
    if select is None and not paths:
        raise InputError(f"{name} returns no tensor of floats. Give `select=`, a function that takes one from it.")
    if select is None and len(paths) > 1:
        how = f"Say which with select={int(paths[0]) if paths[0].isdecimal() else paths[0]!r}."
        raise Ambiguous(
            Question("select", f"Which of the tensors that {name} returns is its answer?", tuple(paths), how=how)
        )

    def choose(returned: Any) -> Tensor | PackedSequence:
        if isinstance(select, int) and isinstance(returned, list | tuple) and -len(returned) <= select < len(returned):
            return lookup(tensors_in(returned[select]), "", "tensor")
        return lookup(tensors_in(returned), paths[0] if select is None else str(select), "returned tensor")

    return choose


class Shape(NamedTuple):
    """How the answers are laid out."""

    axes: Axes
    merged: bool = False  # examples and steps share the first axis, in the order that `axes` gives

    def arranged(self, answers: Tensor | PackedSequence, count: int, steps: int) -> Tensor:
        """(count, outputs), or with an answer at each step (count, steps, outputs)."""
        if isinstance(answers, PackedSequence):
            return pad_packed_sequence(answers, True, total_length=steps)[0].reshape(count, steps, -1)
        return self._from_tensor(answers, count, steps)

    def _from_tensor(self, answers: Tensor, count: int, steps: int) -> Tensor:
        if self.merged:
            answers = answers.unflatten(0, (count, -1) if self.axes == BATCH_FIRST else (-1, count))
        if self.axes.steps is None:
            return (answers.movedim(self.axes.batch, 0) if self.axes.batch and count > 1 else answers).reshape(
                count, -1
            )
        if (
            count == 1
            and not self.merged
            and self.axes.batch is not None
            and answers.shape[self.axes.batch :][:1] != (1,)
        ):
            answers = answers.unsqueeze(self.axes.batch)  # it was squeezed
        ordered = self.axes.batch_first(answers)
        ordered = ordered.reshape(count, ordered.shape[1], -1)
        return pad(ordered, (0, 0, 0, steps - ordered.shape[1]))  # unpacking stops at the longest sequence


def shape_of(
    answers: Tensor | PackedSequence, sequence: Axes, count: int, steps: int, shorter: tuple[Tensor, int] | None
) -> Shape:
    """For `count` sequences of `steps` steps. `shorter` is the answers for fewer steps, and that number, if it runs."""
    if isinstance(answers, PackedSequence):
        return Shape(BATCH_FIRST)
    sizes = list(answers.shape)
    if shorter is None:
        step_axes = [axis for axis, size in enumerate(sizes[:-1]) if size == steps]
    else:
        fewer, short_steps = shorter
        moved = [axis for axis, size in enumerate(fewer.shape[: len(sizes)]) if size != sizes[axis]]
        if count > 1 and moved == [0] and len(fewer) == count * short_steps:
            return Shape(sequence if sequence.batch else BATCH_FIRST, merged=True)
        step_axes = [axis for axis in moved if fewer.shape[axis] == short_steps]
    step_axis = sequence.steps if sequence.steps in step_axes else next(iter(step_axes), None)
    if sequence.batch is None:
        return Shape(Axes(None, 0 if step_axis == 0 else None))
    batch_axes = [axis for axis, size in enumerate(sizes) if size == count and axis != step_axis]
    if not batch_axes and count > 1:
        raise InputError(
            f"What it returns has shape {tuple(sizes)}, with no row for each of {count} examples. Give `select=`, "
            "a function that takes their answers from it, or `batch_first=` if the input's axes were mistaken."
        )
    return Shape(Axes(next(iter(batch_axes), 0), step_axis))
