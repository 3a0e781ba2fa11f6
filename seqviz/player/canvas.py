"""Pieces of a picture, and putting them together as one SVG whose text is text."""

import re
import zlib
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from seqviz.charts import palette
from seqviz.charts.figure import FONT

MARGIN = 14
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Piece(NamedTuple):
    width: float
    height: float
    body: str


def visible(token: str) -> str:
    """With its white space shown, as in the browser, and with nothing that XML cannot hold."""
    shown = token if token.strip() else token.translate(str.maketrans(" \n\t", "␣↵⇥"))
    return _NOT_XML.sub(lambda match: " " if match[0].isspace() else "�", shown)


def text_width(words: str, size: float) -> float:
    """An estimate that errs on the wide side."""
    return size * sum(1 if letter > "\u2e80" else 0.32 if letter in " .,:;()[]ijlftr|!'" else 0.6 for letter in words)


def words(text: str, size: float = 14, *, bold: bool = False, colour: str = palette.INK) -> Piece:
    style = f'font-size="{size}" fill="{colour}"' + (' font-weight="700"' if bold else "")
    lowered = '<tspan baseline-shift="sub" font-size="70%">−1</tspan>'  # few fonts have these two letters
    body = f'<text y="{size * 1.05:g}" {style}>{escape(visible(text)).replace("₋₁", lowered)}</text>'
    return Piece(text_width(text, size) * (1.07 if bold else 1), size * 1.4, body)


def of_svg(svg: str, scale: float = 1) -> Piece:
    """A whole SVG as a piece. Every chart names its clips alike, so each gets names of its own."""
    svg = re.sub(r'(id="|"url\(#)clip', rf"\1chart{zlib.crc32(svg.encode())}-clip", svg)
    parts = re.fullmatch(r'<svg[^>]*viewBox="0 0 ([\d.]+) ([\d.]+)"[^>]*>(.*)</svg>', svg, re.DOTALL)
    assert parts is not None
    return Piece(float(parts[1]) * scale, float(parts[2]) * scale, f'<g transform="scale({scale})">{parts[3]}</g>')


def placed(piece: Piece, x: float, y: float) -> str:
    return f'<g transform="translate({x:g} {y:g})">{piece.body}</g>'


def table(rows: Sequence[Sequence[Piece]], gap: tuple[float, float] = (10, 4)) -> Piece:
    """Pieces in rows, with their columns lined up."""
    widths = [max(row[at].width for row in rows if at < len(row)) for at in range(max(map(len, rows)))]
    bodies, y = [], 0.0
    for row in rows:
        bodies += [placed(piece, sum(widths[:at]) + at * gap[0], y) for at, piece in enumerate(row)]
        y += max(piece.height for piece in row) + gap[1]
    return Piece(sum(widths) + (len(widths) - 1) * gap[0], y - gap[1], "".join(bodies))


def stack(*pieces: Piece, gap: float = 2) -> Piece:
    return table([[piece] for piece in pieces], (0, gap))


def document(piece: Piece) -> str:
    """On white paper."""
    body = piece.body.replace('="currentColor"', f'="{palette.INK}"')
    width, height = round(piece.width + 2 * MARGIN), round(piece.height + 2 * MARGIN)
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="12.5" '
        f'fill="{palette.INK}"><desc>seqviz</desc><rect width="{width}" height="{height}" fill="{palette.PAPER}"/>'
        f"{placed(piece._replace(body=body), MARGIN, MARGIN)}</svg>"
    )
