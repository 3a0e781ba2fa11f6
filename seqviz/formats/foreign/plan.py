"""What a model reads and what it answers: everything about it but how text becomes ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqviz.errors import InputError
from seqviz.formats.foreign import text
from seqviz.formats.foreign.arrange import arrange
from seqviz.formats.foreign.files import Reader, reading
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.parts import Contents, Recurrent
from seqviz.formats.foreign.vocabulary import Vocabulary, from_alphabet
from seqviz.formats.foreign.wiring import Wiring, pick, wire
from seqviz.nets.architecture import Masking

MIN_ALPHABET = 10
"""With as many outputs as inputs, fewer than this look like a forecast, and more like one-hot characters."""
DROPS_MASK = (3, 16, 0)
"""In this Keras, no recurrent layer hands its mask on."""


@dataclass(frozen=True)
class ModelFile:
    """A model's file and what came with it."""

    name: str
    reader: Reader
    vocabulary: Vocabulary | None = None
    nearby: Sequence[Vocabulary] = ()  # not asked for; one is used only if the model has none and it fits


@dataclass(frozen=True)
class Plan:
    contents: Contents
    wiring: Wiring
    inputs: str  # "tokens" or "numbers"
    vocabulary: Vocabulary | None  # None unless it reads tokens
    predicts: str
    readout: Any
    masking: Masking | None


def make_plan(source: ModelFile, ledger: Ledger) -> Plan:
    with reading(source.name):
        contents = source.reader(ledger)
        parts = [part for chain in [contents.bag, *contents.chains] for part in chain]
        if not any(isinstance(part, Recurrent) for part in parts):
            there = ", ".join(dict.fromkeys(part.name for part in parts[:8])) or "no weights"
            raise InputError(
                f"Found no RNN, GRU or LSTM in {source.name}; it holds {there}. A file is read only for the standard "
                "recurrent layers; for a cell written by hand, give the live module to seqviz.trace."
            )
        for fact in (f"{source.name}: {contents.format}.", *contents.remarks):
            ledger.read(fact)
        wiring = wire(pick(contents.chains, ledger) if contents.chains else arrange(contents, ledger), ledger)
    vocabulary = _vocabulary(source, contents, wiring, ledger)
    inputs = ledger.choose("inputs", "tokens" if wiring.table or vocabulary else "numbers")
    predicts = _predicts(contents, wiring, inputs, ledger) if wiring.head else "none"
    readout = _readout(contents, wiring, predicts, ledger)
    ledger.wants_vocabulary = vocabulary is None and (inputs == "tokens" or predicts == "next-token")
    masking = _masking(contents, wiring, inputs, readout, ledger)
    return Plan(contents, wiring, inputs, vocabulary if inputs == "tokens" else None, predicts, readout, masking)


def _vocabulary(source: ModelFile, contents: Contents, wiring: Wiring, ledger: Ledger) -> Vocabulary | None:
    vocabulary = source.vocabulary
    if alphabet := ledger.choose("alphabet", ledger.corrections.alphabet):
        if vocabulary:
            raise InputError("There is both a vocabulary and an alphabet. Give one of them.")
        vocabulary = from_alphabet(alphabet)
    if wiring.obstacle and (vocabulary or ledger.corrections.inputs == "tokens"):
        way_out = "Leave the vocabulary out" + (", or set inputs to tokens." if "inputs" in ledger.choices else ".")
        raise InputError(f"This model cannot take tokens, as seqviz cannot rebuild {wiring.obstacle}. {way_out}")
    if vocabulary or wiring.obstacle:
        return vocabulary
    for candidates in (contents.vocabularies, source.nearby if wiring.table else ()):
        fitting = [each for each in candidates if len(each.tokens) > 1 and text.fits(each, wiring.rows)]
        if any(each.tokens != fitting[0].tokens for each in fitting[1:]):
            sources = " and ".join(each.source for each in fitting)
            ledger.leave_out(f"{sources}, which all fit the model and differ. Give the right one as its vocabulary.")
            return None
        if fitting:
            return max(fitting, key=lambda each: each.rules is not None)
    for unfit in contents.vocabularies[:1]:
        ledger.leave_out(f"{unfit.source}, which has {len(unfit.tokens):,} tokens for the model's {wiring.rows:,} ids.")
    return None


def _predicts(contents: Contents, wiring: Wiring, inputs: str, ledger: Ledger) -> str:
    """What the outputs mean."""
    count, last, loss = len(wiring.head[-1].weight), wiring.head[-1].activation, contents.loss.lower()
    question = f"What does your code make of the model's {count:,} output{'s' * (count > 1)}?"
    if count == wiring.rows > 2 and last in ("linear", "softmax") and (inputs == "tokens" or count >= MIN_ALPHABET):
        if inputs == "tokens" or last == "softmax":
            return ledger.choose("predicts", "next-token")
        return ledger.ask("predicts", "prediction", question, ("next-token", "values"))
    if last == "softmax" or (last == "linear" and "categorical" in loss):
        return ledger.choose("predicts", "classes")
    if last == "sigmoid" or (last == "linear" and "binary" in loss):
        return ledger.choose("predicts", "classes" if count == 1 else "multi-label")
    if last != "linear" or loss:
        return ledger.choose("predicts", "values")

    of_chances = ["classes", "multi-label"] if count > 1 else ["classes"]
    labels = len(ledger.corrections.labels or ())
    if labels == max(count, 2) and (inputs == "tokens" or count == 1):  # its owner has named its classes
        return ledger.choose("predicts", "classes", [*of_chances, "values"] if count > 1 else ())
    if labels != 1 and (inputs == "tokens" or count not in (1, wiring.rows)):
        return ledger.ask("predicts", "prediction", question, [*of_chances, "values"])
    if contents.chains:  # the file holds the whole computation
        return ledger.choose("predicts", "values", of_chances)
    return ledger.ask("predicts", "prediction", question, ["values", *of_chances])


def _readout(contents: Contents, wiring: Wiring, predicts: str, ledger: Ledger) -> str:
    """What the head sees."""
    if predicts == "none":
        return "steps"
    stated = wiring.readout or ("steps" if contents.chains else None)
    if predicts == "next-token":
        if (count := len(wiring.head[-1].weight)) != wiring.rows:
            raise InputError(
                f"{count:,} outputs cannot be the next of {wiring.rows:,} tokens. Change what it predicts."
            )
        forward = all(layer.directions == ("forward",) for layer in wiring.layers)
        if forward and stated in (None, "final", "last", "steps"):  # all the same at the last step
            return "steps"
    if stated:
        if ledger.corrections.readout is None:
            ledger.read(f"readout = {stated}.")
        return ledger.choose("readout", stated)
    ends = ("final",) if wiring.layers[-1].directions == ("forward",) else ("final", "last")
    question = (
        "Does the head read the final state, the steps pooled, or every step, as a tagger does? "
        "If a ReLU or the like comes between, also give head."
    )
    return ledger.ask("readout", "prediction", question, (*ends, "mean", "max", "steps"))


def _masking(contents: Contents, wiring: Wiring, inputs: str, readout: str, ledger: Ledger) -> Masking | None:
    """Which layers skip padding. In Keras, max pooling never does."""
    said_masked = ledger.corrections.padding == "masked"
    if inputs == "numbers":
        masks = wiring.mask_value is not None
    elif contents.keras is None or wiring.table is None:
        return Masking() if said_masked else None
    elif wiring.table.masks_zero is None and ledger.corrections.padding not in ("none", "masked"):
        masks = ledger.ask("mask_zero", "text", "Does the embedding have mask_zero=True?", (False, True))
    else:
        masks = ledger.choose("mask_zero", wiring.table.masks_zero or said_masked)
    if not masks:
        return None

    depth = reached = len(wiring.layers)
    drops = (depth > 1 or readout == "mean") and _masked_layers(contents.keras or "", ledger) == "first"
    if drops:
        reached = 1
    elif readout != "max":
        return Masking(value=wiring.mask_value or 0)
    return Masking(value=wiring.mask_value or 0, layers=reached, zeros=wiring.stack[reached - 1].zeros_at_mask)


def _masked_layers(version: str, ledger: Ledger) -> str:
    release = tuple(map(int, re.findall(r"\d{1,9}", version)[:3]))
    if release and release <= DROPS_MASK:
        return ledger.choose("masked_layers", "first" if release == DROPS_MASK else "all", ("all", "first"))
    question = "Does your Keras hand the mask on to all layers? Keras 3.16.0 drops it after the first."
    return ledger.ask("masked_layers", "gates", question, ("all", "first"))
