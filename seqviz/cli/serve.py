"""`seqviz` with no command starts the app; `seqviz class` serves it to others."""

import os
import runpy
import socket
import sys
from typing import Annotated

import typer

from seqviz import paths
from seqviz.cli import app
from seqviz.runs.lifetime import preload

_CLASSROOM = ("--server.headless=true", "--server.maxUploadSize=20", "--client.showErrorDetails=none")


@app.callback(invoke_without_command=True)
def serve(
    context: typer.Context,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: the first free from 8501.")] = None,
) -> None:
    """See inside recurrent networks. With no command, start the app."""
    if context.invoked_subcommand is None:
        _streamlit(port)


@app.command("class")
def serve_class(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8501,
    address: Annotated[str, typer.Option(help="Where to listen; 127.0.0.1 behind a proxy.")] = "0.0.0.0",
    host: Annotated[list[str] | None, typer.Option(help="Accept only these host names. Default: any.")] = None,
    offer: Annotated[list[str] | None, typer.Option(help="A model of yours for everyone, read-only.")] = None,
) -> None:
    """Serve a class. Each visitor gets a private workspace, and training goes through a queue."""
    from seqviz.api.offering import copy_offered

    os.environ["SEQVIZ_OFFER"] = os.pathsep.join(
        map(str, copy_offered(offer or (), paths.home() / "offered" / str(port)))
    )
    hosts = [f"--server.allowedHosts={name}" for name in host or ["*"]]
    # Left to itself, Streamlit would ask a public service for this machine's address, only to print it.
    shown = host[0] if host else socket.gethostname() if address == "0.0.0.0" else address
    _streamlit(port, f"--server.address={address}", f"--browser.serverAddress={shown}", *hosts, *_CLASSROOM)


def _streamlit(port: int | None, *flags: str) -> None:
    preload()
    sys.argv = ["streamlit", "run", str(paths.APP / "app.py"), *([f"--server.port={port}"] if port else []), *flags]
    runpy.run_module("streamlit", run_name="__main__")
