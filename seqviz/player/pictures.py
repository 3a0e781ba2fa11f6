"""A panel of the player, or all its heatmaps, as a picture. It is drawn from the data that the browser gets."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from seqviz.charts import figure, palette
from seqviz.errors import lookup
from seqviz.player import canvas, cell_pictures
from seqviz.player.canvas import Piece, words
from seqviz.player.cursor import Cursor, Focus
from seqviz.player.outputs import readout_of
from seqviz.player.payload import payload
from seqviz.tracing.trace import Trace

ALONE, IN_A_GRID = (560, 300), (280, 180)  # the size of a plot
ABREAST = 3
Drawn = Mapping[str, Any]
Panel = Callable[[Trace, Drawn, Focus], Piece]


def panel_names(traces: Sequence[Trace]) -> list[str]:
    """A signal's heatmap goes by the signal's name, or by "cell heatmap" where that is another panel's."""
    names = list(_RESERVED)
    if not any((readout := readout_of(trace)) and readout.curves for trace in traces):
        names.remove("prediction")
    if all(trace.attention is None for trace in traces):
        names.remove("attention")
    signals = dict.fromkeys(name for trace in traces for layer_pass in trace.passes for name in layer_pass.signals)
    return names + [f"{name} heatmap" if name in _RESERVED else name for name in signals]


def checked_panel(traces: Sequence[Trace], panel: str) -> str:
    """The panel's name in the browser, where every heatmap's ends in " heatmap"."""
    names = {
        name: name if name in _RESERVED or name.endswith(" heatmap") else f"{name} heatmap"
        for name in panel_names(traces)
    }
    return panel if panel in names.values() else lookup(names, panel, "panel")


@np.errstate(all="ignore")  # a diverged model is drawn with its infinities
def svg(traces: Sequence[Trace], differences: Sequence[Trace], panel: str | None, cursor: Cursor) -> str:
    data = payload(traces, differences)
    panel = panel and checked_panel(traces, panel)
    if panel == "prediction":
        return canvas.document(_prediction(data, cursor))
    pieces = []
    for trace, model in zip([*traces, *differences], data["models"], strict=True):
        if panel is None:
            pieces.append(_all_heatmaps(model, cursor))
        elif piece := _panel(trace, model, panel, cursor, len(data["labels"])):
            named = [words(model["name"], 15, bold=True)] if len(data["models"]) > 1 else []
            pieces.append(canvas.stack(*named, piece, *_edits(model), gap=6))
    return canvas.document(canvas.stack(*pieces, gap=18))


def _panel(trace: Trace, model: Drawn, panel: str, cursor: Cursor, places: int) -> Piece | None:
    """None if this model, one of several, has no such panel."""
    at = cursor.position(model, places)
    if panel in _PANELS:
        lacking = model.get("difference") or (panel == "attention" and trace.attention is None)
        return None if lacking else _PANELS[panel](trace, model, at)
    name = panel.removesuffix(" heatmap")
    for drawn in (model["passes"][at.shown], *reversed(model["passes"])):
        for signal in drawn["signals"]:
            if signal["name"] == name:
                return _heatmap(model, drawn, signal, cursor.units(drawn), ALONE, at)
    return None


def _all_heatmaps(model: Drawn, cursor: Cursor) -> Piece:
    sections = []
    for drawn in model["passes"]:
        size = min(max(IN_A_GRID[0], 11 * drawn["steps"]), 440), IN_A_GRID[1]
        maps = [_heatmap(model, drawn, signal, cursor.units(drawn), size) for signal in drawn["signals"]]
        title = words(f"{model['name']} · {drawn['label']}".removeprefix(" · "), 15, bold=True)
        sections += [title, canvas.table([maps[at : at + ABREAST] for at in range(0, len(maps), ABREAST)], (18, 10))]
    return canvas.stack(*sections, *_edits(model), gap=8)


def _heatmap(
    model: Drawn, drawn: Drawn, signal: Drawn, order: list[int], size: figure.Size, at: Focus | None = None
) -> Piece:
    grid = drawn["values"][signal["name"]] if signal["summary"] is None else signal["summary"]
    rows, start = grid.reshape(len(grid), -1).T, drawn["start"]
    if len(order) != len(rows) or signal["across"]:
        order = list(range(len(rows)))
    parameters = figure.along(_labels(model["tokens"][start : start + drawn["steps"]]), start, size[0])
    if at is not None:
        parameters |= figure.cursor(at.step, backward=drawn["direction"] == "backward")
        parameters |= {"row": order.index(at.unit)} if at.unit in order and not signal["across"] else {}
    shares, units = rows[order] / signal["limit"], list(map(str, order))
    return _titled(signal, figure.heatmap(shares, signal["kind"], units, size, signal["marks"], **parameters))


def _attention(trace: Trace, model: Drawn, at: Focus) -> Piece:
    assert trace.attention is not None
    targets, sources = trace.attention.shape
    start, tokens = len(trace.tokens) - targets, _labels(trace.tokens)
    parameters = figure.along([*tokens[start + 1 :], "(end)"], start, ALONE[0]) | figure.cursor(at.step)
    signal = {
        "title": "Attention",
        "symbol": "",
        "meaning": "the source down, and across, the token that is written next",
    }
    chart = figure.heatmap(trace.attention.T, "gate", tokens[:sources], ALONE, **parameters)
    return _titled(signal | {"kind": "gate", "limit": 1, "signed": False}, chart)


def _titled(signal: Drawn, svg: str) -> Piece:
    chart, key = canvas.of_svg(svg), _key(signal)
    title = words(f"{signal['title']} ({signal['symbol']})".removesuffix(" ()"), bold=True)
    header = Piece(chart.width, title.height, title.body + canvas.placed(key, chart.width - key.width, 2))
    return canvas.stack(header, words(signal["meaning"], 12, colour=palette.FAINT), chart, gap=0)


def _key(signal: Drawn) -> Piece:
    shares = np.linspace(-1 if signal["signed"] else 0, 1, 17)
    bar = "".join(
        f'<rect x="{2 * index}" y="4" width="2" height="8" fill="{palette.hue(signal["kind"], share)}" '
        f'fill-opacity="{abs(share):.2f}"/>'
        for index, share in enumerate(shares)
    )
    low, high = (f"−{signal['limit']:g}" if signal["signed"] else "0"), f"{signal['limit']:g}"
    end = partial(words, size=11, colour=palette.FAINT)
    return canvas.table([[end(low), Piece(34, 14, bar), end(high)]], (4, 0))


def _prediction(data: Drawn, cursor: Cursor) -> Piece:
    chart, labels = data["prediction"], _labels(data["labels"])
    place, forecast = cursor.place(len(labels)), chart.get("forecast")
    curves, ahead, under = chart["lines"], [], figure.cursor(place)
    if forecast:
        path = [curves[0]["values"][place], *forecast["values"][place].ravel()]
        ahead, under = [forecast | {"values": path, "places": range(place, place + len(path))}], {"cursor": place}
        labels += [f"+{step}" for step in range(1, len(path))]
    parameters = figure.along(labels, 0, ALONE[0]) | under
    plot = canvas.of_svg(figure.lines(curves, chart["domain"], (ALONE[0], 220), ahead, **parameters))
    keys = [_swatch(line) for line in [*curves, *ahead]]
    legend = canvas.table([keys[at : at + ABREAST] for at in range(0, len(keys), ABREAST)], (14, 0))
    return canvas.stack(words(chart["title"], bold=True), legend, plot, *_edits(data["models"][0]))


def _swatch(line: Drawn) -> Piece:
    dash = " ".join(map(str, line["dash"]))
    stroke = f'<path d="M0 9h16" stroke="{line["colour"]}" stroke-width="2.5" stroke-dasharray="{dash}"/>'
    return canvas.table([[Piece(16, 16, stroke), words(line["name"], 12, colour=palette.FAINT)]], (4, 0))


def _edits(model: Drawn) -> list[Piece]:
    return [words(f"Edited: {edit}", 12, colour=palette.EDIT) for edit in model["edits"]]


def _labels(tokens: Sequence[str]) -> list[str]:
    return [canvas.visible(token) for token in tokens]


_PANELS: dict[str, Panel] = {
    "cell": cell_pictures.cell,
    "equations": cell_pictures.equations,
    "chain": cell_pictures.chain,
    "attention": _attention,
}
_RESERVED = (*_PANELS, "prediction")
