"""Properties of a text that a unit might track. Each gives a number for every character, once it has been read."""

import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import regex

from seqviz.errors import InputError

Property = Callable[[str], np.ndarray]

MAX_PATTERN = 200  # characters
MAX_REPEATS = 10_000  # compiling writes repeats out, and no timeout covers that
SECONDS, SECONDS_PER_CHARACTER = 1.0, 5e-6  # what a person's pattern may spend on a whole scan

# Quotes close on the same line, so that a passage cut from the middle of a long string does not turn inside out.
_QUOTED = regex.compile(
    r"""(?:"{3}|'{3})(*SKIP)(*FAIL)|(["“][^"”\n]*)["”]|(?<!\w)[bfr]?(['‘][^'’\n]*)['’](?!\w)""",
)
_NEGATED = regex.compile(
    r"(?<=(?:\b(?:no|not|never|nor|neither|without|hardly|cannot)|n['’]t)\b)(?:(?!\b(?:but|yet|and)\b)[^.,;:!?\n])+",
    regex.IGNORECASE,
)


def _matches(
    compiled: regex.Pattern[str], text: str, *, group: bool = False, timeout: float | None = None
) -> np.ndarray:
    inside = np.zeros(len(text))
    for match in compiled.finditer(text, timeout=timeout, concurrent=True):
        inside[slice(*match.span(match.lastindex or 0 if group else 0))] = 1
    return inside


def inside_quotes(text: str) -> np.ndarray:
    """1 from an opening quote until the closing one."""
    return _matches(_QUOTED, text, group=True)


def bracket_depth(text: str) -> np.ndarray:
    moves = ((character in "([{") - (character in ")]}") for character in text)
    return np.array(list(accumulate(moves, lambda depth, move: max(0, depth + move), initial=0))[1:], float)


def position_in_line(text: str) -> np.ndarray:
    columns = accumulate(text, lambda column, character: 0 if character == "\n" else column + 1, initial=0)
    return np.array(list(columns)[1:], float)


def after_negation(text: str) -> np.ndarray:
    """1 from a word such as "not" to the end of its clause."""
    return _matches(_NEGATED, text)


PROPERTIES: dict[str, Property] = {
    "inside quotes": inside_quotes,
    "bracket depth": bracket_depth,
    "position in the line": position_in_line,
    "after a negation": after_negation,
}


@dataclass
class _Timed:
    compiled: regex.Pattern[str]
    seconds: float = SECONDS

    def __call__(self, text: str) -> np.ndarray:
        self.seconds += SECONDS_PER_CHARACTER * len(text)
        began = time.thread_time()
        try:
            return _matches(self.compiled, text, timeout=min(max(self.seconds, 1e-6), SECONDS))
        except (TimeoutError, MemoryError):
            raise InputError("This pattern takes too long. Simplify it: avoid a repeat inside a repeat.") from None
        finally:
            self.seconds -= time.thread_time() - began


def pattern(expression: str) -> Property:
    """The property of being inside a match of a regular expression, in Python's syntax. Its time is limited."""
    if not 0 < len(expression) <= MAX_PATTERN:
        raise InputError(f"A pattern has from 1 to {MAX_PATTERN} characters, such as #.* for a comment.")
    try:
        verbose = re.compile(expression).flags & re.VERBOSE or re.search(r"\(\?(#|\w*x)", expression)
        repeats = [int(least) + 1 for least in re.findall(r"\{(\d+)", expression)] + [2] * expression.count(")+")
        if verbose or math.prod(repeats) > MAX_REPEATS:
            raise InputError("This pattern is too large. Use smaller counts in {…}, fewer nested repeats, no comments.")
        return _Timed(regex.compile(expression, regex.MULTILINE, cache_pattern=False))
    except (re.error, regex.error, OverflowError) as error:
        raise InputError(f"This is not a regular expression: {error}. Put \\ before a bracket to match it.") from None
