"""A person's module, method or function, with the inputs that show how it is called."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from seqviz.analysis.live.calls import Call
from seqviz.analysis.live.examples import ModuleExamples
from seqviz.analysis.live.naming import named, step_names
from seqviz.analysis.live.readout import readout
from seqviz.analysis.live.returned import Selector
from seqviz.analysis.live.runner import CallBatch, Planned, Runner
from seqviz.analysis.live.source import source_of
from seqviz.analysis.passages import TOKENS
from seqviz.analysis.subject import Answer, Recorded, Steps, Subject, last_steps
from seqviz.errors import InputError
from seqviz.nets.anatomy import SourceLine
from seqviz.nets.network import Batch
from seqviz.tasks.reading import Reading, channel_names
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.isolation import Function, modules_of, name_of
from seqviz.tracing.passes import BatchPass
from seqviz.tracing.trace import Place, Trace

MOST_SAMPLES, MOST_CHANNELS = 50, 64
MOST_VALUES = 2e8  # that one call may compute, of which few are in memory at once unless gradients are wanted
CROSSED = (
    "Its recurrence runs across the examples of the batch, not along their steps. "
    "Set the layer's batch_first to suit its input; `analysis.health` shows the line."
)


class LiveModule(Subject):
    """Its answers are what it returns, such as logits. It is run in evaluation mode, and left as it was.

    `examples` is a batch (a tensor, a tuple of arguments or a dict of keyword arguments), a list or DataLoader of
    batches, or with `encode` a list of texts. About `tokens` steps of them are kept. `labels`, `features` and
    `vocabulary` name its outputs, the numbers of a step and its ids. `select` takes the answers from what it returns,
    and `batch_first` says whether the input's first axis holds examples; both are needed only where it cannot be told.
    """

    looks_ahead = True  # for all that is known

    def __init__(
        self,
        function: Function,
        examples: Any,
        encode: Callable[[str], Any] | None = None,
        labels: Sequence[str] | None = None,
        *,
        features: Sequence[str] | None = None,
        vocabulary: Sequence[str] | None = None,
        select: Selector = None,
        batch_first: bool | None = None,
        tokens: int = TOKENS,
        needs_answers: bool = True,
    ) -> None:
        if not callable(function):
            raise InputError(
                f"Cannot analyse a {type(function).__name__}. Give a seqviz model, a module or a function."
            )
        self.function, self.name = function, name_of(function)
        self.encode, self.labels, self.vocabulary = encode, labels, vocabulary
        self.examples = ModuleExamples(function, examples, encode, batch_first, tokens)
        self.survey = survey = self.examples.survey
        self.runner = Runner(function, survey, self.examples.small, select)

        passes = survey.recording.passes if survey.recording and not survey.crossed else []
        self.layers = survey.recording.layers if survey.recording else []
        self.cells = {Place(each.layer, each.direction): each.cell for each in passes}
        self.width = sum(max(values[0, 0].numel() for values in each.signals.values()) for each in passes)
        self._weights = list({weight for module in modules_of(function) for weight in module.parameters(False)})
        tables = {module.weight for module in modules_of(function) if isinstance(module, torch.nn.Embedding)}
        self.weight_count = sum(weight.numel() for weight in self._weights if weight not in tables)
        if not self.runner.separable:
            self.weight_count *= len(self.examples.calls[0].inputs)  # every run takes the whole batch

        step = self.runner.small.inputs[0, 0]
        features = channel_names(step.numel()) if features is None else features
        self.features = named(features, step.numel(), "feature", "features") if step.is_floating_point() else ()
        self.reads_text = encode is not None or not self.features
        numbered = (f"example {number}" for number in range(min(len(self.examples), MOST_SAMPLES)))
        self.samples = tuple(dict.fromkeys(self.examples.texts[:MOST_SAMPLES] or numbered))
        if needs_answers:
            self.output_names  # noqa: B018  # asks now, if it has to

    @property
    def stamp(self) -> int:
        return sum(weight._version for weight in self._weights)

    @property
    def per_step(self) -> bool:
        return self.runner.shape.axes.steps is not None

    @cached_property
    def output_names(self) -> Sequence[str]:
        count = self._output_count
        if count == 1 and self.labels is not None and len(self.labels) == 2:  # the log-odds of the second
            return [str(self.labels[1])]
        return named(self.labels, count, "output", "labels")

    @cached_property
    @torch.no_grad()
    def _output_count(self) -> int:
        [(planned, _)] = self.runner.plans(CallBatch.of(self.runner.small, torch.tensor([0])))
        return self.runner.answers(planned).shape[-1]

    @property
    def class_names(self) -> Sequence[str]:
        count = max(len(self.output_names), 2)
        labels = self.labels if self.labels is not None and len(self.labels) == count else None
        return named(labels, count, "class", "labels")

    def chances(self, answers: Tensor) -> Tensor:
        """Unless they are probabilities already, the answers are taken as logits."""
        is_share = bool(((answers >= 0) & (answers <= 1)).all())
        if answers.shape[1] > 1:
            return answers if is_share and (answers.sum(1) - 1).abs().max() < 1e-3 else answers.softmax(1)
        second = answers if is_share and self._ends_in_sigmoid else answers.sigmoid()
        return torch.cat([1 - second, second], 1)

    @cached_property
    @torch.enable_grad()
    def _ends_in_sigmoid(self) -> bool:
        """Small logits lie between 0 and 1 too, so this looks back along the graph, as far as the last sum."""
        batch = CallBatch.of(self.runner.small, torch.tensor([0]))
        node = self.answers(batch, x=self.embed(batch).requires_grad_()).grad_fn
        while node is not None and not node.name().startswith(("Sigmoid", "Addmm", "Mm", "Sum", "Add", "Conv")):
            node = node.next_functions[0][0]
        return node is not None and node.name().startswith("Sigmoid")

    @cached_property
    def source(self) -> Sequence[SourceLine]:
        return source_of(self.function)

    def place(self, layer: int = -1, direction: str | None = None) -> Place:
        self._check_recurrence()
        return super().place(layer, direction)

    def _check_recurrence(self) -> None:
        if not self.cells:
            raise InputError(CROSSED if self.survey.crossed else self.survey.no_recurrence)

    def read(self, value: Any = None, *, example: int = 0, tokens: Sequence[str] | None = None) -> Reading:  # type: ignore[override]
        """A text, one of `samples`, or a batch, from which `example` picks. By default the batch is its own."""
        if isinstance(value, str) and self.encode is None:
            number = value.removeprefix("example ")
            if not number.isdecimal() or int(number) >= len(self.examples):
                raise InputError(
                    f"{self.name} was given no `encode`, so it reads only examples 0 to {len(self.examples) - 1}."
                )
            value, example = None, int(number)
        if value is None:
            call, row, text = self.examples.at(indices([example], len(self.examples), "example")[0])
        else:
            call, text = self.examples.call_for(value), value if isinstance(value, str) else None
            row = indices([example], len(call.inputs), "example")[0]
        return self._reading(call, row, text, tokens)

    def _reading(self, call: Call, row: int, text: str | None, tokens: Sequence[str] | None) -> Reading:
        inputs = call.inputs[row, : int(call.lengths[row])]
        names, ends = step_names(inputs, text, self.vocabulary)
        if tokens is not None and len(tokens) != len(names):
            raise InputError(f"There are {len(tokens)} tokens for {len(names)} steps. Give one for each.")
        names = names if tokens is None else [str(token) for token in tokens]
        is_measured = 0 < len(self.features) <= MOST_CHANNELS
        channels = (
            dict(zip(self.features, inputs.reshape(len(inputs), -1).double().numpy().T, strict=True))
            if is_measured
            else {}
        )
        return Reading(names, CallBatch.of(call, torch.tensor([row])), [True] * len(names), ends, channels=channels)

    def vary(
        self, batch: Batch, rows: Tensor | None = None, inputs: Tensor | None = None, lengths: Tensor | None = None
    ) -> CallBatch:
        assert isinstance(batch, CallBatch)
        varied = super().vary(batch, rows, inputs, lengths)
        return CallBatch.of(batch.call, batch.rows if rows is None else batch.rows[rows], varied)

    def record(self, reading: Reading, edits: Sequence[Clamp] = ()) -> Trace:
        self._check_recurrence()
        [(planned, _)] = self.runner.plans(reading.batch)
        row = int(planned.wanted[0])
        trace = self.runner.record(planned, edits, example=row).trace(row)
        steps, tokens = len(trace.tokens), reading.tokens
        if steps >= len(tokens) or not self.features:  # else its steps are not the input's, as after a convolution
            trace = replace(
                trace, tokens=tokens[:steps] + trace.tokens[len(tokens) :], positions=reading.positions[:steps]
            )
        if steps == len(tokens):
            trace = replace(trace, channels=reading.channels)
        with suppress(InputError):  # it has no answers, or several
            trace = replace(trace, readout=readout(self, reading.batch, edits, steps))
        return trace

    def embed(self, batch: Batch) -> Tensor:
        if self.features:
            return batch.inputs.reshape(*batch.inputs.shape[:2], -1).clone()
        return torch.cat([self.runner.vectors(planned)[0][planned.wanted] for planned, _ in self.runner.plans(batch)])

    def answers(
        self, batch: Batch, at: Steps | None = None, *, x: Tensor | None = None, edits: Sequence[Clamp] = ()
    ) -> Tensor:
        def run(planned: Planned, x: Tensor | None) -> Tensor:
            if edits:
                return self.runner.arranged(self.runner.record(planned, edits).output, planned)
            return self.runner.answers(planned, x)

        answers = torch.cat([run(planned, part) for planned, part in self.runner.plans(batch, x)])
        if answers.shape[-1] != self._output_count:
            raise InputError(
                f"{self.name} gives {answers.shape[-1]} outputs here and {self._output_count} for its first example. "
                "Give `select=`, a function that takes the same number from each."
            )
        if x is not None and x.requires_grad and torch.is_grad_enabled():
            self._check_differentiable(answers)
        return (answers[at or last_steps(batch)] if self.per_step else answers).double()

    def _check_differentiable(self, answers: Tensor) -> None:
        if not answers.requires_grad:
            raise InputError(f"What {self.name} returns has no gradient. Take out its no_grad, detach or argmax.")

    def signals(self, batch: Batch, places: Sequence[Place], gates: bool = True, many: bool = False) -> list[Recorded]:
        self._check_recurrence()
        [(planned, _)] = self.runner.plans(batch)
        passes = [each for each in self.runner.record(planned).passes if (each.layer, each.direction) in places]
        return [_recorded(each, each.signals, planned.wanted) for each in passes]

    def state_gradients(self, answers: Sequence[Answer]) -> Iterator[list[Recorded]]:
        self._check_recurrence()
        for _, alike in groupby(answers, key=lambda answer: _call_and_length(answer.batch)):
            group = list(alike)
            size = self.batch_rows(group[0].batch.inputs.shape[1], grad=True) if self.runner.separable else 1
            for first in range(0, len(group), size):
                yield from self._gradients_together(group[first : first + size])

    @torch.enable_grad()
    def _gradients_together(self, asked: list[Answer]) -> list[list[Recorded]]:
        """No row's answer depends on another row, so the gradient of their sum has that of each."""
        batches, steps, outputs = zip(*asked, strict=True)
        [(planned, _)] = self.runner.plans(CallBatch.joined(batches))
        recording = self.runner.record(planned, grad=True)
        answers, rows = self.runner.arranged(recording.output, planned), range(len(asked))
        self._check_differentiable(answers)
        total = (answers[rows, steps, outputs] if self.per_step else answers[rows, outputs]).sum()
        layers = [(each, each.gradients(total)) for each in recording.passes]
        return [
            [_recorded(each, values, row)._replace(last_reset=each.last_reset(int(row))) for each, values in layers]
            for row in planned.wanted.split(1)
        ]

    def batch_rows(self, steps: int, grad: bool = False) -> int:
        """A step in Python costs little more for many rows than for one, so it reads as many as memory allows."""
        longer = max(1, steps / self.runner.small.inputs.shape[1])  # under attention, each step then takes more too
        values = steps * self._values_per_step * longer * (4 if grad else 1)
        return max(super().batch_rows(steps, grad), int(MOST_VALUES / values))

    @cached_property
    def _values_per_step(self) -> float:
        """How many it computes for one step of one row. PyTorch's layers make several for each that they show."""
        if not self.survey.recording or not self.runner.separable:
            return math.inf
        return self.survey.recording.values_computed / self.runner.small.inputs.shape[:2].numel() + 8 * self.width


def _call_and_length(batch: Batch) -> object:
    assert isinstance(batch, CallBatch)
    return batch.call, batch.inputs.shape, int(batch.lengths)


def _recorded(layer: BatchPass, values: dict[str, Tensor], wanted: Tensor) -> Recorded:
    rows = wanted.clamp(max=len(layer.lengths) - 1)
    start = torch.full((len(rows),), layer.start)
    chosen = {name: each[rows] for name, each in values.items()}
    return Recorded(Place(layer.layer, layer.direction), start, layer.lengths[rows], chosen)
