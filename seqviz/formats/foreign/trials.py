"""Running every way to read a file on the owner's examples.

The ways multiply, so each part is varied alone: texts that give the same ids are run once, and so are the recurrent
layers under all the heads that may follow them.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from seqviz.data.batching import Examples
from seqviz.data.rules import Rules
from seqviz.data.tokenizer import Token, Tokenizer, framed
from seqviz.errors import InputError
from seqviz.formats.foreign import padding, text
from seqviz.formats.foreign.corrections import Corrections
from seqviz.formats.foreign.examples import Example
from seqviz.formats.foreign.ledger import Choice, Ledger
from seqviz.formats.foreign.plan import ModelFile, Plan, make_plan
from seqviz.nets.anatomy import ACTIVATIONS
from seqviz.nets.network import Network
from seqviz.tasks.reading import check_length, check_text, is_batch, read

T = TypeVar("T")
Settings = dict[str, Choice]
Values = Callable[[str, Choice], Sequence[Any]]
"""What to try for a choice."""

MAX_WORK = 6e11  # multiplications: about half a minute
_STEP, _VARIANT = 2e4, 1e7  # what one step and one variant cost besides, in the same unit
_RUNNERS_UP = 20  # encodings that go on to the next example although they failed, to tell how near the search came


class Exhausted(Exception):
    """There are too many ways to try them all."""


@dataclass(frozen=True)
class Variant(Generic[T]):
    settings: Settings
    result: T


class Encoding(NamedTuple):
    sequences: list[np.ndarray]  # one for each example
    ways: list[Settings]  # all that give these
    steps: int  # of the longest example, before padding


class Grid(NamedTuple):
    plans: list[Variant[Plan]]
    encodings: list[Encoding]
    distances: np.ndarray  # (plans, encodings): the largest difference over all examples


@dataclass
class Trials:
    source: ModelFile
    corrections: Corrections
    examples: list[Example]
    tolerance: float
    work: float = 0
    refusals: list[InputError] = field(default_factory=list)  # of the ways that could not be run

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > MAX_WORK:
            raise Exhausted

    def variants(self, build: Callable[[Ledger], T], values: Values, **fixed: tuple[Any]) -> Iterator[Variant[T]]:
        """What `build` makes of each combination of its choices. A later choice may depend on an earlier one."""
        self.spend(_VARIANT)
        ledger = Ledger(self.corrections, dict(fixed))
        try:
            yield Variant(ledger.choices, build(ledger))
        except InputError as refusal:
            self.refusals.append(refusal)
        for name, choice in ledger.choices.items():
            if name not in fixed and choice.source != "Corrected":
                for value in dict.fromkeys(values(name, choice)):
                    if value != choice.value:
                        yield from self.variants(build, values, **fixed, **{name: (value,)})
                fixed[name] = (choice.value,)

    def grids(self, values: Values) -> Iterator[Grid]:
        """One for each group of plans that share their recurrent layers and their input."""
        groups: dict[Any, list[Variant[Plan]]] = defaultdict(list)
        for variant in self.variants(partial(make_plan, self.source), values):
            plan = variant.result
            if plan.predicts != "none":
                copy = variant.settings["weights"].value if "weights" in variant.settings else None
                reads = (plan.inputs, plan.wiring.rows, plan.masking, padding.Needs.of(plan))
                groups[reads, copy, tuple(part.name for part in plan.wiring.stack), plan.wiring.layers].append(variant)
        encodings: dict[Any, list[Encoding]] = {}
        for (reads, *_), plans in groups.items():
            if reads not in encodings:
                encodings[reads] = self.encodings(plans[0].result, values)
            if encodings[reads]:
                yield Grid(plans, encodings[reads], self.distances(plans, encodings[reads]))

    def encodings(self, plan: Plan, values: Values) -> list[Encoding]:
        """Each distinct way in which the examples may reach the first layer."""
        is_text = [plan.vocabulary is not None and isinstance(example.input, str) for example in self.examples]
        try:
            arrays = [None if typed else _array(e.input, plan) for e, typed in zip(self.examples, is_text, strict=True)]
        except InputError as refusal:
            self.refusals.append(refusal)
            return []
        if not any(is_text):
            return [Encoding([array for array in arrays if array is not None], [{}], 0)]

        texts = [check_text(example.input) for example, typed in zip(self.examples, is_text, strict=True) if typed]
        distinct: dict[tuple[bytes, ...], Encoding] = {}
        for tokenizer, tokens, cuts in self.tokenised(plan, texts, values):
            build = partial(_framed_ids, tokenizer, padding.Reserved.of(tokenizer), tokens, padding.Needs.of(plan))
            for variant in self.variants(build, values):
                if ids := variant.result:
                    key, each = tuple(sequence.tobytes() for sequence in ids), iter(ids)
                    sequences = [next(each) if array is None else array for array in arrays]
                    encoding = distinct.setdefault(key, Encoding(sequences, [], max(map(len, tokens))))
                    encoding.ways.extend(cut | variant.settings for cut in cuts)
        return list(distinct.values())

    def tokenised(
        self, plan: Plan, texts: list[str], values: Values
    ) -> list[tuple[Tokenizer, list[list[Token]], list[Settings]]]:
        """The distinct ways to cut `texts`, each with all the settings that cut them so."""

        def split(ledger: Ledger) -> tuple[Tokenizer, list[list[Token]]]:
            assert plan.vocabulary is not None
            tokenizer = text.tokenizer_for(plan.vocabulary, plan.wiring.rows, ledger)
            tokens = [tokenizer.unframed(one) for one in texts]
            for sequence in tokens:
                check_length(len(sequence))
            return tokenizer, tokens

        distinct: dict[Any, tuple[Tokenizer, list[list[Token]], list[Settings]]] = {}
        for variant in self.variants(split, values):
            tokenizer, tokens = variant.result
            ids = tuple(tuple(token.id for token in sequence) for sequence in tokens)
            distinct.setdefault((ids, tokenizer.vocabulary), (tokenizer, tokens, []))[2].append(variant.settings)
        return list(distinct.values())

    @torch.no_grad()
    def distances(self, plans: list[Variant[Plan]], encodings: list[Encoding]) -> np.ndarray:
        first = plans[0].result
        network = _recurrent_part(first, "steps")
        poolers = {readout: _recurrent_part(first, readout) for readout in {"last", *(p.result.readout for p in plans)}}
        cost = sum(weights.numel() for weights in network.layers.parameters()) + _STEP
        distances, alive = np.zeros((len(plans), len(encodings))), np.arange(len(encodings))
        for number, example in enumerate(self.examples):
            sequences = Examples.of([encodings[index].sequences[number] for index in alive])
            expected = torch.from_numpy(example.outputs)
            for rows in sequences.by_length():
                batch = sequences.batch(rows)
                self.spend(cost * int(batch.lengths.sum()) + len(plans) * _VARIANT / 10)
                top = network.run(batch)
                pooled = {readout: pooler.pool(top, batch.lengths) for readout, pooler in poolers.items()}
                apart = np.stack([_distance(variant, pooled, batch.lengths, expected) for variant in plans])
                distances[:, alive[rows]] = np.maximum(distances[:, alive[rows]], apart)
            nearest = distances.min(0)
            alive = np.union1d(np.flatnonzero(nearest <= self.tolerance), nearest.argsort()[:_RUNNERS_UP])
            distances[:, np.setdiff1d(np.arange(len(encodings)), alive)] = np.inf
        return distances


def _recurrent_part(plan: Plan, readout: str) -> Network:
    return plan.wiring.network(plan.inputs, readout, plan.masking, headed=False, own=False)


def _array(value: Any, plan: Plan) -> np.ndarray:
    """Ids or numbers, alone or as a batch of one."""
    architecture = _recurrent_part(plan, "steps").architecture
    value = value if isinstance(value, str | Tensor) else np.asarray(value, dtype=object)
    value = value[0] if is_batch(value, architecture) and len(value) == 1 else value
    steps: np.ndarray = read(value, None, architecture).batch.inputs[0].numpy()
    if plan.inputs == "tokens" and padding.Needs.of(plan).masked:
        steps = steps[steps != 0]
        check_length(len(steps))
    return steps


def _framed_ids(
    tokenizer: Tokenizer, reserved: padding.Reserved, tokens: list[list[Token]], needs: padding.Needs, ledger: Ledger
) -> list[np.ndarray] | None:
    """None for a length that is only a guess and changes no example, as nothing would speak for it."""

    def ids(rules: Rules) -> Iterator[list[int]]:
        return ([token.id for token in framed(sequence, rules)] for sequence in tokens)

    rules = padding.frame(tokenizer.rules or Rules(), reserved, needs, ledger)
    sequences, length = list(ids(rules)), ledger.choices.get("length")
    guessed = length is not None and length.source in ("Open", "Found")
    unlimited = ids(rules.model_copy(update={"length": 0}))
    if not all(sequences) or (guessed and all(map(operator.eq, sequences, unlimited))):
        return None
    return [np.fromiter(sequence, np.int64, len(sequence)) for sequence in sequences]


def _distance(variant: Variant[Plan], pooled: dict[str, Tensor], lengths: Tensor, expected: Tensor) -> np.ndarray:
    """For each sequence of a batch; infinite where the model gives another number of outputs."""
    plan, distances = variant.result, torch.full((len(lengths),), torch.inf, dtype=torch.float64)
    features, rows = pooled[plan.readout], torch.ones(len(lengths), dtype=torch.bool)
    count = len(plan.wiring.head[-1].weight)
    if plan.readout == "steps" and plan.predicts == "next-token" and len(expected) == count:
        features = pooled["last"]
    elif plan.readout == "steps":
        steps = len(expected) // count
        rows = lengths == steps
        features = features[rows, :steps]
    if rows.any():
        for outputs in _forms(plan, plan.wiring.outputs(features), variant.settings["predicts"].stake is None):
            if outputs[0].numel() == len(expected):
                apart = (outputs.flatten(1) - expected).abs().amax(1).nan_to_num(torch.inf, torch.inf)
                distances[rows] = distances[rows].minimum(apart)
    return distances.numpy()


def _forms(plan: Plan, raw: Tensor, settled: bool) -> list[Tensor]:
    """What the owner's code may return. Logits say nothing of their meaning, so that must be `settled`."""
    if plan.predicts == "values":
        last = plan.wiring.head[-1].activation
        return [raw.softmax(-1) if last == "softmax" else ACTIVATIONS[last].apply(raw)]
    logits = [raw] if settled or plan.predicts == "next-token" else []
    if plan.predicts == "multi-label":
        return [raw.sigmoid(), *logits]
    if raw.shape[-1] == 1:
        return [raw.sigmoid(), torch.cat([(-raw).sigmoid(), raw.sigmoid()], -1), *logits]
    second = [raw.softmax(-1)[..., 1:]] if raw.shape[-1] == 2 else []
    return [raw.softmax(-1), raw.log_softmax(-1), *second, *logits]
