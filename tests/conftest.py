import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from seqviz.nets.kernels import never_wait

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime's official builds report their use by default

MAIN = sys.modules["__main__"]  # Streamlit's AppTest replaces it, and a spawned process would then run app.py
SHARED = Path(__file__).resolve().parents[2] / "shared"
collect_ignore = [] if find_spec("playwright") else ["browser"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _cache_folder(tmp_path_factory):
    os.environ["SEQVIZ_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    """No test reads or writes the real models and corpora."""
    monkeypatch.setitem(sys.modules, "__main__", MAIN)
    never_wait.clear()  # which the app sets for its whole process
    monkeypatch.setenv("SEQVIZ_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SEQVIZ_DATA", str(tmp_path / "data"))


_CORPORA = Path(os.environ.get("SEQVIZ_DATA") or SHARED / "data")


@pytest.fixture
def corpora(monkeypatch):
    """`corpora("imdb")` points SEQVIZ_DATA at the real files, or skips if that corpus is not there."""
    from seqviz.data.corpora import source

    def need(*names):
        for name in names:
            if not source(name).is_ready(_CORPORA):
                pytest.skip(f"needs the {name} corpus in SEQVIZ_DATA")
        monkeypatch.setenv("SEQVIZ_DATA", str(_CORPORA))
        return _CORPORA

    return need


@pytest.fixture
def checkpoints():
    """The folder of other people's models."""
    if not (SHARED / "checkpoints").is_dir():
        pytest.skip("needs other people's models in ../shared/checkpoints")
    return SHARED / "checkpoints"
