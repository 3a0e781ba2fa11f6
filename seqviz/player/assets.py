"""The player's script and style, and the Vega runtime that draws its charts. Nothing comes from the network."""

import json
from functools import cache
from importlib.metadata import version
from pathlib import Path

from seqviz.disk_cache import cached

_WEB = Path(__file__).parent / "web"
_PANELS = ("tokens", "cell", "weights", "panels", "series", "layouts")
_SCRIPTS = ("basics", "charts", *_PANELS, "transport", "presenting", "tour", "player")
_STYLES = ("player", "cell", "charts", "presenting")


@cache
def script() -> str:
    """One module that defines `showPlayer(parent, bytes, options)`."""
    return "\n".join((_WEB / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)


@cache
def style() -> str:
    return "\n".join((_WEB / f"{name}.css").read_text("utf-8") for name in _STYLES)


@cache
def vega() -> str:
    """A module that sets `window.seqvizVega`: the runtime, and the Altair charts compiled for it."""
    return cached(("vega", version("vl-convert-python"), version("altair")), _bundle)


def _bundle() -> str:
    import vl_convert

    from seqviz.charts import stepping

    specs = {build.__name__: vl_convert.vegalite_to_vega(build()) for build in (stepping.heatmap, stepping.lines)}
    # An image that is handed over, and not loaded from a `url`, is never blank for a frame.
    drawn = next(mark for mark in specs["heatmap"]["marks"] if mark["type"] == "image")["encode"]["update"]
    drawn["image"] = {"field": "image"}
    del drawn["url"]
    runtime = f"window.seqvizVega = {{ embed: vegaEmbed, specs: {json.dumps(specs)} }};"
    return vl_convert.javascript_bundle(runtime + 'window.dispatchEvent(new Event("vega-ready"));') + "\n"
