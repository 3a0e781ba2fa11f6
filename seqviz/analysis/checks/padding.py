"""Telling which steps of a person's batch are padding, and whether they change the answer."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from seqviz.analysis.checks.experiment import Experiment
from seqviz.analysis.checks.finding import LAST_STEP, RECURRENT_LAYER, Finding, with_line
from seqviz.analysis.live.module import LiveModule
from seqviz.analysis.live.passages import ModulePassages
from seqviz.analysis.live.runner import CallBatch
from seqviz.analysis.passages import PROBE_TOKENS
from seqviz.analysis.subject import real_steps
from seqviz.errors import InputError
from seqviz.tracing.isolation import modules_of

ROWS = 4  # the most padded, which are tried without their padding
MATERIAL = 1e-3  # of the answers' size: runs of different shapes round differently
OF_SPREAD = 1e-2  # or of how far examples' answers differ, if they are large and close together
CHANCE_RUN = 3  # equal values that may end the rows without being padding
RARE = 0.15  # the largest share of real tokens that may be the padding's id


def unpadded(subject: LiveModule, batch: CallBatch) -> Tensor:
    """(batch, steps): the steps that are not padding, going by the lengths, a mask, or a filler at one end."""
    stated = real_steps(batch) & (torch.arange(batch.inputs.shape[1]) >= batch.call.front[batch.rows, None])
    if batch.call.states_lengths and not stated.all():
        return stated
    declared = {
        getattr(module, "padding_idx", None)
        for module in modules_of(subject.function)
        if isinstance(module, nn.Embedding)
    }
    for values in (*batch.call.masks, batch.call.inputs):
        steps = values.reshape(*values.shape[:2], -1)
        for side in (steps, steps.flip(1)):
            if (real := _before_filler(side, declared if values is batch.call.inputs else {0, 1})) is not None:
                return (real if side is steps else real.flip(1))[batch.rows]
    return real_steps(batch)


def _before_filler(steps: Tensor, declared: set[int | None]) -> Tensor | None:
    """A filler is a step that is the same in every feature, and is met in runs that end a row, and seldom elsewhere."""
    last = steps[:, -1]
    for filler in last[(last == last[:, :1]).all(1), 0].unique().tolist():
        is_filler = (steps == filler).all(2)
        trailing = is_filler.flip(1).cumprod(1).flip(1).bool()
        runs = trailing.sum(1)
        if trailing[:, 0].any():
            continue
        if elsewhere := float(is_filler[~trailing].float().mean()):  # one id may stand for unknown words too
            is_id = not steps.is_floating_point() and steps.max() > 1
            is_likely = is_id and elsewhere < RARE and runs.sum() > CHANCE_RUN + 10 * elsewhere * len(runs)
        else:
            is_beyond_chance = runs.sum() * steps.shape[2] > CHANCE_RUN or filler in declared
            is_likely = (runs.max() > 1 and is_beyond_chance) or (filler in declared and runs.min() == 0)
        if is_likely:
            return ~trailing
    return None


@torch.no_grad()
def padding(passages: ModulePassages, noise: Callable[[], float]) -> Iterator[Finding]:
    """Each of a few padded examples is run in its batch, and then alone without its padding."""
    subject = passages.subject
    batches = (batch for _, batch in passages.batches(PROBE_TOKENS) if isinstance(batch, CallBatch))
    batch = next((batch for batch in batches if not unpadded(subject, batch).all()), None)
    if batch is None:
        return
    experiment, real = Experiment(subject, batch), unpadded(subject, batch)
    changes = []
    for row in real.sum(1).argsort(stable=True)[:ROWS].tolist():
        if real[row].all():
            break
        try:
            alone = _without_padding(subject, batch, row, real[row])
        except InputError:  # it takes one length only
            continue
        in_batch = experiment.answers[row, real[row]] if subject.per_step else experiment.answers[row]
        changes.append((float((alone - in_batch).abs().max()), row))
    if not changes:
        return
    change, row = max(changes)
    example, extra = int(batch.rows[row]), int((~real[row]).sum())
    remedy = (
        "Pack the batch with pack_padded_sequence and use the final state, or read each example at its own last step; "
        "mask the padding out of any mean, maximum or attention. A backward layer has to be packed."
    )
    spread = float((experiment.answers - experiment.answers.mean(0)).abs().max())
    if change <= min(MATERIAL * experiment.scale, OF_SPREAD * spread + experiment.tolerance) + noise():
        yield Finding(
            "Padding changes the answer", False, "Examples get the same answer without their padding.", remedy
        )
        return
    evidence = f"Without its {extra} steps of padding, the answer for example {example} moves by {change:.2g}."
    lines = (LAST_STEP, r"\b(mean|a?max|sum|softmax)\(", r"bidirectional|flip", RECURRENT_LAYER)
    yield Finding("Padding changes the answer", True, evidence, with_line(remedy, subject, *lines))


def _without_padding(subject: LiveModule, batch: CallBatch, row: int, real: Tensor) -> Tensor:
    """As a batch of copies of one example, since a module may take one size of batch only."""
    count, length = 1 if subject.runner.separable else len(batch.call.inputs), int(real.sum())
    copies = torch.full((count,), int(batch.rows[row]))
    arguments = batch.call.arguments(copies, lengths=torch.full((count,), length), steps=real.nonzero()[:, 0])
    return subject.runner.answers_to(arguments, count, length)[0].double()
