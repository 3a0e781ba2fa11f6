"""Finding the settings under which a file gives its owner's outputs."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from seqviz.errors import InputError
from seqviz.formats.foreign.examples import Example, rounding
from seqviz.formats.foreign.ledger import Choice, Ledger, shown
from seqviz.formats.foreign.padding import COMMON_LENGTHS
from seqviz.formats.foreign.plan import ModelFile
from seqviz.formats.foreign.trials import Exhausted, Grid, Settings, Trials

TOLERANCE = 1e-4  # of the largest output, or of 1
NOISE = 2e-6  # what float32 alone may account for
MAX_MATCHES = 100_000


class Match(NamedTuple):
    distance: float
    settings: Settings
    steps: int  # of the longest example, before padding

    @property
    def oddity(self) -> int:
        """How many of its settings would not have been offered."""
        return sum(bool(choice.usual) and choice.value not in choice.usual for choice in self.settings.values())


def _usual(name: str, choice: Choice) -> Sequence[Any]:
    return choice.usual or COMMON_LENGTHS


def _rare(name: str, choice: Choice) -> Sequence[Any]:
    return (*_usual(name, choice), *choice.rare)


def _any_length(name: str, choice: Choice) -> Sequence[Any]:
    return choice.usual or range(1, COMMON_LENGTHS[-1])


def search(source: ModelFile, examples: list[Example], ledger: Ledger) -> Match:
    """The best match. `ledger` is told all that fits; if nothing does, the error says how near the search came."""
    scale = max(1.0, *(float(np.abs(example.outputs).max()) for example in examples))
    slack = rounding(examples)
    trials = Trials(source, ledger.corrections.replace(defaults=None), examples, slack + TOLERANCE * scale)
    nearest, finished = Match(np.inf, {}, 0), False
    with suppress(Exhausted):
        for values in (_usual, _rare, _any_length):
            grids = list(trials.grids(values))
            best = min((float(grid.distances.min()) for grid in grids), default=np.inf)
            if best <= trials.tolerance:
                as_good = min(trials.tolerance, slack + max(NOISE * scale, 5 * (best - slack)))
                return _record(_matches(grids, as_good), ledger)
            if best < nearest.distance:
                nearest = min(_matches(grids, best), key=lambda match: match.oddity)
        finished = True
    raise _failure(nearest, trials, finished)


def _matches(grids: list[Grid], within: float) -> list[Match]:
    matches = (
        Match(float(grid.distances[row, column]), grid.plans[row].settings | way, grid.encodings[column].steps)
        for grid in grids
        for row, column in np.argwhere(grid.distances <= within)
        for way in grid.encodings[column].ways
    )
    listed = list(islice(matches, MAX_MATCHES + 1))
    if len(listed) > MAX_MATCHES:
        raise InputError("Almost any settings give these outputs. Give more examples, with more decimals.")
    return listed


def _record(matches: list[Match], ledger: Ledger) -> Match:
    """A question stays open, with fewer choices, where the examples fit more than one answer."""

    def padded(match: Match) -> Any:
        return match.settings["padding"].value if "padding" in match.settings else None

    plainest = min(match.oddity for match in matches)
    matches = sorted((match for match in matches if match.oddity == plainest), key=lambda match: match.distance)
    if any(padded(match) == "none" for match in matches):  # padding that comes last and changes nothing is not read
        matches = [match for match in matches if padded(match) != "after"]
    best = matches[0]
    settled = {name: choice.value for name, choice in best.settings.items() if choice.stake is None}
    for name, choice in best.settings.items():
        values = dict.fromkeys(match.settings[name].value for match in matches if name in match.settings)
        by_default = sorted(values, key=lambda value: value != choice.default)
        ledger.found[name] = (settled[name],) if name in settled else tuple(by_default)
    return best


def _failure(nearest: Match, trials: Trials, finished: bool) -> InputError:
    if np.isfinite(nearest.distance):
        tried = {name: choice for name, choice in nearest.settings.items() if choice.source in ("Found", "Open")}
        settings = "; ".join(f"{name} = {shown(choice.value)}" for name, choice in tried.items())
        result = f"The nearest came within {nearest.distance:.2g}" + (f", with {settings}." if settings else ".")
    elif trials.refusals:
        return trials.refusals[0]
    else:
        result = "None gives a prediction with as many outputs." if finished else ""
    untried = "" if finished else " There were too many to try them all, so answer those that you know."
    return InputError(
        f"Found no settings that give the outputs of your examples. {result}{untried} Check the vocabulary, and that "
        "your model was in evaluation mode. If its code does more than seqviz can rebuild, trace the live model."
    )
