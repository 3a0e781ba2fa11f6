"""Any cell as a graph: its signals in rows, each under those that it is made from."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import mean

from seqviz.nets.anatomy import CellSpec
from seqviz.player import shapes

WIDTH, PITCH, GAP = 440, 68, 10
MOST_ABREAST = 5
LONGEST_NAME = 20
_HALF = shapes.NODE_HEIGHT / 2


@dataclass(eq=False)
class _Stop:
    """A value's box, or a place where its line passes through a row on its way down."""

    name: str
    title: str = ""  # none where it only passes
    parents: list["_Stop"] = field(default_factory=list)
    x: float = 0

    @property
    def width(self) -> float:
        return max(64, 6.6 * len(self.title) + 12) if self.title else 4


def dataflow(cell: CellSpec, reads: dict[str, list[str]]) -> str:
    rows = _rows(cell, reads)
    width = max(WIDTH, *(sum(stop.width + GAP for stop in row) for row in rows))
    for row in rows:
        _spread(row, width)
    kinds = {signal.name: signal.kind for signal in cell.signals}
    lines, boxes = [], []
    for index, row in enumerate(rows):
        y = 4 + _HALF + index * PITCH
        for stop in row:
            lines += [_line(parent, stop, y, kinds.get(parent.name)) for parent in stop.parents]
            if stop.title and stop.name == "x" and "x" not in kinds:
                boxes.append(shapes.input_label(stop.x, y + _HALF - 8, "middle"))
            elif stop.title:
                boxes.append(shapes.node(stop.x, y, stop.title, stop.name, kinds.get(stop.name, "state"), stop.width))
    return shapes.drawing(f"Data flow of {cell.title}", width, (len(rows) - 1) * PITCH + 2 * _HALF + 8, lines + boxes)


def _rows(cell: CellSpec, reads: dict[str, list[str]]) -> list[list[_Stop]]:
    depth: dict[str, int] = {}
    abreast = Counter[int]()
    for signal in cell.signals:
        row = 1 + max((depth.get(name, 0) for name in reads[signal.name]), default=0)
        while abreast[row] == MOST_ABREAST:
            row += 1
        depth[signal.name] = row
        abreast[row] += 1
    for name in [*(f"{state}.prev" for state in cell.states), "x"]:
        if name not in depth and (readers := [depth[reader] for reader in reads if name in reads[reader]]):
            depth[name] = min(readers) - 1  # just above its first reader
    stops = {(name, row): _Stop(name, _title(cell, name)) for name, row in depth.items()}

    def stop_at(name: str, row: int) -> _Stop:
        if (name, row) not in stops:
            stops[name, row] = _Stop(name, parents=[stop_at(name, row - 1)])
        return stops[name, row]

    for reader, names in reads.items():
        above = depth[reader] - 1
        stops[reader, above + 1].parents = [stop_at(name, above) for name in names if depth[name] <= above]
    return [[stop for (_, at), stop in stops.items() if at == row] for row in sorted({row for _, row in stops})]


def _title(cell: CellSpec, name: str) -> str:
    old = name.endswith(".prev") and name.removesuffix(".prev") in cell.states
    title = f"previous {name.removesuffix('.prev')}" if old else name
    return title if len(title) <= LONGEST_NAME else title[: LONGEST_NAME - 1] + "…"


def _spread(row: list[_Stop], width: float) -> None:
    """Evenly across, each as near as it can be to what it reads."""
    row.sort(key=lambda stop: mean(parent.x for parent in stop.parents) if stop.parents else 0)
    gap = min((width - sum(stop.width for stop in row)) / len(row), 90)
    left = (width - sum(stop.width + gap for stop in row) + gap) / 2
    for stop in row:
        stop.x = left + stop.width / 2
        left += stop.width + gap


def _line(parent: _Stop, stop: _Stop, y: float, kind: str | None) -> str:
    """From the row above: a gate's line is dashed, and a value's is as thick as it is large."""
    siblings = sorted(stop.parents, key=lambda other: other.x)
    x = stop.x + (siblings.index(parent) - (len(siblings) - 1) / 2) * min(12, stop.width / len(siblings))
    top, bottom = y - PITCH + _HALF, y - _HALF
    middle = (top + bottom) / 2
    path = f"M{parent.x:.1f} {top}C{parent.x:.1f} {middle} {x:.1f} {middle} {x:.1f} {bottom}"
    if not stop.title:
        path += f"V{y + _HALF}"
    if parent.name == "x" or kind == "gate":
        return shapes.wire(path, "control" if kind else "wire")
    return shapes.pipe(path, parent.name, width=3)
