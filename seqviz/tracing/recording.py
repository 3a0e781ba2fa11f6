"""Recording any module or callable: run it as it is, then find its recurrences in what it did."""

import gc
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from seqviz.errors import InputError
from seqviz.tasks.reading import channel_names
from seqviz.tracing import remarks
from seqviz.tracing.edits import Clamp
from seqviz.tracing.finding import Finder, Known
from seqviz.tracing.isolation import Arguments, Function, as_arguments, copies, isolated, modules_of, name_of
from seqviz.tracing.operations import Kind
from seqviz.tracing.passes import BatchPass, precise
from seqviz.tracing.record import Recorder
from seqviz.tracing.recurrence import Recurrence
from seqviz.tracing.standard import standard_layers
from seqviz.tracing.steps import drop_last_tests
from seqviz.tracing.tape import Changes, Tape
from seqviz.tracing.tapped import tapped_layers
from seqviz.tracing.timeline import joined, lay_out, layer_names, of_example
from seqviz.tracing.trace import Trace

MOST_RUNS = 200  # an edit can make a loop run longer, and each new step then needs the edit too
MOST_CHANNELS = 64  # wider inputs are vectors, not measurements
_MAKE_NO_VALUES = (Kind.LEAF, Kind.MOVE, Kind.CUT)


@dataclass(repr=False)
class Recording:
    """One call on a whole batch."""

    function: Function
    arguments: Arguments
    output: Any  # what it returned, under the edits
    recurrences: list[Recurrence]
    edits: tuple[Clamp, ...]
    notes: tuple[str, ...]
    one_by_one: bool = False  # it read its sequences one after another, and `recurrences` are those of one example

    @cached_property
    def layers(self) -> list[str]:
        return layer_names(self.recurrences, modules_of(self.function))

    @cached_property
    def passes(self) -> list[BatchPass]:
        return self._passes(None)

    @property
    def steps(self) -> int:
        return max(each.start + each.steps for each in self.passes)

    @property
    def values_computed(self) -> int:
        """How many numbers all its operations made, which bounds the memory of such a call."""
        runs = Counter(self.recurrences[0].tape.ops)
        return sum(math.prod(op.shape) * count for op, count in runs.items() if op.kind not in _MAKE_NO_VALUES)

    def trace(self, example: int = 0, tokens: Sequence[str] | None = None) -> Trace:
        passes = [each.as_pass() for each in self._passes(0 if self.one_by_one else example)]
        steps, first = max(each.start + each.steps for each in passes), self.recurrences[0]
        batch = len(first.tape.inputs[0]) if self.one_by_one else first.batch
        across = remarks.reads_across_batch(self.function, self.arguments, first, self.output)
        return Trace(
            _tokens(tokens, passes[0].start + passes[0].steps, steps, across),
            self.layers,
            passes,
            name_of(self.function),
            output=tree_map_only(Tensor, Tensor.detach, self.output) if first.tape.grad else self.output,
            edits=self.edits,
            channels=_channels(first, example, batch, steps),
            notes=(*filter(None, [across]), *self.notes),
            example=(example, batch),
        )

    @torch.no_grad()
    def _passes(self, row: int | None) -> list[BatchPass]:
        placements = lay_out(self.recurrences, row, self.edits)
        with torch.autocast("cpu", enabled=False):
            pairs = zip(self.recurrences, placements, strict=True)
            passes = [each for layer, where in pairs for each in layer.passes(where, row)]
        steps = max(each.start + int(each.lengths.max()) for each in passes)
        Recorder(self.edits, passes).finish(steps)  # type: ignore[arg-type]  # refuses an edit that reaches nothing
        return passes


@contextmanager
def _without_collection() -> Iterator[None]:
    """A tape is many small objects that all stay in use. Looking for garbage among them would double its cost."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def record_module(
    function: Function,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    edits: Sequence[Clamp] = (),
    grad: bool = False,
    example: int | None = None,
) -> Recording:
    """Run it once; with `edits` twice, since the first run shows where they go. They apply to every row.

    Their steps are counted as in the trace of `example`, or else over the padded batch.
    """
    known: Known = {}
    root, changes = None, None
    for _ in range(MOST_RUNS):
        tape = Tape(root, changes, grad)
        root = tape.root
        with isolated(function, grad):
            output = tape.run(function, *copies(args, kwargs, grad))
        if tape.stack.met_hidden_loop:
            continue
        drop_last_tests(tape)
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            finder = Finder(tape, known)
            if not finder.complete:
                continue
            tapped = tapped_layers(finder.kinds, finder.layers)
            layers = joined(tape, [*standard_layers(finder.kinds), *finder.layers, *tapped])
        notes = list(dict.fromkeys([*finder.notes, *remarks.hidden_recurrences(function, tape, layers)]))
        if not layers:
            raise remarks.refusal(function, tape, notes)
        alone = None if example is None else of_example(layers, example)
        wanted = _changes(tape, alone or layers, edits, 0 if alone else example)
        if wanted.addresses() <= (changes.addresses() if changes else set()):
            return Recording(
                function, (args, dict(kwargs)), output, alone or layers, tuple(edits), tuple(notes), bool(alone)
            )
        changes = wanted
    raise InputError(f"{name_of(function)} takes another path each time it runs, so it cannot be traced or edited.")


@_without_collection()
def trace_module(
    function: Function, inputs: Any, edits: Sequence[Clamp] = (), example: int = 0, tokens: Sequence[str] | None = None
) -> Trace:
    """`inputs` is one input, a tuple of arguments or a dict of keyword arguments."""
    return record_module(function, *as_arguments(inputs, function), edits, example=example).trace(example, tokens)


def _changes(tape: Tape, layers: list[Recurrence], edits: Sequence[Clamp], example: int | None) -> Changes:
    changes = Changes()
    if edits:
        addresses = tape.addresses()
        for layer, where in zip(layers, lay_out(layers, example, edits), strict=True):
            layer.add_edits(changes, where, addresses)
    return changes


def _tokens(tokens: Sequence[str] | None, first: int, steps: int, remark: str | None) -> list[str]:
    """Steps with no name go by their number."""
    names = [] if tokens is None else [str(token) for token in tokens]
    if tokens is not None and len(names) not in (first, steps):
        wanted = f"{first}, or {steps} to name the later layers' steps too" if steps != first else first
        raise InputError(
            f"There are {len(names)} tokens, but the module read {first} steps. {remark or f'Give {wanted}.'}"
        )
    return names + [str(step) for step in range(len(names), steps)]


def _channels(layer: Recurrence, example: int, batch: int, steps: int) -> dict[str, np.ndarray]:
    """The example's numbers, if the first input plainly is a batch of the sequences that the first layer read.

    A square input could be read either way.
    """
    inputs, read = layer.tape.inputs, layer.steps + layer.skipped()
    x = precise(layer.tape.values[0].detach()) if inputs and inputs[0].is_floating_point() else torch.zeros(())
    if x.ndim == 2 and (batch > 1 or len(x) != read):
        x = x[..., None]
    elif x.ndim == 2 or (x.ndim == 1 and len(x) == read):
        x = x.reshape(1, read, -1)
    layouts = [x.permute(order) for order in ((0, 1, 2), (1, 0, 2), (0, 2, 1))] if x.ndim == 3 else []
    fitting = [each for each in layouts if each.shape[:2] == (batch, read)]
    if not fitting or batch == read > 1 or fitting[0].shape[2] > MOST_CHANNELS:
        return {}
    values = np.full((fitting[0].shape[2], steps), np.nan)
    values[:, : min(read, steps)] = fitting[0][example, :steps].T.numpy()
    return dict(zip(channel_names(len(values)), values, strict=True))
