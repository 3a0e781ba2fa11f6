"""The arguments of one call as a batch of sequences, from which other examples, steps and values can be made."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from torch.utils._pytree import TreeSpec, keystr, tree_flatten_with_path

from seqviz.errors import InputError
from seqviz.tracing.isolation import Arguments


class Axes(NamedTuple):
    """Which axes of a tensor hold the examples and the steps. None: it has no such axis."""

    batch: int | None = None
    steps: int | None = None

    def batch_first(self, values: Tensor) -> Tensor:
        """(batch, steps, …), or (batch, …) if it has no steps."""
        if self.batch is None:
            return values[None]
        axes = [axis for axis in self if axis is not None]
        return values.movedim(axes, list(range(len(axes))))

    def restored(self, values: Tensor) -> Tensor:
        """The reverse of `batch_first`."""
        if self.batch is None:
            return values[0]
        axes = [axis for axis in self if axis is not None]
        return values.movedim(list(range(len(axes))), axes).contiguous()


BATCH_FIRST, STEPS_FIRST, CHANNELS_FIRST, UNBATCHED = Axes(0, 1), Axes(1, 0), Axes(0, 2), Axes(None, 0)


class InputLayout(NamedTuple):
    """Which of a call's values is the sequence, and its axes."""

    sequence: int
    axes: Axes


def flattened(arguments: Arguments) -> tuple[list[str], list[Any], TreeSpec]:
    """The path of each value among the arguments, the values, and how to put them together again."""

    def is_one_value(value: Any) -> bool:
        return isinstance(value, PackedSequence) or _is_whole_numbers(value)

    pairs, spec = tree_flatten_with_path(arguments, is_leaf=is_one_value)
    return [keystr(path) for path, _ in pairs], [value for _, value in pairs], spec


def _is_whole_numbers(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)


def could_be_lengths(value: Any, count: int, steps: int) -> bool:
    if not (_is_whole_numbers(value) or isinstance(value, Tensor)):
        return False
    lengths = torch.as_tensor(value)
    if lengths.shape != (count,) or lengths.is_floating_point() or lengths.dtype == torch.bool:
        return False
    return bool(lengths.min() >= 1 and lengths.max() <= steps)


@dataclass(frozen=True, eq=False)
class Call:
    values: list[Any]  # the arguments, flattened
    names: list[str]  # of those values
    spec: TreeSpec
    layout: InputLayout
    axes: dict[int, Axes]  # of the other tensors that have a row for each example
    lengths_at: int | None  # the value that gives the lengths
    inputs: Tensor  # the sequences: (batch, steps, …), on the CPU
    lengths: Tensor  # (batch,), up to each one's last token
    front: Tensor  # (batch,): the steps of padding before the first token, which the stated lengths leave out

    @classmethod
    def of(cls, arguments: Arguments, layout: InputLayout, names: Mapping[str, str]) -> "Call":
        """`names` gives the parameter that a path such as "[0][1]" fills."""
        paths, values, spec = flattened(arguments)
        labels = [names.get(path, re.sub(r"^.*\['(\w+)'\]$", r"\1", path)) for path in paths]
        sequence, lengths = values[layout.sequence] if layout.sequence < len(values) else None, None
        if isinstance(sequence, PackedSequence):
            inputs, lengths = pad_packed_sequence(sequence, batch_first=True)
        elif (
            isinstance(sequence, Tensor)
            and sequence.numel()
            and sequence.dim() > max(axis or 0 for axis in layout.axes)
        ):
            inputs = layout.axes.batch_first(sequence)
        else:
            raise InputError("This input is empty, or not shaped like the first. Give arguments of the same kind.")
        count, steps = inputs.shape[:2]
        others = {index: value for index, value in enumerate(values) if index != layout.sequence}

        def gives_lengths(index: int) -> bool:
            if not could_be_lengths(others[index], count, steps):
                return False
            return "len" in labels[index] or max(others[index]) == steps

        lengths_at = next(filter(gives_lengths, others), None)
        if lengths_at is not None:
            lengths = torch.as_tensor(others.pop(lengths_at)).cpu().long()
        tensors = {index: value for index, value in others.items() if isinstance(value, Tensor)}
        axes = {index: axes_like(value, layout.axes, count, steps) for index, value in tensors.items()}
        axes = {index: each for index, each in axes.items() if each != Axes()}
        lengths = torch.full((count,), steps) if lengths is None else lengths
        inputs = inputs.detach().cpu()
        front = _padding_in_front(inputs, lengths)
        return cls(values, labels, spec, layout, axes, lengths_at, inputs, lengths + front, front)

    @property
    def states_lengths(self) -> bool:
        return self.lengths_at is not None or isinstance(self.values[self.layout.sequence], PackedSequence)

    @property
    def masks(self) -> list[Tensor]:
        """The other tensors with one value for each step, as (batch, steps)."""
        stepwise = [axes.batch_first(self.values[index]) for index, axes in self.axes.items() if axes.steps is not None]
        return [values.reshape(values.shape[:2]).cpu() for values in stepwise if values[0, 0].numel() == 1]

    def arguments(
        self, rows: Tensor, inputs: Tensor | None = None, lengths: Tensor | None = None, steps: Tensor | None = None
    ) -> Arguments:
        """For some `rows`, with other `inputs` and `lengths` for them, or only some `steps`. Every tensor is a copy."""
        inputs = self.inputs[rows] if inputs is None else inputs
        steps = torch.arange(inputs.shape[1]) if steps is None else steps
        lengths = self.lengths[rows] if lengths is None else lengths
        values = [value.detach().clone() if isinstance(value, Tensor) else value for value in self.values]
        for index, axes in self.axes.items():
            chosen = axes.batch_first(values[index])[rows]
            values[index] = axes.restored(chosen if axes.steps is None else chosen[:, steps])
        if self.lengths_at is not None:
            stated = values[self.lengths_at]
            lengths = (lengths - (steps < self.front[rows, None]).sum(1)).clamp(min=1)
            values[self.lengths_at] = lengths.to(stated, copy=True) if isinstance(stated, Tensor) else lengths.tolist()
        sequence, inputs = values[self.layout.sequence], inputs[:, steps]
        if isinstance(sequence, PackedSequence):
            values[self.layout.sequence] = pack_padded_sequence(inputs.to(sequence.data), lengths, True, False)
        else:
            values[self.layout.sequence] = self.layout.axes.restored(inputs.to(sequence))
        arguments: Arguments = self.spec.unflatten(values)
        return arguments


def _padding_in_front(inputs: Tensor, lengths: Tensor) -> Tensor:
    """Lengths do not say at which end the padding is. It is in front if the steps there, and only there, are alike."""
    at_end = torch.arange(inputs.shape[1]) >= lengths[:, None]
    alike_at_end, alike_in_front = (bool((each == each[:1]).all()) for each in (inputs[at_end], inputs[at_end.flip(1)]))
    return at_end.sum(1) * (alike_in_front and not alike_at_end)


def axes_like(values: Tensor, sequence: Axes, count: int, steps: int) -> Axes:
    """The axes of a tensor that goes with `count` sequences of `steps` steps, judged by its shape."""

    def has(axis: int | None, size: int) -> bool:
        return axis is None or values.shape[axis : axis + 1] == (size,)

    for axes in (sequence, BATCH_FIRST) if sequence.batch is not None else (sequence,):
        if has(axes.batch, count) and has(axes.steps, steps):
            return axes
    if sequence.batch is None:
        return Axes()
    is_state = values.dim() == 3 and values.is_floating_point() and len(values) <= 8  # (layers, batch, units)
    order = (1, 0) if is_state or (sequence.batch == 1 and not values.is_floating_point()) else (0, 1)
    return Axes(next((axis for axis in order if has(axis, count)), None))
