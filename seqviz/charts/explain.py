"""Charts that explain one input. Steps run across, labelled by their tokens."""

import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from seqviz.charts import palette
from seqviz.nets.anatomy import CellSpec
from seqviz.tasks.writing import WORD_START

HEIGHT = 380
MOST_LABELS, MOST_BARS, FEW_POINTS = 60, 48, 30
LETTER, LINE = 6.5, 11  # pixels: the width and height of a label's letter
FLOOR = 1e-12  # of the largest gradient: a log scale needs a bottom
LEGEND = alt.Legend(
    orient="top",
    title=None,
    labelLimit=260,
    symbolStrokeWidth=2.5,
    padding=0,
    offset=10,
    columns=alt.ExprRef("width < 420 ? 2 : 0"),
)
_VISIBLE = str.maketrans({" ": "␣", "\n": "↵", "\t": "⇥"})


def visible(token: str) -> str:
    """A token that is white space, or a subword that starts with it, as something that can be seen."""
    return token.translate(_VISIBLE) if token.isspace() else token.replace(WORD_START, "␣")


def figure(value: float, decimals: int | None = None, sign: str = "") -> str:
    """A number for a sentence: to `decimals` places, or three digits. It never takes an exponent for being large."""
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}"
    if decimals is None or 0 < abs(value) < 10**-decimals:
        return f"{value:{sign}z.{3 if decimals is None else 1}g}" if abs(value) < 999.5 else f"{value:{sign},.0f}"
    return f"{value:{sign}z.{decimals}f}"


def numeric_axis(**settings: Any) -> alt.Axis:
    """Labels as people write them: 500 and 0.02, with an exponent only for the very small or large."""
    is_ordinary = "datum.value == 0 || (abs(datum.value) >= 1e-4 && abs(datum.value) < 1e9)"
    return alt.Axis(labelExpr=f"format(datum.value, {is_ordinary} ? ',.8~r' : '.2~e')", **settings)


def number(field: str, form: str = ",.6~g") -> alt.Tooltip:
    return alt.Tooltip(f"{field}:Q", format=form, title=field.replace("_", " "))


def highlight(test: Any, chosen: object, rest: object) -> Any:
    """An encoding that has one value where `test` holds, and another elsewhere."""
    return alt.when(test).then(alt.value(chosen)).otherwise(alt.value(rest))


def token_axis(tokens: Sequence[str], steps: Sequence[int], most: int = MOST_LABELS) -> alt.Axis:
    """Tokens where they all fit, else step numbers."""
    steps = sorted({int(step) for step in steps})
    labels = {str(step): visible(tokens[step]) if 0 <= step < len(tokens) else "" for step in steps}
    if len(steps) > most:
        ticks = steps[:: math.ceil(len(steps) / 6)]
        return alt.Axis(title="step", values=ticks, labelExpr="format(datum.value + 1, ',d')", labelAngle=0, grid=False)
    room = f"width / {len(steps)}"  # pixels for each label, which only the browser knows
    longest = max(map(len, labels.values()))
    is_level = f"{room} >= {LETTER * longest + 2}" if longest > 1 else "true"
    is_slanted = f"{room} >= {2 * LINE}"
    return alt.Axis(
        title=None,
        values=steps,
        labelExpr=f"{json.dumps(labels)}[datum.value]",
        labelAngle=alt.ExprRef(f"{is_level} ? 0 : {is_slanted} ? -45 : -90"),
        labelAlign=alt.ExprRef(f"{is_level} ? 'center' : 'right'"),
        labelBaseline=alt.ExprRef(f"{is_level} ? 'top' : 'middle'"),
        labelOverlap=alt.ExprRef(f"{room} < {LINE if longest > 1 else LETTER} ? 'greedy' : false"),
        labelFlush=False,
        labelLimit=110,
        grid=False,
    )


def _log(field: str, title: str | None, values: pd.Series, least: float) -> alt.Y:
    """A log scale over a factor of `least` or more, so that small differences look small."""
    high = float(values.max()) if len(values) else 1.0
    low = min(high / least, values.min()) if len(values) else high / least
    decades = math.log10(high / low)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1, 1 + int(decades) // 8)
    ticks = [digit * 10.0**power for power in powers for digit in ((1, 2, 5) if decades < 2.5 else (1,))]
    scale = alt.Scale(type="log", domain=[low / 1.2, high * 1.2], nice=False)
    return alt.Y(f"{field}:Q", title=title, scale=scale, axis=numeric_axis(values=ticks))


def _across(tokens: Sequence[str], steps: pd.Series, most: int = MOST_LABELS) -> alt.X:
    scale = alt.Scale(domain=[int(steps.min()) - 0.4, int(steps.max()) + 0.4], nice=False, zero=False)
    return alt.X("step:Q", axis=token_axis(tokens, steps.tolist(), most), scale=scale)


def titled(text: str, subtitle: str = "") -> alt.Title:
    """A title that wraps on a phone."""
    lines = json.dumps(textwrap.wrap(text, 40))
    wrapped = alt.ExprRef(f"width < {7.5 * len(text)} ? {lines} : {json.dumps(text)}")
    return alt.Title(wrapped, subtitle=textwrap.wrap(subtitle, 55) or alt.Undefined, subtitleColor=palette.MUTED)


def gradient_lines(
    tables: Mapping[str, pd.DataFrame], cells: Mapping[str, CellSpec], tokens: Sequence[str]
) -> alt.Chart:
    """Tables from `over_layers` by model name, lined up at the first one's output. The memory's line is solid."""
    rows = pd.concat(tables, names=["model"]).reset_index("model")
    rows["step"] = next(iter(tables.values())).attrs["step"] - rows["distance"]
    memories = {name: cell.memory.state if cell.memory else cell.states[0] for name, cell in cells.items()}
    rows["line"] = rows["signal"].where(rows["signal"] != rows["model"].map(memories), "memory")
    others = sorted(set(rows["line"]) - {"memory"})
    styles = zip(("Dashed", "Dotted", "Dash-dotted"), others, strict=False)
    key = " ".join(["Solid: the state that is the memory.", *(f"{style}: {name}." for style, name in styles)])
    dashes = alt.Scale(domain=["memory", *others], range=[list(dash) for dash in palette.DASHES])
    colours: list[str] = []
    for name in tables:  # a second model with the same cell takes a colour that is still free
        wanted = (palette.cell_colour(cells[name].name), *palette.SERIES[::-1])
        colours.append(next((colour for colour in wanted if colour not in colours), palette.MUTED))

    rows = rows[np.isfinite(rows["gradient"])]
    rows = rows[rows["gradient"] > FLOOR * rows["gradient"].max()]
    steps = rows["step"] if len(rows) else pd.Series([0])
    title = titled("A line that falls away from the output is a vanishing gradient", key if others else "")
    chart: alt.Chart = (
        alt.Chart(rows, height=HEIGHT + 20, title=title)
        .mark_line(strokeWidth=2.2, point=alt.OverlayMarkDef(size=28 if steps.nunique() <= FEW_POINTS else 0))
        .encode(
            _across(tokens, steps),
            _log("gradient", "gradient, log scale", rows["gradient"], least=100),
            alt.Color("model:N", scale=alt.Scale(domain=list(tables), range=colours), legend=LEGEND),
            alt.StrokeDash("line:N", scale=dashes, legend=None),
            alt.Detail("signal:N"),
            strokeOpacity=highlight(alt.datum.line == "memory", 1, 0.55),
            tooltip=["model:N", "signal:N", alt.Tooltip("distance:Q", title="steps back"), number("gradient")],
        )
    )
    return chart


def _bars(table: pd.DataFrame, series: Mapping[str, str], colours: Sequence[str], title: str, by: str) -> alt.Chart:
    """Side-by-side bars for each step, or in a long input for those largest `by` a column. `series` names columns."""
    note = f"The {MOST_BARS} of {len(table):,} tokens that count most." if len(table) > MOST_BARS else ""
    table = table.loc[table[by].abs().nlargest(MOST_BARS).index].sort_values("step")
    rows = table[["step", "token", *series]].rename(columns=series).melt(["step", "token"], var_name="series").dropna()
    tokens = dict(zip(table["step"], table["token"], strict=True))
    axis = token_axis([tokens.get(step, "") for step in range(max(tokens) + 1)], list(tokens))
    names = list(series.values())
    chart: alt.Chart = (
        alt.Chart(rows, height=HEIGHT, title=titled(title, note))
        .mark_bar()
        .encode(
            alt.X("step:O", axis=axis, scale=alt.Scale(paddingInner=0.25)),
            alt.XOffset("series:N", sort=names),
            alt.Y("value:Q", title=None, axis=numeric_axis(tickCount=5)),
            alt.Color("series:N", scale=alt.Scale(domain=names, range=list(colours)), legend=LEGEND),
            tooltip=["token:N", "series:N", number("value")],
        )
    )
    return chart


def memory_bars(by_token: pd.DataFrame) -> alt.Chart:
    """From a table with `step`, `token`, `written` and `left`."""
    series, colours = {"written": "written", "left": "still there"}, (palette.faded(palette.MUTED, 0.5), palette.GATE)
    return _bars(by_token, series, colours, "What each token wrote, and what is left", "left")


def attribution_bars(table: pd.DataFrame) -> alt.Chart:
    series = {"integrated": "integrated gradients", "left_out": "leaving it out"}
    title = "Above zero a token raised the output; below, it lowered it"
    return _bars(table, series, palette.SERIES[4:2:-1], title, "integrated")


def half_life_dots(table: pd.DataFrame, unit: int | None = None) -> alt.Chart:
    rows = table.assign(shown=table["half_life"].clip(0.05, 1e4), rank=table["half_life"].rank(method="first"))
    chosen = alt.datum.unit == (-1 if unit is None else unit)
    chart: alt.Chart = (
        alt.Chart(rows.replace(np.inf, None), height=HEIGHT, title="Steps until a unit has lost half")
        .mark_circle(opacity=0.9)
        .encode(
            alt.X(
                "rank:Q", title="units, shortest memory first", axis=alt.Axis(labels=False, grid=False, ticks=False)
            ).scale(nice=False, padding=8, zero=False),
            _log("shown", None, rows["shown"], least=10),
            color=highlight(chosen, palette.NEGATIVE, palette.GATE),
            size=highlight(chosen, 150, 35),
            tooltip=["unit:Q", number("half_life"), number("keep")],
        )
    )
    return chart


def before_and_after(
    table: pd.DataFrame,
    tokens: Sequence[str],
    title: str,
    domain: tuple[float, float] | None = None,
    *,
    small: bool = False,
) -> alt.Chart:
    """From a table with `step`, `before` and `after`."""
    rows = table[["step", "before", "after"]].melt("step", var_name="when").dropna()
    when, legend = ["before", "after"], None if small else LEGEND
    scale = alt.Scale(domain=list(domain)) if domain else alt.Scale(zero=False)
    chart: alt.Chart = (
        alt.Chart(rows, height=190 if small else 260, title=titled(title))
        .mark_line(
            strokeCap="round", strokeJoin="round", point=alt.OverlayMarkDef(size=14 if len(table) <= FEW_POINTS else 0)
        )
        .encode(
            _across(tokens, table["step"], 22 if small else MOST_LABELS),
            alt.Y("value:Q", title=None, scale=scale, axis=numeric_axis(tickCount=3)),
            alt.Color(
                "when:N",
                scale=alt.Scale(domain=when, range=[palette.faded(palette.MUTED, 0.6), palette.POSITIVE]),
                legend=legend,
            ),
            alt.StrokeWidth("when:N", scale=alt.Scale(domain=when, range=[4, 2]), legend=None),
            tooltip=["when:N", number("value")],
        )
    )
    return chart
