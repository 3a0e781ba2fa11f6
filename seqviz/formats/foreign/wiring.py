"""From a chain of parts to the pieces of a `Network`: as much of it as can be rebuilt exactly."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from seqviz.errors import InputError, lookup
from seqviz.formats.foreign.corrections import Ledger
from seqviz.formats.foreign.parts import (
    MAX_DIAGONAL,
    EmbeddingTable,
    Linear,
    Nonlinearity,
    Part,
    Pooling,
    Recurrent,
    Unsupported,
    unreadable,
)
from seqviz.nets.anatomy import ACTIVATIONS
from seqviz.nets.architecture import Architecture, Dense, Direction, Embedding, Layer
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network

OPPOSITE: dict[Direction, Direction] = {"forward": "backward", "backward": "forward"}


class DenseLayer(NamedTuple):
    """A dense layer with its activation."""

    name: str
    weight: Tensor
    bias: Tensor
    activation: str = "linear"


@dataclass(frozen=True)
class Wiring:
    table: EmbeddingTable | None
    stack: list[Recurrent]
    readout: str | None  # None if no layer pools the steps
    head: list[DenseLayer]  # empty if it could not be rebuilt
    obstacle: Unsupported | None  # what stands between the model's input and `stack`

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
            dense=tuple(Dense(units=len(dense.weight), activation=dense.activation) for dense in head[:-1]),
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
        for index, dense in enumerate(head):
            where = "output" if index == len(head) - 1 else f"dense.{index}"
            weights |= {f"{where}.weight": dense.weight, f"{where}.bias": dense.bias}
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
    return [
        Unsupported(p.name, "not chosen") if isinstance(p, Recurrent) and p.name not in chosen else p for p in chain
    ]


def _is_cut(chain: list[Part]) -> bool:
    return isinstance(chain[-1], Unsupported)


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
    head = Unsupported(first.name, "its first state is unknown") if first.handed else _head(rest, stack[-1].width)
    if isinstance(head, Unsupported):
        ledger.leave_out(f"{head}, so there are gates and no prediction.")
        return Wiring(table, stack, None, [], obstacle)
    for dense in head[1]:
        unsaid = dense.activation == "linear" or "dense_activation" in ledger.choices
        activation = "" if unsaid else f", {dense.activation}"
        ledger.read(f"{dense.name}: dense, {dense.weight.shape[1]} → {len(dense.weight):,}{activation}.")
    if not head[1]:
        ledger.read("No output layer, so there are gates and no prediction.")
    return Wiring(table, stack, *head, obstacle)


def _front(parts: list[Part]) -> tuple[EmbeddingTable | None, list[Linear], Unsupported | None]:
    """The embedding, the linear layers that follow it, and the last thing that stands in the way of both."""
    table, before, obstacle = None, list[Linear](), None
    for index, part in enumerate(parts):
        if isinstance(part, EmbeddingTable) and index == 0:
            table = part
        elif isinstance(part, Linear):
            before.append(part)
        else:
            table, before, obstacle = None, [], _as_unsupported(part)
    return table, [] if obstacle else before, obstacle


def _as_unsupported(part: Part) -> Unsupported:
    return (
        part
        if isinstance(part, Unsupported)
        else Unsupported(part.name, part.function if isinstance(part, Nonlinearity) else "")
    )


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


def _head(parts: list[Part], width: int) -> tuple[str | None, list[DenseLayer]] | Unsupported:
    """The readout and the dense layers, or the part that is in the way."""
    readout, head = None, list[DenseLayer]()
    for part in parts:
        if isinstance(part, Pooling) and readout is None and _commutes(part.readout, head):
            readout = part.readout
        elif isinstance(part, Linear) and part.weight.shape[1] == width:
            width = len(part.weight)
            head.append(DenseLayer(part.name, part.weight, torch.zeros(width) if part.bias is None else part.bias))
        elif isinstance(part, Nonlinearity) and head and head[-1].activation == "linear":
            head[-1] = head[-1]._replace(activation=part.function)
        elif isinstance(part, Nonlinearity) and width <= MAX_DIAGONAL:
            head.append(DenseLayer(part.name, torch.eye(width), torch.zeros(width), part.function))
        else:
            return _as_unsupported(part)
    for dense in head:
        if dense.activation not in ACTIVATIONS and (dense.activation != "softmax" or dense is not head[-1]):
            return Unsupported(dense.name, dense.activation)
    return readout, head


def _commutes(readout: str, head: list[DenseLayer]) -> bool:
    """Whether pooling before these layers gives what pooling after them does."""
    return not head or readout == "last" or (readout == "mean" and all(s.activation == "linear" for s in head))
