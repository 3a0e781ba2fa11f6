"""The `seqviz` command. Each module in this package adds its own command to `app`.

A module imports what its commands need inside them, so that help and a mistyped option do not wait for PyTorch.
"""

import importlib
import io
import pkgutil
import sys

import typer

from seqviz.cli.options import add_options
from seqviz.errors import InputError
from seqviz.runs.lifetime import interruptible

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # on Windows, a pipe or a file would take one code page's letters only
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with interruptible():
            _load_commands()
            app()
    except InputError as error:
        sys.exit(f"seqviz: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _load_commands() -> None:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    for command in app.registered_commands:
        if command.callback and (command.name or command.callback.__name__) in sys.argv[1:]:
            add_options(command.callback)
