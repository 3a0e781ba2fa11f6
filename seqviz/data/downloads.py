"""Corpus files: used where they lie, or fetched once and checked."""

from dataclasses import dataclass
from pathlib import Path

from seqviz.data.corpus import Progress, quiet
from seqviz.errors import InputError


@dataclass(frozen=True)
class Download:
    file: str  # its path inside the data folder
    url: str
    checksum: str  # "sha256:…"

    def fetch(self, folder: Path, progress: Progress = quiet) -> Path:
        """The file's path. One that is already there is used as it is; a download must match its checksum."""
        path = folder / self.file
        if path.exists():
            return path
        import pooch

        pooch.get_logger().setLevel("WARNING")
        downloader = pooch.HTTPDownloader(progressbar=_Bar(f"Downloading {path.name}", progress), chunk_size=1 << 16)
        try:
            pooch.retrieve(self.url, self.checksum, path.name, path.parent, downloader=downloader)
        except ValueError:
            cause = "what arrived does not match its checksum"
        except OSError as error:  # also everything that `requests` raises
            cause = error.strerror or "the server could not be reached, or did not send the whole file"
        else:
            return path
        raise InputError(f"Could not download {path.name}: {cause}. Try again, or save {self.url} as {path}")


@dataclass
class _Bar:
    """The part of tqdm's interface that pooch calls."""

    message: str
    progress: Progress
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done += size
        self.progress(self.message, min(1.0, self.done / self.total) if self.total else 0.0)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
