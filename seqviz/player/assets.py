"""The player's script and style, and the Vega runtime that draws its charts. Nothing comes from the network."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from seqviz.disk_cache import cached

_WEB = Path(__file__).parent / "web"
_SCRIPTS = ("basics.js", "charts.js", "tokens.js", "cell.js", "panels.js", "transport.js", "player.js")


@cache
def script() -> str:
    """One module that defines `showPlayer(parent, data, options)`."""
    return "\n".join((_WEB / name).read_text("utf-8") for name in _SCRIPTS)


@cache
def style() -> str:
    return (_WEB / "player.css").read_text("utf-8")


@cache
def vega() -> str:
    """A module that sets `window.vegaEmbed`."""
    return cached(("vega", version("vl-convert-python")), _bundle)


def _bundle() -> str:
    import vl_convert

    return (
        vl_convert.javascript_bundle('window.vegaEmbed = vegaEmbed; window.dispatchEvent(new Event("vega-ready"));')
        + "\n"
    )
