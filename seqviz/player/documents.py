"""A trace as something to keep: the stepping view in one HTML file or a notebook cell, a picture, or a table."""

import html
import json
from collections.abc import Callable

from seqviz.charts.figure import figure
from seqviz.formats import traces
from seqviz.player import assets
from seqviz.player.payload import payload
from seqviz.tracing.trace import Trace

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>body {{ margin: 12px 16px; }} {style}</style>
<body>
<script type="application/json" id="trace">{data}</script>
<script type="module">{vega}</script>
<script type="module">{script}
showPlayer(document.body, JSON.parse(document.getElementById("trace").textContent));
</script>
</html>
"""


def page(trace: Trace) -> str:
    """The player with all that it needs, so that it works offline."""
    return _PAGE.format(
        title=html.escape(f"{trace.name} · seqviz"),
        style=assets.style(),
        data=json.dumps(payload([trace])).replace("<", "\\u003c"),  # no token can close the script
        vega=assets.vega(),
        script=assets.script(),
    )


def notebook_view(trace: Trace) -> str:
    height = 760 + 24 * len(trace.passes)
    return (
        f'<iframe sandbox="allow-scripts" title="seqviz" style="width:100%;height:{height}px;border:0" '
        f'srcdoc="{html.escape(page(trace))}"></iframe>'
    )


def _png(trace: Trace) -> bytes:
    import vl_convert

    return vl_convert.vegalite_to_png(figure(trace).to_dict(), scale=2, allowed_base_urls=[])


def _svg(trace: Trace) -> bytes:
    import vl_convert

    return vl_convert.vegalite_to_svg(figure(trace).to_dict(), allowed_base_urls=[]).encode()


WRITERS: dict[str, Callable[[Trace], bytes]] = {
    ".html": lambda trace: page(trace).encode(),
    ".png": _png,
    ".svg": _svg,
    **traces.WRITERS,
}
