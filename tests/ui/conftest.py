import pytest

from seqviz.ui import caches, view
from tests.ui.app import IdlePool


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    idle = IdlePool(workers=1)
    monkeypatch.setattr(caches, "pool", lambda: idle)
    monkeypatch.setattr(view, "IN_FLIGHT", 0)  # a test's requests never cross
    return idle
