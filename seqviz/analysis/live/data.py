"""What a person gives as a module's inputs, as the arguments of each call and their right answers."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from seqviz.analysis.live.calls import could_be_lengths
from seqviz.errors import InputError
from seqviz.tracing.isolation import Arguments, Function, as_arguments, name_of

TARGET_KEYS = ("labels", "label", "targets", "target", "y")


class Item(NamedTuple):
    arguments: Arguments
    targets: Tensor | None = None


def parameters(function: Function) -> list[inspect.Parameter]:
    """Those that it is called with."""
    function = getattr(function, "_orig_mod", function)  # the wrapper that torch.compile returns
    try:
        return list(
            inspect.signature(function.forward if isinstance(function, nn.Module) else function).parameters.values()
        )
    except (TypeError, ValueError):
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]


def items(function: Function, data: Any) -> Iterator[Item]:
    """From one batch, or from a DataLoader, list or other iterable of batches."""
    if isinstance(data, Tensor | np.ndarray | tuple | Mapping):
        yield _item(function, data, from_loader=False)
    elif _is_one_batch(data):
        yield _item(function, data, from_loader=True)
    elif isinstance(data, Iterable) and not isinstance(data, str):
        for batch in data:
            yield _item(function, batch, from_loader=True)
    else:
        raise _not_tensors(function, data)


def _is_one_batch(data: Any) -> bool:
    """A DataLoader gives its batches as lists, such as [inputs, labels]."""
    if not isinstance(data, list) or not all(isinstance(part, Tensor) for part in data):
        return False
    return len({(part.dim(), part.dtype, part.shape[2:]) for part in data}) > 1


def _item(function: Function, batch: Any, from_loader: bool) -> Item:
    targets = None
    if isinstance(batch, Mapping):
        batch, targets = _split_by_name(function, batch)
    elif isinstance(batch, list | tuple) and not isinstance(batch, PackedSequence) and batch:
        if not isinstance(batch[0], Tensor | np.ndarray | PackedSequence | Mapping) and from_loader:
            raise _not_tensors(function, batch[0])
        batch, targets = _split_by_position(function, list(batch), from_loader)
    elif not isinstance(batch, Tensor | np.ndarray | PackedSequence):
        raise _not_tensors(function, batch)
    has_targets = isinstance(targets, Tensor | np.ndarray)
    return Item(as_arguments(batch, function), torch.as_tensor(targets).detach().cpu() if has_targets else None)


def _not_tensors(function: Function, value: Any) -> InputError:
    way_out = "With `encode=`, it takes text too." if isinstance(value, str) else "A DataLoader of those will do too."
    return InputError(
        f"{name_of(function)} cannot be given {type(value).__name__} {value!r:.40}. "
        f"Give a tensor, a tuple of its arguments or a dict of its keyword arguments. {way_out}"
    )


def _split_by_name(function: Function, batch: Mapping[str, Any]) -> tuple[Any, Any]:
    """Keys that it does not take are left out. If it takes none of them, it takes the dict itself."""
    taken = parameters(function)
    targets = next((batch[key] for key in TARGET_KEYS if key in batch), None)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken):
        return batch, targets
    named = {parameter.name: batch[parameter.name] for parameter in taken if parameter.name in batch}
    return named or (dict(batch),), targets


def _split_by_position(function: Function, values: list[Any], from_loader: bool) -> tuple[tuple[Any, ...], Any]:
    """The arguments, and the right answers. In a loader's batch those are what is left when it has all it needs."""
    if isinstance(values[0], Mapping) and len(values) <= 2 and from_loader:
        return _split_by_name(function, values[0])[0], values[-1]
    arguments, rest = values[:1], values[1:]
    sizes = getattr(values[0], "shape", ())[:2]

    def are_lengths(value: Any) -> bool:
        return len(sizes) == 2 and (could_be_lengths(value, *sizes) or could_be_lengths(value, *sizes[::-1]))

    def likeliest_lengths() -> int:
        fitting = [index for index, value in enumerate(rest) if are_lengths(value)]
        return max(fitting, key=lambda index: int(max(rest[index])))

    for parameter in parameters(function)[1:]:
        if not rest or parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            break
        if from_loader and "len" in parameter.name and any(map(are_lengths, rest)):
            arguments.append(rest.pop(likeliest_lengths()))
        elif not from_loader or parameter.default is parameter.empty or len(rest) > 1 or "mask" in parameter.name:
            arguments.append(rest.pop(0))
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters(function)):
        kept_back = rest[-1:] if from_loader else []
        return (*arguments, *rest[: len(rest) - len(kept_back)]), next(iter(kept_back), None)
    if len(rest) > 1 and any(map(are_lengths, rest)):  # which it does not take
        rest.pop(likeliest_lengths())
    return tuple(arguments), rest[-1] if rest else None
