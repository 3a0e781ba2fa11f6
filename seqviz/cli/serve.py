"""`seqviz` with no command: start the app."""

import runpy
import sys
from typing import Annotated

import typer

from seqviz import paths
from seqviz.cli import app


@app.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: the first free from 8501.")] = None,
) -> None:
    """See inside recurrent networks. With no command, start the app."""
    if context.invoked_subcommand is None:
        sys.argv = ["streamlit", "run", str(paths.APP / "app.py"), *([f"--server.port={port}"] if port else [])]
        runpy.run_module("streamlit", run_name="__main__")
