"""A likely order for layers whose file does not say how they are joined."""

import re
from dataclasses import replace
from typing import TypeVar

import torch

from seqviz.errors import InputError, lookup
from seqviz.formats.foreign import heads
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.parts import (
    Contents,
    EmbeddingTable,
    Linear,
    Nonlinearity,
    Normalisation,
    Part,
    Pooling,
    Recurrent,
    Unsupported,
)

P = TypeVar("P", bound=Part)
MAX_LAYERS = 200
_EARLY = re.compile(r"conv|cnn|highway|emb|input|pos", re.IGNORECASE)
_FIRST_STATE = re.compile(r"(\b|_)([hc]_?0|init|initial|h_?init|bridge|hidden_?0)(\b|_)|hidden_state", re.IGNORECASE)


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
    ahead = _in_front(stack[0], table, bag, rest, contents.ordered)
    if ahead and (not table or ledger.choose("inputs", "numbers", ("tokens",)) == "numbers"):
        obstacle = Unsupported(ahead.name, "it may come before the recurrent layers", isinstance(ahead, Normalisation))
        front, table = [*front, obstacle], None
        if isinstance(ahead, Linear) or _EARLY.search(ahead.name):  # anything else may as well be used later
            rest.remove(ahead)

    dense = _of(Linear, rest) + [Linear(part.name, part.weight) for part in _of(EmbeddingTable, rest) if table]
    if tied := _tied(table, dense, stack, bool(front), ledger):
        front, dense = [tied[0]], tied[1]
    head, unused = heads.chain_by_size(dense, stack[-1].width)
    norms = _of(Normalisation, rest)
    below_top = contents.ordered and any(bag.index(norm) < bag.index(stack[-1]) for norm in norms)
    placements = [] if below_top else heads.placements(norms, head)
    strays: list[Part] = [*_of(Unsupported, rest), *_of(Recurrent, rest), *unused]
    strays += [*([] if table else _of(EmbeddingTable, rest)), *([] if placements else norms)]
    if any(_FIRST_STATE.search(part.name) for part in strays) or (_decodes(stack[0]) and _of(Recurrent, rest)):
        stack[0] = replace(stack[0], handed=True)
    names = " → ".join(part.name for part in [*front, *stack, *([] if strays else head)])
    if not ledger.found:
        ledger.infer(f"The layers run as {names}. The file does not hold their code; examples can check this.")
    if strays:
        names = ", ".join(part.name for part in strays[:8]) + (", …" if strays[8:] else "")
        return [*front, *stack, Unsupported(names, "the file does not say what they do")]
    if not head:
        return [*front, *stack]
    return [*front, *stack, *_of(Pooling, bag)[:2], *heads.ordered(head, placements, _of(Nonlinearity, bag), ledger)]


def _in_front(
    first: Recurrent, table: EmbeddingTable | None, bag: list[Part], rest: list[Part], ordered: bool
) -> Part | None:
    """A layer that may well run before the recurrent ones, going by where it was defined, its name or its size."""
    if ordered and (ahead := _ahead_of(first, table, bag)):
        return ahead
    sizes = {part.weight.shape[1] for part in _of(Linear, rest)}
    for part in rest:
        if isinstance(part, Normalisation) and part.width == first.inputs and part.width not in sizes:
            return part
        if table and not ordered and isinstance(part, Unsupported | Normalisation) and _EARLY.search(part.name):
            return part
    return None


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
        if isinstance(part, Unsupported | Normalisation) or (
            isinstance(part, Linear) and len(part.weight) == layer.inputs
        ):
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
    question = "The file does not say how its recurrent layers are joined. Which run first, in their order?"
    stacks = dict.fromkeys([tuple(layer.name for layer in likely), *((name,) for name in named)])
    chosen = ledger.ask("layers", "gates", question, list(stacks))
    return [lookup(named, name, "recurrent layer") for name in chosen]


def _tied(
    table: EmbeddingTable | None, dense: list[Linear], stack: list[Recurrent], has_front: bool, ledger: Ledger
) -> tuple[EmbeddingTable, list[Linear]] | None:
    """The embedding and the head, where one matrix may have been stored for both."""
    if table:
        hollow = next((part for part in dense if part.weight.shape == (len(table.weight), 0)), None)
        if hollow and ledger.choose("tied", True):
            return table, [replace(part, weight=table.weight) if part is hollow else part for part in dense]
        if not dense and table.weight.shape[1] == stack[-1].width and ledger.choose("tied", False, (True,)):
            return table, [Linear(table.name, table.weight)]
    elif not has_front and len(dense) == 1 and dense[0].weight.shape[1] == stack[0].inputs == stack[-1].width:
        rows, width = dense[0].weight.shape
        if ledger.choose("tied", rows > width, (True, False)):
            return EmbeddingTable(dense[0].name, dense[0].weight), dense
    return None
