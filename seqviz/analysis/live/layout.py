"""Finding out, by running it, which argument of a module is the sequence and which of its axes are the steps."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from seqviz.analysis.live.calls import (
    BATCH_FIRST,
    CHANNELS_FIRST,
    STEPS_FIRST,
    UNBATCHED,
    Axes,
    Call,
    InputLayout,
    flattened,
)
from seqviz.analysis.live.data import Item
from seqviz.analysis.live.returned import candidates, tensors_in
from seqviz.analysis.live.source import source_of
from seqviz.errors import InputError
from seqviz.tracing.isolation import Arguments, Function, call, copies, isolated, modules_of, name_of
from seqviz.tracing.recording import Recording, record_module

MOST_TRIED = 4  # arguments, as the sequence
SMOOTHER = 0.7  # how much more alike neighbours along one axis must be, for it to be taken as time
NO_ROWS = (
    "Its recurrent layer is given one sequence at a time, so its states cannot be matched to the examples of a batch. "
    "Give the layer the whole batch, or look at one example with `seqviz.trace`."
)
_STEPS_FIRST_IN_CODE = re.compile(
    r"batch_first\s*=\s*False|^(seq\w*|T|time\w*|steps), *(batch\w*|B|N)\b.*=.*(shape|size)"
)


class Survey(NamedTuple):
    layout: InputLayout
    arguments: Arguments  # a small call that runs
    recording: Recording | None  # of that call; None if no recurrence was found
    no_recurrence: str  # why not
    answer_paths: list[str]  # the tensors it returned that could be its answers
    crossed: bool = False  # its recurrence runs along the axis of examples
    unsure: bool = False  # it runs along the first axis, and nothing says whether that holds steps or examples


def survey(
    function: Function, item: Item, names: Mapping[str, str], batch_first: bool | None, size: int | None
) -> Survey:
    """`size` is the number of examples in a batch, if a DataLoader says so."""
    values = flattened(item.arguments)[1]
    tries = (_try(function, item.arguments, index, names, batch_first) for index in _sequences(function, values))
    first = next(tries)
    result, returned = next((each for each in chain([first], tries) if _has_its_steps(each[0], names)), first)
    sequence, paths = result.layout.sequence, result.answer_paths
    small, whole = flattened(result.arguments)[1][sequence], values[sequence]
    if result.layout.axes not in (BATCH_FIRST, STEPS_FIRST) or isinstance(small, PackedSequence):
        return result

    answer = tensors_in(returned).get(paths[0]) if paths else None
    answer_shape = answer.shape if isinstance(answer, Tensor) else torch.Size()
    by_answer = _by_sizes(small, answer_shape[:2])
    if result.layout.axes == BATCH_FIRST:
        answers_second_axis = by_answer is False and answer_shape[0] == small.shape[1]
        if result.recording and (batch_first is False or (batch_first is None and answers_second_axis)):
            return result._replace(
                layout=result.layout if by_answer else InputLayout(sequence, STEPS_FIRST), crossed=True
            )
        return result

    if batch_first is None:
        others = [torch.as_tensor(value) for value in values if isinstance(value, Tensor | list) and value is not whole]
        signs = [
            _by_sizes(whole, [] if size is None else [size]),
            *(_by_sizes(whole, other.shape[:2]) for other in (item.targets, *others) if other is not None),
            by_answer,
            False if _says_steps_first(function) else None,
            _by_smoothness(whole),
            None if _could_be_an_oversight(function) else False,
        ]
        batch_first = next((sign for sign in signs if sign is not None), None)
    if batch_first:  # if its answers are for what it takes as examples, it can only be run that way
        return result._replace(
            layout=result.layout if by_answer is False else InputLayout(sequence, BATCH_FIRST), crossed=True
        )
    return result._replace(unsure=batch_first is None and whole.shape[1] > 1)


def _try(
    function: Function, whole: Arguments, sequence: int, names: Mapping[str, str], batch_first: bool | None
) -> tuple[Survey, object]:
    """With one of the arguments taken as the sequence. Also gives what the small call returned."""
    arguments, returned = _small_call(function, whole, sequence, names)
    try:
        recording, no_recurrence = record_module(function, *arguments), ""
    except InputError as error:
        recording, no_recurrence = None, str(error)
    small = flattened(arguments)[1][sequence]
    axes = BATCH_FIRST if isinstance(small, PackedSequence) else _axes_read(small, recording, batch_first)
    paths = candidates(returned, _final_states(recording))
    if recording and axes.batch is not None and isinstance(small, Tensor):
        first = recording.passes[0]
        if len(first.lengths) == 1 < small.shape[axes.batch]:
            recording, no_recurrence = None, NO_ROWS
        elif (
            axes == BATCH_FIRST and first.steps != small.shape[1] and _has_channels_first(function, arguments, sequence)
        ):
            axes = CHANNELS_FIRST
    return Survey(InputLayout(sequence, axes), arguments, recording, no_recurrence, paths), returned


def _has_channels_first(function: Function, arguments: Arguments, sequence: int) -> bool:
    """A convolution takes any number of steps, but only its own number of channels."""
    _, values, spec = flattened(arguments)

    def takes_fewer(axis: int) -> bool:
        cut = [*values[:sequence], values[sequence].narrow(axis, 1, values[sequence].shape[axis] - 1)]
        try:
            with isolated(function):
                call(function, *copies(*spec.unflatten(cut + values[sequence + 1 :])))
        except InputError:
            return False
        return True

    return values[sequence].dim() == 3 and takes_fewer(2) and not takes_fewer(1)


def _has_its_steps(survey: Survey, names: Mapping[str, str]) -> bool:
    """Whether the first recurrent layer read as many steps as the sequence has."""
    small = Call.of(survey.arguments, survey.layout, names)
    return not survey.recording or survey.recording.passes[0].steps in (small.inputs.shape[1], int(small.lengths.max()))


def _sequences(function: Function, values: list[object]) -> list[int]:
    """The arguments that could be the sequence, likeliest first: static features have fewer axes."""

    def rank(value: object) -> int:
        if isinstance(value, PackedSequence):
            return 3
        if not isinstance(value, Tensor) or value.dtype == torch.bool:
            return 0
        return min(value.dim() + (value.dim() > 0 and not value.is_floating_point()), 3)

    ranks = [rank(value) for value in values]
    if not any(ranks):
        raise InputError(f"None of the arguments for {name_of(function)} is a sequence. Give it as a tensor.")
    return sorted((index for index, rank in enumerate(ranks) if rank), key=lambda index: -ranks[index])[:MOST_TRIED]


def _small_call(
    function: Function, arguments: Arguments, sequence: int, names: Mapping[str, str]
) -> tuple[Arguments, object]:
    """A call with a few rows, as many as no other axis has, so that sizes tell the axes apart; and what it returns.

    If it takes no other number of rows, that is the call as it was given.
    """
    value = flattened(arguments)[1][sequence]
    is_packed = isinstance(value, PackedSequence)
    taken = {len(value.batch_sizes)} if is_packed else set(value.shape)
    count = next(size for size in (3, 5, 7, 11, 13, 17) if size not in taken)
    for axes in [BATCH_FIRST] if is_packed else [BATCH_FIRST, STEPS_FIRST] if value.dim() > 1 else []:
        whole = Call.of(arguments, InputLayout(sequence, axes), names)
        small = whole.arguments((torch.arange(count) % len(whole.inputs)).sort().values)
        try:
            with isolated(function):
                return small, call(function, *copies(*small))
        except InputError:
            continue
    with isolated(function):
        return arguments, call(function, *copies(*arguments))


def _final_states(recording: Recording | None) -> list[Tensor]:
    finals = []
    for each in recording.passes if recording else ():
        end = each.lengths - 1 if each.direction == "forward" else torch.zeros_like(each.lengths)
        finals += [each.signals[name][torch.arange(len(end)), end] for name in each.cell.states]
    return finals


def _axes_read(sequence: Tensor, recording: Recording | None, batch_first: bool | None) -> Axes:
    """As the first recurrent layer takes them."""
    if sequence.dim() == 1:
        return UNBATCHED
    if recording is None:
        return STEPS_FIRST if batch_first is False else BATCH_FIRST
    first = recording.passes[0]
    count, steps, shape = len(first.lengths), first.steps, sequence.shape
    usual = [STEPS_FIRST, BATCH_FIRST] if batch_first is False else [BATCH_FIRST, STEPS_FIRST]
    layouts = [*usual, CHANNELS_FIRST] if sequence.dim() > 2 else usual
    batched = [axes for axes in layouts if shape[axes.batch or 0] == count]
    exact = [axes for axes in batched if shape[axes.steps or 0] == steps]
    if not exact and count == 1 and shape[0] == steps:
        return UNBATCHED
    if not exact and count == 1 and steps in (shape[1], shape[0] * shape[1]):  # each example in turn, or end to end
        return usual[0]
    long_enough = [axes for axes in batched if shape[axes.steps or 0] >= steps]  # padding was dropped, or steps pooled
    return [*exact, *long_enough, *batched, UNBATCHED if count == 1 else usual[0]][0]


def _by_sizes(sequence: Tensor, sizes: "torch.Size | list[int]") -> bool | None:
    """Whether something with a row for each example shares the sequence's first axis, and not its second."""
    first, second = (size in sizes for size in sequence.shape[:2])
    return None if first == second else first


def _says_steps_first(function: Function) -> bool:
    if getattr(function, "batch_first", None) is False:
        return True
    return any(_STEPS_FIRST_IN_CODE.search(line.text.split("#")[0]) for line in source_of(function))


def _could_be_an_oversight(function: Function) -> bool:
    """PyTorch's layers take steps first unless told otherwise. Whoever wrote a loop chose its axis."""
    return any(isinstance(module, torch.nn.RNNBase) and not module.batch_first for module in modules_of(function))


def _by_smoothness(sequence: Tensor) -> bool | None:
    """In a series, and in padding, neighbouring steps are more alike than neighbouring examples."""
    if min(sequence.shape[:2]) < 4:
        return None
    changes = [sequence.diff(dim=axis).abs() for axis in (0, 1)]
    first, second = (float((each if each.is_floating_point() else each > 0).float().nanmean()) for each in changes)
    return True if second < SMOOTHER * first else False if first < SMOOTHER * second else None
