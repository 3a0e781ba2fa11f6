"""A trace: every value inside a network for one sequence, as plain data."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from seqviz import paths
from seqviz.errors import InputError, lookup
from seqviz.nets.anatomy import Cell
from seqviz.nets.architecture import Direction
from seqviz.tasks.reading import Readout


@dataclass(frozen=True, repr=False)
class Pass:
    """One layer read in one direction. Arrays are (steps, ...) in input order."""

    layer: int
    direction: Direction
    cell: Cell
    start: int  # its first step among the trace's tokens: a decoder starts where the encoder stops
    signals: dict[str, np.ndarray]
    initial: dict[str, np.ndarray]  # the states before it read anything
    inputs: np.ndarray  # x
    terms: dict[str, np.ndarray]  # "Wx" and "Uh": (steps, blocks, units); "bx" and "bh": (blocks, units)
    activation: str = "tanh"
    gate_activation: str = "sigmoid"
    influence: np.ndarray | None = None  # (units,): how strongly each is read by what follows; signed for one output

    @property
    def steps(self) -> int:
        return len(self.inputs)

    def previous(self, state: str) -> np.ndarray:
        """For each step, `state` as the step read just before left it."""
        first, values = self.initial[state][None], self.signals[state]
        return np.concatenate([first, values[:-1]] if self.direction == "forward" else [values[1:], first])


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

    def at(self, layer: int = -1, direction: str | None = None) -> Pass:
        """One layer in one direction: forward, unless the layer only reads backward."""
        if not isinstance(layer, int | np.integer) or not -len(self.layers) <= layer < len(self.layers):
            raise InputError(f"There is no layer {layer!r}. Layers are numbered from 0 to {len(self.layers) - 1}.")
        passes: dict[str, Pass] = {
            found.direction: found for found in self.passes if found.layer == layer % len(self.layers)
        }
        return lookup(passes, direction or max(passes), "direction")

    def signal(self, name: str, layer: int = -1, direction: str | None = None) -> np.ndarray:
        """One signal as (steps, units), in input order for both directions."""
        return lookup(self.at(layer, direction).signals, name, "signal")

    def to_frame(self) -> pd.DataFrame:
        """One row for each value: layer, direction, signal, step, token, unit, value."""
        tokens = pd.array(self.tokens, dtype="str")
        parts = []
        for found in self.passes:
            for name, values in found.signals.items():
                step, unit = np.indices(values.shape).reshape(2, -1)
                where = {"layer": found.layer, "direction": found.direction, "signal": name, "step": step + found.start}
                what = {"token": tokens[step + found.start], "unit": unit, "value": values.ravel()}
                parts.append(pd.DataFrame(where | what))
        return pd.concat(parts, ignore_index=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Every value (.csv, .parquet, .npz), the stepping view for offline use (.html), or a picture (.png, .svg)."""
        from seqviz.player.documents import WRITERS

        file = Path(path).expanduser()
        paths.write_whole(file, lookup(WRITERS, file.suffix.lower(), "kind of file")(self))

    def _repr_html_(self) -> str:
        from seqviz.player.documents import notebook_view

        return notebook_view(self)

    def __repr__(self) -> str:
        return f"Trace({self.name!r}, {len(self.tokens)} steps, layers={self.layers})"
