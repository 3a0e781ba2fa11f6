from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@cache
def executed():
    """The worked example with its outputs. The kernel is reached over loopback."""
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.read(ROOT / "examples" / "find-a-bug.ipynb", 4)
    return nbclient.execute(notebook, cwd=str(ROOT))
