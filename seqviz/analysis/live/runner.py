"""Running a person's module on any rows, steps and values of the batches that they gave."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from seqviz.analysis.live.calls import Call, flattened
from seqviz.analysis.live.embeddings import Embeddings
from seqviz.analysis.live.layout import Survey
from seqviz.analysis.live.returned import Selector, Shape, chooser, shape_of
from seqviz.errors import InputError
from seqviz.nets.network import Batch
from seqviz.tracing.edits import Clamp
from seqviz.tracing.isolation import Arguments, Function, call, isolated, name_of
from seqviz.tracing.recording import Recording, record_module

_TURN = threading.RLock()  # a module is changed for as long as it is isolated


class CallBatch(Batch):
    """Some `rows` of a `call`, whose other arguments go with them."""

    call: Call
    rows: Tensor

    @classmethod
    def of(cls, call: Call, rows: Tensor, batch: Batch | None = None) -> "CallBatch":
        made = cls(*batch or Batch(call.inputs[rows], call.lengths[rows]))
        made.call, made.rows = call, rows
        return made

    @classmethod
    def joined(cls, batches: Sequence["CallBatch"]) -> "CallBatch":
        """Of batches from one call, with as many steps."""
        inputs, lengths, rows = map(torch.cat, zip(*((b.inputs, b.lengths, b.rows) for b in batches), strict=True))
        return cls.of(batches[0].call, rows, Batch(inputs, lengths))


class Planned(NamedTuple):
    """What the module is really given for a batch: it may have to be the whole of the call."""

    call: Call
    rows: Tensor
    inputs: Tensor
    lengths: Tensor
    wanted: Tensor  # where the batch's own rows are among these

    def arguments(self, inputs: Tensor | None = None) -> Arguments:
        return self.call.arguments(self.rows, self.inputs if inputs is None else inputs, self.lengths)


class Runner:
    def __init__(self, function: Function, survey: Survey, small: Call, select: Selector) -> None:
        self.function, self.survey, self.small, self.select = function, survey, small, select

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        with _TURN, isolated(self.function, torch.is_grad_enabled()):
            yield

    def returned(self, arguments: Arguments, mode: AbstractContextManager[Any] | None = None) -> Any:
        with self.borrowed(), mode or nullcontext():
            return call(self.function, *arguments)

    def record(self, planned: Planned, edits: Sequence[Clamp] = (), **how: Any) -> Recording:
        with _TURN:
            return record_module(self.function, *planned.arguments(), edits, **how)

    @cached_property
    def _choose(self) -> Callable[[Any], Tensor | PackedSequence]:
        return chooser(name_of(self.function), self.survey.answer_paths, self.select)

    @cached_property
    @torch.no_grad()
    def _small_answers(self) -> Tensor | PackedSequence:
        return self._choose(self.returned(self.small.arguments(torch.arange(len(self.small.inputs)))))

    @cached_property
    @torch.no_grad()
    def shape(self) -> Shape:
        small, (count, steps) = self.small, self.small.inputs.shape[:2]
        rows, fewer = torch.arange(count), (int(small.lengths.max()) + 1) // 2
        answers, shorter = self._small_answers, None
        if not isinstance(answers, Tensor | PackedSequence):
            raise InputError(f"`select` gave a {type(answers).__name__}. It has to give a tensor.")
        with suppress(InputError):  # it takes one length only
            cut = self._choose(
                self.returned(small.arguments(rows, small.inputs[:, :fewer], small.lengths.clamp(max=fewer)))
            )
            shorter = (cut, fewer) if isinstance(cut, Tensor) and fewer < steps else None
        return shape_of(answers, small.layout.axes, count, steps, shorter)

    def arranged(self, returned: Any, planned: Planned) -> Tensor:
        """The answers for the wanted rows: (count, outputs) or (count, steps, outputs), on the CPU."""
        return self.shape.arranged(self._choose(returned), *planned.inputs.shape[:2]).cpu()[planned.wanted]

    def answers_to(self, arguments: Arguments, count: int, steps: int) -> Tensor:
        return self.shape.arranged(self._choose(self.returned(arguments)), count, steps).cpu()

    @cached_property
    @torch.no_grad()
    def separable(self) -> bool:
        """Whether it takes any number of rows, and gives each the same result whatever the others are."""
        small, last = self.small, len(self.small.inputs) - 1
        if small.layout.axes.batch is None or self.survey.crossed:
            return False
        copies, steps = 3 if last == 1 else 2, small.inputs.shape[1]
        try:
            returned = self.returned(small.arguments(torch.tensor([last] * copies)))
        except InputError:
            return False
        try:
            whole = self.shape.arranged(self._small_answers, last + 1, steps)[-1]
            alone = self.shape.arranged(self._choose(returned), copies, steps)[-1]
        except InputError:  # it is not known which are its answers, so only its signals can be asked for
            return True
        size = float(whole.nan_to_num().abs().max())
        return torch.allclose(whole, alone, rtol=1e-3, atol=1e-4 * size, equal_nan=True)

    def plans(self, batch: Batch, x: Tensor | None = None) -> Iterator[tuple[Planned, Tensor | None]]:
        """The calls that a batch takes, each with its share of `x`: one, unless rows cannot stand alone."""
        assert isinstance(batch, CallBatch)
        whole, count = batch.call, len(batch.rows)
        if self.separable:
            yield Planned(whole, batch.rows, batch.inputs, batch.lengths, torch.arange(count)), x
            return
        for part in torch.arange(count).split(count if len(batch.rows.unique()) == count else 1):
            rows, steps = batch.rows[part], batch.inputs.shape[1]
            inputs = whole.inputs[:, :steps].index_copy(0, rows, batch.inputs[part])
            lengths = whole.lengths.clamp(max=steps).index_copy(0, rows, batch.lengths[part])
            yield Planned(whole, torch.arange(len(inputs)), inputs, lengths, rows), None if x is None else x[part]

    def answers(self, planned: Planned, x: Tensor | None = None) -> Tensor:
        """With `x`, (wanted rows, steps, width), in place of those rows' numbers or their tokens' vectors."""
        inputs = planned.inputs
        if x is None:
            return self.arranged(self.returned(planned.arguments()), planned)
        if inputs.is_floating_point():
            replaced = inputs.index_copy(0, planned.wanted, x.reshape(len(x), *inputs.shape[1:]).to(inputs))
            return self.arranged(self.returned(planned.arguments(replaced)), planned)
        if len(x) < len(inputs):
            x = self.vectors(planned)[0].index_copy(0, planned.wanted, x)
        tables = [part.reshape(inputs.numel(), -1) for part in x.split(self._widths, -1)]
        return self.arranged(self._with_embeddings(planned, tables)[0], planned)

    @torch.no_grad()
    def vectors(self, planned: Planned) -> tuple[Tensor, list[int]]:
        """What it looks up for its ids, (rows, steps, width), and how much of that width each table gives."""
        tables = [each.reshape(*planned.inputs.shape[:2], -1) for each in self._with_embeddings(planned)[1].vectors()]
        return torch.cat(tables, -1), [table.shape[2] for table in tables]

    @cached_property
    def _widths(self) -> list[int]:
        rows = torch.arange(len(self.small.inputs))
        return self.vectors(Planned(self.small, rows, self.small.inputs, self.small.lengths, rows))[1]

    def _with_embeddings(self, planned: Planned, replacements: list[Tensor] | None = None) -> tuple[Any, Embeddings]:
        def sequence(arguments: Arguments) -> Tensor:
            value = flattened(arguments)[1][planned.call.layout.sequence]
            return value.data if isinstance(value, PackedSequence) else value

        arguments, ids = planned.arguments(), planned.inputs
        places = sequence(planned.arguments(torch.arange(ids.numel()).view(ids.shape)))
        embeddings = Embeddings(ids, sequence(arguments), places, replacements)
        return self.returned(arguments, embeddings), embeddings
