"""Where a saved view or picture stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from seqviz.errors import lookup
from seqviz.player.values import grid, unit_orders
from seqviz.tracing.edits import indices
from seqviz.tracing.trace import Trace


class Focus(NamedTuple):
    """What a cursor means for one model."""

    step: int
    shown: int  # the index of a pass
    unit: int


@dataclass(frozen=True)
class Cursor:
    """All count from 0, and None is the default: the last step, the liveliest unit, the top layer read forward."""

    step: int | None = None
    unit: int | None = None
    layer: int | None = None
    direction: str | None = None
    order: str | None = None

    def checked(self, traces: Sequence[Trace]) -> "Cursor":
        """With plain numbers, once it is known to lie within the first trace."""
        trace = traces[0]
        steps = max(len(each.tokens) for each in traces)
        step = None if self.step is None else indices([self.step], steps, "step")[0]
        layer = None if self.layer is None else trace.at(self.layer, self.direction).layer
        passes = [each for each in trace.passes if layer in (None, each.layer)]
        if self.direction is not None:
            lookup({str(each.direction): each for each in passes}, self.direction, "direction")
        if self.order is not None:
            lookup(unit_orders(passes[-1]), self.order, "order")
        units = max(grid(values).shape[1] for each in passes for values in each.signals.values())
        unit = None if self.unit is None else indices([self.unit], units, "unit")[0]
        return replace(self, step=step, unit=unit, layer=layer)

    def place(self, places: int) -> int:
        return places - 1 if self.step is None else min(self.step, places - 1)

    def position(self, model: Mapping[str, Any], places: int) -> Focus:
        """For a model of a payload. What is not in it gives way to the default, as in the browser."""
        step = max(0, int(np.searchsorted(model["places"], self.place(places), "right")) - 1)

        def suits(index: int) -> tuple[bool, bool, bool, int]:
            drawn = model["passes"][index]
            reaches = drawn["start"] <= step < drawn["start"] + drawn["steps"]
            return reaches, drawn["direction"] == (self.direction or "forward"), drawn["layer"] == self.layer, index

        index = max(range(len(model["passes"])), key=suits)
        drawn = model["passes"][index]
        units = max(drawn["values"][signal["name"]].shape[1] for signal in drawn["signals"])
        return Focus(step, index, self.unit if self.unit is not None and self.unit < units else drawn["unit"])

    def units(self, drawn: Mapping[str, Any]) -> list[int]:
        """From top to bottom."""
        order: list[int] = drawn["orders"].get(self.order) or next(iter(drawn["orders"].values()))
        return order
