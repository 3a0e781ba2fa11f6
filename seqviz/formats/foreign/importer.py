"""From a file's bytes to a network, a task and a card."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from seqviz.data.tokenizer import Tokenizer
from seqviz.errors import InputError
from seqviz.formats.foreign import state_dicts, text, torch_files
from seqviz.formats.foreign.arrange import arrange
from seqviz.formats.foreign.corrections import Ledger
from seqviz.formats.foreign.limits import Archive, check_size
from seqviz.formats.foreign.parts import Contents, Recurrent
from seqviz.formats.foreign.vocabulary import Vocabulary, from_alphabet
from seqviz.formats.foreign.wiring import Wiring, pick, wire
from seqviz.formats.modelfile import Card
from seqviz.nets.architecture import Architecture
from seqviz.nets.network import Network
from seqviz.tasks import task_named
from seqviz.tasks.base import Task

KINDS = "a PyTorch, safetensors, Keras (.keras, .h5) or ONNX file"
MIN_ALPHABET = 10
"""With as many outputs as inputs, fewer than this look like a forecast, and more like one-hot characters."""
SAMPLE = "The film was not bad at all"


@dataclass(frozen=True)
class Imported:
    network: Network
    task: Task
    card: Card


def import_model(
    content: bytes, name: str, ledger: Ledger, vocabulary: Vocabulary | None = None, nearby: Iterable[Vocabulary] = ()
) -> Imported:
    """`nearby` vocabularies were not asked for; one is used only if the model has none and it fits the embedding."""
    check_size(len(content), name)
    try:
        contents = _read(content, name, ledger)
        parts = [part for chain in [contents.bag, *contents.chains] for part in chain]
        if not any(isinstance(part, Recurrent) for part in parts):
            there = ", ".join(dict.fromkeys(part.name for part in parts[:8])) or "no weights"
            raise InputError(
                f"Found no RNN, GRU or LSTM in {name}; it holds {there}. seqviz reads the standard recurrent layers, "
                "not cells written by hand."
            )
        ledger.read(f"{name}: {contents.format}.")
        for caution in contents.cautions:
            ledger.assume(caution)
        wiring = wire(pick(contents.chains, ledger) if contents.chains else arrange(contents, ledger), ledger)
    except InputError:
        raise
    except Exception as error:  # a damaged file can fail in any way, in any of the libraries that parse it
        cause = " ".join(str(error).split())[:200] if isinstance(error, ValueError | OSError) else type(error).__name__
        raise InputError(f"{name} is damaged, cut short or not {KINDS} ({cause}). Save or copy it again.") from error
    network, task = _complete(contents, wiring, ledger, vocabulary, nearby)
    ledger.close()
    notes = tuple(map(str, ledger.facts))
    return Imported(network, task, Card(samples=(_sample(network.architecture, task.tokenizer),), notes=notes))


def is_safetensors(content: bytes) -> bool:
    return content[8:9] == b"{" and int.from_bytes(content[:8], "little") < 2**32


def _read(content: bytes, name: str, ledger: Ledger) -> Contents:
    """The kind of file is told by what it holds, since endings such as .pt, .bin and .ckpt say little."""
    if not content:
        raise InputError(f"{name} is empty. Save or copy it again.")
    if is_safetensors(content):
        return state_dicts.read(torch_files.from_safetensors(content), ledger)
    if content.startswith(b"\x80"):
        return state_dicts.read(torch_files.from_stream(content), ledger)
    if content.startswith(b"\x08"):
        from seqviz.formats.foreign import onnx_files

        return onnx_files.read(content)
    archive = Archive(content) if content.startswith(b"PK\x03\x04") else None
    if archive and (pickles := [member for member in archive.members if member.endswith("/data.pkl")]):
        return state_dicts.read(torch_files.from_archive(archive, min(pickles, key=len)), ledger)
    if content.startswith(b"\x89HDF") or (archive and "config.json" in archive.members):
        from seqviz.formats.foreign import keras_files

        return keras_files.from_archive(archive) if archive else keras_files.from_hdf5(content)
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, which refers to another file. Run `git lfs pull` to get that.")
    raise InputError(f"{name} is not {KINDS}. Save the model as one of those.")


def _complete(
    contents: Contents, wiring: Wiring, ledger: Ledger, vocabulary: Vocabulary | None, nearby: Iterable[Vocabulary]
) -> tuple[Network, Task]:
    table = wiring.table
    rows, masks_zero = (len(table.weight), table.masks_zero) if table else (wiring.stack[0].inputs, False)
    if alphabet := ledger.corrections.alphabet:
        if vocabulary:
            raise InputError("There is both a vocabulary and an alphabet. Give one of them.")
        vocabulary = from_alphabet(alphabet)
    ledger.choices["alphabet"] = alphabet
    if vocabulary is None and not wiring.obstacle:
        vocabulary = _own_vocabulary(contents.vocabularies, nearby if table else (), rows, ledger)
    if wiring.obstacle and (vocabulary or ledger.corrections.inputs == "tokens"):
        way_out = "Leave the vocabulary out" + (", or set inputs to tokens." if "inputs" in ledger.choices else ".")
        raise InputError(f"This model cannot take tokens, as seqviz cannot rebuild {wiring.obstacle}. {way_out}")
    one_hot = "There is no embedding, so tokens are one-hot." if vocabulary and not table else None
    inputs = ledger.choose("inputs", "tokens" if table or vocabulary else "numbers", one_hot)
    tokenizer = text.tokenizer_for(vocabulary, rows, masks_zero, ledger) if vocabulary and inputs == "tokens" else None
    if tokenizer is None:
        taken = f"ids from 0 to {rows - 1}" if inputs == "tokens" else f"{wiring.stack[0].inputs} numbers at each step"
        ledger.read(f"No vocabulary, so it takes {taken}.")

    output, readout = _output(contents, wiring, rows, inputs, ledger) if wiring.head else ("none", "steps")
    if inputs == "tokens" and (masks_zero or ledger.corrections.padding or output not in ("none", "next-token")):
        tokenizer = text.padded(tokenizer, rows, masks_zero, contents.steps, ledger)
    ledger.wants_vocabulary = vocabulary is None and (inputs == "tokens" or output == "next-token")
    network = wiring.network(inputs, readout, headed=output != "none")
    if output == "next-token" and inputs == "numbers":  # it could not read back what it writes
        names = tuple(f"id {index}" for index in range(rows))
        return network, _task("outputs", labels=names, squash="softmax")
    if output == "next-token" and readout != "steps":
        doubt = None if contents.steps else "The file does not say how many tokens it reads to predict the next."
        window = ledger.choose("length", contents.steps or 100, doubt)
        return network, _task("window", tokenizer=tokenizer, window=window)
    if output in ("none", "next-token"):
        return network, _task("bare" if output == "none" else "generate", tokenizer=tokenizer)
    count, last = network.architecture.outputs, wiring.head[-1].activation
    if output == "classes" and readout != "steps":
        return network, _task("classify", tokenizer=tokenizer, labels=_labels(contents, max(count, 2), "", ledger))
    squash = {"classes": "softmax" if count > 1 else "sigmoid", "multi-label": "sigmoid"}.get(output, last)
    return network, _task(
        "outputs", tokenizer=tokenizer, labels=_labels(contents, count, "output ", ledger), squash=squash
    )


def _task(name: str, **fitted: Any) -> Task:
    return task_named(name)(**fitted)


def _own_vocabulary(
    inside: Sequence[Vocabulary], nearby: Iterable[Vocabulary], rows: int, ledger: Ledger
) -> Vocabulary | None:
    fitting = [
        vocabulary for vocabulary in [*inside, *nearby] if text.fits(vocabulary, rows) and len(vocabulary.tokens) > 1
    ]
    if not fitting:
        for vocabulary in inside[:1]:
            ledger.leave_out(
                f"{vocabulary.source}, which has {len(vocabulary.tokens):,} tokens for the model's {rows:,} ids."
            )
        return None
    if not any(fitting[0] is vocabulary for vocabulary in inside):
        ledger.assume(f"{fitting[0].source} is this model's vocabulary: it lies beside it and fits.")
    return fitting[0]


def _output(contents: Contents, wiring: Wiring, rows: int, inputs: str, ledger: Ledger) -> tuple[str, str]:
    """What the outputs mean, and what the head sees."""
    count, last = len(wiring.head[-1].weight), wiring.head[-1].activation
    stated = wiring.readout or ("steps" if contents.chains else None)
    loss, doubt = contents.loss.lower(), None
    if count == rows > 2 and last in ("linear", "softmax") and (inputs == "tokens" or count >= MIN_ALPHABET):
        likely, doubt = "next-token", "It has an output for each token that it reads."
    elif last == "softmax" or (last == "linear" and "categorical" in loss):
        likely = "classes"
    elif last == "sigmoid" or (last == "linear" and "binary" in loss):
        likely = "classes" if count == 1 else "multi-label"
    elif last != "linear" or loss:
        likely = "values"
    else:
        likely = "values" if inputs == "numbers" and count in (1, rows) else "classes"
        doubt = f"The file does not say what its {count} output{'s are' if count > 1 else ' is'}."
    output = ledger.choose("predicts", likely, doubt)
    if output == "none":
        return output, "steps"
    if output == "next-token":
        if count != rows:
            raise InputError(f"{count:,} outputs cannot be the next of {rows:,} tokens. Change what it predicts.")
        if all(layer.directions == ("forward",) for part in wiring.stack for layer in part.layers):
            stated = "steps" if stated in (None, "final", "last") else stated  # all the same at the last step
            if stated == "steps":
                return output, stated
    readout = ledger.choose("readout", stated or "final", None if stated else "The file does not say.")
    if stated and ledger.corrections.readout is None:
        ledger.read(f"readout = {readout}.")
    return output, readout


def _labels(contents: Contents, count: int, word: str, ledger: Ledger) -> tuple[str, ...]:
    stored = next((labels for labels in contents.labels if len(labels) == count), None)
    numbers = tuple(f"{word}{index}" for index in range(count))
    labels = ledger.choose("labels", stored or numbers, None if stored else "The file does not name them.")
    if len(labels) != count or len(set(labels) - {""}) != count:
        raise InputError(f"This model needs {count} different labels, not {', '.join(labels)[:100]!r}.")
    return labels


def _sample(architecture: Architecture, tokenizer: Tokenizer | None) -> str:
    """Something that the model can read, for the explorer to open on."""
    if tokenizer:
        try:
            if sum(token.known for token in tokenizer.split(SAMPLE)) >= 5:
                return SAMPLE
        except InputError:
            pass
        known = [token for token in tokenizer.vocabulary if token.isalnum()] or list(tokenizer.vocabulary)
        return ("" if tokenizer.kind == "character" else " ").join(known[:12])
    if architecture.tables:
        return " ".join(str(index % architecture.tables[0].rows) for index in range(1, 13))
    steps, features = range(24 if architecture.features <= 16 else 10), range(architecture.features)
    return "; ".join(" ".join(f"{math.sin(step / 2 + feature):.1f}" for feature in features) for step in steps)
