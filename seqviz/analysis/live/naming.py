"""Names for a module's steps, features and outputs, from what the person told or else by number."""

import re
from collections.abc import Sequence

from torch import Tensor

from seqviz.errors import InputError

_WAYS_TO_CUT = (r"\S+", r"\w+|[^\w\s]", r"\w+(?:'\w+)?|[^\w\s]", r"[\s\S]")


def step_names(inputs: Tensor, text: str | None, vocabulary: Sequence[str] | None) -> tuple[list[str], list[int]]:
    """For one sequence: the name of each step, and where it ends in `text`.

    The person's own code cuts the text, so its words or letters are used only if there is one for each step.
    """
    for pattern in _WAYS_TO_CUT if text is not None and vocabulary is None else ():
        if len(matches := list(re.finditer(pattern, text or ""))) == len(inputs):
            return [match[0] for match in matches], [match.end() for match in matches]
    if inputs.is_floating_point():
        names = [str(step) for step in range(len(inputs))]
    else:
        known, ids = vocabulary or (), inputs.reshape(len(inputs), -1)[:, 0].tolist()
        names = [str(known[index]) if 0 <= index < len(known) else str(index) for index in ids]
    ends, end = [], 0
    for name in names:
        start = (text or "").lower().find(name.lower(), end)
        ends.append(end := start + len(name) if start >= 0 else end)
    return names, ends if text is not None else list(range(1, len(names) + 1))


def named(names: Sequence[str] | None, count: int, noun: str, option: str) -> list[str]:
    if names is None:
        return [f"{noun} {index}" for index in range(count)]
    if len(names) != count or len(set(map(str, names))) != count:
        raise InputError(
            f"`{option}` has {len(set(map(str, names)))} different names, for {count} {noun}s. Give one for each."
        )
    return [str(name) for name in names]
