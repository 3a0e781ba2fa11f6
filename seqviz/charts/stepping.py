"""The charts under the cursor: a heatmap and a line chart, with steps across.

They hold no values. The player feeds their named data and moves their parameters, so a step redraws two
rectangles and a new sentence compiles nothing.
"""

from typing import Any

import altair as alt

_PARAMETERS: dict[str, Any] = {
    "shown": [0, 1],  # the steps in view
    "extent": [0, 1],  # the y range
    "ticks": [0.5],
    "labels": [""],  # for each step
    "angle": 0,
    "cursor": 0,
    "unread": [0, 0],
    "row": -1,  # of the followed unit
}


def _steps(field: str) -> alt.X:
    axis = alt.Axis(
        values=alt.ExprRef("ticks"),
        labelExpr="labels[floor(datum.value)]",
        labelAngle=alt.ExprRef("angle"),
        labelAlign=alt.ExprRef("angle ? 'right' : 'center'"),
        labelBaseline=alt.ExprRef("angle ? 'middle' : 'top'"),
        labelLimit=alt.ExprRef("angle ? 44 : 70"),
        labelFlush=False,
        labelOverlap=False,
        labelPadding=5,
        grid=False,
    )
    scale = alt.Scale(domain=alt.ExprRef("shown"), nice=False, zero=False)
    return alt.X(f"{field}:Q", title=None, axis=axis, scale=scale)


def _band(name: str, left: str, right: str, top: str = "0", bottom: str = "height", **style: Any) -> alt.Chart:
    """A rectangle that follows the parameters. The player's style sheet colours it by its name."""
    edges = {"x": f"scale('x', {left})", "x2": f"scale('x', {right})", "y": top, "y2": bottom}
    place: dict[str, Any] = {edge: alt.ExprRef(value) for edge, value in edges.items()}
    return alt.Chart(alt.InlineData([{}]), name=name).mark_rect(clip=True, aria=False, **place, **style)


def _under_cursor(*layers: alt.Chart, above: tuple[alt.Chart, ...] = ()) -> dict[str, Any]:
    bands = _band("unread", "unread[0]", "unread[1]"), _band("cursor", "cursor", "cursor + 1")
    chart = (
        alt.layer(*layers, *bands, *above)
        .add_params(*(alt.param(name=name, value=value) for name, value in _PARAMETERS.items()))
        .properties(width=200, height=100, autosize=alt.AutoSizeParams(type="none"), background="transparent")
        .configure_axis(labelColor="currentColor", labelFontSize=11, labelFont="inherit", domain=False, ticks=False)
        .configure_view(stroke="currentColor", strokeOpacity=0.15)
    )
    spec: dict[str, Any] = chart.to_dict(validate=False)
    return spec


def heatmap() -> dict[str, Any]:
    """Reads one row of "values": an image `url` with a pixel for each step and unit, and its four edges."""
    rows = alt.Scale(domain=alt.ExprRef("extent"), reverse=True, nice=False, zero=False)
    image = (
        alt.Chart(alt.NamedData("values"))
        .mark_image(aspect=False, smooth=False, clip=True, aria=False)
        .encode(_steps("left"), alt.Y("top:Q", axis=None, scale=rows), x2="right:Q", y2="bottom:Q", url="url:N")
    )
    unit = _band("unit", "shown[0]", "shown[1]", "scale('y', row) - 0.5", "scale('y', row + 1) + 0.5")
    return _under_cursor(image, above=(unit,))


def lines() -> dict[str, Any]:
    """Reads rows of "values": `x`, `y`, and each line's `name`, `colour` and `dash`."""
    axis = alt.Axis(tickCount=3, format="~g", gridColor="currentColor", gridOpacity=0.12, labelPadding=4)
    line = (
        alt.Chart(alt.NamedData("values"))
        .mark_line(strokeWidth=2, strokeJoin="round", clip=True, aria=False, strokeDash=alt.ExprRef("datum.dash"))
        .encode(
            _steps("x"),
            alt.Y("y:Q", title=None, axis=axis, scale=alt.Scale(domain=alt.ExprRef("extent"), nice=False, zero=False)),
            alt.Color("colour:N", scale=None),
            alt.Detail("name:N"),
        )
    )
    dots = line.mark_circle(size=34, opacity=1, clip=True, aria=False).transform_filter("floor(datum.x) == cursor")
    return _under_cursor(line, above=(dots,))
