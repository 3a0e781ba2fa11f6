from types import SimpleNamespace

import pytest
import streamlit as st

from seqviz.ui import visitor

LOCAL = {"server.address": "127.0.0.1", "server.allowedHosts": ["localhost", "127.0.0.1", "::1"]}


@pytest.mark.parametrize(
    ("options", "headers", "shared"),
    [
        ({}, {}, False),
        ({"server.address": "0.0.0.0"}, {}, True),
        ({"server.address": None}, {}, True),
        ({"server.allowedHosts": []}, {}, True),
        ({"server.allowedHosts": ["localhost", "school.example"]}, {}, True),
        ({}, {"X-Forwarded-For": "192.0.2.1"}, True),
        ({}, {"Origin": "https://school.example"}, True),
    ],
)
def test_workspaces_are_private_whenever_others_could_reach_the_server(monkeypatch, options, headers, shared):
    monkeypatch.setattr(st, "get_option", (LOCAL | options).get)
    monkeypatch.setattr(st, "context", SimpleNamespace(headers={"Origin": "http://localhost:8501"} | headers, url=None))
    assert visitor.is_shared() == shared


def test_no_usage_statistics_are_sent():
    import tomllib

    from seqviz import paths

    assert tomllib.loads((paths.APP / ".streamlit/config.toml").read_text())["browser"] == {"gatherUsageStats": False}
