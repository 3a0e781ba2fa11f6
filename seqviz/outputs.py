"""Where a result may be written: under its own ending, and never over an input or a file of another kind."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from seqviz import paths
from seqviz.errors import InputError

KINDS: dict[str, dict[str, bytes]] = {
    "model": {".safetensors": rb'"seqviz":', "": rb'"seqviz":'},
    "export": {".onnx": rb"\A.{0,8}seqviz", ".zip": rb"model\.py.*weights\.pt.*about\.json"},
    "trace": {
        ".html": rb"seqviz</title>",
        ".csv": rb'"?layer"?,"?direction"?,"?signal"?,',
        ".parquet": rb"layer.*direction.*signal",
        ".npz": rb"tokens\.npy.*layers\.npy",
        ".png": rb"tEXtSoftware\0seqviz",
        ".svg": rb"<desc>seqviz</desc>",
        ".pdf": rb"%seqviz\nstartxref\s+\d+\s+%%EOF\s*\Z",
    },
    "comparison": {".csv": rb"\A[^\n]*units,parameters,seconds"},
}
"""For each kind of result: its endings, each with a pattern found near one end of such a file."""

_GLANCE = 16_384  # bytes


def checked_output(path: str | os.PathLike[str], kind: str, inputs: Iterable[object] = ()) -> Path:
    """`path`, if a result of this `kind` may go there. Those of `inputs` that name files are protected."""
    file, marks = Path(path).expanduser(), KINDS[kind]
    if file.is_dir():
        raise InputError(f"{file} is a folder. Name a file.")
    if file.is_file() and any(_same_file(file, source) for source in inputs):
        raise InputError(f"That would write over {file}, which is an input. Choose another output.")
    if file.suffix.lower() not in marks:
        endings = ", ".join(filter(None, marks))
        raise InputError(f"This {kind} cannot be written as {file.name}. Use one of these endings: {endings}.")
    if file.exists() and not _replaceable(file, marks[file.suffix.lower()]):
        raise InputError(f"{file} exists and is no {kind} from seqviz, so it is left as it is. Choose another name.")
    return file


def _same_file(file: Path, source: object) -> bool:
    try:
        return isinstance(source, str | os.PathLike) and file.samefile(Path(source).expanduser())
    except (OSError, ValueError, RuntimeError):  # the name of a corpus or a model, and not of a file
        return False


def _replaceable(file: Path, mark: bytes) -> bool:
    def ends() -> tuple[bytes, bytes]:
        with file.open("rb") as stream:
            start = stream.read(_GLANCE)
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - _GLANCE))
            return start, stream.read()

    try:
        return file.is_file() and any(not end or re.search(mark, end, re.DOTALL) for end in paths.when_free(ends))
    except OSError:
        return False
