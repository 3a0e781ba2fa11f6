"""From a chain of parts to the pieces of a `Network`: as much of it as can be rebuilt exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from seqviz.errors import InputError, lookup
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.parts import (
    MAX_DIAGONAL,
    EmbeddingTable,
    Linear,
    Mask,
    Nonlinearity,
    Part,
    Pooling,
    Recurrent,
    Unsupported,
    unreadable,
)
from seqviz.formats.foreign.recurrent import describe, settle
from seqviz.nets.anatomy import ACTIVATIONS
from seqviz.nets.architecture import Architecture, Dense, Embedding, Layer, Masking
from seqviz.nets.network import Network


class DenseLayer(NamedTuple):
    """A dense layer with its activation."""

    name: str
    weight: Tensor
    bias: Tensor
    activation: str = "linear"
    kind: str = "dense"


@dataclass(frozen=True)
class Wiring:
    table: EmbeddingTable | None
    mask_value: float | None  # of a model that reads numbers: a step that holds only this is padding
    obstacle: Unsupported | None  # what stands between the model's input and `stack`
    stack: list[Recurrent]
    readout: str | None = None  # None if no layer pools the steps
    head: Sequence[DenseLayer] = ()  # empty if it could not be rebuilt

    @property
    def rows(self) -> int:
        """How many ids it has, if it reads tokens."""
        return len(self.table.weight) if self.table else self.stack[0].inputs

    @property
    def layers(self) -> tuple[Layer, ...]:
        return tuple(layer for part in self.stack for layer in part.layers)

    def outputs(self, features: Tensor) -> Tensor:
        """What the head makes of `features`, before its last activation."""
        for dense in self.head[:-1]:
            features = ACTIVATIONS[dense.activation].apply(linear(features, dense.weight, dense.bias))
        return linear(features, self.head[-1].weight, self.head[-1].bias)

    def network(
        self,
        inputs: str,
        readout: Any,
        masking: Masking | None,
        channels: tuple[str, ...] = (),
        *,
        headed: bool,
        own: bool = True,
    ) -> Network:
        """Unless it has its `own` weights, it shares the file's."""
        width, head = self.stack[0].inputs, self.head if headed else []
        table = self.table.weight if self.table else torch.empty(width, 0)
        tied = inputs == "tokens" and bool(head) and torch.equal(head[-1].weight, table)
        architecture = Architecture(
            tables=(Embedding(rows=len(table), width=table.shape[1]),) if inputs == "tokens" else (),
            features=0 if inputs == "tokens" else width,
            channels=channels,
            masking=masking if masking and (masking.layers or inputs == "numbers") else None,  # else the tokenizer's
            layers=self.layers,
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
        state = {name: weights[name].contiguous() for name in network.state_dict()}
        network.load_state_dict({name: value.clone() for name, value in state.items()} if own else state, assign=True)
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
    chosen = ledger.choose("layers", joined)
    if others := [name for name in named if name not in chosen]:
        ledger.leave_out(f"the layers {', '.join(others)}. Choose layers to see them instead.")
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
    front = chain[: chain.index(first)]
    table, mask_value, before, obstacle = _front(front)
    stack, rest = _stack(chain, first)
    for earlier in reversed(before):
        stack[0] = _absorb(earlier, stack[0])
    if table and table.weight.shape[1] != stack[0].inputs:
        raise unreadable(first.name, f"it takes {stack[0].inputs} values, and {table.name!r} gives another number")
    stack = settle(stack, ledger)
    if table:
        ledger.read(f"{table.name}: an embedding of {len(table.weight):,} tokens × {table.weight.shape[1]}.")
    for part in stack:
        ledger.read(f"{part.name}: {', then '.join(map(describe, part.layers))}.")
    if obstacle:
        takes = f"the {stack[0].inputs} numbers that {first.name!r} reads"
        ledger.leave_out(f"{obstacle}, so the model takes {takes}.")
        if obstacle.keeps_shape and not isinstance(front[0], EmbeddingTable):
            ledger.ask("inputs", "gates", f"seqviz cannot rebuild {obstacle}. Will you give {takes}?", ("numbers",))
    if first.handed:
        question = f"{first.name!r} seems to start from a state that seqviz cannot rebuild. Start it from zero instead?"
        if not ledger.ask("zero_state", "gates", question, (True,)):
            raise unreadable(first.name, "its first state is not known")
    rebuilt = Unsupported(first.name, "its first state is unknown") if first.handed else _head(rest, stack[-1].width)
    if isinstance(rebuilt, Unsupported):
        ledger.leave_out(f"{rebuilt}, so there are gates and no prediction.")
        return Wiring(table, mask_value, obstacle, stack)
    readout, head = rebuilt
    for dense in head:
        unsaid = dense.activation == "linear" or "head" in ledger.choices
        if dense.kind == "dense":
            sizes = f"{dense.weight.shape[1]} → {len(dense.weight):,}"
            ledger.read(f"{dense.name}: dense, {sizes}{'' if unsaid else f', {dense.activation}'}.")
    if not head:
        ledger.read("No output layer, so there are gates and no prediction.")
    return Wiring(table, mask_value, obstacle, stack, readout, head)


def _front(parts: list[Part]) -> tuple[EmbeddingTable | None, float | None, list[Linear], Unsupported | None]:
    """The embedding, the value that masks numbers, the linear layers that follow, and the last thing in the way."""
    table, mask_value, before, obstacle = None, None, list[Linear](), None
    for index, part in enumerate(parts):
        if isinstance(part, EmbeddingTable) and all(isinstance(earlier, Mask) for earlier in parts[:index]):
            table, mask_value = part, None  # an embedding hands on no mask but its own
        elif isinstance(part, Mask) and index == 0:
            mask_value = part.value
        elif isinstance(part, Mask) and table and not before and not (table.weight[1:] == part.value).all(1).any():
            table = replace(table, masks_zero=bool((table.weight[0] == part.value).all()))
        elif isinstance(part, Linear):
            before.append(part)
        else:
            table, mask_value, before, obstacle = None, None, [], _as_unsupported(part)
    return table, mask_value, [] if obstacle else before, obstacle


def _as_unsupported(part: Part) -> Unsupported:
    if isinstance(part, Nonlinearity):
        return Unsupported(part.name, part.function, keeps_shape=part.function == "layer_norm")
    return part if isinstance(part, Unsupported) else Unsupported(part.name)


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


def _absorb(dense: Linear, layer: Recurrent) -> Recurrent:
    """W·(A·x + c) + b is (W·A)·x + (W·c + b), so the gates stay what they were."""
    shift = torch.zeros(len(dense.weight)) if dense.bias is None else dense.bias
    lowest = tuple(
        t | {"weight_ih": t["weight_ih"] @ dense.weight, "bias_ih": t["bias_ih"] + t["weight_ih"] @ shift}
        for t in layer.tensors[0]
    )
    return replace(layer, tensors=(lowest, *layer.tensors[1:]))


def _head(parts: list[Part], width: int) -> tuple[str | None, list[DenseLayer]] | Unsupported:
    """The readout and the dense layers, or the part that is in the way."""
    readout, head = None, list[DenseLayer]()
    for part in parts:
        if isinstance(part, Pooling) and readout is None and _commutes(part.readout, head):
            readout = part.readout
        elif isinstance(part, Linear) and part.weight.shape[1] == width:
            width = len(part.weight)
            bias = torch.zeros(width) if part.bias is None else part.bias
            head.append(DenseLayer(part.name, part.weight, bias, kind=part.kind))
        elif isinstance(part, Nonlinearity) and head and head[-1].activation == "linear":
            head[-1] = head[-1]._replace(activation=part.function)
        elif isinstance(part, Nonlinearity) and width <= MAX_DIAGONAL:
            head.append(DenseLayer(part.name, torch.eye(width), torch.zeros(width), part.function, "activation"))
        else:
            return _as_unsupported(part)
    for dense in head:
        if dense.activation not in ACTIVATIONS and (dense.activation != "softmax" or dense is not head[-1]):
            return Unsupported(dense.name, dense.activation)
    return readout, head


def _commutes(readout: str, head: list[DenseLayer]) -> bool:
    """Whether pooling before these layers gives what pooling after them does."""
    return not head or readout == "last" or (readout == "mean" and all(s.activation == "linear" for s in head))
