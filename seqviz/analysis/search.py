"""Is there a unit for this? Units are chosen on half of a corpus and scored on the other half."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from seqviz.analysis.moments import Moments
from seqviz.analysis.passages import Data, Passages
from seqviz.analysis.properties import PROPERTIES, Property
from seqviz.analysis.scanning import States, batches, states
from seqviz.analysis.subject import Steps, Subject, by_unit, last_steps
from seqviz.analysis.subjects import Analysable
from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError, lookup
from seqviz.nets.anatomy import CellSpec
from seqviz.nets.network import Batch
from seqviz.tracing.edits import Clamp, indices
from seqviz.tracing.trace import Place

STRONG = 0.5  # the held-out correlation from which a unit counts as tracking a property
MARGIN = 0.2  # and by how much it must beat the control
SHUFFLES = 3
MIN_PASSAGES = 3  # in each half, in which the property changes
TESTABLE = 10  # passages in which a property changes, for it to be offered
RIDGE = 1e-3  # of the mean variance
RIVALS = 7  # other units to silence, for comparison
LEAD = 1.5  # over the best of them, which chance alone seldom gives
SILENCED_TOKENS = 4_000


def find_units(
    model: Analysable, wanted: str | Property, data: Data = None, *, progress: Progress = quiet, **options: Any
) -> pd.DataFrame:
    """Every unit's states, ranked by how well they track a property of the text.

    `wanted` is a name in `PROPERTIES`, or `pattern(...)`. One row for each `layer`, `direction`, `signal` and `unit`,
    sorted by the size of `fit`, the correlation on one half of the passages. `score` is the correlation on the other
    half, and `control` the largest that the unit reaches there when the property is shifted onto the wrong text.

    In `attrs`: `found`, whether the first unit is strong and well above every unit's `control`; and `probe`, the
    held-out correlation of a linear readout of a whole layer, which is high if the property is spread over many units.
    """
    passages = Passages.of(model, data, **options)
    measure, cells = _Measure(passages, wanted), passages.subject.cells
    tracked: dict[tuple[Place, str, bool], Moments] = defaultdict(Moments)
    layers: dict[tuple[Place, bool], Moments] = defaultdict(Moments)
    gates = any(cell.states != (cell.output,) for cell in cells.values())
    for seen in states(passages, list(cells), progress, "Scoring every unit", gates=gates):
        truth = measure.at(seen)
        shifts = [len(truth) * (turn + 1) // (SHUFFLES + 1) + 7 * turn + 3 for turn in range(SHUFFLES)]
        columns = torch.stack([truth, *(truth.roll(shift) for shift in shifts)], 1).to(seen.output)
        for held in (False, True):
            rows = torch.tensor(np.flatnonzero(seen.passage % 2 == held))
            for name in _searched(cells[seen.place]):
                tracked[seen.place, name, held].add(by_unit(seen.signals[name][rows]), columns[rows])
            layers[seen.place, held].add(torch.cat([seen.output[rows], columns[rows, :1]], 1))
    measure.check()

    parts = []
    for place, name in dict.fromkeys(key[:2] for key in tracked):
        fit, score = (tracked[place, name, held].correlation.numpy() for held in (False, True))
        scores = {"fit": fit[:, 0], "score": score[:, 0], "control": np.abs(score[:, 1:]).max(1)}
        parts.append(pd.DataFrame({**place._asdict(), "signal": name, "unit": range(len(fit)), **scores}))
    table = pd.concat(parts).sort_values("fit", key=np.abs, ascending=False, kind="stable", ignore_index=True)
    best, control = float(table["score"][0] * np.sign(table["fit"][0])), float(table["control"].max())
    probe = max(_probe(layers[place, False], layers[place, True]) for place in cells)
    table.attrs |= {"found": best >= max(STRONG, control + MARGIN), "control": control, "probe": probe}
    return passages.label(table)


def check_reads_text(subject: Subject) -> None:
    if not subject.reads_text:
        raise InputError("This model does not read text, so it has no property of text to track.")


def _searched(cell: CellSpec) -> list[str]:
    return list(dict.fromkeys([*cell.states, cell.output]))


def testable(passages: Passages) -> list[str]:
    """The names of the built-in properties that change in enough of these passages for `find_units`."""
    few = passages.sample(20_000)
    measures = {name: _Measure(few, name) for name in PROPERTIES}
    return [name for name, measure in measures.items() if measure.passages_varying() >= TESTABLE]


class _Measure:
    """A property at each step of the passages, with a count of those in which it changes."""

    def __init__(self, passages: Passages, wanted: str | Property) -> None:
        check_reads_text(passages.subject)
        self.passages = passages
        self.wanted = lookup(PROPERTIES, wanted, "property") if isinstance(wanted, str) else wanted
        self.varied = np.zeros(len(passages), bool)
        self._batch: dict[int, np.ndarray] = {}

    def of(self, passage: int) -> np.ndarray:
        """A token takes the value of its last character."""
        pieces = self.passages.pieces(passage)
        values = self.wanted("".join(pieces))[np.cumsum([len(piece) for piece in pieces]) - 1]
        self.varied[passage] = np.ptp(values) > 0
        return values

    def passages_varying(self) -> int:
        return sum(np.ptp(self.of(passage)) > 0 for passage in range(len(self.passages)))

    def at(self, seen: States) -> Tensor:
        numbers = seen.passage[np.flatnonzero(np.diff(seen.passage, prepend=-1))].tolist()
        if list(self._batch) != numbers:  # each layer of a batch asks for the same ones
            self._batch = {number: self.of(number) for number in numbers}
        steps = np.split(seen.step, np.flatnonzero(np.diff(seen.passage)) + 1)
        return torch.tensor(np.concatenate([self._batch[n][at] for n, at in zip(numbers, steps, strict=True)]))

    def check(self) -> None:
        if min(self.varied[0::2].sum(), self.varied[1::2].sum()) < MIN_PASSAGES:
            raise InputError(
                f"This property changes in {self.varied.sum()} of the {len(self.varied):,} passages of "
                f"{self.passages.name}, too few to test it. That takes {2 * MIN_PASSAGES} or more. "
                "Choose another property, or text that has more of it."
            )


def _probe(fit: Moments, held: Moments) -> float:
    """Ridge regression of the last column on the others, fitted on one half and correlated on the other."""
    a, b = fit.covariance, held.covariance
    ridge = (RIDGE * a.diag()[:-1].mean() + 1e-12) * torch.eye(len(a) - 1)
    weights = torch.linalg.solve(a[:-1, :-1] + ridge, a[:-1, -1])
    return float(weights @ b[:-1, -1] / (weights @ b[:-1, :-1] @ weights * b[-1, -1]).clamp(min=1e-24).sqrt())


@torch.no_grad()
def silencing(
    model: Analysable,
    wanted: str | Property,
    unit: int,
    data: Data = None,
    *,
    signal: str | None = None,
    layer: int = -1,
    direction: str | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> pd.DataFrame:
    """Does the network use a unit? Hold it at zero on held-out passages that have the property, and others in turn.

    One row for each `unit` silenced, the `chosen` one first. `change` is how far the outputs move (for probabilities,
    the share that goes elsewhere) where the property is above its lowest. `attrs["used"]` says whether the chosen unit
    moves them half as much again as any of the others.
    """
    passages = Passages.of(model, data, **options)
    subject, measure = passages.subject, _Measure(passages, wanted)
    place = subject.place(layer, direction)
    signal = signal or subject.cells[place].output
    lookup(dict.fromkeys(_searched(subject.cells[place])), signal, "state")
    width = by_unit(next(states(passages.few(1), [place], quiet, "")).signals[signal]).shape[1]
    others = [other for other in np.random.default_rng(0).permutation(width).tolist() if other != unit]
    units = [*indices([unit], width, "unit"), *others[:RIVALS]]

    held: dict[int, np.ndarray] = {}
    for number in range(1, len(passages), 2):
        if sum(map(len, held.values())) < SILENCED_TOKENS and np.ptp(values := measure.of(number)):
            held[number] = values > values.min()
    if not held:
        measure.check()
    chosen, holds = passages.select(np.array(list(held))), list(held.values())

    moved, count = torch.zeros(len(units), dtype=torch.float64), 0
    for rows, batch in batches(chosen, quiet, "", len(subject.output_names)):
        where = torch.nn.utils.rnn.pad_sequence([torch.tensor(holds[row]) for row in rows], batch_first=True)
        at = _answering(subject, batch, where)
        plain = subject.answers(batch, at)
        for index, each in enumerate(units):
            progress("Silencing units", (count + len(rows) * index / len(units)) / len(chosen))
            edited = subject.answers(batch, at, edits=[Clamp(signal, 0.0, [each], None, *place)])
            moved[index] += (edited - plain).abs().sum(-1).mean().nan_to_num() / 2 * len(rows)
        count += len(rows)
    table = pd.DataFrame({"unit": units, "chosen": [each == unit for each in units], "change": (moved / count).numpy()})
    table.attrs["used"] = bool(moved[0] > LEAD * max(moved[1:].tolist(), default=0.0))
    return chosen.label(table)


def _answering(subject: Subject, batch: Batch, marked: Tensor) -> Steps:
    """The marked steps. If those have no answers of their own, the steps of the answers that they lead to."""
    if not subject.per_step:
        return last_steps(batch)
    if batch.handover is not None:
        steps = torch.arange(batch.inputs.shape[1])
        marked = (steps >= batch.handover[:, None]) & (steps < batch.lengths[:, None])
    rows, steps = marked.nonzero().T
    return rows, steps
