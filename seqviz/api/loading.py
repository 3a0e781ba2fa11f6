"""`seqviz.load`."""

import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from seqviz.data.tables import decode
from seqviz.errors import InputError
from seqviz.formats import modelfile
from seqviz.formats.export import reopen
from seqviz.formats.foreign import files, importer, vocabulary_files
from seqviz.formats.foreign.corrections import Corrections
from seqviz.formats.foreign.examples import ExamplesLike, parse_examples
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.limits import MAX_BYTES, MAX_TEXT_BYTES, check_size
from seqviz.formats.foreign.plan import ModelFile
from seqviz.formats.foreign.vocabulary import Vocabulary, from_alphabet, from_data
from seqviz.model import Model
from seqviz.runs.workspace import Workspace

Tokens = str | os.PathLike[str] | Sequence[str] | Mapping[Any, Any]


def load(
    source: Any,
    vocabulary: Tokens | None = None,
    *,
    examples: ExamplesLike | os.PathLike[str] | None = None,
    workspace: Workspace | None = None,
    **corrections: Any,
) -> Model:
    """A bundled or saved model by name; a seqviz, PyTorch, safetensors, Keras or ONNX file; or a live Keras model.

    For another framework's model, `vocabulary` is a path, a list, a mapping or an alphabet. What its file leaves open
    is asked, in an `InputError`: at once if it changes the gates, and otherwise when it would change a result. Answer
    with the fields of `Corrections`, or give `examples`, a few inputs with the outputs of your own code.
    """
    ledger, nearby = Ledger(Corrections(**corrections)), None
    if is_keras(source):
        opened = open_bytes(_saved_by_keras(source), f"{source.name}.keras")
    elif isinstance(source, str | os.PathLike):
        workspace, path = workspace or Workspace(), Path(source).expanduser()
        if isinstance(source, str) and (source in workspace.files() or not (path.suffix or path.exists())):
            opened = workspace.load(source)
        elif modelfile.is_ours(path):
            opened = Model.open(path)
        else:
            opened, nearby = open_bytes(_content(path, MAX_BYTES), path.name), _vocabularies_beside(path)
    else:
        raise InputError(
            f"Cannot load a {type(source).__name__}. Give a name, a path or a Keras model; "
            "a live PyTorch module goes straight to seqviz.trace."
        )
    if isinstance(examples, os.PathLike):
        examples = decode(_content(Path(examples).expanduser(), MAX_TEXT_BYTES), Path(examples).name)
    if isinstance(opened, ModelFile) and vocabulary is None:
        opened = replace(opened, nearby=tuple(nearby or ()))
    return finish(opened, ledger, None if vocabulary is None else _vocabulary(vocabulary), examples)


def is_keras(model: object) -> bool:
    return any(kind.__name__ == "Model" and "keras" in kind.__module__ for kind in type(model).__mro__)


def _saved_by_keras(model: Any) -> bytes:
    if not model.built:
        raise InputError("This Keras model has no weights yet. Build it, or call it on an input, first.")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about loading the file in Keras again
        path = Path(folder) / "model.keras"
        try:
            model.save(str(path))
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InputError(f"Keras cannot save this model, so seqviz cannot read it: {error!s:.300}") from error
        return _content(path, MAX_BYTES)


def open_bytes(content: bytes, name: str, limit: int = MAX_BYTES) -> Model | ModelFile:
    """The model, if seqviz wrote the file; otherwise the file, parsed. Nothing is unpacked past `limit` bytes."""
    with files.reading(name):
        exported = reopen.read(content, limit)
    if exported:
        return Model(PurePath(name).stem, *exported, card=importer.card_of_export(name, *exported))
    if files.is_safetensors(content):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"upload{modelfile.SUFFIX}"
            path.write_bytes(content)
            if modelfile.is_ours(path):
                return replace(Model.open(path), name=PurePath(name).stem)
    return ModelFile(name, files.parse(content, name, limit))


def finish(
    opened: Model | ModelFile, ledger: Ledger, tokens: Vocabulary | None, examples: ExamplesLike | None
) -> Model:
    """`ledger` brings the corrections, and is told what was read and what is open."""
    if isinstance(opened, Model):
        if tokens or examples is not None or ledger.corrections.model_dump(exclude_none=True, exclude={"defaults"}):
            raise InputError(
                "This is a seqviz model, which has its own vocabulary and takes no corrections. Leave them out."
            )
        return opened
    parsed = [] if examples is None else parse_examples(examples, ledger.corrections.labels)
    imported = importer.import_model(replace(opened, vocabulary=tokens), ledger, parsed)
    name = PurePath(opened.name).stem.removesuffix(".weights")
    return Model(name, imported.network, imported.task, card=imported.card)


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


def _vocabulary(tokens: Tokens) -> Vocabulary:
    if isinstance(tokens, str) and not _names_a_file(tokens):
        return from_alphabet(tokens)
    if isinstance(tokens, str | os.PathLike):
        path = Path(tokens).expanduser()
        return vocabulary_files.from_file(_content(path, MAX_TEXT_BYTES), path.name)
    if hasattr(tokens, "word_index") and hasattr(tokens, "to_json"):  # Keras's Tokenizer
        tokens = tokens.to_json()
    return from_data(tokens, "the given vocabulary")


def _names_a_file(text: str) -> bool:
    with suppress(OSError, ValueError):
        return bool(re.search(r"\w\.(txt|json|[ct]sv|vocab|pkl|pickle|pth?)$", text)) or Path(text).is_file()
    return False


def _vocabularies_beside(model: Path) -> Iterator[Vocabulary]:
    """Files such as vocab.txt, tokenizer.json, or NAME_vocab.json beside NAME_weights.h5."""
    start = re.escape(re.split(r"[-_.]", model.name)[0])
    named = re.compile(rf"({start}([-_.].*)?[-_.])?(vocab|vocabulary|tokenizer)\.(json|txt|pkl|pickle)", re.IGNORECASE)
    for path in sorted(model.parent.glob("*"), key=lambda path: (-len(path.name), path.name)):
        if named.fullmatch(path.name):
            with suppress(InputError):
                yield _vocabulary(path)
