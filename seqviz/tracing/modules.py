"""Tracing any `nn.Module`: run it as it is, and watch for the calls that its recurrent layers make."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from seqviz.errors import InputError
from seqviz.nets.anatomy import State
from seqviz.nets.architecture import Direction
from seqviz.nets.network import Site
from seqviz.tracing.borrow import borrowed
from seqviz.tracing.calls import FUNCTIONS, Call
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.record import Recorder
from seqviz.tracing.trace import Pass, Trace

_RECURRENT = (nn.RNNBase, nn.RNNCellBase)


class Span(NamedTuple):
    """Where a run lies among the trace's steps."""

    start: int = 0
    steps: int = 0
    reversed: bool = False  # the module feeds it the steps from last to first


@dataclass
class Run:
    """One recurrent module reading one sequence, in one call or a step at a time."""

    owner: object
    name: str
    layers: range
    handed: bool  # it starts from a state that an earlier run made, as a decoder does
    first: State
    last: State
    inputs: list[Tensor] = field(default_factory=list)  # (steps, width) for each call
    outputs: list[Tensor] = field(default_factory=list)
    steps: int = 0

    def goes_on(self, state: State, steps: int) -> bool:
        """A loop may alter the state between steps; only starting afresh makes it another sequence."""
        return _same(state, self.last) or (steps == 1 and not (self.steps > 1 and _same(state, self.first)))


def _same(one: State, other: State) -> bool:
    return all(torch.equal(one[name], other[name]) for name in one)


class Watcher(TorchFunctionMode):
    """Sees every torch call of this thread, so it needs no hooks and gets the weights that are really used."""

    def __init__(self, module: nn.Module, example: int, edits: Sequence[Clamp], spans: Sequence[Span]) -> None:
        super().__init__()
        self.names = {id(part): name.replace("_orig_mod.", "") for name, part in module.named_modules()}
        self.example, self.spans, self.recorder = example, spans, Recorder(edits)
        self.runs: list[Run] = []
        self.derived = WeakTensorKeyDictionary()  # the tensors that were computed from a recurrent layer's results

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in FUNCTIONS:
            self._record(Call.of(FUNCTIONS[func], args), self._any_derived(args[1:3]), result)
        if func in FUNCTIONS or self._any_derived(args):
            for tensor in _tensors(result):
                self.derived[tensor] = True
        return result

    def _any_derived(self, values: Any) -> bool:
        return any(tensor in self.derived for tensor in _tensors(values))

    def _record(self, call: Call, derived: bool, result: Any) -> None:
        owner, order = _caller()
        earlier = [run for run in self.runs if run.owner is owner]
        if earlier and self.example >= call.batch:
            return  # a loop that drops finished sequences from its batch
        row = indices([self.example], call.batch, "example")[0]
        row = row if order is None else int(order[row])
        x, state = call.sequence(row), call.state(row, 0)
        steps, both = x.shape[1], len(call.weights[0]) == 2
        if earlier and not both and earlier[-1].goes_on(state, steps):
            run = earlier[-1]
        else:
            first = self.runs[-1].layers.stop if self.runs else 0
            handed = derived and any(bool(value.any()) for value in state.values())
            name = self.names.get(id(owner)) or call.weights[0][0].cell.name
            self.runs.append(run := Run(owner, name, range(first, first + len(call.weights)), handed, state, state))
        number = next(index for index, other in enumerate(self.runs) if other is run)
        span = self.spans[number] if number < len(self.spans) else Span()
        start = span.start + (span.steps - run.steps - steps if span.reversed else run.steps)
        directions: tuple[Direction, ...] = ("backward", "forward") if span.reversed else ("forward", "backward")

        run.inputs.append(x[0].clone())
        finals: list[State] = []
        for layer, ways in zip(run.layers, call.weights, strict=True):
            outputs = []
            for turned, w in enumerate(ways):
                site = Site(layer, directions[turned], torch.tensor([start]), torch.tensor([steps]))
                seen = self.recorder(site, w, x.flip(1) if turned else x, call.state(row, len(finals)))
                outputs.append(seen["hidden"].flip(1) if turned else seen["hidden"])
                finals.append({name: seen[name][:, -1] for name in w.cell.states})
            x = torch.cat(outputs, -1)
        if self.recorder.edits:
            call.overwrite(result, row, x, finals)
        run.outputs.append(x[0])
        run.steps, run.last = run.steps + steps, call.final(result, row)


def _tensors(values: Any) -> list[Tensor]:
    if isinstance(values, list | tuple):
        return list(chain.from_iterable(map(_tensors, values)))
    return [values] if isinstance(values, Tensor) else []


def _caller() -> tuple[nn.Module | None, Tensor | None]:
    """The recurrent module that is running, and the row that each sequence of a packed batch was sorted to.

    Neither is an argument of the call, and a hook would miss `layer.forward(x)` and a subclass that packs its input.
    """
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), _RECURRENT):
        frame = frame.f_back
    return (frame.f_locals["self"], frame.f_locals.get("unsorted_indices")) if frame else (None, None)


def trace_module(
    module: nn.Module, given: Any, edits: Sequence[Clamp] = (), example: int = 0, tokens: Sequence[str] | None = None
) -> Trace:
    """`given` is the module's input, a tuple of its arguments or a dict of its keyword arguments."""
    watcher = _watch(module, given, example, (), ())
    spans = _lay_out(watcher.runs)
    if edits or any(span.start or span.reversed for span in spans):  # now each call knows which steps it covers
        watcher = _watch(module, given, example, edits, spans)
    pieces: dict[tuple[int, str], list[Pass]] = {}
    steps = max(found.start + found.steps for found in watcher.recorder.passes)
    for found in watcher.recorder.finish(steps):
        pieces.setdefault((found.layer, found.direction), []).append(found)
    passes = [_join(calls) for calls in pieces.values()]
    return Trace(_tokens(tokens, spans[0].steps, steps), _layer_names(watcher.runs), passes, type(module).__name__)


def _watch(module: nn.Module, given: Any, example: int, edits: Sequence[Clamp], spans: Sequence[Span]) -> Watcher:
    kind = type(module).__name__
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("TorchScript hides its layers. Trace the original module, or give seqviz.load the saved file.")
    if not any(isinstance(part, _RECURRENT) for part in module.modules()):
        raise InputError(
            f"{kind} holds no nn.RNN, nn.GRU or nn.LSTM, nor their Cell forms, so it has no gates to show."
        )
    several = isinstance(given, tuple) and not isinstance(given, PackedSequence)
    named = {name: _argument(value, module) for name, value in given.items()} if isinstance(given, Mapping) else {}
    arguments = [] if named else [_argument(value, module) for value in (given if several else [given])]
    watcher = Watcher(module, example, edits, spans)
    try:
        with borrowed(module), watcher:
            if isinstance(module, nn.RNNCellBase) and arguments and arguments[0].dim() > 1:
                _loop(module, *arguments)
            else:
                module(*arguments, **named)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{kind} failed on this input ({type(error).__name__}: {error}). "
            "Give what its forward takes: a tensor, or a tuple of its arguments."
        ) from error
    if not watcher.runs:
        raise InputError(f"No recurrent layer of {kind} ran on this input.")
    return watcher


def _argument(value: Any, module: nn.Module) -> Any:
    """Arrays become tensors that suit the module, and tensors are copied in case it writes to them."""
    if isinstance(value, np.ndarray):
        like, value = next(module.parameters()), torch.tensor(value.copy())
        value = value.to(like) if value.is_floating_point() else value.to(like.device, torch.int64)
    return value.detach().clone() if isinstance(value, Tensor) else value


def _loop(cell: nn.Module, sequence: Tensor, state: Any = None) -> None:
    """A cell on its own reads (steps, features) or (steps, batch, features), as its layer would."""
    for x in sequence:
        state = cell(x, state)


def _lay_out(runs: Sequence[Run]) -> list[Span]:
    """A run shares the steps of the one before, unless it has another length or takes over its state."""
    spans: list[Span] = []
    sequences: list[tuple[Tensor, Span]] = []
    for run, before in zip(runs, [None, *runs], strict=False):
        inputs, span = torch.cat(run.inputs), Span(0, run.steps)
        if before and run.steps == before.steps and (before.handed or not run.handed):
            same = [s.reversed for values, s in sequences if _alike(values, inputs)]
            mirrored = [not s.reversed for values, s in sequences if _alike(values, inputs.flip(0))]
            span = spans[-1]._replace(reversed=[*same, *mirrored, False][0])
        elif before:
            span = Span(spans[-1].start + spans[-1].steps, run.steps)
        spans.append(span)
        sequences += [(inputs, span), (torch.cat(run.outputs), span)]
    return spans


def _alike(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(one.double(), other.double(), atol=1e-5)


def _join(calls: list[Pass]) -> Pass:
    """One pass from those of a layer that was called again and again."""
    first, ordered = calls[0], sorted(calls, key=lambda found: found.start)
    return replace(
        first,
        start=ordered[0].start,
        signals={name: np.concatenate([found.signals[name] for found in ordered]) for name in first.signals},
        inputs=np.concatenate([found.inputs for found in ordered if found.inputs is not None]),
        terms=first.terms
        | {
            name: np.concatenate([found.terms[name] for found in ordered])
            for name in first.terms
            if name.startswith(("Wx", "Uh"))
        },
    )


def _layer_names(runs: Sequence[Run]) -> list[str]:
    names, uses = [], Counter[str]()
    for run in runs:
        uses[run.name] += 1
        again = f", call {uses[run.name]}" if uses[run.name] > 1 else ""
        depths = [f" layer {depth + 1}" for depth in range(len(run.layers))] if len(run.layers) > 1 else [""]
        names += [run.name + depth + again for depth in depths]
    return names


def _tokens(tokens: Sequence[str] | None, first: int, steps: int) -> list[str]:
    """Steps with no name go by their number."""
    names = [] if tokens is None else [str(token) for token in tokens]
    if tokens is not None and len(names) not in (first, steps):
        wanted = f"{first}, or {steps} to name the later layers' steps too" if steps != first else first
        raise InputError(f"There are {len(names)} tokens, but the module read {first} steps. Give {wanted}.")
    return names + [str(step) for step in range(len(names), steps)]
