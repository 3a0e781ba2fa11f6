"""Whose workspace this is: the one person's on their own machine, or each visitor's own on a shared server."""

import hashlib
import os
import re
import secrets
from pathlib import Path
from urllib.parse import urlsplit

import streamlit as st

from seqviz import paths
from seqviz.runs.workspace import Limits, Workspace

COOKIE = "seqviz_visitor"
_LOCAL = {"localhost", "127.0.0.1", "::1"}
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-Ip", "Via")
_KEEP = """
export default function ({ data }) {
  const secure = location.protocol === "https:" ? "; Secure" : "";
  document.cookie = `${data}; Path=/; Max-Age=31536000; SameSite=Lax${secure}`;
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
    if "workspace" not in st.session_state:
        st.session_state["workspace"] = _visitors() if is_shared() else Workspace()
    if token := st.session_state.get("token"):
        with st.container(key="unseen-cookie"):
            st.components.v2.component("cookie", js=_KEEP)(data=f"{COOKIE}={token}")


def workspace() -> Workspace:
    found: Workspace = st.session_state["workspace"]
    return found


def _visitors() -> Workspace:
    token = str(st.context.cookies.get(COOKIE))
    st.session_state["token"] = token = token if re.fullmatch("[0-9a-f]{64}", token) else secrets.token_hex(32)
    offered = tuple(Path(path) for path in os.environ.get("SEQVIZ_OFFER", "").split(os.pathsep) if path)
    home = paths.home() / "visitors" / hashlib.sha256(token.encode()).hexdigest()[:32]
    return Workspace(home, offered=offered, limits=Limits())
