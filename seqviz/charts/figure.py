"""A trace's heatmaps as one picture that stands alone, with titles and legends."""

import base64
import io

import altair as alt
import numpy as np
import pandas as pd
from PIL import Image

from seqviz.charts import Layered, palette
from seqviz.nets.anatomy import Signal
from seqviz.tracing.trace import Pass, Trace

NAMED_STEPS = 40  # beyond this, the axis shows step numbers


def figure(trace: Trace) -> alt.VConcatChart:
    """A row for each layer and direction, a heatmap for each signal."""
    rows = [
        alt.concat(
            *(_heatmap(trace, found, signal) for signal in found.cell.signals),
            columns=3,
            title=f"{trace.name} {trace.layers[found.layer]}, {found.direction}".strip(),
        ).resolve_scale(color="independent")
        for found in trace.passes
    ]
    tokens = alt.param(name="tokens", value=trace.tokens)
    return alt.vconcat(*rows, background="white").resolve_scale(color="independent").add_params(tokens)


def scale_limit(values: np.ndarray) -> int:
    """Where a signal's colour scale ends: 1, or for an unbounded state about its 99th percentile."""
    sizes = np.abs(values[np.isfinite(values)])
    return max(1, int(np.ceil(np.percentile(sizes, 99)))) if sizes.max(initial=0) > 1 else 1


def _heatmap(trace: Trace, found: Pass, signal: Signal) -> Layered:
    values, gate = found.signals[signal.name], signal.kind == "gate"
    limit, (steps, units) = scale_limit(values), values.shape
    edges = {"left": found.start - 0.5, "right": found.start + steps - 0.5, "top": -0.5, "bottom": units - 0.5}
    axis = alt.Axis(grid=False, tickMinStep=1)
    if steps <= NAMED_STEPS:
        axis = alt.Axis(grid=False, values=list(range(found.start, found.start + steps)), labelAngle=-45)
        axis.labelExpr = "tokens[datum.value]"
    x = alt.X("left:Q", title="step", axis=axis, scale=alt.Scale(nice=False, zero=False))
    y = alt.Y("top:Q", title="unit", axis=alt.Axis(grid=False), scale=alt.Scale(nice=False, zero=False, reverse=True))
    row = pd.DataFrame([edges | {"url": _image(values.T / limit, gate), "value": 0}])
    image = alt.Chart(row).mark_image(aspect=False, smooth=False).encode(x, y, x2="right:Q", y2="bottom:Q", url="url:N")
    colour = alt.Color("value:Q", title=None, scale=palette.gate_scale() if gate else palette.signed_scale(limit))
    legend = alt.Chart(row[["value"]]).mark_point(size=0, opacity=1).encode(colour.legend(gradientLength=160))
    return alt.layer(image, legend, title=f"{signal.name} ({signal.symbol})", width=280, height=200)


def _image(shares: np.ndarray, gate: bool) -> str:
    """Values from −1 to 1 as a PNG address, enlarged so that a viewer's smoothing does not blur the cells."""
    hues = [list(bytes.fromhex(hue[1:])) for hue in (palette.GATE if gate else palette.POSITIVE, palette.NEGATIVE)]
    opacity = np.rint(255 * np.abs(np.nan_to_num(shares)).clip(0, 1))
    image = Image.fromarray(np.dstack([np.array(hues)[(shares < 0).astype(int)], opacity]).astype(np.uint8))
    buffer = io.BytesIO()
    size = image.width * max(1, 600 // image.width), image.height * max(1, 400 // image.height)
    image.resize(size, Image.Resampling.NEAREST).save(buffer, "PNG")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
