"""Is it healthy? The classic faults of recurrent networks, each found by experiment, with its evidence and a remedy."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from seqviz.analysis.checks import echo, flow, learned, numbers, units, wiring
from seqviz.analysis.checks.finding import Finding
from seqviz.analysis.live.passages import ModulePassages
from seqviz.analysis.model_passages import ModelPassages
from seqviz.analysis.passages import Data, Passages
from seqviz.analysis.subjects import Analysable
from seqviz.data.corpus import Progress, quiet


def health(
    model: Analysable, data: Data = None, *, causal: bool = False, progress: Progress = quiet, **options: Any
) -> pd.DataFrame:
    """One row for each check that has a meaning for this model, the `flagged` ones first.

    Columns: `check`, `flagged`, `evidence`, `remedy`, and where they apply, the `layer`, `direction` and `units`.
    `causal` says that an answer at one step must not depend on later steps.
    """
    passages = Passages.of(model, data, **options)
    table = pd.DataFrame(_findings(passages, causal, progress)).astype({"layer": "Int64"})
    return passages.label(table.sort_values("flagged", ascending=False, kind="stable", ignore_index=True))


def _findings(passages: Passages, causal: bool, progress: Progress) -> Iterator[Finding]:
    """A check is left out where an earlier fault would only show again in it."""
    yield (nan := numbers.first_nan(passages, progress))
    if not nan.flagged:
        yield from _of_finite(passages, causal, progress)
    if isinstance(passages, ModelPassages):  # these need its vocabulary, or inputs of any length
        for check in (learned.growing_memory, learned.unknown_tokens, learned.short_memory, learned.drift):
            yield from check(passages, progress)


def _of_finite(passages: Passages, causal: bool, progress: Progress) -> list[Finding]:
    findings = [*numbers.unscaled_inputs(passages, progress), *echo.echo(passages)]

    def has_fault(*checks: str) -> bool:
        return any(finding.flagged and finding.check in checks for finding in findings)

    if isinstance(passages, ModulePassages):
        findings += wiring.calling(passages, progress)
        if not has_fault(numbers.UNSCALED, wiring.LEAK):
            findings += wiring.never_carried(passages, has_fault(echo.ECHO))
    if causal:
        findings += wiring.sees_later_steps(passages, progress)
    if not has_fault(numbers.UNSCALED, wiring.NEVER_CARRIED):
        findings += flow.gradient_flow(passages, progress)
        findings += units.idle_units(passages, progress)
    return findings
