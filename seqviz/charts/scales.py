"""The palette as Altair's scales. The palette itself, which the player reads, needs no Altair."""

from collections.abc import Iterable

import altair as alt

from seqviz.charts.palette import GATE, NEGATIVE, POSITIVE, cell_colour, faded


def cell_scale(cells: Iterable[str]) -> alt.Scale:
    """For a field that holds cell names, such as "lstm"."""
    names = list(dict.fromkeys(cells))
    return alt.Scale(domain=names, range=[cell_colour(name) for name in names])


def gate_scale() -> alt.Scale:
    """Sequential, fixed at 0 to 1."""
    return alt.Scale(domain=[0, 1], range=[faded(GATE, 0), faded(GATE, 1)], interpolate="rgb")


def signed_scale(limit: float = 1.0) -> alt.Scale:
    """Diverging, centred on 0."""
    return alt.Scale(
        domain=[-limit, -limit / 1e6, limit / 1e6, limit],
        range=[faded(NEGATIVE, 1), faded(NEGATIVE, 0), faded(POSITIVE, 0), faded(POSITIVE, 1)],
        interpolate="rgb",
        clamp=True,
    )
