"""Which kind of file this is, and so which reader opens it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from seqviz.errors import InputError
from seqviz.formats.foreign import state_dicts, torch_files
from seqviz.formats.foreign.ledger import Ledger
from seqviz.formats.foreign.limits import Archive, check_size
from seqviz.formats.foreign.parts import Contents

KINDS = "a PyTorch, safetensors, Keras (.keras, .h5) or ONNX file"
Reader = Callable[[Ledger], Contents]
"""A file that has been parsed. It takes a ledger because a checkpoint may keep several copies of the weights."""


def is_safetensors(content: bytes) -> bool:
    return content[8:9] == b"{" and int.from_bytes(content[:8], "little") < 2**32


@contextmanager
def reading(name: str) -> Iterator[None]:
    """A damaged file can fail in any way, in any of the libraries that parse it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] if isinstance(error, ValueError | OSError) else type(error).__name__
        raise InputError(f"{name} is damaged, cut short or not {KINDS} ({cause}). Save or copy it again.") from error


def parse(content: bytes, name: str, limit: int) -> Reader:
    """The kind is told by what the file holds, since endings such as .pt, .bin and .ckpt say little.

    Nothing is unpacked past `limit` bytes.
    """
    check_size(len(content), name, limit)
    if not content:
        raise InputError(f"{name} is empty. Save or copy it again.")
    with reading(name):
        archive = Archive(content, limit) if content.startswith(b"PK\x03\x04") else None
        if is_safetensors(content):
            saved = torch_files.from_safetensors(content)
        elif content.startswith(b"\x80"):
            saved = torch_files.from_stream(content, limit)
        elif archive and (pickle := torch_files.pickle_in(archive)):
            saved = torch_files.from_archive(archive, pickle)
        else:
            contents = _graph(content, name, archive, limit)
            return lambda _: contents
        return state_dicts.Checkpoint(saved).contents


def _graph(content: bytes, name: str, archive: Archive | None, limit: int) -> Contents:
    if content.startswith(b"\x08"):
        from seqviz.formats.foreign import onnx_files

        return onnx_files.read(content)
    if content.startswith(b"\x89HDF") or (archive and "config.json" in archive.members):
        from seqviz.formats.foreign import keras_files

        return keras_files.from_archive(archive) if archive else keras_files.from_hdf5(content, limit)
    if content.startswith(b"version https://git-lfs"):
        raise InputError(f"{name} is a Git LFS pointer, which refers to another file. Run `git lfs pull` to get that.")
    raise InputError(f"{name} is not {KINDS}. Save the model as one of those.")
