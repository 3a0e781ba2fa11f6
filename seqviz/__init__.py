"""See inside recurrent networks.

Names load on first use, so `import seqviz` and `seqviz --help` do not wait for PyTorch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seqviz.api.loading import load
    from seqviz.api.monitoring import monitor
    from seqviz.api.racing import compare
    from seqviz.api.tracing import trace
    from seqviz.api.training import evaluate, fine_tune, train
    from seqviz.errors import InputError
    from seqviz.model import Model
    from seqviz.player.comparison import side_by_side
    from seqviz.questions import Ambiguous
    from seqviz.settings import Settings
    from seqviz.tracing.edits import Clamp
    from seqviz.tracing.tape import tap
    from seqviz.tracing.trace import Trace
    from seqviz.ui.exploring import explore

_HOMES = {
    "Ambiguous": "questions",
    "Clamp": "tracing.edits",
    "InputError": "errors",
    "Model": "model",
    "Settings": "settings",
    "Trace": "tracing.trace",
    "compare": "api.racing",
    "fine_tune": "api.training",
    "evaluate": "api.training",
    "explore": "ui.exploring",
    "load": "api.loading",
    "monitor": "api.monitoring",
    "side_by_side": "player.comparison",
    "tap": "tracing.tape",
    "trace": "api.tracing",
    "train": "api.training",
}
__all__ = [
    "Ambiguous",
    "Clamp",
    "InputError",
    "Model",
    "Settings",
    "Trace",
    "compare",
    "evaluate",
    "explore",
    "fine_tune",
    "load",
    "monitor",
    "side_by_side",
    "tap",
    "trace",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqviz' has no attribute {name!r}")
    return getattr(importlib.import_module(f"seqviz.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
