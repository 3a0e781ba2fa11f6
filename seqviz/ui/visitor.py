"""Whose workspace this is: the one person's on their own machine, or each visitor's own on a shared server."""

import hashlib
import os
import re
import secrets
from pathlib import Path
from typing import cast
from urllib.parse import urlsplit

import streamlit as st

from seqviz import paths
from seqviz.runs.workspace import Limits, Workspace

COOKIE = "seqviz_visitor"
_LOCAL = {"localhost", "127.0.0.1", "::1"}
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "Via")
# Two tabs that open at once are each given a token. The browser keeps one, and the other tab reports that one back.
_KEEP = """
export default function ({ data: { name, token }, setStateValue }) {
  const kept = () => document.cookie.match(`(?:^|; )${name}=([0-9a-f]{64})(?:;|$)`)?.[1] ?? token;
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `${name}=${kept()}; Path=/; Max-Age=31536000; SameSite=Lax${secure}`;
  const report = () => kept() !== token && setStateValue("token", kept());
  report();
  const later = setTimeout(report, 1000); // both may have found none, and then the last to write wins
  return () => clearTimeout(later);
}
"""


def is_shared() -> bool:
    """Whether anyone else could reach this server. When in doubt, they could."""
    hosts, headers = st.get_option("server.allowedHosts"), st.context.headers
    seen_as = [urlsplit(url).hostname for url in (headers.get("Origin"), st.context.url) if url]
    return (
        "SEQVIZ_OFFER" in os.environ  # set, even to nothing, by `seqviz class`
        or st.get_option("server.address") not in _LOCAL
        or not hosts
        or not _LOCAL.issuperset([*hosts, *seen_as])
        or any(header in headers for header in _PROXY_HEADERS)
    )


def greet() -> None:
    """Settle the workspace once for each connection. A visitor is known by a cookie, which no link carries."""
    state = st.session_state
    if "workspace" not in state:
        if is_shared():
            _admit(st.context.cookies.get(COOKIE))
        else:
            state["workspace"] = Workspace()
    if "token" in state:
        with st.container(key="unseen-cookie"):
            st.components.v2.component("cookie", js=_KEEP)(
                data={"name": COOKIE, "token": state["token"]},
                key="cookie",
                on_token_change=lambda: _admit(state["cookie"]["token"]),
            )


def workspace() -> Workspace:
    return cast(Workspace, st.session_state["workspace"])


def _admit(cookie: object) -> None:
    token = str(cookie) if re.fullmatch("[0-9a-f]{64}", str(cookie)) else secrets.token_hex(32)
    offered = tuple(Path(path) for path in os.environ.get("SEQVIZ_OFFER", "").split(os.pathsep) if path)
    home = paths.home() / "visitors" / hashlib.sha256(token.encode()).hexdigest()[:32]
    st.session_state.update(token=token, workspace=Workspace(home, offered=offered, limits=Limits()))
