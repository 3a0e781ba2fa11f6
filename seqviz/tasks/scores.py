"""Scores, and what they mean beside a baseline.

A score's name is its measure, "f1"; with a baseline's ending, "f1_baseline"; and with a part, "f1: negative".
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from seqviz.tasks.base import Task

Scores = Mapping[str, float]
Span = tuple[str, int, int]  # its kind, its first word and the word after its last
_HIGHER_IS_BETTER = ("accuracy", "f1", "chrf", "exact")


def class_scores(truth: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> dict[str, float]:
    """Accuracy and macro F1, the same for always answering the commonest class, and the scores of each class."""
    commonest = np.full_like(truth, np.bincount(truth).argmax())
    scores = {}
    for ending, answers in (("", predicted), ("_baseline", commonest)):
        scores[f"accuracy{ending}"] = float((answers == truth).mean())
        scores[f"f1{ending}"] = macro_f1(truth, answers)
    right, real, answered = _counts(truth, predicted)
    for index in np.flatnonzero(real + answered).tolist():
        scores |= _part(labels[index], right[index], real[index], answered[index])
    return scores


def macro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The mean F1 of the classes that occur or are answered."""
    right, real, answered = _counts(truth, predicted)
    met = real + answered > 0
    return float((2 * right[met] / (real + answered)[met]).mean())


def _counts(truth: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
    classes = max(truth.max(), predicted.max()) + 1
    return [np.bincount(ids, minlength=classes) for ids in (truth[truth == predicted], truth, predicted)]


def _part(name: str, right: int, real: int, answered: int) -> dict[str, float]:
    return {
        f"precision: {name}": float(right / max(answered, 1)),
        f"recall: {name}": float(right / max(real, 1)),
        f"f1: {name}": float(2 * right / (real + answered)),
    }


def marks_spans(tags: Sequence[str]) -> bool:
    return any(tag.upper().startswith(("B-", "I-")) or tag == "B" for tag in tags)


def spans(tags: Sequence[str]) -> set[Span]:
    """As the CoNLL script reads them: an I- that continues nothing starts a span. S-, E-, U- and L- close theirs.

    >>> sorted(spans(["B-org", "I-org", "O", "I-place", "B-place"]))
    [('org', 0, 2), ('place', 3, 4), ('place', 4, 5)]
    """
    closed: set[Span] = set()
    kind, start = None, 0
    for at, tag in enumerate([*tags, "O"]):
        mark, name = (tag[:1].upper(), tag[2:] or "span") if tag[1:2] in ("-", "") else ("O", "")
        if kind is not None and (mark not in "IEL" or name != kind):
            closed.add((kind, start, at))
            kind = None
        if kind is None and mark in "BIESUL":
            kind, start = name, at
        if kind is not None and mark in "ESUL":
            closed.add((kind, start, at + 1))
            kind = None
    return closed


def span_scores(truth: set[Span], predicted: set[Span]) -> dict[str, float]:
    """F1 over all spans, and the scores of each kind. A span counts only if its kind and both its ends are right."""
    sets = truth & predicted, truth, predicted
    scores = {"f1": 2 * len(sets[0]) / max(len(truth) + len(predicted), 1), "f1_baseline": 0.0}
    for kind in sorted({span[0] for span in truth | predicted}):
        scores |= _part(kind, *(sum(span[0] == kind for span in each) for each in sets))
    return scores


def frequency_losses(targets: np.ndarray, outputs: int) -> np.ndarray:
    """The loss of guessing each target from how often it comes among the others."""
    others = np.bincount(targets)[targets] - 1
    return -np.log((others + 0.5) / (len(targets) - 1 + 0.5 * outputs))


def score_table(task: type["Task"], scores: Scores) -> pd.DataFrame:
    """A row for each measure and part: `measure`, `part` ("" for the whole), `score` and a column for each baseline."""
    rows: dict[tuple[str, str], dict[str, float]] = {}
    for name, value in scores.items():
        measure, _, part = name.partition(": ")
        ending = next((ending for ending in task.baselines if measure.endswith(f"_{ending}")), "")
        row = rows.setdefault((measure.removesuffix(f"_{ending}"), part), {})
        row[task.baselines[ending] if ending else "score"] = value
    table = pd.DataFrame([{"measure": measure, "part": part, **row} for (measure, part), row in rows.items()])
    return table.sort_values("part", key=lambda parts: parts != "", kind="stable", ignore_index=True) if rows else table


def shortfall(task: type["Task"], scores: Scores) -> str:
    """What a person must know before trusting these scores, such as a baseline that is as good. Often nothing."""
    sentences = []
    for ending, baseline in task.baselines.items():
        for measure in dict.fromkeys(("f1", "chrf", task.metric)):
            if (mine := scores.get(measure)) is None or (theirs := scores.get(f"{measure}_{ending}")) is None:
                continue
            higher = measure in _HIGHER_IS_BETTER or (measure == task.metric and task.higher_is_better)
            if (mine <= theirs) if higher else (mine >= theirs):
                sentences.append(f"The model does not beat {baseline}: {measure} {mine:.3g} against {theirs:.3g}.")
                break
    return " ".join([*sentences, *task.caveats(scores)])


def never_found(scores: Scores) -> list[str]:
    """A sentence that names the classes of which the model found no example, if there are any."""
    missed = [name.removeprefix("f1: ") for name, value in scores.items() if name.startswith("f1: ") and not value]
    names = ", ".join(map(repr, missed[:5])) + (f" and {len(missed) - 5} more" if len(missed) > 5 else "")
    return [f"It is never right about {names}."] if missed else []
