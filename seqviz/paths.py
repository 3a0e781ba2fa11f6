"""Where things live on disk, and how a file gets there whole."""

import os
import uuid
from pathlib import Path

import platformdirs

from seqviz.errors import InputError

_PACKAGE = Path(__file__).resolve().parent
APP = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
PRETRAINED = APP / "pretrained"


def home() -> Path:
    """The person's models and runs."""
    return Path(os.environ.get("SEQVIZ_HOME") or platformdirs.user_data_dir("seqviz")).expanduser()


def data() -> Path:
    """Downloaded corpora."""
    return Path(os.environ.get("SEQVIZ_DATA") or platformdirs.user_cache_dir("seqviz")).expanduser()


def cache() -> Path:
    """What can be made again."""
    return Path(os.environ.get("SEQVIZ_CACHE") or platformdirs.user_cache_path("seqviz") / "derived").expanduser()


def write_whole(path: Path, content: bytes) -> None:
    """Write `path` so that a reader, or a crash, finds the old file or the new one and never a part."""
    draft = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Could not write {path}: {error.strerror}. Free some space or use another folder.") from None
