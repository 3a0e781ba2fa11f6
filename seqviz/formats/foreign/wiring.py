"""From a chain of parts to the pieces of a `Network`: as much of it as can be rebuilt exactly."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqviz.errors import InputError, lookup
from seqviz.formats.foreign.corrections import Ledger
from seqviz.formats.foreign.parts import (
    MAX_DIAGONAL,
    Linear,
    Lookup,
    Other,
    Part,
    Pool,
    Recurrent,
    Squash,
    unreadable,
)
from seqviz.nets.anatomy import ACTIVATIONS
from seqviz.nets.architecture import Architecture, Dense, Direction, Embedding, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network

OPPOSITE: dict[Direction, Direction] = {"forward": "backward", "backward": "forward"}


class Stage(NamedTuple):
    """A dense layer with its activation."""

    name: str
    weight: Tensor
    bias: Tensor
    activation: str = "linear"


@dataclass(frozen=True)
class Wiring:
    table: Lookup | None
    stack: list[Recurrent]
    readout: str | None  # None if no layer pools the steps
    head: list[Stage]  # empty if it could not be rebuilt
    obstacle: Other | None  # what stands between the model's input and `stack`

    def network(self, inputs: str, readout: Any, headed: bool) -> Network:
        width, head = self.stack[0].inputs, self.head if headed else []
        table = self.table.weight if self.table else torch.empty(width, 0)
        tied = inputs == "tokens" and bool(head) and torch.equal(head[-1].weight, table)
        architecture = Architecture(
            tables=(Embedding(rows=len(table), width=table.shape[1]),) if inputs == "tokens" else (),
            features=0 if inputs == "tokens" else width,
            layers=tuple(layer for part in self.stack for layer in part.layers),
            decoder=(),
            readout=readout,
            dense=tuple(Dense(units=len(stage.weight), activation=stage.activation) for stage in head[:-1]),
            outputs=len(head[-1].weight) if head else 0,
            tied=tied,
        )
        network = Network.outline(architecture)
        weights = {
            "tables.0": table,
            "output.weight": torch.empty(0, self.stack[-1].width),
            "output.bias": torch.empty(0),
        }
        layers = zip(architecture.layers, (ways for part in self.stack for ways in part.tensors), strict=True)
        for index, (layer, ways) in enumerate(layers):
            for direction, tensors in zip(layer.directions, ways, strict=True):
                weights |= {f"layers.{index}.{direction[0]}.{name}": tensor for name, tensor in tensors.items()}
        for index, stage in enumerate(head):
            where = "output" if index == len(head) - 1 else f"dense.{index}"
            weights |= {f"{where}.weight": stage.weight, f"{where}.bias": stage.bias}
        own = {name: weights[name].clone(memory_format=torch.contiguous_format) for name in network.state_dict()}
        network.load_state_dict(own, assign=True)
        return network.requires_grad_(False)


def pick(chains: list[list[Part]], ledger: Ledger) -> list[Part]:
    """The chain to show, cut down to the chosen recurrent layers. By default, those that the input reaches first."""
    named = {part.name: part for chain in chains for part in chain if isinstance(part, Recurrent)}

    def reach(first: str) -> tuple[list[Part], tuple[str, ...]]:
        start = lookup(named, first, "recurrent layer")
        chain = max((c for c in chains if start in c), key=lambda c: (len(_stack(c, start)[0]), not _is_cut(c)))
        return chain, tuple(part.name for part in _stack(chain, start)[0])

    chain, joined = reach(next((name for name, part in named.items() if not part.handed), next(iter(named))))
    if len(named) == 1:
        return chain
    doubt = None if len(joined) == len(named) else f"The file holds {', '.join(named)}, not all in one plain stack."
    chosen = ledger.choose("layers", joined, doubt)
    chain, joined = reach(chosen[0])
    if chosen != joined[: len(chosen)]:
        raise InputError(f"In this file the stack that starts at {chosen[0]!r} is: {', '.join(joined)}. Choose those.")
    return [Other(p.name, "not chosen") if isinstance(p, Recurrent) and p.name not in chosen else p for p in chain]


def _is_cut(chain: list[Part]) -> bool:
    return isinstance(chain[-1], Other)


def wire(chain: list[Part], ledger: Ledger) -> Wiring:
    first = next(part for part in chain if isinstance(part, Recurrent))
    table, before, obstacle = _front(chain[: chain.index(first)])
    stack, rest = _stack(chain, first)
    for linear in reversed(before):
        stack[0] = _absorb(linear, stack[0])
    if table and table.weight.shape[1] != stack[0].inputs:
        raise unreadable(first.name, f"it takes {stack[0].inputs} values, and {table.name!r} gives another number")
    stack = _settle(stack, ledger)
    if table:
        ledger.read(f"{table.name}: an embedding of {len(table.weight):,} tokens × {table.weight.shape[1]}.")
    for part in stack:
        ledger.read(f"{part.name}: {', then '.join(map(_describe, part.layers))}.")
    if obstacle:
        ledger.leave_out(f"{obstacle}, so the model takes the {stack[0].inputs} numbers that {first.name!r} reads.")
    if first.handed:
        ledger.assume(f"{first.name!r} starts from zero, though the model hands it a state.")
    head = Other(first.name, "its first state is unknown") if first.handed else _head(rest, stack[-1].width)
    if isinstance(head, Other):
        ledger.leave_out(f"{head}, so there are gates and no prediction.")
        return Wiring(table, stack, None, [], obstacle)
    for stage in head[1]:
        unsaid = stage.activation == "linear" or "dense_activation" in ledger.choices
        activation = "" if unsaid else f", {stage.activation}"
        ledger.read(f"{stage.name}: dense, {stage.weight.shape[1]} → {len(stage.weight):,}{activation}.")
    if not head[1]:
        ledger.read("No output layer, so there are gates and no prediction.")
    return Wiring(table, stack, *head, obstacle)


def _front(parts: list[Part]) -> tuple[Lookup | None, list[Linear], Other | None]:
    """The embedding, the linear layers that follow it, and the last thing that stands in the way of both."""
    table, before, obstacle = None, list[Linear](), None
    for index, part in enumerate(parts):
        if isinstance(part, Lookup) and index == 0:
            table = part
        elif isinstance(part, Linear):
            before.append(part)
        else:
            table, before, obstacle = None, [], _as_other(part)
    return table, [] if obstacle else before, obstacle


def _as_other(part: Part) -> Other:
    return part if isinstance(part, Other) else Other(part.name, part.function if isinstance(part, Squash) else "")


def _stack(chain: list[Part], first: Recurrent) -> tuple[list[Recurrent], list[Part]]:
    """The recurrent layers from `first` on with nothing but linear layers between them, and what follows."""
    stack, rest = [first], chain[chain.index(first) + 1 :]
    while True:
        gap = next((index for index, part in enumerate(rest) if not isinstance(part, Linear)), None)
        if gap is None or not isinstance(above := rest[gap], Recurrent) or above.handed:
            return stack, rest
        for part in reversed(rest[:gap]):
            assert isinstance(part, Linear)
            above = _absorb(part, above)
        if above.inputs != stack[-1].width:
            raise InputError(
                f"{above.name!r} takes {above.inputs} values and {stack[-1].name!r} gives {stack[-1].width}, "
                "so one cannot follow the other. Choose other layers."
            )
        stack, rest = [*stack, above], rest[gap + 1 :]


def _absorb(linear: Linear, layer: Recurrent) -> Recurrent:
    """W·(A·x + c) + b is (W·A)·x + (W·c + b), so the gates stay what they were."""
    shift = torch.zeros(len(linear.weight)) if linear.bias is None else linear.bias
    lowest = tuple(
        t | {"weight_ih": t["weight_ih"] @ linear.weight, "bias_ih": t["bias_ih"] + t["weight_ih"] @ shift}
        for t in layer.tensors[0]
    )
    return replace(layer, tensors=(lowest, *layer.tensors[1:]))


def _settle(stack: list[Recurrent], ledger: Ledger) -> list[Recurrent]:
    """Apply the corrections of the recurrent layers: to those that the file is silent on, or else to all."""
    for name in ("activation", "gate_activation", "reset_after", "backward"):
        fitting = [part for part in stack if _setting(part.layers[0], name) is not None]
        silent = [part for part in fitting if name in part.unstated]
        if not fitting:
            continue
        doubt = "The file does not say." if silent else None
        value = ledger.choose(name, _setting((silent or fitting)[0].layers[0], name), doubt)
        if getattr(ledger.corrections, name) is not None:
            stack = [
                replace(part, layers=tuple(_corrected(layer, name, value) for layer in part.layers))
                if part in (silent or fitting)
                else part
                for part in stack
            ]
    return stack


def _setting(layer: Layer, name: str) -> str | bool | None:
    """None if the layer has no such setting."""
    return {
        "activation": layer.activation,
        "gate_activation": layer.gate_activation if CELLS[layer.cell].memory else None,
        "reset_after": {"gru": True, "gru-reset-before": False}.get(layer.cell),
        "backward": layer.directions[0] == "backward",
    }[name]


def _corrected(layer: Layer, name: str, value: object) -> Layer:
    if value == _setting(layer, name):
        return layer
    if name == "reset_after":
        return layer.replace(cell="gru" if value else "gru-reset-before")
    if name == "backward":
        return layer.replace(directions=tuple(OPPOSITE[direction] for direction in layer.directions))
    return layer.replace(**{name: value})


def _describe(layer: Layer) -> str:
    details = {
        "both directions": len(layer.directions) == 2,
        "backward": layer.directions == ("backward",),
        "reset before the weights": _setting(layer, "reset_after") is False,
        f"projected to {layer.projection}": layer.projection,
        layer.activation: layer.activation != "tanh",
        f"{layer.gate_activation} gates": layer.gate_activation != "sigmoid",
    }
    listed = ", ".join(text for text, holds in details.items() if holds)
    return f"{CELLS[layer.cell].title} of {layer.units}" + (f" ({listed})" if listed else "")


def _head(parts: list[Part], width: int) -> tuple[str | None, list[Stage]] | Other:
    """The readout and the dense layers, or the part that is in the way."""
    readout, stages = None, list[Stage]()
    for part in parts:
        if isinstance(part, Pool) and readout is None and _commutes(part.readout, stages):
            readout = part.readout
        elif isinstance(part, Linear) and part.weight.shape[1] == width:
            width = len(part.weight)
            stages.append(Stage(part.name, part.weight, torch.zeros(width) if part.bias is None else part.bias))
        elif isinstance(part, Squash) and stages and stages[-1].activation == "linear":
            stages[-1] = stages[-1]._replace(activation=part.function)
        elif isinstance(part, Squash) and width <= MAX_DIAGONAL:
            stages.append(Stage(part.name, torch.eye(width), torch.zeros(width), part.function))
        else:
            return _as_other(part)
    for stage in stages:
        if stage.activation not in ACTIVATIONS and (stage.activation != "softmax" or stage is not stages[-1]):
            return Other(stage.name, stage.activation)
    return readout, stages


def _commutes(readout: str, stages: list[Stage]) -> bool:
    """Whether pooling before these layers gives what pooling after them does."""
    return not stages or readout == "last" or (readout == "mean" and all(s.activation == "linear" for s in stages))
