"""The `seqviz` command. Each module in this package adds its own command to `app`.

Commands import PyTorch inside their bodies, so that starting the app and `--help` do not wait for it.
"""

import importlib
import pkgutil
import sys

import typer

from seqviz.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def main() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    try:
        app()
    except InputError as error:
        sys.exit(f"seqviz: {error}")
