"""How large a file may be, packed or unpacked."""

import io
import zipfile

from seqviz.errors import InputError

MAX_BYTES = 500_000_000
MAX_TEXT_BYTES = 50_000_000  # of a vocabulary or a description of layers
MAX_ENTRIES = 20_000  # members of an archive, tensors, or nodes of a graph


def check_size(size: int, what: str, limit: int = MAX_BYTES) -> None:
    if size > limit:
        raise InputError(
            f"{what} takes {size / 1e6:,.0f} MB; the limit is {limit // 10**6} MB. Save a smaller one, "
            "such as the weights without the optimiser."
        )


def check_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise InputError(f"This file has more than {MAX_ENTRIES:,} parts, which is the limit. Save only the model.")


def refers_elsewhere(name: str, way_out: str = "Save the model as one file.") -> InputError:
    return InputError(f"{name!r} refers to another file, and seqviz opens only the one it is given. {way_out}")


class Archive:
    """A zip file in memory. No member is unpacked past the size it declares, and all together are within the limit."""

    def __init__(self, content: bytes, limit: int = MAX_BYTES) -> None:
        self._file, self.limit = zipfile.ZipFile(io.BytesIO(content)), limit
        self.members = {member.filename.replace("\\", "/"): member for member in self._file.infolist()}
        check_entries(len(self.members))
        check_size(sum(member.file_size for member in self.members.values()), "Unpacked, this archive", limit)

    def read(self, name: str, limit: int = MAX_BYTES) -> bytes:
        member = self.members[name]
        check_size(member.file_size, f"Unpacked, {name!r}", limit)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others unpack without bound
            raise ValueError("it is packed in an unusual way")
        with self._file.open(member) as file:
            return file.read(member.file_size)
