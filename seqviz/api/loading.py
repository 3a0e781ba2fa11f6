"""`seqviz.load`."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from seqviz.errors import InputError
from seqviz.formats import modelfile
from seqviz.formats.foreign import importer, vocabulary
from seqviz.formats.foreign.corrections import Corrections, Ledger
from seqviz.formats.foreign.limits import MAX_BYTES, MAX_TEXT_BYTES, check_size
from seqviz.formats.foreign.vocabulary import Vocabulary
from seqviz.model import Model
from seqviz.runs.workspace import Workspace

Tokens = str | os.PathLike[str] | Sequence[str] | Mapping[Any, Any]


def load(
    source: str | os.PathLike[str],
    vocabulary: Tokens | None = None,
    *,
    workspace: Workspace | None = None,
    **corrections: Any,
) -> Model:
    """A bundled or saved model by name; or by path, a seqviz, PyTorch, safetensors, Keras or ONNX file.

    For another framework's file, `vocabulary` is a path, a list, a mapping or an alphabet, and the other keywords are
    the fields of `Corrections`. What was read and what was assumed is in the model's `card.notes`.
    """
    workspace, path = workspace or Workspace(), Path(source).expanduser()
    ledger = Ledger(Corrections(**corrections))
    if isinstance(source, str) and (source in workspace.files() or not (path.suffix or path.exists())):
        return _unchanged(workspace.load(source), ledger, vocabulary)
    if modelfile.is_ours(path):
        return _unchanged(Model.open(path), ledger, vocabulary)
    content = _content(path, MAX_BYTES)
    if vocabulary is None:
        return _imported(content, path.name, ledger, None, _vocabularies_beside(path))
    return _imported(content, path.name, ledger, _vocabulary(vocabulary))


def load_bytes(content: bytes, name: str, ledger: Ledger, tokens: Vocabulary | None = None) -> Model:
    """The model in an uploaded file. `ledger` brings the corrections, and is told what was read and assumed."""
    if importer.is_safetensors(content):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"upload{modelfile.SUFFIX}"
            path.write_bytes(content)
            if modelfile.is_ours(path):
                ledger.read(f"{name}: a seqviz model, which leaves nothing to assume.")
                return replace(_unchanged(Model.open(path), ledger, tokens), name=PurePath(name).stem)
    return _imported(content, name, ledger, tokens)


def _imported(
    content: bytes, name: str, ledger: Ledger, tokens: Vocabulary | None, nearby: Iterator[Vocabulary] | None = None
) -> Model:
    found = importer.import_model(content, name, ledger, tokens, nearby or ())
    return Model(PurePath(name).stem.removesuffix(".weights"), found.network, found.task, card=found.card)


def _unchanged(model: Model, ledger: Ledger, tokens: object) -> Model:
    if tokens is not None or ledger.corrections.model_dump(exclude_none=True):
        raise InputError(
            "This is a seqviz model, which has its own vocabulary and takes no corrections. Leave them out."
        )
    return model


def _content(path: Path, limit: int) -> bytes:
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give one file; save a TensorFlow SavedModel as .keras or .h5 first.")
        if not path.is_file():
            raise InputError(f"There is no file at {path}.")
        check_size(path.stat().st_size, path.name, limit)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Could not read {path}: {error.strerror}.") from None


def _vocabulary(given: Tokens) -> Vocabulary:
    if isinstance(given, str) and not _names_a_file(given):
        return vocabulary.from_alphabet(given)
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        return vocabulary.from_file(_content(path, MAX_TEXT_BYTES), path.name)
    return vocabulary.from_data(given, "the given vocabulary")


def _names_a_file(text: str) -> bool:
    with suppress(OSError, ValueError):
        return bool(re.search(r"\w\.(txt|json|[ct]sv|vocab|pkl)$", text)) or Path(text).is_file()
    return False


def _vocabularies_beside(model: Path) -> Iterator[Vocabulary]:
    """Files such as vocab.txt, tokenizer.json, or NAME_vocab.json beside NAME_weights.h5."""
    start = re.escape(re.split(r"[-_.]", model.name)[0])
    named = re.compile(rf"({start}([-_.].*)?[-_.])?(vocab|vocabulary|tokenizer)\.(json|txt)", re.IGNORECASE)
    for path in sorted(model.parent.glob("*"), key=lambda path: (-len(path.name), path.name)):
        if named.fullmatch(path.name):
            with suppress(InputError):
                yield _vocabulary(path)
