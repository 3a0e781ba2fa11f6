"""A run's curves: updates averaged into a bounded number of rows."""

import math
from dataclasses import dataclass, field
from statistics import fmean

import pandas as pd

from seqviz.training.loop import Point

ROWS = 120
Row = dict[str, float]


@dataclass
class History:
    """Rows have update, seconds, loss and gradient_norm; at a validation also score and both for validation."""

    total: int
    metric: str
    closed: list[Row] = field(default_factory=list)
    pending: list[Point] = field(default_factory=list)

    def add(self, point: Point) -> None:
        self.pending.append(point)
        last = self.closed[-1]["update"] if self.closed else 0
        # Rows are short at first, so that even a very long run has a curve at once.
        if point.validation or point.update - last >= min(self.total / ROWS, last / 16):
            self.closed, self.pending = list(self.rows), []

    @property
    def rows(self) -> tuple[Row, ...]:
        if not self.pending:
            return tuple(self.closed)
        last = self.pending[-1]
        row = {
            "update": last.update,
            "seconds": last.seconds,
            "loss": fmean(point.loss for point in self.pending),
            "gradient_norm": fmean(point.gradient_norm for point in self.pending),
        }
        if last.validation and math.isfinite(last.validation["loss"]):
            row |= {"validation_loss": last.validation["loss"], "validation_score": last.validation[self.metric]}
        if last.training:
            row["score"] = last.training[self.metric]
        return (*self.closed, {name: value for name, value in row.items() if math.isfinite(value)})


def overfitting_from(history: pd.DataFrame) -> float | None:
    """The update after which validation loss has stayed above its best, by 5% at the end, while training loss fell."""
    if "validation_loss" not in history:
        return None
    checks = history.dropna(subset="validation_loss").reset_index(drop=True)
    best, last = checks.iloc[checks["validation_loss"].idxmin()], checks.iloc[-1]
    before, after = (history["loss"][history["update"] <= row["update"]].tail(5).mean() for row in (best, last))
    worse = last["validation_loss"] > 1.05 * best["validation_loss"] + 0.005
    return float(best["update"]) if worse and after < before else None
