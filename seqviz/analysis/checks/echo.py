"""Forecasts that are only the input."""

from collections.abc import Iterator

import numpy as np
import torch

from seqviz.analysis.checks.finding import Finding
from seqviz.analysis.passages import Passages
from seqviz.analysis.subject import Subject, last_steps, real_steps
from seqviz.errors import InputError
from seqviz.nets.network import Batch

ECHO = "Repeats its last input"
COPY, NEAR_COPY = 0.1, 0.75  # of a usual step of the series; a perfect forecast is at 1
SKILL = 0.95  # of the last value's error, under which a forecast is better than that
MOST_OUTPUTS = 64


@torch.no_grad()
def echo(passages: Passages) -> Iterator[Finding]:
    """Whether the answers are the last value of an input, or near it and no better than it at the next step."""
    subject = passages.subject
    if not (subject.features and subject.has_head) or passages.examples.lengths.max() < 3:
        return
    batch = passages.select(np.flatnonzero(passages.examples.lengths >= 3)).probe()
    x, real = subject.embed(batch).double(), real_steps(batch)
    rows, steps = real[:, 1:].nonzero().T if subject.per_step else last_steps(batch)
    answers, last = subject.answers(batch, (rows, steps))[:, :MOST_OUTPUTS], x[rows, steps]
    usual_step = x.diff(dim=1)[real[:, 1:]].abs().mean(0)
    distances = (answers[:, :, None] - last[:, None]).abs().mean(0)  # (outputs, features)
    follows = distances < 0.5 * (last - last.mean(0)).abs().mean(0) if len(last) > 1 else distances < usual_step
    ratios, features = torch.where(follows & (usual_step > 0), distances / usual_step, torch.inf).min(1)
    nearest = int(ratios.argmin())
    feature = int(features[nearest])
    ratio = float(ratios.median())
    remedy = (
        "Score it against the last value. Check that the targets are shifted ahead of the inputs; forecast the change "
        "instead of the level; or give it a longer window and more inputs."
    )

    def moves_with_it() -> bool:
        """A few answers can lie near their inputs by chance. A copy also rises when its series is raised."""
        raised = subject.embed(batch).clone()
        raised[..., feature] += usual_step[feature]
        rise = subject.answers(batch, (rows, steps), x=raised)[:, nearest] - answers[:, nearest]
        return bool(rise.mean() > usual_step[feature] / 2)

    is_copy = ratio <= COPY or (ratio <= NEAR_COPY and not _beats_last_value(subject, batch, nearest, feature))
    if not (is_copy and moves_with_it()):
        yield Finding(ECHO, False, "Its answers are not a copy of the last input.", remedy)
        return
    evidence = (
        f"Its answers differ from the last value of {subject.features[feature]} by {ratio:.0%} of "
        f"a usual step of that series ({usual_step[feature]:.3g})."
    )
    evidence += " They forecast the next step no better than that value does." if ratio > COPY else ""
    yield Finding(ECHO, True, evidence, remedy)


def _beats_last_value(subject: Subject, batch: Batch, output: int, feature: int) -> bool:
    """At forecasting steps that the input itself holds."""
    series = subject.embed(batch)[..., feature].double()
    if subject.per_step:
        rows, steps = real_steps(batch)[:, 1:].nonzero().T
        forecasts = subject.answers(batch, (rows, steps))
    else:
        rows, steps = torch.arange(len(series)), batch.lengths - 2
        try:
            forecasts = subject.answers(subject.vary(batch, lengths=batch.lengths - 1))
        except InputError:  # it takes windows of one length only
            return True
    truth = series[rows, steps + 1]
    return bool((forecasts[:, output] - truth).abs().mean() < SKILL * (series[rows, steps] - truth).abs().mean())
