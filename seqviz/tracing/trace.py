"""A trace: every value inside a network for one sequence, as plain data."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from seqviz.errors import InputError, lookup
from seqviz.nets.anatomy import CellSpec, spread
from seqviz.nets.architecture import Direction
from seqviz.tasks.reading import Readout
from seqviz.tracing.edits import Clamp


class Place(NamedTuple):
    """One layer in one direction."""

    layer: int
    direction: Direction

    @classmethod
    def among(cls, places: Iterable["Place"], layer: int = -1, direction: str | None = None) -> "Place":
        """By default the last layer; and forward, unless the layer only reads backward."""
        places = list(places)
        layers = 1 + max(place.layer for place in places)
        if not isinstance(layer, int | np.integer) or not -layers <= layer < layers:
            raise InputError(f"There is no layer {layer!r}. Layers are numbered from 0 to {layers - 1}.")
        directions: dict[str, Place] = {place.direction: place for place in places if place.layer == layer % layers}
        return lookup(directions, direction or max(directions), "direction")


@dataclass(frozen=True, repr=False)
class Pass:
    """One layer read in one direction. Arrays are (steps, *shape) in input order, where `cell` names the axes."""

    layer: int
    direction: Direction
    cell: CellSpec
    start: int  # its first step among the trace's tokens: a decoder starts where the encoder stops
    signals: dict[str, np.ndarray]
    initial: dict[str, np.ndarray]  # the states before it read anything
    inputs: np.ndarray | None = None  # x, (steps, width), if it is known
    received: dict[str, np.ndarray] = field(default_factory=dict)  # the states that a loop altered between its steps
    resets: tuple[int, ...] = ()  # the steps, counted from `start`, at which a loop started its state afresh
    terms: dict[str, np.ndarray] = field(default_factory=dict)  # see `term`
    weights: dict[str, np.ndarray] = field(default_factory=dict)  # of a layer small enough to show them
    activation: str = "tanh"
    gate_activation: str = "sigmoid"
    influence: np.ndarray | None = None  # (units,): how strongly each is read by what follows; signed for one output

    @property
    def steps(self) -> int:
        return len(self.signals[self.cell.states[0]])

    def left_by_previous(self, signal: str) -> np.ndarray:
        """For each step, `signal` as the step read just before left it; at first, the initial state or zero."""
        values = self.signals[signal]
        first = self.initial[signal][None] if signal in self.initial else np.zeros_like(values[:1])
        return np.concatenate([first, values[:-1]] if self.direction == "forward" else [values[1:], first])

    def previous(self, state: str) -> np.ndarray:
        """For each step, the `state` that it really received."""
        return self.received[state] if state in self.received else self.left_by_previous(state)

    def term(self, name: str, signal: str) -> str | None:
        """The key in `terms` of `{name}` in the formula of `signal`: "Wx.forget", say, or "Vc". None if it is no term.

        A term's first axis is the steps, or has length 1 if the term is the same at every step.
        """
        return next((key for key in (f"{name}.{signal}", name) if key in self.terms), None)

    def keep_and_write(self) -> tuple[np.ndarray, np.ndarray]:
        """For a cell with a `memory`, in float64 and in its state's shape: state = keep × the step before's + write.

        Where a loop scaled or reset the state between steps, `keep` includes that.
        """
        memory = self.cell.memory
        assert memory is not None
        state, left = self.signals[memory.state], self.left_by_previous(memory.state).astype(float)
        gate = memory.keep.of({memory.keep.gate: self.signals[memory.keep.gate].astype(float)})
        keep = np.broadcast_to(spread(gate, state), state.shape)
        if memory.state in self.received:
            passed_on = np.divide(self.received[memory.state], left, out=np.ones_like(left), where=left != 0)
            passed_on[list(self.resets)] = 0
            keep = keep * passed_on
        return keep, state - keep * left  # which stays right where an edit has overwritten the state


@dataclass(frozen=True, repr=False)
class Trace:
    tokens: list[str]
    layers: list[str]  # names, in the order they run
    passes: list[Pass]
    name: str = ""  # of the model
    ids: list[int] | None = None
    unknown: list[int] = field(default_factory=list)  # the steps whose token the model does not know
    positions: list[int] | None = None  # where each step ends in the input
    given: int | None = None  # the steps from here on were written by the model
    readout: Readout | None = None
    output: Any = None  # what the module returned, under the edits; a seqviz model's raw outputs, if it answers once
    example: tuple[int, int] = (0, 1)  # which sequence of the batch this is, and the size of the batch
    edits: tuple[Clamp, ...] = ()
    attention: np.ndarray | None = None  # (target steps, source steps); the target's are the last of the tokens
    channels: dict[str, np.ndarray] = field(default_factory=dict)  # numeric inputs by name, (steps,), in their units
    notes: tuple[str, ...] = ()  # what a reader must be told, such as a recurrence that could not be shown

    def at(self, layer: int = -1, direction: str | None = None) -> Pass:
        """One layer in one direction: forward, unless the layer only reads backward."""
        passes = {Place(each.layer, each.direction): each for each in self.passes}
        return passes[Place.among(passes, layer, direction)]

    def signal(self, name: str, layer: int = -1, direction: str | None = None) -> np.ndarray:
        """One signal as (steps, units), or (steps, rows, columns) for a matrix, in input order for both directions."""
        return lookup(self.at(layer, direction).signals, name, "signal")

    def to_frame(self) -> pd.DataFrame:
        """One row for each value: layer, direction, signal, step, token, unit, value. A matrix counts row by row."""
        tokens = pd.array(self.tokens, dtype="str")
        parts = []
        for each in self.passes:
            for name, values in each.signals.items():
                step, unit = np.indices((len(values), values[0].size)).reshape(2, -1)
                where = {"layer": each.layer, "direction": each.direction, "signal": name, "step": step + each.start}
                what = {"token": tokens[step + each.start], "unit": unit, "value": values.ravel()}
                parts.append(pd.DataFrame(where | what))
        return pd.concat(parts, ignore_index=True)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        panel: str | None = None,
        step: int | None = None,
        unit: int | None = None,
        layer: int | None = None,
        direction: str | None = None,
        order: str | None = None,
    ) -> None:
        """Every value (.csv, .parquet, .npz), the offline stepping view (.html), or a picture (.svg, .pdf, .png).

        A picture is of all heatmaps, or of one `panel`: "cell", "equations", "chain", "prediction", "attention" or a
        signal's name. The rest place the cursor, in a picture and in the view alike, and count from 0.
        """
        from seqviz.player.documents import Cursor, save

        save([self], path, panel, Cursor(step, unit, layer, direction, order))

    def _repr_html_(self) -> str:
        from seqviz.player.documents import notebook_view

        return notebook_view([self])

    def __repr__(self) -> str:
        return f"Trace({self.name!r}, {len(self.tokens)} steps, layers={self.layers})"
