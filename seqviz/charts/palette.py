"""Every colour. All are told apart with the common colour blindnesses and read on light and dark alike.

The two scales fade to transparent, not to white, so one chart suits both themes.
"""

from seqviz.nets.cells import CELLS

GATE = "#0d9488"
POSITIVE = "#2f7bea"
NEGATIVE = "#ee6a1a"
MUTED = "#8a919e"
SERIES = ("#d9920a", "#c2609e", "#2f8fd8", "#0f9d74", "#8a6fe0", "#d8552a", MUTED)
LINES = (*SERIES[:-1], "#7d9a1e", "#a9714b", "#e5304f", MUTED)  # where there are more than a few
EDIT = "#a34df0"
PAPER, INK, FAINT, WIRE, LINE = "#ffffff", "#1c2330", "#696e76", "#bbbdc1", "#dddee0"  # of a saved picture
DASHES = ((1, 0), (6, 3), (2, 2), (8, 3, 2, 3))


def cell_colour(cell: str) -> str:
    """An architecture's one colour, by its place among the cells. A person's own cell is blue."""
    return LINES[list(CELLS).index(cell) % len(LINES)] if cell in CELLS else POSITIVE


def hue(kind: str, value: float) -> str:
    """Of a gate's or a state's value."""
    return NEGATIVE if value < 0 else GATE if kind == "gate" else POSITIVE


def faded(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity:.3g})"


def signed_colour(value: float, opacity: float = 1.0) -> str:
    """The colour of a value from −1 to 1 on the diverging scale."""
    return faded(POSITIVE if value > 0 else NEGATIVE, min(abs(value), 1) * opacity)
