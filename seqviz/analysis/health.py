"""Is it healthy? The classic faults of recurrent networks, each found by experiment, with its evidence and a remedy."""

from typing import Any

import pandas as pd

from seqviz.analysis.checks import flow, learned, numbers, units
from seqviz.analysis.model_passages import ModelPassages
from seqviz.analysis.passages import Data, Passages
from seqviz.analysis.subjects import Analysable
from seqviz.data.corpus import Progress, quiet


def health(
    model: Analysable, data: Data = None, *, causal: bool = False, progress: Progress = quiet, **options: Any
) -> pd.DataFrame:
    """One row for each check that has a meaning for this model, the `flagged` ones first.

    Columns: `check`, `flagged`, `evidence`, `remedy`, and where they apply, the `layer`, `direction` and `units`.
    With `causal`, an answer at one step must not depend on later steps.
    """
    passages = Passages.of(model, data, **options)
    findings = [*numbers.first_nan(passages, progress)]
    checks: list[Any] = [units.idle_units]
    if not findings[0].flagged:
        checks += [numbers.unscaled_inputs, flow.gradient_flow, numbers.echo]
    if isinstance(passages, ModelPassages):
        checks += [learned.growing_memory, learned.unknown_tokens, learned.short_memory, learned.drift]
    findings += [finding for check in checks for finding in check(passages, progress)]
    table = pd.DataFrame(findings).astype({"layer": "Int64"})
    return passages.label(table.sort_values("flagged", ascending=False, kind="stable", ignore_index=True))
