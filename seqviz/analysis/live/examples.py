"""The examples that a person gave with their module, as calls."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor

from seqviz.analysis.live.calls import Call
from seqviz.analysis.live.data import Item, items, parameters
from seqviz.analysis.live.layout import survey
from seqviz.errors import InputError
from seqviz.tasks.reading import check_length, check_text
from seqviz.tracing.isolation import Function, isolated


class ModuleExamples:
    """Numbered from the first row of the first call."""

    def __init__(
        self, function: Function, data: Any, encode: Callable[[str], Any] | None, batch_first: bool | None, tokens: int
    ) -> None:
        self.function, self.encode = function, encode
        self._names = {f"[0][{index}]": parameter.name for index, parameter in enumerate(parameters(function))}
        self._batch_axis: int | None = None  # that is added to what `encode` gives
        self.calls: list[Call] = []
        self.targets: list[Tensor | None] = []
        self.texts: list[str] = []

        with isolated(function):  # a DataLoader draws from the random generator
            batches = self._items(data)
            if (first := next(batches, None)) is None:
                raise InputError("There is nothing to read. Give at least one example.")
            if self.texts:
                first = self._find_batch_axis(self.texts[0], batch_first)
            else:
                self.survey = survey(function, first, self._names, batch_first, getattr(data, "batch_size", None))
            for item in chain([first], batches):
                self.calls.append(Call.of(item.arguments, self.survey.layout, self._names))
                self.targets.append(item.targets)
                if (tokens := tokens - int(self.calls[-1].lengths.sum())) <= 0:
                    break
        self.small = Call.of(self.survey.arguments, self.survey.layout, self._names)
        self.firsts = np.cumsum([0, *(len(call.inputs) for call in self.calls)])

    def _items(self, data: Any) -> Iterator[Item]:
        texts = [data] if isinstance(data, str) else data
        if self.encode is None or not isinstance(next(iter(texts), None), str) or isinstance(data, dict):
            yield from items(self.function, data)
            return
        for text in texts:
            self.texts.append(text)
            yield self._encoded(text)

    def _encoded(self, text: str) -> Item:
        assert self.encode is not None
        if not check_text(text).strip():
            check_length(0)
        try:
            encoded = self.encode(text)
        except Exception as error:
            raise InputError(f"`encode` failed on this text ({type(error).__name__}: {error}).") from error
        if isinstance(encoded, list) and not any(isinstance(each, Tensor) for each in encoded):
            encoded = np.array(encoded)
        if isinstance(encoded, Tensor | np.ndarray) and self._batch_axis is not None:
            encoded = encoded[None] if self._batch_axis == 0 else encoded[:, None]
        return next(items(self.function, encoded))

    def _find_batch_axis(self, text: str, batch_first: bool | None) -> Item:
        """`encode` may give one sequence with no batch axis. It gets the one with which the module reads it whole."""
        arguments = self._encoded(text).arguments[0]
        is_bare = len(arguments) == 1 and isinstance(arguments[0], Tensor)
        axes = [None] if not is_bare else [0, 1, None] if arguments[0].dim() == 1 else [None, 0, 1]
        errors = []
        for self._batch_axis in axes:
            item = self._encoded(text)
            try:
                self.survey = survey(self.function, item, self._names, batch_first, 1)
            except InputError as error:
                errors.append(error)
                continue
            if not self.survey.crossed:
                return item
        raise errors[0] if errors else InputError("The module reads across what `encode` gives. Check its batch_first.")

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def at(self, number: int) -> tuple[Call, int, str | None]:
        """An example's call, its row there, and its text if it has one."""
        index = int(np.searchsorted(self.firsts, number, "right")) - 1
        return self.calls[index], number - int(self.firsts[index]), self.texts[index] if self.texts else None

    def call_for(self, value: Any) -> Call:
        """Another text or batch, laid out as these are."""
        item = self._encoded(value) if isinstance(value, str) else next(items(self.function, value))
        call = Call.of(item.arguments, self.survey.layout, self._names)
        if isinstance(value, str):
            check_length(call.inputs.shape[1])
        return call
