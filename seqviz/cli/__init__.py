"""The `seqviz` command. Each module in this package adds its own command to `app`."""

import importlib
import pkgutil
import sys

import typer

from seqviz.errors import InputError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def main() -> None:
    starting_app = all(word.startswith("--port") or word.isdigit() for word in sys.argv[1:])
    for module in pkgutil.iter_modules(__path__):
        if module.name == "serve" or not starting_app:  # the others would make the app wait for PyTorch
            importlib.import_module(f"{__name__}.{module.name}")
    try:
        app()
    except InputError as error:
        sys.exit(f"seqviz: {error}")
