"""The file under spills and spools: bytes are added at its end, and read back by offset."""

from __future__ import annotations

import os
import weakref
from typing import IO


class AppendFile:
    """Owns an open file, and closes it when it is garbage collected, if `close` has not.

    One system call may move fewer bytes than were asked for (on Linux, 2 GB at most), so reads
    and writes repeat until they are complete. Failures are plain OSErrors, for the caller to word.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.close = weakref.finalize(self, file.close)
        # Where the next append goes. To keep a file's existing bytes, call `truncate` first.
        self.size = 0

    @classmethod
    def temporary(cls, directory: str | None) -> AppendFile:
        """An empty file that has no name, so that even a killed process leaves nothing behind."""
        import tempfile

        return cls(tempfile.TemporaryFile(buffering=0, dir=directory))

    def append(self, *chunks: bytes) -> None:
        """Write the chunks end to end. After a failure, the next call overwrites what it left."""
        end = self.size
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                written = os.pwrite(self._file.fileno(), rest, end)
                end += written
                rest = rest[written:]
        self.size = end

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`, or fewer if the file ends first."""
        chunks = []
        while size and (chunk := os.pread(self._file.fileno(), size, offset)):
            chunks.append(chunk)
            offset += len(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def size_on_disk(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def truncate(self, size: int) -> None:
        """Keep the first `size` bytes, and append after them."""
        os.ftruncate(self._file.fileno(), size)
        self.size = size

    def sync(self) -> None:
        os.fsync(self._file.fileno())
