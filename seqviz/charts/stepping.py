"""The charts under the cursor: a heatmap and a line chart, with steps across.

They hold no values. The player feeds their named data and moves their parameters, so a step redraws two
rectangles and a new sentence compiles nothing.
"""

from typing import Any

import altair as alt

from seqviz.charts import palette

_PARAMETERS: dict[str, Any] = {
    "shown": [0, 1],  # the steps in view
    "extent": [0, 1],  # the y range
    "ticks": [0.5],
    "labels": [""],  # for each step in view
    "angle": 0,
    "cursor": 0,
    "unread": [0, 0],
    "row": -1,  # of the followed unit
    "rowTicks": [0.5],
    "rowLabels": [""],  # for each row of a heatmap
    "numbered": True,  # whether a line chart has its y axis
}


def _steps(field: str) -> alt.X:
    axis = alt.Axis(
        values=alt.ExprRef("ticks"),
        labelExpr="labels[floor(datum.value) - shown[0]]",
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
    """A rectangle that follows the parameters. The style sheet finds it by its name, to give it the page's colours."""
    edges = {"x": f"scale('x', {left})", "x2": f"scale('x', {right})", "y": top, "y2": bottom}
    place: dict[str, Any] = {edge: alt.ExprRef(value) for edge, value in edges.items()}
    return alt.Chart(alt.InlineData([{}]), name=name).mark_rect(clip=True, aria=False, **place, **style)


def _under_cursor(*layers: alt.Chart, above: tuple[alt.Chart, ...], **cursor: Any) -> dict[str, Any]:
    bands = (
        _band("unread", "unread[0]", "unread[1]", fill=palette.PAPER, fillOpacity=0.72),
        _band("cursor", "cursor", "cursor + 1", fill="currentColor", stroke="currentColor", **cursor),
    )
    chart = (
        alt.layer(*layers, *bands, *above)
        .add_params(*(alt.param(name=name, value=value) for name, value in _PARAMETERS.items()))
        .properties(width=200, height=100, autosize=alt.AutoSizeParams(type="none"), background="transparent")
        .configure_axis(labelColor="currentColor", labelOpacity=0.68, labelFontSize=11, labelFont="inherit")
        .configure_axisQuantitative(domain=False, ticks=False)
        .configure_view(stroke="currentColor", strokeOpacity=0.1)
    )
    spec: dict[str, Any] = chart.to_dict(validate=False)
    return spec


def heatmap() -> dict[str, Any]:
    """Reads one row of "values": an image `url` with a pixel for each step and unit, and its four edges.

    Each row of "marks" is an "edit" from `left` to `right`, or a "reset" at `left`.
    """
    labels = alt.Axis(
        values=alt.ExprRef("rowTicks"),
        labelExpr="rowLabels[floor(datum.value)]",
        labelLimit=76,
        labelOverlap=False,
        labelPadding=4,
        grid=False,
    )
    rows = alt.Scale(domain=alt.ExprRef("extent"), reverse=True, nice=False, zero=False)
    image = (
        alt.Chart(alt.NamedData("values"))
        .mark_image(aspect=False, smooth=False, clip=True, aria=False)
        .encode(_steps("left"), alt.Y("top:Q", title=None, axis=labels, scale=rows))
        .encode(x2="right:Q", y2="bottom:Q", url="url:N")
    )
    edges = "shown[0]", "shown[1]", "scale('y', row) - 0.5", "scale('y', row + 1) + 0.5"
    unit = _band("unit", *edges, fillOpacity=0, stroke="currentColor", strokeWidth=0.8)
    edit = _band("edit", "datum.left", "datum.right", bottom="4", fill=palette.EDIT)
    reset = _band("reset", "datum.left", "datum.right", stroke="currentColor", strokeWidth=1.5, strokeDash=[3, 6])
    marks = [
        mark.properties(data=alt.NamedData("marks")).transform_filter(f"datum.kind == '{mark.name}'")
        for mark in (edit, reset)
    ]
    return _under_cursor(image, above=(unit, *marks), fillOpacity=0, strokeWidth=1.5)


def lines() -> dict[str, Any]:
    """Reads rows of "values": `x`, `y`, and each line's `name`, `colour` and `dash`. "ahead" has a forecast's."""
    axis = alt.Axis(
        tickCount=3,
        labelExpr="numbered ? format(datum.value, abs(datum.value) < 1e5 ? ',~f' : '~s') : ''",
        labelPadding=4,
        gridColor="currentColor",
        gridOpacity=alt.ExprRef("numbered ? 0.08 : 0"),
    )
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
    ahead = line.properties(data=alt.NamedData("ahead"))
    return _under_cursor(line, above=(dots, ahead), fillOpacity=0.08, strokeOpacity=0.2)
