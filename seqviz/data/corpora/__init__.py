"""The named corpora. Each module in this package lists its own in `SOURCES`."""

import importlib
import pkgutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from seqviz.data.corpus import Corpus, FileReport, Progress, quiet
from seqviz.data.downloads import Download
from seqviz.disk_cache import cached
from seqviz.errors import InputError, lookup

SLOW_BYTES = 500_000  # what is read from more than this is kept ready
Splits = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]
"""Training, validation and test rows."""


@dataclass(frozen=True)
class Source:
    name: str
    title: str
    task: str
    read: Callable[..., Splits]  # given the path of each download
    downloads: tuple[Download, ...] = ()
    credit: str = ""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    samples: tuple[str, ...] = ()
    sized: Callable[[int], "Source"] | None = None  # makes "recall-50" from "recall"
    own_id: str = ""  # of a person's data, kept in their workspace
    report: FileReport | None = None  # how their file was read

    @property
    def id(self) -> str:
        return self.own_id or self.name

    @property
    def own(self) -> bool:
        return bool(self.own_id)

    def is_ready(self, folder: Path) -> bool:
        """Whether it loads with no network."""
        return all((folder / download.file).exists() for download in self.downloads)

    def load(self, folder: Path, progress: Progress = quiet) -> Corpus:
        paths = [download.fetch(folder, progress) for download in self.downloads]
        progress(f"Reading {self.title}", 0.0)
        try:
            stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
            slow = sum(size for _, size, _ in stamps) > SLOW_BYTES
            key = self.name, stamps, pd.__version__
            splits = cached(key, lambda: self.read(*paths)) if slow else self.read(*paths)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, KeyError, ValueError) as error:
            if not paths:
                raise
            names = ", ".join(map(str, paths[:3]))
            raise InputError(
                f"Could not read {names} as {self.title} ({error}). Delete it to download it anew."
            ) from None
        return Corpus(
            self.name, self.task, *splits, self.credit, self.defaults, self.samples, report=self.report, id=self.own_id
        )


@cache
def sources() -> dict[str, Source]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {source.name: source for module in modules for source in getattr(module, "SOURCES", ())}


def source(name: str) -> Source:
    family, _, size = name.rpartition("-")
    if size.isdecimal() and family in sources() and (sized := sources()[family].sized):
        return sized(int(size))
    return lookup(sources(), name, "corpus")
