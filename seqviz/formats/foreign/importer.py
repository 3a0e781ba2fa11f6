"""From a file to a network, a task and a card; or to the questions that stand in the way."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqviz.data.rules import Rules
from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError
from seqviz.formats.foreign import padding, text
from seqviz.formats.foreign.examples import Example
from seqviz.formats.foreign.ledger import Fact, Ledger
from seqviz.formats.foreign.plan import ModelFile, Plan, make_plan
from seqviz.formats.foreign.search import Match, search
from seqviz.formats.foreign.vocabulary import SPECIAL
from seqviz.formats.modelfile import Card
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Network
from seqviz.questions import Ambiguous
from seqviz.tasks import task_named
from seqviz.tasks.base import Task

SAMPLES = ("The film was not bad at all", "not bad")


@dataclass(frozen=True)
class Imported:
    network: Network
    task: Task
    card: Card


def import_model(source: ModelFile, ledger: Ledger, examples: list[Example]) -> Imported:
    """While a question that changes the prediction is open, the network has no head, so nothing can show one."""
    match = search(source, examples, ledger) if examples else None
    plan = make_plan(source, ledger)
    tokenizer = _tokenizer(plan, ledger)
    readout, task_name, fields = _task(plan, tokenizer, ledger)
    channels = _channels(plan, ledger)
    questions = ledger.questions()
    if ledger.is_open("gates"):
        raise Ambiguous(*questions)
    if ledger.is_open("prediction"):
        readout, task_name, fields = "steps", "bare", {"questions": questions}
    sample = _sample_text(tokenizer, examples) if tokenizer else None
    if tokenizer and tokenizer.rules and ledger.is_open("text"):
        about_text = [question.key for question in questions if ledger.choices[question.key].stake == "text"]
        rules = tokenizer.rules.replace(
            questions=questions, about_text=about_text, sure_steps=_sure_steps(ledger, match)
        )
        tokenizer = tokenizer.replace(rules=rules)
    network = plan.wiring.network(plan.inputs, readout, plan.masking, channels, headed=task_name != "bare")
    verified = match is not None and task_name != "bare"
    if match and verified:
        which = "your example" if len(examples) == 1 else f"your {len(examples)} examples"
        within = np.format_float_positional(max(match.distance, 1e-7), 1, fractional=False, trim="-")
        ledger.facts.append(Fact("Verified", f"it gives the outputs of {which}, to within {within}."))
    card = Card(
        samples=(sample or _sample_numbers(network.architecture),),
        notes=tuple(map(str, ledger.notes())),
        verified=verified,
    )
    return Imported(network, task_named(task_name)(tokenizer=tokenizer, **fields), card)


def card_of_export(name: str, network: Network, task: Task) -> Card:
    """For one of seqviz's own exports, which keeps everything but its card."""
    samples: tuple[str, ...] = ()
    if task.tokenizer:
        samples = (_sample_text(task.tokenizer, []),)
    elif task.name in ("bare", "outputs", "classify", "generate", "window"):
        samples = (_sample_numbers(network.architecture),)
    return Card(samples=samples, notes=(f"Read: {name}: an export of seqviz, which leaves nothing open.",))


def _tokenizer(plan: Plan, ledger: Ledger) -> Tokenizer | None:
    rows = plan.wiring.rows
    if plan.inputs == "numbers":
        ledger.read(f"It takes {plan.wiring.stack[0].inputs} numbers at each step.")
        return None
    if plan.vocabulary is None:
        ledger.read(f"No vocabulary, so it takes ids from 0 to {rows - 1}.")
        return padding.tokenizer_of_ids(plan, ledger)
    tokenizer = text.tokenizer_for(plan.vocabulary, rows, ledger)
    rules = padding.frame(tokenizer.rules or Rules(), padding.Reserved.of(tokenizer), padding.Needs.of(plan), ledger)
    if rules.masked:
        ledger.read(f"Id {rules.filler} is padding, which the model skips, so it is no step of an input.")
    elif rules.length and rules.padding and ledger.choices["padding"].source != "Open":
        ledger.read(f"Text is padded to {rules.length} steps, with id {rules.filler} {rules.padding} it.")
    return tokenizer.replace(rules=rules)


def _sure_steps(ledger: Ledger, match: Match | None) -> int:
    """Where several lengths fit the examples, the state settled during their padding. A text may use half of that."""
    lengths = ledger.found.get("length", ())
    return (min(lengths) + match.steps) // 2 if match and len(lengths) > 1 and None not in lengths else 0


def _task(plan: Plan, tokenizer: Tokenizer | None, ledger: Ledger) -> tuple[str, str, dict[str, Any]]:
    """The network's readout, the task's name, and its fields but for the tokenizer."""
    readout = plan.readout
    if plan.predicts == "none":
        return readout, "bare", {}
    if plan.predicts == "next-token":
        if plan.inputs == "numbers":  # it could not read back what it writes
            names = tuple(f"id {index}" for index in range(plan.wiring.rows))
            return readout, "outputs", {"labels": names, "squash": "softmax"}
        padded = tokenizer.rules.length if tokenizer and tokenizer.rules else 0
        if readout == "steps" and not padded:
            return readout, "generate", {}
        if window := padded or plan.contents.steps:
            window = ledger.choose("length", window)
        else:
            window = ledger.ask("length", "prediction", "How many tokens does it read to predict the next?", ())
        return "final" if readout == "steps" else readout, "window", {"window": window}
    count, last = len(plan.wiring.head[-1].weight), plan.wiring.head[-1].activation
    if plan.predicts == "classes" and readout != "steps":
        return readout, "classify", {"labels": _labels(plan, max(count, 2), "", ledger)}
    squash = {"classes": "softmax" if count > 1 else "sigmoid", "multi-label": "sigmoid"}.get(plan.predicts, last)
    return readout, "outputs", {"labels": _labels(plan, count, "output ", ledger), "squash": squash}


def _labels(plan: Plan, count: int, prefix: str, ledger: Ledger) -> tuple[str, ...]:
    stored = next((labels for labels in plan.contents.labels if len(labels) == count), None)
    labels = ledger.choose("labels", stored or tuple(f"{prefix}{index}" for index in range(count)))
    return _distinct(labels, count, "labels")


def _channels(plan: Plan, ledger: Ledger) -> tuple[str, ...]:
    channels = ledger.choose("channels", tuple[str, ...]()) if plan.inputs == "numbers" else ()
    return channels and _distinct(channels, plan.wiring.stack[0].inputs, "channels")


def _distinct(names: tuple[str, ...], count: int, what: str) -> tuple[str, ...]:
    if len(names) != count or len(set(names) - {""}) != count:
        raise InputError(f"This model needs {count} different {what}, not {', '.join(names)[:100]!r}.")
    return names


def _sample_text(tokenizer: Tokenizer, examples: list[Example]) -> str:
    """Something for the explorer to open on, in words that the model knows."""
    if typed := [example.input for example in examples if isinstance(example.input, str)]:
        return tokenizer.clean(typed[0])
    for sample in SAMPLES:
        try:
            tokens = tokenizer.unframed(sample)
        except InputError:
            continue
        if "".join(token.text for token in tokens if token.known).replace(" ", "") == sample.replace(" ", ""):
            return sample
    words = [token for token in tokenizer.vocabulary if not SPECIAL.fullmatch(token)] or tokenizer.vocabulary
    plain = [word for word in words if word.isalpha()] or [word for word in words if word != "0"]
    length = tokenizer.rules.length if tokenizer.rules else 0
    return ("" if tokenizer.kind == "character" else " ").join(plain[: min(length or 12, 12)])


def _sample_numbers(architecture: Architecture) -> str:
    if architecture.tables:
        return " ".join(str(index % architecture.tables[0].rows) for index in range(1, 13))
    steps, features = range(24 if architecture.features <= 16 else 10), range(architecture.features)
    return "; ".join(" ".join(f"{math.sin(step / 2 + feature):.1f}" for feature in features) for step in steps)
