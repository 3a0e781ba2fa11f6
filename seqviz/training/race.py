"""A fair race between cells: who runs, and what may be said of the result."""

import itertools
import sys
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import pandas as pd

from seqviz import paths
from seqviz.data.corpora import Source
from seqviz.data.corpus import Corpus
from seqviz.errors import InputError, lookup, unknown
from seqviz.nets.cells import CELLS
from seqviz.nets.network import Network
from seqviz.settings import Settings
from seqviz.training.setup import fit_task, input_settings, settings_for

Match = Literal["parameters", "units"]
CLASSIC = ("rnn", "gru", "lstm")
MAX_RUNS = 500


@dataclass(frozen=True)
class Entrant:
    data: Source | Corpus
    settings: Settings
    tags: dict[str, Any]  # data, cell, seed and whatever is varied


def entrants(
    data: Sequence[Source | Corpus],
    cells: Sequence[str] = CLASSIC,
    seeds: int | Sequence[int] = 3,
    match: Match = "parameters",
    vary: Mapping[str, Sequence[Any]] | None = None,
    **chosen: Any,
) -> list[Entrant]:
    """One for each data set, varied setting, cell and seed. Those with the same seed see the same batches."""
    if match not in ("parameters", "units"):
        raise unknown("way to match", match, ("parameters", "units"))
    if taken := {"cell", "seed"} & {*chosen, *(vary or {})}:
        raise InputError(f"A race sets {taken.pop()} itself. Use cells and seeds.")
    axes = {
        **(vary or {}),
        "cell": list(dict.fromkeys(cells)),
        "seed": range(seeds) if isinstance(seeds, int) else seeds,
    }
    count = len(data) * pd.Series([len(values) for values in axes.values()], dtype=float).prod()
    if not 1 <= count <= MAX_RUNS:
        raise InputError(f"That makes {count:,.0f} runs. A race takes 1 to {MAX_RUNS}: change the cells or seeds.")
    field, counters = [], {}
    for one, values in itertools.product(data, itertools.product(*axes.values())):
        tags = dict(zip(axes, values, strict=True))
        settings = settings_for(one, **{**chosen, **tags})
        if match == "parameters":
            key = one.name, input_settings(settings)
            if key not in counters:
                counters[key] = _counter(one, settings)
            settings = matched(settings, counters[key])
        field.append(Entrant(one, settings, {"data": one.name, **tags}))
    return field


def matched(settings: Settings, parameters: Callable[[Settings], int]) -> Settings:
    """`settings` with as many units as give the network the `parameters` that it would have with LSTM cells."""
    sizes = [layer.units for layer in settings.stack]

    def scaled(first: int) -> Settings:
        units = tuple(min(2048, max(1, round(size * first / sizes[0]))) for size in sizes)
        return settings.replace(hidden=units if isinstance(settings.hidden, tuple) else units[0])

    target = parameters(settings.replace(cell="lstm", activation="tanh"))
    above = 1 + bisect_left(range(1, 2048), target, key=lambda first: parameters(scaled(first)))
    return min(scaled(above), scaled(max(1, above - 1)), key=lambda near: abs(parameters(near) - target))


def _counter(data: Source | Corpus, settings: Settings) -> Callable[[Settings], int]:
    """Counts the parameters of the very network that would be trained on `data` with these input settings."""
    task, vectors = fit_task(data.load(paths.data()) if isinstance(data, Source) else data, settings)
    borrowed = {} if vectors is None else {"embedding": vectors.shape[1]}

    @cache
    def parameters(chosen: Settings) -> int:
        try:
            return Network.outline(task.architecture(chosen.replace(**borrowed))).size
        except InputError:  # past the limit on a network's size
            return sys.maxsize

    return lambda chosen: parameters(chosen.replace(seed=0))


def verdict(results: pd.DataFrame, metric: str, higher_is_better: bool = True) -> str:
    """A winner is named only if its worst seed beats every other cell's best."""
    scores = results.reindex(columns=["cell", metric]).dropna()
    merit = (
        (scores[metric] * (1 if higher_is_better else -1)).groupby(scores["cell"]).agg(["min", "max", "mean", "count"])
    )
    if len(merit) < 2:
        return "There is nothing to compare yet."
    if merit["count"].min() < 2:
        return "One seed cannot tell a better cell from luck, so there is no winner. Use more seeds."
    merit = merit.sort_values("mean", ascending=False)
    ahead = next((n for n in range(1, len(merit)) if merit["min"][:n].min() > merit["max"][n:].max()), len(merit))
    names = [lookup(CELLS, cell, "cell").title for cell in merit.index]
    if ahead == 1:
        return f"{names[0]} wins: its worst seed beats the best of every other cell."
    behind = f" {listed(names[ahead:])} came behind on every seed." if ahead < len(names) else ""
    return f"No winner: the seeds of {listed(names[:ahead])} overlap.{behind}"


def listed(names: list[str]) -> str:
    """Such as "RNN, GRU and LSTM"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def result_row(
    tags: Mapping[str, Any],
    settings: Settings,
    parameters: int,
    seconds: float,
    scores: Mapping[str, float],
    problem: str | None,
) -> dict[str, Any]:
    """One run's row in the table of results."""
    return {
        **tags,
        "units": settings.hidden,
        "parameters": parameters,
        "seconds": seconds,
        **scores,
        "problem": problem,
    }
