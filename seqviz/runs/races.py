"""A race as runs on disk, so that its curves can be watched and it survives a restart."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from seqviz.data.corpora import source
from seqviz.model import Model
from seqviz.runs.run import Plan, Run, Status, survey
from seqviz.runs.workspace import Workspace
from seqviz.training.race import Entrant, entrants, result_row

GAPS = (5, 10, 25, 50, 100)
BIASES = ("default", "chrono")


def memory_sweep(gaps: Sequence[int] = GAPS, seeds: int = 3) -> list[Entrant]:
    """Recall at each gap, for each cell, with and without gate biases set for long memory."""
    return entrants([source(f"recall-{gap}") for gap in gaps], seeds=seeds, vary={"gate_bias": BIASES})


def gap_of(results: pd.DataFrame) -> pd.Series:
    return results["data"].str.removeprefix("recall-").astype(int)


@dataclass(frozen=True)
class Race:
    runs: list[tuple[Run, Plan, Status]]

    @staticmethod
    def create(workspace: Workspace, kind: str, field: Sequence[Entrant], *, baseline: bool = False) -> list[Run]:
        """A race takes the place of the last one of its `kind`."""
        last, name = Race.latest(workspace, kind), f"{kind}-{uuid.uuid4().hex[:8]}"
        runs = [
            Run.create(
                workspace,
                entrant.data,
                entrant.settings,
                name=f"{entrant.data.name:.25}-{entrant.settings.cell}-seed{entrant.settings.seed}",
                race=name,
                tags=entrant.tags,
                with_baseline=baseline and entrant is field[-1],
            )
            for entrant in field
        ]
        for run, _, _ in last.runs if last else ():
            run.delete()
        return runs

    @classmethod
    def latest(cls, workspace: Workspace, kind: str, status: Callable[[Run], Status] | None = None) -> "Race | None":
        runs = [(run, plan, read) for run, plan, read in survey(workspace)[0] if (plan.race or "").startswith(kind)]
        newest = [
            (run, plan, status(run) if status else read) for run, plan, read in runs if plan.race == runs[0][1].race
        ]
        return cls(newest[::-1]) if newest else None

    @property
    def active(self) -> bool:
        return any(status.active for _, _, status in self.runs)

    @property
    def done(self) -> float:
        return sum(status.done if status.active else 1 for _, _, status in self.runs) / len(self.runs)

    def checks(self) -> pd.DataFrame:
        """A row for each run and validation, up to where all seeds of its cell have come."""
        rows = [plan.tags | row for _, plan, status in self.runs for row in status.history if "validation_score" in row]
        checks = pd.DataFrame(rows, columns=["cell", "seed", "update", "seconds", "validation_score"])
        seeds = checks.groupby(["cell", "update"])["seed"].transform("size")
        return checks[seeds == seeds.groupby(checks["cell"]).transform("max")]

    def results(self) -> pd.DataFrame:
        """A row for each run that has ended. One that was stopped has no score, since it had less training."""
        return pd.DataFrame(
            result_row(
                plan.tags,
                plan.settings,
                status.parameters,
                status.history[-1]["seconds"] if status.history else 0.0,
                status.scores if status.state == "done" else {},
                None if status.state == "done" else status.message or "Stopped early.",
            )
            for _, plan, status in self.runs
            if not status.active
        )

    @property
    def seeds(self) -> list[int]:
        """Those with which some cell has a model to open."""
        return sorted({plan.settings.seed for _, plan, status in self.runs if status.scores})

    def keep_models(self, seed: int | None = None) -> list[str]:
        """Add each cell's model of `seed`, or of the first, to the workspace, once, and return their ids."""
        seed, ids = self.seeds[0] if seed is None else seed, []
        for run, plan, status in self.runs:
            if plan.settings.seed == seed and status.scores:
                ids.append(kept.id if (kept := run.model) else run.keep_model(Model.open(run.model_file)))
                run.report(run.status.replace(model=ids[-1]))
        return ids
