"""What a check reports."""

import re
from typing import NamedTuple

from seqviz.analysis.subject import Subject
from seqviz.nets.anatomy import SourceLine
from seqviz.tracing.labels import place_of

RECURRENT_LAYER = r"\b(LSTM|GRU|RNN)(Cell)?\("
LAST_STEP = r"\[\s*(:\s*,\s*)?-1\b|\.select\(\d, *-1\)"


class Finding(NamedTuple):
    check: str
    flagged: bool
    evidence: str
    remedy: str
    layer: int | None = None
    direction: str | None = None
    units: tuple[int, ...] = ()


def pointing_at(remedy: str, line: SourceLine | None) -> str:
    return remedy if line is None else f"{remedy} See {place_of(line)}: {line.text.strip()}"


def with_line(remedy: str, subject: Subject, *patterns: str) -> str:
    """`remedy`, with the first line of the person's code that fits one of `patterns`, which are tried in turn."""
    fitting = (line for pattern in patterns for line in subject.source if re.search(pattern, line.text.split("#")[0]))
    return pointing_at(remedy, next(fitting, None))
