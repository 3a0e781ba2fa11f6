"""A module's answer at each step, for the player and What if."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from seqviz.analysis.subject import Subject
from seqviz.errors import InputError
from seqviz.nets.network import Batch
from seqviz.tasks.reading import CHOICES, Readout
from seqviz.tracing.edits import Clamp

PREFIX_STEPS = 3_000  # that may be read again, to show how the answer for a whole sequence builds up


@torch.no_grad()
def readout(subject: Subject, batch: Batch, edits: Sequence[Clamp], steps: int) -> Readout:
    """For a batch of one, over a trace of `steps` steps. The values are the module's own, such as logits."""
    length, names = int(batch.lengths[0]), subject.output_names
    values = torch.full((max(steps, length), len(names)), torch.nan, dtype=torch.float64)
    if subject.per_step:
        values[:length] = subject.answers(
            batch, (torch.zeros(length, dtype=torch.int64), torch.arange(length)), edits=edits
        )
    else:
        values[steps - 1] = subject.answers(batch, edits=edits)[0]
        if steps <= length and (steps == length or not subject.features):  # its steps are the input's
            with suppress(InputError):  # it takes no shorter input
                _fill_prefixes(subject, batch, edits, values[:steps])
    table, last = values[:steps].numpy(), values[min(length, steps) - 1 if subject.per_step else steps - 1]
    shown = last.nan_to_num().argsort(descending=True, stable=True)[:CHOICES].tolist()
    best = [None if np.isnan(row).any() else int(row.argmax()) for row in table]
    first = table[:, shown[0]]
    return Readout(
        title="The outputs at each step" if subject.per_step else "The outputs if the input ended here",
        curves={names[index]: table[:, index] for index in shown},
        domain=None,
        tint=first / max(np.abs(np.nan_to_num(first)).max(), 1e-12),
        tint_key=("low", f"high {names[shown[0]]}"),
        verdicts=["" if at is None else f"{names[at]} {row[at]:z,.2f}" for at, row in zip(best, table, strict=True)],
    )


def _fill_prefixes(subject: Subject, batch: Batch, edits: Sequence[Clamp], values: Tensor) -> None:
    length = len(values)
    cuts = torch.linspace(1, length, min(length, 1 + PREFIX_STEPS // length)).round().long()
    for cut in cuts[:-1].flip(0).tolist():
        within = [
            edit if edit.steps is None else replace(edit, steps=[at for at in edit.steps if at < cut]) for edit in edits
        ]
        reaching = [edit for edit in within if edit.steps is None or len(edit.steps)]
        values[cut - 1] = subject.answers(subject.vary(batch, lengths=torch.tensor([cut])), edits=reaching)[0]
