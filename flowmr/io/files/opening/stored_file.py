"""An open file that gives only bytes of the version that was listed.

Each read is followed by a look at the file's status, so bytes are never handed on before they are
known to be good. A file that is larger than it was may have grown or been rewritten, and only its
content can tell which. So a file can be *pinned*: a checksum of a few of its blocks is taken, and
compared whenever the status has changed.
"""

from __future__ import annotations

import io
import os
import zlib
from typing import TYPE_CHECKING, Any, NoReturn

from flowmr.errors import InputError

if TYPE_CHECKING:
    from flowmr.io.files.input_file import InputFile

_SAMPLE_BLOCK = 4 << 10
# The sample of a file this small is all of it.
_WHOLLY_SAMPLED = 2 * _SAMPLE_BLOCK


class FileChanged(InputError):
    """The file is not the version that was listed."""


class StoredFile(io.RawIOBase):
    """It ends at the listed size. A subclass gives `_fetch` and `check` for its kind of store."""

    # How much to read at a time, when reading from start to end.
    block_size: int
    # A sample has the first block, the last, and one more for each MB, up to this many in all.
    _max_sample_blocks = 2

    def __init__(self, file: InputFile) -> None:
        self.file = file
        self._position = 0

    def check(self) -> None:
        """Raise FileChanged unless the bytes that were read so far are the listed version's."""
        raise NotImplementedError

    def relist_if_grown(self) -> InputFile:
        """The file as it is at present if it is longer than it was, or else as it was listed."""
        return self.file

    def read_range(self, start: int, stop: int) -> bytes:
        if not self.file.stamp:  # A followed file has no one version.
            return self._fetch(start, stop)
        stop = min(stop, self.file.size)
        if start >= stop:
            return b""
        data = self._fetch(start, stop)
        self.check()
        if len(data) < stop - start:
            self._refuse("became shorter")
        return data

    def take_sample(self) -> int:
        size = self.file.size
        if size <= _WHOLLY_SAMPLED:
            return zlib.crc32(self._fetch(0, size) if size else b"")
        gaps, checksum = min(1 + (size >> 20), self._max_sample_blocks - 1), 0
        for index in range(gaps + 1):
            start = (size - _SAMPLE_BLOCK) * index // gaps
            checksum = zlib.crc32(self._fetch(start, start + _SAMPLE_BLOCK), checksum)
        return checksum

    def read(self, size: int | None = -1) -> bytes:
        stop = self.file.size if size is None or size < 0 else self._position + size
        data = self.read_range(self._position, stop)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.file.size)[whence])
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def _fetch(self, start: int, stop: int) -> bytes:
        """Whatever the store has there at present."""
        raise NotImplementedError

    def _check_content(self, size: int, is_plausible: bool) -> None:
        """Judge a file whose status has changed, and which has `size` bytes at present.

        `is_plausible` says that the change is one that leaves the listed bytes alone, as growth
        does. Any other passes only if the sample covers every byte.
        """
        file = self.file
        if size < file.size:
            self._refuse("became shorter")
        if not (is_plausible or file.size <= _WHOLLY_SAMPLED) or file.sample is None:
            self._refuse("changed")
        if file.sample != self.take_sample():
            self._refuse("changed")

    def _refuse(self, what: str) -> NoReturn:
        raise changed_error(self.file, what)


def changed_error(file: InputFile, what: str) -> FileChanged:
    return FileChanged(
        f"this file {what} while it was read. Run the job again, when nothing is writing the file.",
        file.name,
    )
