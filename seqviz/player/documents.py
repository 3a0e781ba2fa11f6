"""Traces as something to keep: the stepping view in one HTML file or a notebook cell, a picture, or a table."""

import base64
import gzip
import html
import os
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache

from seqviz import paths
from seqviz.errors import InputError, unknown
from seqviz.formats.traces import WRITERS
from seqviz.outputs import checked_output
from seqviz.player import assets
from seqviz.player.cursor import Cursor
from seqviz.tracing.trace import Trace

PICTURES = (".svg", ".pdf", ".png")
_MOST_PIXELS = 8_000  # along a PNG's longer side
_PNG_HEADER = 33  # bytes: the signature and the first chunk

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>{short_name} · seqviz</title>
<style>
body {{ margin: 0; padding: 10px 16px; overflow-wrap: break-word; --outside: 56px; {framed} }}
h1 {{ margin: 0 0 4px; font: 600 16px/22px -apple-system, "Segoe UI", Roboto, Arial, sans-serif; }}
{style}
</style>
<body>
<h1>{name}</h1>
<script type="module">
const decoded = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
window.traces = decoded("{data}");
const unzipped = new Blob([decoded("{scripts}")]).stream().pipeThrough(new DecompressionStream("gzip"));
for (const textContent of (await new Response(unzipped).text()).split("\\0"))
  document.head.append(Object.assign(document.createElement("script"), {{ type: "module", textContent }}));
</script>
</html>
"""
_START = """
showPlayer(document.body, window.traces);
const tellHeight = () => parent !== window && parent.postMessage({ seqvizHeight: document.body.offsetHeight }, "*");
new ResizeObserver(tellHeight).observe(document.body);
addEventListener("message", tellHeight);
"""
_FOLLOW_HEIGHT = (
    "window.addEventListener('message', ({ source, data }) => source === this.contentWindow && data.seqvizHeight"
    " && (this.style.height = data.seqvizHeight + 2 + 'px')); this.contentWindow.postMessage('height', '*')"
)


def save(
    traces: Sequence[Trace],
    path: str | os.PathLike[str],
    panel: str | None,
    cursor: Cursor,
    differences: Sequence[Trace] = (),
) -> None:
    file = checked_output(path, "trace")
    paths.write_whole(file, render(traces, file.suffix.lower(), panel, cursor.checked(traces), differences))


def render(
    traces: Sequence[Trace], suffix: str, panel: str | None, cursor: Cursor, differences: Sequence[Trace] = ()
) -> bytes:
    """A file's content. Only one trace can be a table."""
    if suffix in WRITERS and len(traces) == 1:
        if panel is not None:
            raise InputError(f"A {suffix} file holds every value. Save a panel as {', '.join(PICTURES)} or .html.")
        return WRITERS[suffix](traces[0])
    from seqviz.player import pictures  # which loads Altair, as a table need not

    if suffix == ".html":
        shown = panel and pictures.checked_panel(traces, panel)
        return page(traces, differences, cursor, shown).encode(errors="replace")
    if suffix not in PICTURES:
        raise unknown("kind of file", suffix, [".html", *PICTURES, *(WRITERS if len(traces) == 1 else ())])
    return converted(pictures.svg(traces, differences, panel, cursor), suffix)


def converted(svg: str, suffix: str) -> bytes:
    """With the mark by which `outputs` knows a picture that it may replace."""
    import vl_convert

    from seqviz.player import canvas

    if suffix == ".png":
        piece = canvas.of_svg(svg)
        png = vl_convert.svg_to_png(svg, scale=min(3, _MOST_PIXELS / max(piece.width, piece.height)))
        chunk = b"tEXtSoftware\0seqviz"
        mark = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        return png[:_PNG_HEADER] + mark + png[_PNG_HEADER:]
    if suffix == ".pdf":  # a comment after the table of offsets moves nothing that the table points to
        return b"%seqviz\nstartxref".join(vl_convert.svg_to_pdf(svg).rsplit(b"startxref", 1))
    return svg.encode()


def page(
    traces: Sequence[Trace], differences: Sequence[Trace], cursor: Cursor, panel: str | None, *, framed: bool = False
) -> str:
    """The player with all that it needs, so that it works offline. With a `panel`, it opens presenting that."""
    from seqviz.player.payload import packed

    name = " · ".join(trace.name for trace in traces if trace.name) or "A trace"
    return _PAGE.format(
        name=html.escape(name),
        short_name=html.escape(name[:200]),
        framed="--screen: 760px;" if framed else "",  # a frame is as high as what is in it, not the other way round
        style=assets.style(),
        data=base64.b64encode(packed(traces, differences, cursor=asdict(cursor), panel=panel)).decode(),
        scripts=_scripts(),
    )


def notebook_view(traces: Sequence[Trace], differences: Sequence[Trace] = ()) -> str:
    """Each view stands alone, so that it still works when another cell is cleared, run again or not yet drawn."""
    content = html.escape(page(traces, differences, Cursor(), None, framed=True))
    return (
        '<iframe sandbox="allow-scripts" allow="fullscreen" title="seqviz" style="width:100%;height:800px;border:0" '
        f'onload="{_FOLLOW_HEIGHT}" srcdoc="{content}"></iframe>'
    )


@cache
def _scripts() -> str:
    """Vega and the player, compressed to a third."""
    both = "\0".join([assets.vega(), assets.script() + _START])
    return base64.b64encode(gzip.compress(both.encode(), 6, mtime=0)).decode()
