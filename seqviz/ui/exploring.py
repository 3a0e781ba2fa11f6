"""`seqviz.explore`: the app's Explore and Explain, served from a thread of the person's own process."""

import html
import socket
import sys
import threading
import time
import tomllib
import webbrowser
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from urllib.parse import urlencode

import streamlit as st
import uvicorn
from streamlit.web import bootstrap

from seqviz import paths
from seqviz.analysis import LiveModule
from seqviz.errors import InputError
from seqviz.model import Model
from seqviz.runs.workspace import free_name, safe_name
from seqviz.ui import live, shell

_ADDRESS = "127.0.0.1"


@dataclass(frozen=True)
class Explorer:
    """A module that is open in the app, at `url`."""

    url: str
    id: str

    def close(self) -> None:
        """Take the module out of the app, which then lets go of it."""
        live.MODULES.pop(self.id, None)

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.url)}" target="_blank">Open {html.escape(self.id)} in seqviz</a>'


def explore(
    module: Any,
    examples: Any,
    encode: Callable[[str], Any] | None = None,
    labels: Sequence[str] | None = None,
    **options: Any,
) -> Explorer:
    """Open Explore and Explain on a live module, for this machine only.

    `examples` are inputs of the module, or texts that `encode` turns into such inputs; people can then type their own.
    `labels` names the outputs. It returns at once, except in a script run from a terminal, which waits for Ctrl+C.
    """
    subject: LiveModule | Model
    if isinstance(module, Model):
        samples = (examples,) if isinstance(examples, str) else tuple(examples)
        subject = replace(module, card=module.card.replace(samples=samples))
    else:
        subject = LiveModule(module, examples, encode, labels, **options)
    port = _port()
    module_id = free_name(safe_name(subject.name), live.MODULES)
    live.MODULES[module_id] = subject
    explorer = Explorer(f"http://{_ADDRESS}:{port}/?{urlencode({'model': module_id})}", module_id)
    print(f"seqviz is at {explorer.url}", flush=True)
    if _is_script_in_terminal():
        webbrowser.open(explorer.url)
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)
    return explorer


def _is_script_in_terminal() -> bool:
    """Such a process would end, and the app with it, as soon as the call returned."""
    is_interactive = hasattr(sys, "ps1") or sys.flags.interactive or "ipykernel" in sys.modules
    return not is_interactive and all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


@cache
def _port() -> int:
    """Starts the server. Streamlit allows a process only one, so it serves every module."""
    listener = socket.create_server((_ADDRESS, 0))
    port: int = listener.getsockname()[1]
    # Given as flags, the app's own settings win over whatever Streamlit settings the person has.
    settings = dict(_flattened(tomllib.loads((paths.APP / ".streamlit" / "config.toml").read_text("utf-8"))))
    settings |= {"server.port": port, "server.baseUrlPath": "", "server.headless": True, "logger.level": "error"}
    bootstrap.load_config_options(settings | {"server.enableCORS": True, "server.enableXsrfProtection": True})
    server = uvicorn.Server(uvicorn.Config(st.App(shell.live_main), log_config=None, loop="asyncio"))
    thread = threading.Thread(target=server.run, args=([listener],), name="seqviz.explore", daemon=True)
    thread.start()
    while not server.started:
        thread.join(0.02)
        if not thread.is_alive():
            listener.close()
            raise InputError("The app could not start. Another Streamlit app may be running in this process.")
    return port


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
