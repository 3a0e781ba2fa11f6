"""A seqviz `Model` as the subject of an analysis."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from seqviz.analysis.backprop import Backprop
from seqviz.analysis.subject import Answer, Recorded, Steps, Subject, last_steps
from seqviz.model import Model
from seqviz.nets.anatomy import State, Weights
from seqviz.nets.network import Batch, Engine, Site, reverse
from seqviz.nets.scan import LONG_TRACE, Signals, observe, scan, signals, train_scan, unroll
from seqviz.tasks.reading import Reading
from seqviz.tracing.edits import Clamp
from seqviz.tracing.record import Editor, record
from seqviz.tracing.trace import Place, Trace

WIDE_BATCH = 2_048  # values in one step, from where a step loop beats computing the gates a second time


class ModelSubject(Subject):
    """Its answers are what people read off the head, such as probabilities. With no head, the top units stand in."""

    def __init__(self, model: Model) -> None:
        self.model, self.network, self.name = model, model.network, model.name
        self.architecture = a = model.network.architecture
        places = [Place(index, direction) for index, layer in enumerate(a.recurrent) for direction in layer.directions]
        self.layers, self.samples = a.layer_names, model.card.samples
        self.cells = {place: self.network.weights(*place).cell for place in places}
        self.features = () if a.tables else model.task.input_names(self.network)
        self.weight_count = sum(weight.numel() for weight in self.network.layers.parameters())
        self.width = sum(max(s.numel() for s in self.network.weights(*place).zeros(1).values()) for place in places)
        self.looks_ahead = a.looks_ahead and not a.decoder
        self.has_head = bool(a.outputs)
        self.reads_text = model.task.tokenizer is not None
        self.ranks_outputs = model.task.metric != "mae"
        self.deletes_tokens = bool(a.tables) and not self.per_step

    @property
    def per_step(self) -> bool:
        return self.architecture.readout == "steps"

    @cached_property
    def output_names(self) -> Sequence[str]:
        if self.has_head:
            return self.model.task.output_names(self.network)
        return [f"unit {unit}" for unit in range(self.architecture.recurrent[-1].width)]

    def read(self, value: Any, **options: Any) -> Reading:
        return self.model.read(value, **options)

    def record(self, reading: Reading, edits: Sequence[Clamp] = ()) -> Trace:
        return record(self.network, self.model.task, reading, edits, self.name)

    def embed(self, batch: Batch) -> Tensor:
        return self.network.embed(batch.inputs).detach()

    def keeping_scale(self, batch: Batch) -> Batch:
        return batch._replace(scale_of=self.embed(batch)) if self.architecture.window else batch

    def answers(
        self, batch: Batch, at: Steps | None = None, *, x: Tensor | None = None, edits: Sequence[Clamp] = ()
    ) -> Tensor:
        if edits:
            return self._answers(batch, at, x, Editor(edits))
        is_one_long_input = x is None and len(batch.inputs) == 1 and batch.inputs.shape[1] >= LONG_TRACE
        return self._answers(batch, at, x, _as_traced if is_one_long_input else None)

    def _answers(self, batch: Batch, at: Steps | None, x: Tensor | None, engine: Engine | None) -> Tensor:
        at = at or last_steps(batch)
        if self.architecture.window:  # its outputs also depend directly on its inputs
            return self.as_answers(self.network(batch, x=x, engine=engine)[at])
        top = self.network.run(batch, x=x, engine=engine)
        return self._from_top(top[at] if self.per_step else self.network.pool(top, batch.lengths))

    def _from_top(self, top: Tensor) -> Tensor:
        return self.as_answers(self.network.head(top)) if self.has_head else top.double()

    def as_answers(self, targets: Tensor) -> Tensor:
        return self.model.task.values(targets.double())  # in float64 a probability near 1 still has a slope

    @torch.no_grad()
    def signals(self, batch: Batch, places: Sequence[Place], gates: bool = True, many: bool = False) -> list[Recorded]:
        recorded = []

        def engine(site: Site, w: Weights, x: Tensor, state: State) -> Signals:
            is_wanted = Place(site.layer, site.direction) in places
            is_encoder = bool(self.architecture.decoder) and site.layer < len(self.architecture.layers)
            if (gates and is_wanted) or (is_encoder and w.cell.states != ("hidden",)):
                is_wide = len(x) * w.width >= WIDE_BATCH and not w.cell.parallel
                seen = (unroll if is_wide else signals)(w, x, state)
            else:
                seen = {"hidden": train_scan(w, x, state, site.lengths) if many else scan(w, x, state)[0]}
            if is_wanted:
                names = [signal.name for signal in w.cell.signals if signal.name in seen]
                recorded.append(_in_input_order(site, {name: seen[name] for name in names}, x))
            return seen

        self.network.run(batch, engine=engine)
        return recorded

    @torch.enable_grad()
    def state_gradients(self, answers: Sequence[Answer]) -> Iterator[list[Recorded]]:
        for batch, step, output in answers:
            backprop, at = Backprop(), (torch.tensor([0]), torch.tensor([step]))
            x = self.embed(batch).requires_grad_()
            answer = self._answers(batch, at, x, backprop)[0, output]
            yield [_in_input_order(site, gradients) for site, gradients in backprop.gradients(answer, x)]

    def weights(self, place: Place) -> Weights:
        return self.network.weights(*place)

    def read_out(self, place: Place, hidden: Tensor) -> Tensor | None:
        on_top = [other for other in self.cells if other.layer == len(self.layers) - 1]
        return self._from_top(hidden) if on_top == [place] and self.has_head and not self.per_step else None


def _as_traced(site: Site, w: Weights, x: Tensor, state: State) -> Signals:
    return observe(w, x, state)  # whose kernel is the fastest way along one sequence


def _in_input_order(site: Site, values: Signals, inputs: Tensor | None = None) -> Recorded:
    def ordered(each: Tensor) -> Tensor:
        return reverse(each.flatten(2), site.lengths, site.direction).unflatten(2, each.shape[2:])

    place = Place(site.layer, site.direction)
    return Recorded(place, site.start, site.lengths, {name: ordered(each) for name, each in values.items()}, inputs)
