"""What a module's answers depend on, and should not: other examples, later steps, the call before."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import torch
from torch import Tensor

from seqviz.analysis.checks.experiment import Experiment
from seqviz.analysis.checks.finding import RECURRENT_LAYER, Finding, with_line
from seqviz.analysis.checks.padding import padding, unpadded
from seqviz.analysis.live.module import LiveModule
from seqviz.analysis.live.passages import ModulePassages
from seqviz.analysis.live.returned import tensors_in
from seqviz.analysis.live.runner import CallBatch, Planned
from seqviz.analysis.passages import Passages
from seqviz.data.corpus import Progress
from seqviz.errors import InputError
from seqviz.tracing.backends import forked_generators
from seqviz.tracing.isolation import call, devices_of, modules_of

LEAK, CARRIED, NEVER_CARRIED = (
    "Examples leak into each other",
    "State is carried between calls",
    "State is not carried between steps",
)
PLAIN_CHANGE = 1e-3  # large enough to be given as evidence, if a later trial shows a larger one
_UNMOVED: tuple[float, list[str]] = 0.0, []
_WITHOUT_BATCH_FIRST = r"\b(LSTM|GRU|RNN)\((?!.*batch_first\s*=\s*True)"


@torch.no_grad()
def calling(passages: ModulePassages, progress: Progress) -> Iterator[Finding]:
    """The checks of how a module takes its batch. Once examples leak, padding would only show that again."""
    subject, batch = passages.subject, passages.probe()
    progress("Altering the batch", 0.0)
    yield _carried(subject, batch)
    if len(batch.rows) == 1 and batch.call.layout.axes.batch is not None:
        batch = CallBatch.of(subject.runner.small, torch.arange(len(subject.runner.small.inputs)))
    experiment = Experiment(subject, batch, unpadded(subject, batch))
    if len(batch.rows) > 1:
        yield (leak := _leak(subject, experiment))
        if leak.flagged:
            return
    yield from padding(passages, lambda: 3 * _noise(subject, experiment))


def _noise(subject: LiveModule, experiment: Experiment) -> float:
    """How far the answers move with other random numbers."""
    devices = devices_of(modules_of(subject.function))
    with forked_generators(devices):
        for device in {torch.device("cpu"), *devices}:
            torch.rand(1, device=device)
        return float(experiment.change(experiment.batch.inputs).max())


def _unsteadiness(experiment: Experiment) -> float:
    """How far the answers move from call to call: not at all, unless it keeps a state out of reach."""
    return max(float(experiment.change(experiment.batch.inputs).max()) for _ in range(3))


def _leak(subject: LiveModule, experiment: Experiment) -> Finding:
    count, worst = len(experiment.answers), (0.0, 0, 0)
    for altered in dict.fromkeys([0, count // 2, count - 1]):
        is_altered = torch.arange(count) == altered
        change = experiment.change(experiment.scrambled(is_altered[:, None])).reshape(count, -1).amax(1)
        others = change.masked_fill(is_altered, 0)
        worst = max(worst, (float(others.max()), altered, int(others.argmax())))
    size, altered, other = worst
    remedy = "Give the recurrent layer batch_first=True, or transpose its input."
    lines: tuple[str, ...] = (_WITHOUT_BATCH_FIRST, r"\bfor\b.*\bin\b")
    if subject.survey.crossed:
        evidence = "Its recurrence runs along the batch's axis, from one example to the next."
        if any(getattr(module, "batch_first", False) for module in modules_of(subject.function)):
            remedy = "A layer with batch_first=True takes (batch, steps, features). Transpose its input, or set False."
            lines = (r"\.(transpose|permute)\(", r"batch_first", *lines)
    elif subject.survey.unsure:
        evidence = (
            "Its recurrence runs along the input's first axis. Nothing shows that this axis holds steps and not "
            "examples; if it does, say batch_first=False."
        )
        return Finding(LEAK, True, evidence, with_line(remedy, subject, *lines))
    elif size > experiment.tolerance and size > experiment.tolerance + 10 * _unsteadiness(experiment):
        evidence = ""
        remedy = (
            "Swap axes with transpose or permute, never with view or reshape; join the two directions with cat; "
            "put sorted examples back in their order; and take no mean, softmax or normalisation over the batch."
        )
        lines = (r"\.(view|reshape)\(", r"dim\s*=\s*0|\(0[,)]|, 0\)|\(0, ", r"\.(mean|std|max)\(\)|[bB]atch_?[nN]orm")
    else:
        axis = "second" if subject.survey.layout.axes.batch else "first"
        evidence = f"Changing one example, along the input's {axis} axis, changes the answer for no other."
        return Finding(LEAK, False, evidence, remedy)
    if size > experiment.tolerance:
        evidence += f" Changing only example {altered} moves the answer for example {other} by {size:.2g}."
    return Finding(LEAK, True, evidence.strip(), with_line(remedy, subject, *lines))


def _carried(subject: LiveModule, batch: CallBatch) -> Finding:
    """The same call twice running. Over a long input a carried state may fade, so it is also tried cut short."""
    remedy = "Start each call from a fresh state, or take the state as an argument and return it."
    [(whole, _)] = subject.runner.plans(batch)
    short = whole._replace(inputs=whole.inputs[:, :2], lengths=whole.lengths.clamp(max=2))

    def answers(planned: Planned) -> Tensor:
        return _flat(subject.runner.returned(planned.arguments()))

    def states(planned: Planned) -> Tensor:
        return _flat([each.signals[each.cell.output] for each in subject.runner.record(planned).passes])

    trials = [("answer", whole, answers), ("answer for the first two steps", short, answers)]
    if _after_a_call(subject, short, states) != _UNMOVED:  # a carried state shows at once, and a long recording is slow
        trials.append(("state", whole, states))
    changes = ((what, *(_after_a_call(subject, planned, measure) or _UNMOVED)) for what, planned, measure in trials)
    what, change, kept = max(changes, key=lambda trial: min(trial[1], PLAIN_CHANGE))
    if not change:
        return Finding(CARRIED, False, "The same input gets the same answer twice running.", remedy)
    evidence = f"Called twice on the same input, its {what} moves by {change:.2g}."
    evidence += f" It keeps {', '.join(f'self.{name}' for name in kept)}." if kept else ""
    names = "|".join(map(re.escape, kept)) or r"\w+"
    lines = (rf"self\.({names})\b[^=(]*=(?!=)(?!\s*(None|torch\.zeros|nn\.))", rf"self\.({names})\.\w+_\(")
    return Finding(CARRIED, True, evidence, with_line(remedy, subject, *lines))


def _after_a_call(
    subject: LiveModule, planned: Planned, measure: Callable[[Planned], Tensor]
) -> tuple[float, list[str]] | None:
    """How far a call moves what `measure` gives, beyond rounding, and the attributes that it changes; if it runs."""
    with suppress(InputError), subject.runner.borrowed():
        first, held = measure(planned), _attributes(subject)
        with forked_generators(devices_of(modules_of(subject.function))):
            call(subject.function, *planned.arguments())
        second = measure(planned)
        if first.shape == second.shape and not torch.allclose(first, second, 1e-5, 1e-6, equal_nan=True):
            kept = [name for name, value in _attributes(subject).items() if not _same(value, held.get(name))]
            return float((first - second).nan_to_num().abs().max()), kept
        return _UNMOVED
    return None


def _flat(returned: object) -> Tensor:
    tensors = [each if isinstance(each, Tensor) else each.data for each in tensors_in(returned).values()]
    return torch.cat([torch.zeros(0), *(each.flatten().float().cpu() for each in tensors if each.is_floating_point())])


def _attributes(subject: LiveModule) -> dict[str, Tensor]:
    """The numbers that it holds on itself, apart from its weights."""
    held: dict[str, Tensor] = {}
    for owner in (*modules_of(subject.function), getattr(subject.function, "__self__", None)):
        values = getattr(owner, "__dict__", {}) | getattr(owner, "_buffers", {})
        held |= {
            name: _flat(value)
            for name, value in values.items()
            if name not in ("_parameters", "_buffers", "_flat_weights")
        }
    return {name: values for name, values in held.items() if len(values)}


def _same(one: Tensor, other: Tensor | None) -> bool:
    return other is not None and torch.equal(one, other)


def never_carried(passages: ModulePassages, echoes: bool) -> Iterator[Finding]:
    """With no state from step to step, the order of the steps before the last cannot matter.

    Nor can it if the answer is stuck, or if it `echoes` the last input and passes over a state that is carried.
    """
    subject, batch = passages.subject, passages.probe()
    experiment = Experiment(subject, batch, unpadded(subject, batch))
    inputs, real = experiment.batch.inputs.clone(), experiment.real
    lasts = real.cumsum(1).argmax(1)
    for row, is_real in zip(inputs, real, strict=True):
        earlier = is_real.nonzero()[:-1, 0]
        row[earlier] = row[earlier.roll(1)]
    if torch.equal(inputs, experiment.batch.inputs):
        return
    change = experiment.change(inputs)
    change = change[torch.arange(len(lasts)), lasts] if subject.per_step else change
    remedy = "Start the state once, before the loop, and give each step the state that the step before returned."
    is_unmoved, restarting = bool(change.max() <= experiment.tolerance / 10), _restarting_layer(subject)
    if is_unmoved and restarting is None and subject.cells:
        is_stuck = experiment.change(experiment.scrambled(real)).max() <= experiment.tolerance
        if echoes or is_stuck:
            return
    if is_unmoved:
        evidence = "The answer at the end is the same whatever the order of the steps before it."
    elif restarting is not None:
        evidence = f"The state of “{restarting}” starts afresh at every step."
    else:
        yield Finding(NEVER_CARRIED, False, "The order of earlier steps changes the answer.", remedy)
        return
    lines = (r"=\s*self\.\w*(cell|rnn|gru|lstm)\w*\(", r"zeros", RECURRENT_LAYER, r"\bfor\b.*\bin\b")
    yield Finding(NEVER_CARRIED, True, evidence, with_line(remedy, subject, *lines))


def _restarting_layer(subject: LiveModule) -> str | None:
    passes = subject.survey.recording.trace().passes if subject.survey.recording else []
    return next((subject.layers[each.layer] for each in passes if 2 <= each.steps - 1 <= len(each.resets)), None)


@torch.no_grad()
def sees_later_steps(passages: Passages, progress: Progress) -> Iterator[Finding]:
    subject, batch, check = passages.subject, passages.probe(), "Sees later steps"
    has_one_for_each = isinstance(subject, LiveModule) and len(subject.output_names) == batch.inputs.shape[1]
    if not (subject.per_step or has_one_for_each):  # if it takes one length only, its steps look like outputs
        raise InputError(f"{subject.name} gives one answer for a whole sequence, so `causal` has no meaning for it.")
    real = unpadded(subject, batch) if isinstance(subject, LiveModule) and isinstance(batch, CallBatch) else None
    experiment, length = Experiment(subject, batch, real), int(batch.lengths.max())
    remedy = (
        "Read in one direction only; pad a convolution on the left alone; mask attention to earlier steps; "
        "and take no mean or normalisation over the whole sequence."
    )
    for first_altered in sorted({length // 4, length // 2, 3 * length // 4, length - 1} - {0}):
        is_later = torch.arange(batch.inputs.shape[1]) >= first_altered
        moved = (experiment.run(experiment.scrambled(is_later)) - experiment.answers).abs()
        change = moved.reshape(*experiment.real.shape, -1)[:, :first_altered].amax((0, 2))
        if change.max() > experiment.tolerance:
            evidence = (
                f"Changing the input from step {first_altered} on moves the answer at step {int(change.argmax())} "
                f"by {change.max():.2g}."
            )
            lines = (
                r"bidirectional\s*=\s*True|flip\(|reversed\(",
                r"Conv1d|Attention|softmax\(",
                r"\b(mean|std|a?max|roll)\(|Norm",
            )
            yield Finding(check, True, evidence, with_line(remedy, subject, *lines))
            return
    yield Finding(check, False, "Changing later steps changes no earlier answer.", remedy)
