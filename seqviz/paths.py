"""Where things live on disk, and how a file gets there whole."""

import errno
import os
import random
import shutil
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import platformdirs

from seqviz.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
APP = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
PRETRAINED = APP / "pretrained"

PATIENCE = 5.0  # seconds that a file may stay busy
_DEEP = 120  # characters in a folder's path; what seqviz puts under it could then pass the 260 that Windows allows
_LONG = "\\\\?\\"  # Windows sets no limit on a path that starts so
_CLOSE = "If another program has it open, close it there."

T = TypeVar("T")


def home() -> Path:
    """The person's models and runs."""
    return _folder("SEQVIZ_HOME", platformdirs.user_data_path("seqviz"))


def data() -> Path:
    """Downloaded corpora."""
    return _folder("SEQVIZ_DATA", platformdirs.user_cache_path("seqviz"))


def cache() -> Path:
    """What can be made again."""
    return _folder("SEQVIZ_CACHE", platformdirs.user_cache_path("seqviz") / "derived")


def write_whole(path: Path, content: bytes) -> None:
    """Write `path` so that a reader, or a crash, finds the old file or the new one and never a part."""
    folder = _unlimited(path.parent)
    draft = folder / f".{uuid.uuid4().hex[:12]}.part"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                os.fsync(file.fileno())
            when_free(lambda: draft.replace(folder / path.name))
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        advice = _CLOSE if _busy(error) else "Free some space or use another folder."
        raise InputError(f"Could not write {path}: {error.strerror}. {advice}") from None


def read_whole(path: Path) -> bytes:
    """The bytes of a file that `write_whole` may be replacing. It is held no longer than that takes."""
    return when_free(_unlimited(path).read_bytes)


def remove(path: Path) -> None:
    """Delete a file, or a folder with all that is in it. One that is not there is no error."""

    def attempt() -> None:
        while path.is_dir() and not path.is_symlink():
            with suppress(FileNotFoundError):  # a worker has just replaced one of its files
                shutil.rmtree(path)
        path.unlink(missing_ok=True)

    try:
        when_free(attempt)
    except OSError as error:
        advice = _CLOSE if _busy(error) else "Check that you may write there."
        raise InputError(f"Could not delete {path}: {error.strerror}. {advice}") from None


def when_free(action: Callable[[], T]) -> T:
    """Do something to a file, trying again while it is busy.

    Windows refuses to replace, rename or delete a file that anyone has open, and to open one that is being replaced.
    """
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return action()
        except OSError as error:
            if not _busy(error) or time.monotonic() > deadline:
                raise
        time.sleep(random.SystemRandom().uniform(0, 0.01))  # never in step with a reader that comes back regularly


def _busy(error: OSError) -> bool:
    return sys.platform == "win32" and (isinstance(error, PermissionError) or error.errno == errno.ENOTEMPTY)


def _folder(variable: str, default: Path) -> Path:
    return _unlimited(Path(os.environ.get(variable) or default).expanduser())


def _unlimited(path: Path) -> Path:
    """On Windows, a deep path in the spelling that has no limit on its length."""
    if sys.platform == "win32":
        full = os.path.abspath(path)  # noqa: PTH100 - it resolves "..", which that spelling may not hold
        if len(full) > _DEEP and not full.startswith(_LONG):
            is_share = full.startswith("\\\\")
            return Path(_LONG + ("UNC" + full[1:] if is_share else full))
    return path
