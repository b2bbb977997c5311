"""The file under spills, spools and broadcasts: bytes are added at its end, and read by offset.

The process that makes a file owns it. Pickling it gives a small handle, with which any of the
owner's workers can append, read or map. The handle does not keep the file: the owner must.
"""

from __future__ import annotations

import fcntl
import mmap
import os
import threading
import weakref
from contextlib import suppress
from typing import IO, Any

from flowmr.operators.memory import file_exchange


class SharedFile:
    """Closes when it is garbage collected, if `close` has not. Failures are plain OSErrors.

    One system call may move fewer bytes than were asked for (on Linux, 2 GB at most), so reads
    and writes repeat until they are complete.
    """

    def __init__(self, file: IO[bytes] | None, token: bytes | None = None) -> None:
        """A worker has only the `token`, and asks the owner for the file when it first uses it."""
        self._file = file
        self._token = token
        self._lock = threading.Lock()
        if file:
            weakref.finalize(self, file.close)

    @classmethod
    def temporary(cls, directory: str | None) -> SharedFile:
        """An empty file that has no name, so that even a killed process leaves nothing behind."""
        import tempfile

        return cls(tempfile.TemporaryFile(buffering=0, dir=directory))

    @classmethod
    def in_memory(cls) -> SharedFile:
        """Like `temporary`, but it needs no room on a disk. On macOS it is a temporary file."""
        if hasattr(os, "memfd_create"):
            return cls(open(os.memfd_create("flowmr-shared"), "r+b", buffering=0))
        return cls.temporary(None)

    @property
    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def append(self, *chunks: bytes | memoryview) -> int:
        """Write the chunks end to end, and give the offset of the first.

        A writer that dies may leave part of them, but then nobody has been told their offset.
        """
        descriptor = self.fileno()
        with self._lock:
            if not self._token:
                return _write_at_end(descriptor, chunks)
            # Not `flock`, whose lock would belong to every process that has this open file.
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX)
                return _write_at_end(descriptor, chunks)
            finally:
                fcntl.lockf(descriptor, fcntl.LOCK_UN)

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes from `offset`, or fewer if the file ends first."""
        chunks = []
        while size and (chunk := os.pread(self.fileno(), size, offset)):
            chunks.append(chunk)
            offset += len(chunk)
            size -= len(chunk)
        return b"".join(chunks)

    def map(self, offset: int, size: int) -> memoryview:
        """A read-only view, whose pages all processes share. It has a descriptor of its own.

        Map only a file that this process is done appending to: closing a descriptor drops its lock.
        """
        if not size:
            return memoryview(b"")
        before = offset % mmap.ALLOCATIONGRANULARITY
        pages = mmap.mmap(self.fileno(), before + size, prot=mmap.PROT_READ, offset=offset - before)
        return memoryview(pages)[before:]

    def truncate(self, size: int) -> None:
        os.ftruncate(self.fileno(), size)

    def sync(self) -> None:
        """Make durable what any process has appended."""
        os.fsync(self.fileno())

    def fileno(self) -> int:
        with self._lock:
            if not self._file:
                assert self._token
                self._file = file_exchange.request(self._token)
                weakref.finalize(self, self._file.close)
            return self._file.fileno()

    def close(self) -> None:
        """Only for the owner. A worker lets go of the file by dropping its handles."""
        if self._token:
            file_exchange.withdraw(self._token)
        if self._file:
            self._file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            self._token = self._token or os.urandom(16)
        file_exchange.offer(self._token, self)
        return _find, (self._token,)


def _find(token: bytes) -> SharedFile:
    """A process has one object for each file, so the owner gets its own back."""
    return file_exchange.find(token, lambda: SharedFile(None, token))


def _write_at_end(descriptor: int, chunks: tuple[bytes | memoryview, ...]) -> int:
    start = end = os.fstat(descriptor).st_size
    try:
        for chunk in chunks:
            rest = memoryview(chunk).cast("B")
            while rest:
                written = os.pwrite(descriptor, rest, end)
                end += written
                rest = rest[written:]
    except OSError:
        with suppress(OSError):  # A full disk gets back what the failed write took.
            os.ftruncate(descriptor, start)
        raise
    return start
