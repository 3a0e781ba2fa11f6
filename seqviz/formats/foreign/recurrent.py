"""The settings of recurrent layers that their weights do not show."""

from dataclasses import replace
from typing import Any

from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.parts import Recurrent
from seqviz.nets.architecture import Direction, Layer
from seqviz.nets.cells import CELLS

OPPOSITE: dict[Direction, Direction] = {"forward": "backward", "backward": "forward"}
_UNSTATED: dict[str, tuple[str, tuple[Any, ...], tuple[Any, ...]]] = {  # the question, the usual answers, the rare
    "activation": ("Which function squashes the recurrent layers' state?", ("tanh", "relu"), ("sigmoid", "linear")),
    "gate_activation": ("Which function do the gates use?", ("sigmoid", "hard_sigmoid", "hard_sigmoid_keras2"), ()),
    "reset_after": ("Does the GRU have reset_after=True?", (True, False), ()),
    "backward": ("Does it read from the last step to the first (go_backwards)?", (False, True), ()),
}


def settle(stack: list[Recurrent], ledger: Ledger) -> list[Recurrent]:
    """Apply the corrections of the recurrent layers: to those that the file is silent on, or else to all."""
    for name, (question, usual, rare) in _UNSTATED.items():
        fitting = [part for part in stack if _setting(part.layers[0], name) is not None]
        silent = [part for part in fitting if name in part.unstated]
        if not fitting:
            continue
        default = _setting((silent or fitting)[0].layers[0], name)
        if silent:
            value = ledger.ask(name, "gates", question, list(dict.fromkeys([default, *usual])), rare)
        else:
            value = ledger.choose(name, default)
        if silent or getattr(ledger.corrections, name) is not None:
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


def describe(layer: Layer) -> str:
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
