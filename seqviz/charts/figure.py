"""The player's charts with their data in them, as SVG that stands alone."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from seqviz.charts import palette

FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
_LETTER, _LINE = 6, 10.5  # the room that a label needs, across and down
Size = tuple[float, float]


def heatmap(
    shares: np.ndarray,
    kind: str,
    rows: Sequence[str],
    size: Size,
    marks: Sequence[Mapping[str, Any]] = (),
    **parameters: Any,
) -> str:
    """`shares` is (rows, steps), from −1 to 1. `parameters` are those of `along` and `cursor`, and a `row`."""
    from seqviz.charts import stepping  # and with it Altair, which the player does not wait for

    left, right = parameters["shown"]
    labelled = list(rows) if len(rows) * _LINE <= size[1] else []
    image = {"url": _image(shares, kind), "left": left, "right": right, "top": 0, "bottom": len(rows)}
    by_row = {"extent": [0, len(rows)], "rowLabels": labelled, "rowTicks": [row + 0.5 for row in range(len(labelled))]}
    return _svg(stepping.heatmap(), size, {"values": [image], "marks": list(marks)}, {"row": -9} | by_row | parameters)


def lines(
    curves: Sequence[Mapping[str, Any]],
    domain: tuple[float, float] | None,
    size: Size,
    ahead: Sequence[Mapping[str, Any]] = (),
    **parameters: Any,
) -> str:
    """Each curve has a `name`, `colour`, `dash`, `places` and `values`. Those `ahead` are never dimmed."""
    from seqviz.charts import stepping

    datasets = {"values": _points(curves), "ahead": _points(ahead)}
    heights = [point["y"] for point in datasets["values"]] or [0, 1]
    low, high = domain or (min(heights), max(heights))
    margin = (high - low) * 0.05 or 0.5
    return _svg(stepping.lines(), size, datasets, {"extent": [low - margin, high + margin]} | parameters)


def along(labels: Sequence[str], start: int, width: float) -> dict[str, Any]:
    """The axis of steps from `start` on: every token where they fit, upright or turned, and otherwise step numbers."""
    steps, room = range(start, start + len(labels)), width / len(labels)
    upright = max(map(len, labels)) * _LETTER <= room
    named = upright or room >= _LINE
    every = 1 if named else next(n * 10**power for power in range(9) for n in (1, 2, 5) if n * 10**power * room >= 40)
    return {
        "shown": [steps.start, steps.stop],
        "ticks": [step + 0.5 for step in steps if (step + 1) % every == 0],
        "labels": list(labels) if named else [str(step + 1) for step in steps],
        "angle": 0 if upright or not named else -45 if room >= 16 else -90,
        "cursor": -9,
    }


def cursor(step: int, *, backward: bool = False) -> dict[str, Any]:
    return {"cursor": step, "unread": [-1, step] if backward else [step + 1, 1e5]}


def _points(curves: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [
        {"x": x + 0.5, "y": y, "name": curve["name"], "colour": curve["colour"], "dash": list(curve["dash"])}
        for curve in curves
        for x, y in zip(curve["places"], np.asarray(curve["values"], float).tolist(), strict=False)
        if math.isfinite(y)
    ]


def _svg(spec: dict[str, Any], size: Size, datasets: dict[str, Any], parameters: Mapping[str, Any]) -> str:
    import vl_convert

    for parameter in spec["params"]:
        parameter["value"] = parameters.get(parameter["name"], parameter["value"])
    spec["config"]["axis"]["labelFont"] = FONT
    spec |= {"width": size[0], "height": size[1], "autosize": "pad", "padding": 2}
    spec["datasets"] = spec.get("datasets", {}) | datasets
    return vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])


def _image(shares: np.ndarray, kind: str) -> str:
    """As a PNG address, enlarged so that a viewer's smoothing does not blur the cells."""
    hues = [list(bytes.fromhex(palette.hue(kind, sign)[1:])) for sign in (1, -1)]
    opacity = np.rint(255 * np.abs(np.nan_to_num(shares)).clip(0, 1))
    image = Image.fromarray(np.dstack([np.array(hues)[(shares < 0).astype(int)], opacity]).astype(np.uint8))
    buffer = io.BytesIO()
    size = image.width * max(1, 1200 // image.width), image.height * max(1, 600 // image.height)
    image.resize(size, Image.Resampling.NEAREST).save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
