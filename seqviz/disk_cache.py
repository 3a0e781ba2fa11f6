"""A cache on disk for what is slow to make from public files. Nothing of a person's goes in it."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from seqviz import paths
from seqviz.errors import InputError

KEPT = 16  # entries
T = TypeVar("T")
_disk = ThreadPoolExecutor(1, "seqviz-cache")  # nobody waits for a write, and a read comes after those before it


def cached(key: object, make: Callable[[], T]) -> T:
    """What `make` gave for this `key` and this version of seqviz. A cache that fails is only slower."""
    file = paths.cache() / f"{hashlib.sha256(repr((key, _version())).encode()).hexdigest()[:32]}.cached"
    with suppress(Exception):
        value: T = pickle.loads(_disk.submit(paths.read_whole, file).result())  # written only here
        file.touch()
        return value
    made = make()
    with suppress(RuntimeError):  # the process is ending
        _disk.submit(_keep, file, pickle.dumps(made, pickle.HIGHEST_PROTOCOL))
    return made


def _keep(file: Path, content: bytes) -> None:
    with suppress(InputError, OSError):
        paths.write_whole(file, content)
        for old in sorted(file.parent.glob("*.cached"), key=lambda path: path.stat().st_mtime)[:-KEPT]:
            paths.remove(old)


@cache
def _version() -> object:
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return sys.version, hashlib.sha256(source).hexdigest()
