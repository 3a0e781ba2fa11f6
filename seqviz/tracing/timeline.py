"""Putting a module's recurrences on one timeline, and naming them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from torch import nn

from seqviz.tracing import flow
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.passes import Placement
from seqviz.tracing.recurrence import Recurrence
from seqviz.tracing.tape import Tape


def joined(tape: Tape, stretches: Sequence[Recurrence]) -> list[Recurrence]:
    """In order. One cell's stretches are one layer if each goes on from the last, or they split the input."""
    sizes = {size for x in tape.inputs for size in x.shape}
    steps: Counter[object] = Counter()
    for stretch in stretches:
        steps[stretch.kind] += stretch.steps
    whole = {
        stretch.kind for stretch in stretches if stretch.steps in sizes - {1} and not _splits(tape, stretch, steps)
    }
    layers: list[Recurrence] = []
    for stretch in sorted(stretches, key=lambda each: max(each.results(0))):
        earlier = next((layer for layer in reversed(layers) if layer.kind == stretch.kind), None)
        is_part = steps[stretch.kind] in sizes and stretch.kind not in whole
        if earlier and (is_part or _takes_over(stretch, earlier.results(-1))):
            earlier.extend(stretch)
        else:
            layers.append(stretch)
    return layers


def _splits(tape: Tape, stretch: Recurrence, steps: Counter[object]) -> bool:
    """Whether all stretches of its cell together are as long as an axis of the input other than the features'."""
    leading = [x.shape[: -1 if x.is_floating_point() else None] for x in tape.inputs]
    return any(steps[stretch.kind] in shape and stretch.steps not in shape for shape in leading)


def of_example(layers: list[Recurrence], example: int) -> list[Recurrence] | None:
    """If the module reads its batch one sequence after another, the layers that read that one."""
    inputs, kinds = layers[0].tape.inputs, Counter((layer.owner, layer.title) for layer in layers)
    count = len(inputs[0]) if inputs and inputs[0].ndim > 1 else 0
    if count < 2 or any(layer.batch > 1 for layer in layers) or any(calls % count for calls in kinds.values()):
        return None
    places = [layer.tape.places[layer.results(0)[0]] for layer in layers]
    if not all(place and len(place[0][0].starts) == count for place in places):
        return None
    chosen = indices([example], count, "example")[0]
    return [layer for layer, place in zip(layers, places, strict=True) if place[0][1] == chosen] or None


def _takes_over(layer: Recurrence, states: list[int]) -> bool:
    """Layers may share a cache that each writes its own part of. What one finds there is then still blank."""
    tape, first = layer.tape, layer.first_states()
    source = flow.nearest(tape, first, lambda node: node in states or tape.ops[node].name == "setitem", min(states))
    if source is None or source in states:
        return source is not None
    is_blank = all(node in tape.values and tape.values[node].min() == tape.values[node].max() for node in first)
    return not is_blank and flow.nearest(tape, first, states.__contains__, min(states)) is not None


def lay_out(layers: Sequence[Recurrence], example: int | None, edits: Sequence[Clamp] = ()) -> list[Placement]:
    """A layer shares the steps of the one before, unless it has another length or, as a decoder, its state."""
    placements: list[Placement] = []
    start, number, before, was_handed = 0, 0, (0, 0), False
    for index, layer in enumerate(layers):
        skipped = layer.skipped()
        own = layer.steps if example is None else int(layer.lengths()[indices([example], layer.batch, "example")[0]])
        lengths = own + skipped, layer.steps + skipped  # without and with its padding
        is_handed = any(_takes_over(layer, other.results(-1)) for other in layers[:index])
        if not (lengths[0] == before[0] or lengths[1] == before[1]) or (is_handed and not was_handed):
            start, was_handed = start + before[0], is_handed
        placements.append(Placement(number, start + skipped, layer.runs_backward(), edits))
        number, before = number + layer.depth, lengths
    return placements


def layer_names(layers: Sequence[Recurrence], modules: Mapping[nn.Module, str]) -> list[str]:
    names, uses = [], Counter[str]()
    for layer in layers:
        name = (layer.owner is not None and modules.get(layer.owner)) or layer.title
        uses[name] += 1
        again = f", call {uses[name]}" if uses[name] > 1 else ""
        depths = [f" layer {depth + 1}" for depth in range(layer.depth)] if layer.depth > 1 else [""]
        names += [name + depth + again for depth in depths]
    return names
