"""Why a network did what it did. One module for each question; models and traces in, tables out."""

from seqviz.analysis.attribution import attribution
from seqviz.analysis.corpora import corpora_for, paragraphs
from seqviz.analysis.errors import Errors, errors
from seqviz.analysis.gradients import gradients, influence, reach
from seqviz.analysis.health import health
from seqviz.analysis.live.module import LiveModule
from seqviz.analysis.memory import half_lives, memory, memory_by_token
from seqviz.analysis.passages import Passages
from seqviz.analysis.properties import PROPERTIES, pattern
from seqviz.analysis.search import find_units, silencing
from seqviz.analysis.space import Space, state_space
from seqviz.analysis.target import outputs
from seqviz.analysis.units import contexts, saturation, similar
from seqviz.analysis.whatif import changes, patch, prediction_changes, silence, swap

__all__ = [
    "PROPERTIES",
    "Errors",
    "LiveModule",
    "Passages",
    "Space",
    "attribution",
    "changes",
    "contexts",
    "corpora_for",
    "errors",
    "find_units",
    "gradients",
    "half_lives",
    "health",
    "influence",
    "memory",
    "memory_by_token",
    "outputs",
    "paragraphs",
    "patch",
    "pattern",
    "prediction_changes",
    "reach",
    "saturation",
    "silence",
    "silencing",
    "similar",
    "state_space",
    "swap",
]
