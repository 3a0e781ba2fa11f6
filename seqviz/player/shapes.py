"""The parts that a cell is drawn from, as SVG. The player, or a picture, fills in what the `data-` attributes name.

`data-value` is a number to print, `data-fill` one to colour a box by, `data-open` how far a valve is open, and
`data-flow` the factors whose product runs through a pipe. A name with "!" in front is one minus that value. Colours
here are those of paper; the style sheet gives the page's own.
"""

import json
from html import escape

from seqviz.charts import palette

NODE_HEIGHT = 40
_WIRES = {
    "wire": f'stroke="{palette.WIRE}" stroke-width="1.2"',
    "control": f'stroke="{palette.GATE}" stroke-width="1.5" stroke-dasharray="3 3"',
}
_BOX = f'class="box" fill="{palette.PAPER}" stroke="{palette.FAINT}"'


def drawing(title: str, width: float, height: float, parts: list[str]) -> str:
    return (
        f'<svg viewBox="0 0 {width:g} {height:g}" role="img" aria-label="{escape(title)}" font-size="12.5" '
        f'fill="currentColor" stroke-linejoin="round">{"".join(parts)}</svg>'
    )


def wire(path: str, kind: str = "wire") -> str:
    return f'<path class="{kind}" fill="none" {_WIRES[kind]} d="{path}"/>'


def junction(x: float, y: float) -> str:
    return f'<circle class="junction" cx="{x:g}" cy="{y:g}" r="2.2" fill="{palette.WIRE}"/>'


def pipe(path: str, *factors: str, width: float = 11) -> str:
    return (
        f'<path class="pipe" fill="none" stroke="{palette.LINE}" stroke-width="{width + 2}" d="{path}"/>'
        f'<path class="flow" fill="none" d="{path}" data-flow="{_names(factors)}" data-width="{width}"/>'
    )


def arrowhead(x: float, y: float) -> str:
    return f'<path class="head" fill="{palette.LINE}" d="M{x} {y - 9}l9 9l-9 9z"/>'


def valve(x: float, y: float, factor: str, *, upright: bool = False) -> str:
    """Two plates that slide out of the pipe as the gate opens."""
    plate = f'<rect class="plate" fill="{palette.GATE}" x="-5" y="-9" width="10" height="9" rx="1.5"/>'
    return (
        f'<g data-open="{escape(factor)}" transform="translate({x} {y}){" rotate(90)" if upright else ""}">'
        f'<rect fill="none" stroke="{palette.GATE}" stroke-width="1.2" x="-7" y="-18" width="14" height="36" rx="3"/>'
        f'{plate}<g transform="scale(1 -1)">{plate}</g></g>'
    )


def node(x: float, y: float, title: str, value: str, kind: str, width: float = 64) -> str:
    """A named box that takes the colour of its value."""
    shape = f'x="{x - width / 2:g}" y="{y - NODE_HEIGHT / 2:g}" width="{width:g}" height="{NODE_HEIGHT}" rx="8"'
    return (
        f'<rect {_BOX} {shape}/><rect data-fill="{escape(value)}" data-kind="{kind}" {shape}/>'
        f"{text(x, y - 4, title, 'middle')}{label(x, y + 12, '', value, anchor='middle')}"
    )


def box(x: float, y: float, words: str) -> str:
    width = max(40, 6.2 * len(words) + 12)
    shape = f'x="{x - width / 2:g}" y="{y - 12}" width="{width:g}" height="24" rx="7"'
    return f"<rect {_BOX} {shape}/>{text(x, y + 4, words, 'middle')}"


def plus(x: float, y: float) -> str:
    sign = f'<path stroke="currentColor" stroke-width="1.8" d="M{x - 5} {y}h10m-5 -5v10"/>'
    return f'<circle {_BOX} cx="{x}" cy="{y}" r="12"/>{sign}'


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def label(x: float, y: float, words: str, *factors: str, anchor: str = "start") -> str:
    value = f'<tspan font-weight="700" data-value="{_names(factors)}"/>'
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words and words + " ")}{value}</text>'


def input_label(x: float, y: float, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">x <tspan data-token=""/></text>'


def _names(factors: tuple[str, ...]) -> str:
    return escape(json.dumps(factors))
