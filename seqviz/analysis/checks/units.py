"""Units that do no work."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from seqviz.analysis.checks.finding import Finding
from seqviz.analysis.moments import Moments
from seqviz.analysis.passages import Passages
from seqviz.analysis.scanning import states
from seqviz.analysis.subject import Subject
from seqviz.data.corpus import Progress
from seqviz.tracing.trace import Place

TOO_MANY = 0.1  # of a layer's units: a few odd ones do no harm
DEAD = 1e-3  # standard deviation, or this share of the liveliest unit's if that is under 1
PINNED, PINNED_SHARE = 0.95, 0.9  # beyond ±0.95 at nine tokens in ten
TWINS = 0.999  # correlation
TWINS_ON_NUMBERS = 0.999999  # a few smooth channels make many sound units move alike
FEWEST_TOKENS = 50


def idle_units(passages: Passages, progress: Progress) -> Iterator[Finding]:
    subject = passages.subject
    if passages.tokens < FEWEST_TOKENS or not subject.cells:
        return
    moments: dict[Place, Moments] = defaultdict(Moments)
    pinned: dict[Place, Any] = defaultdict(int)
    largest: dict[Place, float] = defaultdict(float)
    for seen in states(passages, list(subject.cells), progress, "Watching every unit", gates=False, overflow=True):
        moments[seen.place].add(seen.output)
        pinned[seen.place] += (seen.output.abs() > PINNED).sum(0)
        largest[seen.place] = max(largest[seen.place], float(seen.output.abs().nan_to_num(torch.inf).max()))

    alike = TWINS_ON_NUMBERS if subject.features else TWINS
    dead, saturated, twins = {}, {}, {}
    for place, layer in moments.items():
        spreads = layer.spreads[0]
        saturated[place] = (pinned[place] >= PINNED_SHARE * layer.count) & (largest[place] <= 1 + 1e-6)
        dead[place] = (spreads <= DEAD * min(float(spreads.max()), 1)) & ~saturated[place]
        alive = ~(dead[place] | saturated[place])
        twins[place] = ((layer.correlation.abs() > alike) & alive.outer(alive)).tril(-1).any(1)
    yield among_units(
        subject,
        "Dead units",
        dead,
        ("Every unit moves.", f"never move (standard deviation under {DEAD})"),
        "Lower the learning rate or the weight decay, use tanh in place of ReLU, or use fewer units.",
    )
    yield among_units(
        subject,
        "Saturated units",
        saturated,
        ("No unit is stuck at the end of its range.", f"sit beyond ±{PINNED} at least {PINNED_SHARE:.0%} of the time"),
        "Little gradient passes through them. Lower the learning rate, add weight decay, or scale the inputs down.",
    )
    yield among_units(
        subject,
        "Duplicate units",
        twins,
        ("No unit copies another.", f"copy another (correlation over {alike})"),
        "Use fewer units, or add dropout so that they learn different things.",
    )


def among_units(
    subject: Subject, check: str, faulty: Mapping[Place, Tensor], wording: tuple[str, str], remedy: str
) -> Finding:
    """The finding for the layer in which most units have a fault. `wording` says that none has, and what those do."""
    all_sound, fault = wording
    place = max(faulty, key=lambda each: float(faulty[each].float().mean()))
    units, count = faulty[place].nonzero()[:, 0].tolist(), len(faulty[place])
    if not units:
        return Finding(check, False, all_sound, remedy)
    evidence = f"Units of {subject.place_name(place)} that {fault}: {len(units)} of {count}."
    return Finding(check, len(units) >= TOO_MANY * count, evidence, remedy, *place, tuple(units))
