"""Pictures of the enlarged cell, its equations, and the chain of small cells."""

import json
import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from html import escape
from typing import Any
from xml.etree import ElementTree

import numpy as np

from seqviz.charts import palette
from seqviz.player import canvas, values
from seqviz.player.canvas import Piece, words
from seqviz.player.cursor import Focus
from seqviz.player.diagram import diagram
from seqviz.player.equations import all_grids, worked
from seqviz.tracing.trace import Trace

MOST_LINKS = 24  # steps of the chain, around the cursor
STRIPES = 6
Model = Mapping[str, Any]


def cell(trace: Trace, model: Model, at: Focus) -> Piece:
    layer_pass = trace.passes[at.shown]
    grids = all_grids(layer_pass)

    def read(name: str) -> float:
        return values.value_at(grids, name, (at.step - layer_pass.start, at.unit, 0))

    drawing = ElementTree.fromstring(diagram(layer_pass))
    for part in drawing.iter():
        _fill_in(part, read, "" if model["counted"] else f"“{canvas.visible(model['tokens'][at.step])[:12]}”")
    return canvas.stack(_title(trace, model, at), canvas.of_svg(ElementTree.tostring(drawing, "unicode"), 1.25))


def equations(trace: Trace, model: Model, at: Focus) -> Piece:
    layer_pass, rows = trace.passes[at.shown], []
    for row in worked(layer_pass, at.step - layer_pass.start, at.unit, products=True):
        left, middle = (f"{row.symbol} = {row.formula}", f"= {row.numbers}") if row.numbers else (row.name, row.formula)
        held = any(
            (edit.steps is None or at.step in np.ravel(edit.steps))
            and (edit.units is None or at.unit in np.ravel(edit.units))
            for edit in values.edits_of(trace, layer_pass, row.name)
        )
        numbers = words("held by an edit", colour=palette.EDIT) if held else words(middle)
        rows.append([words(left, colour=palette.FAINT), numbers, words(f"= {row.result}", bold=True)])
    return canvas.stack(_title(trace, model, at), canvas.table(rows), gap=8)


def chain(trace: Trace, model: Model, at: Focus) -> Piece:
    """The tokens, and under each a small cell for each layer and direction."""
    count, readout = len(trace.tokens), model["readout"]
    first = max(0, min(at.step - MOST_LINKS // 2, count - MOST_LINKS))
    labels = [words(drawn["label"], 12.5, bold=index == at.shown) for index, drawn in enumerate(model["passes"])]
    parts = [canvas.placed(label, 0, 37 + 24 * index) for index, label in enumerate(labels)]
    x, backward = max(label.width for label in labels) + 12, trace.passes[at.shown].direction == "backward"
    for step in range(first, min(count, first + MOST_LINKS)):
        token = canvas.visible(model["tokens"][step])
        width = max(44, canvas.text_width(token, 16) + 20)
        outline = f' stroke="{palette.INK}" stroke-width="2"' if step == at.step else ""
        column = [
            f'<rect x="2" y="2" width="{width - 4:g}" height="28" rx="6"{outline} '
            f"{_fill('state', readout['tint'][step] if readout else 0, 0.55)}/>"
            f'<text x="{width / 2:g}" y="22" font-size="16" text-anchor="middle">{escape(token)}</text>',
            *(
                _link(drawn, step, width, 46 + 24 * index, lit=(step, index) == at[:2])
                for index, drawn in enumerate(model["passes"])
            ),
        ]
        opacity = 0.38 if (step < at.step if backward else step > at.step) else 1
        parts.append(f'<g transform="translate({x:g} 0)" opacity="{opacity}">{"".join(column)}</g>')
        x += width
    verdict = readout["verdicts"][at.step] if readout else ""
    title = canvas.table([[words(f"step {at.step + 1} of {count}", colour=palette.FAINT), words(verdict, bold=True)]])
    return canvas.stack(title, Piece(x, 34 + 24 * len(labels), "".join(parts)), gap=6)


def _link(drawn: Model, step: int, width: float, y: float, *, lit: bool) -> str:
    if not 0 <= step - drawn["start"] < drawn["steps"]:
        return ""
    signal = next(signal for signal in drawn["signals"] if signal["name"] == drawn["output"])
    row = (drawn["values"][signal["name"]] if signal["summary"] is None else signal["summary"])[step - drawn["start"]]
    order, left = next(iter(drawn["orders"].values())), width / 2 - 13
    units = [order[math.floor(index * (len(order) - 1) / (STRIPES - 1) + 0.5)] for index in range(STRIPES)]
    stripes = [
        f'<rect x="{left + 1 + 4 * index:g}" y="{y - 6.5}" width="4" height="13" '
        f"{_fill('state', row.ravel()[unit] / signal['limit'])}/>"
        for index, unit in enumerate(units)
    ]
    arrow = f"M{left:g} {y}l-5 -3.5v7z" if drawn["direction"] == "forward" else f"M{left + 26:g} {y}l5 -3.5v7z"
    frame = f'stroke="{palette.INK if lit else palette.FAINT}" stroke-width="{2 if lit else 1}"'
    return (
        f'<path d="M0 {y}H{left:g}m26 0H{width:g}" stroke="{palette.FAINT}"/><path d="{arrow}" fill="{palette.FAINT}"/>'
        f'{"".join(stripes)}<rect x="{left:g}" y="{y - 7.5}" width="26" height="15" rx="4" fill="none" {frame}/>'
    )


def _title(trace: Trace, model: Model, at: Focus) -> Piece:
    layer_pass = trace.passes[at.shown]
    column = ", column 0" if any(map(values.is_matrix, layer_pass.signals.values())) else ""
    token = "" if model["counted"] else f", “{canvas.visible(model['tokens'][at.step])}”"
    return words(
        f"{model['passes'][at.shown]['cell']}, unit {at.unit}{column}, at step {at.step + 1}{token}", bold=True
    )


def _colour(kind: str, value: float, strength: float = 1) -> dict[str, str]:
    return {"fill": palette.hue(kind, value), "fill-opacity": f"{min(1, abs(np.nan_to_num(value))) * strength:.3f}"}


def _fill(kind: str, value: float, strength: float = 1) -> str:
    return " ".join(f'{name}="{text}"' for name, text in _colour(kind, value, strength).items())


def _fill_in(part: ElementTree.Element, read: Callable[[str], float], token: str) -> None:
    """What `cell.js` does to the diagram in the browser."""

    def product(names: str) -> float:
        return float(reduce(operator.mul, map(read, json.loads(names))))

    named = {name.removeprefix("data-"): value for name, value in part.items() if name.startswith("data-")}
    if "value" in named:
        part.text = values.brief(product(named["value"]))
    if "token" in named:
        part.text = token
    if "fill" in named:
        part.attrib |= _colour(named["kind"], read(named["fill"]), 0.5)
    if "flow" in named:
        flow = np.nan_to_num(product(named["flow"]))
        thickness = float(named["width"]) * math.sqrt(math.tanh(abs(flow)))
        part.attrib |= {"stroke": palette.hue("state", flow), "stroke-width": f"{thickness:.2f}"}
    if "open" in named:
        for plate in part.iterfind(".//rect[@class='plate']"):
            plate.set("transform", f"translate(0 {-7.5 * np.clip(np.nan_to_num(read(named['open'])), 0, 1):.2f})")
