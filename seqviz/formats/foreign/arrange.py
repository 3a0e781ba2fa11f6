"""A likely order for layers whose file does not say how they are joined."""

import re
from dataclasses import replace
from typing import TypeVar

import torch

from seqviz.errors import InputError, lookup
from seqviz.formats.foreign.corrections import Ledger
from seqviz.formats.foreign.parts import (
    Contents,
    EmbeddingTable,
    Linear,
    Nonlinearity,
    Part,
    Pooling,
    Recurrent,
    Unsupported,
)

P = TypeVar("P", bound=Part)
MAX_LAYERS = 200
_UNSAID = "The file does not say."
_UNPLACED = "the file does not say what they do"
_EARLY = re.compile(r"conv|cnn|highway|emb|input|pos", re.IGNORECASE)
_ATTENTION = re.compile(r"att(n|en|\b|_)|query|gate|score", re.IGNORECASE)


def arrange(contents: Contents, ledger: Ledger) -> list[Part]:
    """One chain of parts. It ends in an `Unsupported` unless every layer found a place."""
    bag = contents.bag if contents.ordered else sorted(contents.bag, key=_naturally)
    if len(bag) > MAX_LAYERS:
        raise InputError(
            f"This model has {len(bag):,} layers; the limit is {MAX_LAYERS}. Save only its recurrent part."
        )
    bag = _without_repeats(bag)
    stack = _stack(bag, contents.ordered, ledger)
    tables = [part for part in _of(EmbeddingTable, bag) if part.weight.shape[1] == stack[0].inputs]
    table = min(tables, key=lambda part: _decodes(part) != _decodes(stack[0]), default=None)
    rest = [part for part in bag if part not in stack and part is not table]
    front: list[Part] = [table] if table else []
    early = (part for part in _of(Unsupported, rest) if table and _EARLY.search(part.name))
    if ahead := _ahead_of(stack[0], table, bag) if contents.ordered else next(early, None):
        doubt = f"{ahead.name!r} may stand between {table.name!r} and {stack[0].name!r}." if table else None
        if not table or ledger.choose("inputs", "numbers", doubt) == "numbers":
            front, table = [*front, Unsupported(ahead.name, "it may come before the recurrent layers")], None
            if isinstance(ahead, Linear) or _EARLY.search(ahead.name):  # anything else may as well be used later
                rest.remove(ahead)

    dense = _of(Linear, rest) + [Linear(part.name, part.weight) for part in _of(EmbeddingTable, rest) if table]
    if tied := _tied(table, dense, stack, bool(front), ledger):
        front, dense = [tied[0]], tied[1]
    head, unused = _head(dense, stack[-1].width)
    strays: list[Part] = [
        *_of(Unsupported, rest),
        *_of(Recurrent, rest),
        *unused,
        *([] if table else _of(EmbeddingTable, rest)),
    ]
    if strays:
        fed = f"{front[-1].name!r} feeds {stack[0].name!r} directly, and " if _of(EmbeddingTable, front[-1:]) else ""
        ledger.assume(f"{fed}the states start at zero." if fed else "The states start at zero.")
        names = ", ".join(part.name for part in strays[:8]) + (", …" if strays[8:] else "")
        return [*front, *stack, Unsupported(names, _UNPLACED)]
    if not head:
        return [*front, *stack]
    ledger.assume(f"The layers run as {' → '.join(part.name for part in [*front, *stack, *head])}, from zero states.")
    return [*front, *stack, *_of(Pooling, bag)[:2], *_activated(head, _of(Nonlinearity, bag), ledger)]


def _of(kind: type[P], parts: list[Part]) -> list[P]:
    return [part for part in parts if isinstance(part, kind)]


def _decodes(part: Part) -> bool:
    return bool(re.search("dec|tgt|trg", part.name.lower()))


def _naturally(part: Part) -> list[str]:
    """Encoders before decoders, and layer 2 before layer 10."""
    return [piece.zfill(9) if piece.isdigit() else piece for piece in re.split(r"(\d+)", part.name.replace("dec", "~"))]


def _without_repeats(bag: list[Part]) -> list[Part]:
    """A wrapper, such as embedding dropout, lists the table that it wraps a second time."""
    tables = _of(EmbeddingTable, bag)
    return [
        part
        for part in bag
        if not isinstance(part, EmbeddingTable)
        or not any(torch.equal(part.weight, earlier.weight) for earlier in tables[: tables.index(part)])
    ]


def _between(first: Part | None, second: Part, bag: list[Part]) -> list[Part]:
    return bag[0 if first is None else bag.index(first) + 1 : bag.index(second)]


def _ahead_of(layer: Recurrent, source: Part | None, bag: list[Part]) -> Part | None:
    """A layer that was defined between `source` and `layer`, and may well run between them."""
    for part in reversed(_between(source, layer, bag)):
        if isinstance(part, Unsupported) or (isinstance(part, Linear) and len(part.weight) == layer.inputs):
            return part
    return None


def _stack(bag: list[Part], ordered: bool, ledger: Ledger) -> list[Recurrent]:
    layers = _of(Recurrent, bag)
    if len(layers) == 1:
        return layers

    def feeds(low: Recurrent, high: Recurrent) -> bool:
        same_side = _decodes(low) == _decodes(high)
        return low.width == high.inputs and same_side and not (ordered and _ahead_of(high, low, bag))

    def starting(stack: list[Recurrent]) -> list[Recurrent]:
        later = layers[layers.index(stack[-1]) :] if ordered else layers
        above = next((high for high in later if high not in stack and feeds(stack[-1], high)), None)
        return starting([*stack, above]) if above else stack

    likely = starting(layers[:1]) if ordered else max((starting([layer]) for layer in layers), key=len)
    named = {layer.name: layer for layer in layers}
    doubt = f"The file holds {', '.join(named)}, and does not say how they are joined."
    chosen = ledger.choose("layers", tuple(layer.name for layer in likely), doubt)
    return [lookup(named, name, "recurrent layer") for name in chosen]


def _tied(
    table: EmbeddingTable | None, dense: list[Linear], stack: list[Recurrent], has_front: bool, ledger: Ledger
) -> tuple[EmbeddingTable, list[Linear]] | None:
    """The embedding and the head, where one matrix may have been stored for both."""
    if table:
        hollow = next((part for part in dense if part.weight.shape == (len(table.weight), 0)), None)
        if hollow and ledger.choose("tied", True, f"{hollow.name!r} has a bias and no weights of its own."):
            return table, [replace(part, weight=table.weight) if part is hollow else part for part in dense]
        doubt = "There is no output layer, unless the embedding is also that."
        if not dense and table.weight.shape[1] == stack[-1].width and ledger.choose("tied", False, doubt):
            return table, [Linear(table.name, table.weight)]
    elif not has_front and len(dense) == 1 and dense[0].weight.shape[1] == stack[0].inputs == stack[-1].width:
        rows, width = dense[0].weight.shape
        if ledger.choose("tied", rows > width, f"There is no embedding, unless {dense[0].name!r} is also that."):
            return EmbeddingTable(dense[0].name, dense[0].weight), dense
    return None


def _head(dense: list[Linear], width: int) -> tuple[list[Linear], list[Linear]]:
    """The layers that follow each other by their sizes, square ones first, and those that do not."""
    head, unused = [], list(dense)
    while fitting := [part for part in unused if part.weight.shape[1] == width and not _ATTENTION.search(part.name)]:
        head.append(next((part for part in fitting if len(part.weight) == width), fitting[0]))
        unused.remove(head[-1])
        width = len(head[-1].weight)
    return head, unused


def _activated(head: list[Linear], hints: list[Nonlinearity], ledger: Ledger) -> list[Part]:
    """A pickled module lists its activation layers, though not where they stand."""
    inner = {hint.function for hint in hints} - {"softmax", "sigmoid"}
    if len(head) == 1:
        return list(head)
    if len(inner) > 1 and ledger.corrections.dense_activation is None:
        ledger.choices["dense_activation"] = None
        return [Unsupported(", ".join(hint.name for hint in hints), _UNPLACED)]
    function = ledger.choose("dense_activation", next(iter(inner), "relu"), _UNSAID)
    pairs: list[list[Part]] = [[layer, Nonlinearity(layer.name, function)] for layer in head]
    return [part for pair in pairs for part in pair][:-1]
