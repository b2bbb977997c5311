"""The file under spills, spools and broadcasts: bytes are added at its end, and read by offset.

The process that makes a file owns it. Pickling it gives a small handle, with which any of the
owner's workers can append, read or map. The handle does not keep the file: the owner must.

Bytes that have been appended never change, so reading needs no lock.
"""

from __future__ import annotations

import errno
import fcntl
import mmap
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

from flowmr.operators.storage import file_exchange


class SharedFile:
    """Opens when it is first used, and closes when it is garbage collected, if `close` has not.

    One system call may move fewer bytes than were asked for (on Linux, 2 GB at most), so reads
    and writes repeat until they are complete. Failures are plain OSErrors, for the caller to word.
    """

    def __init__(self, open_file: Callable[[], IO[bytes]], token: bytes | None = None) -> None:
        self._open_file: Callable[[], IO[bytes]] | None = open_file
        self._file: IO[bytes] | None = None
        self._token = token
        # Only the owner knows this.
        self.is_in_memory = open_file is _open_in_memory
        self._lock = threading.RLock()

    @classmethod
    def of(cls, file: IO[bytes]) -> SharedFile:
        """Take over a file that is open."""
        shared = cls(lambda: file)
        shared.fileno()
        return shared

    @classmethod
    def temporary(cls, directory: str | None) -> SharedFile:
        """An empty file that has no name, so that even a killed process leaves nothing behind."""
        return cls(partial(_open_temporary, directory))

    @classmethod
    def in_memory(cls) -> SharedFile:
        """Like `temporary`, but it needs no room on a disk. On macOS it is a temporary file."""
        return cls(_open_in_memory)

    @property
    def size(self) -> int:
        return os.fstat(self.fileno()).st_size

    def append(self, *chunks: bytes | memoryview, limit: int | None = None) -> int:
        """Write the chunks end to end, and give the offset of the first.

        It fails if the file would grow past `limit`. A writer that dies may leave part of the
        chunks, but then nobody has been told their offset.
        """
        with self.locked():
            return _write_at_end(self.fileno(), [memoryview(c).cast("B") for c in chunks], limit)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out every other thread and process that asks. A process's death lets them in."""
        descriptor = self.fileno()
        with self._lock:
            try:
                _lock_file(descriptor)
                yield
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

    def sync(self) -> None:
        """Make durable what any process has appended."""
        os.fsync(self.fileno())

    def fileno(self) -> int:
        return (self._file or self._open()).fileno()

    def close(self) -> None:
        """Only for the owner. A worker lets go of the file by dropping its handles."""
        if self._token:
            file_exchange.withdraw(self._token)
        file, self._file, self._open_file = self._file, None, None
        if file:
            file_exchange.close_file(file)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self._token:
            with self._lock:
                self._token = self._token or os.urandom(16)
        file_exchange.offer(self._token, self)
        return _find, (self._token,)

    def _open(self) -> IO[bytes]:
        with self._lock:
            if not self._file:
                if not self._open_file:
                    raise OSError(errno.EBADF, "the file has been closed")
                self._file = self._open_file()
                weakref.finalize(self, file_exchange.close_file, self._file)
            return self._file


class FileSeries:
    """Temporary files that many owners append to, one at a time, until it is large.

    A file is freed with the last reference to it. New files may be larger as the total grows, so
    few descriptors are open however much is written.
    """

    def __init__(self, directory: str | None, smallest: int) -> None:
        self._directory, self._smallest = directory, smallest
        self._files: list[weakref.ref[SharedFile]] = []

    def file_with_room(self) -> SharedFile:
        files = self._alive()
        if not files or not self._has_room(files):
            files.append(SharedFile.temporary(self._directory))
            self._files = list(map(weakref.ref, files))
        return files[-1]

    def close(self) -> None:
        for file in self._alive():
            file.close()

    def _alive(self) -> list[SharedFile]:
        return [file for reference in self._files if (file := reference())]

    def _has_room(self, files: list[SharedFile]) -> bool:
        size = files[-1].size
        return size < self._smallest or size < sum(file.size for file in files) // 3


def _open_temporary(directory: str | None) -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile(buffering=0, dir=directory)


def _open_in_memory() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("flowmr-shared"), "r+b", buffering=0)
    return _open_temporary(None)


def _find(token: bytes) -> SharedFile:
    """A process has one object for each file, so the owner gets its own back."""
    return file_exchange.find(token, SharedFile(partial(file_exchange.request, token), token))


def _lock_file(descriptor: int) -> None:
    """Not `flock`, whose lock would belong to every process that has this open file."""
    while True:
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
            return
        except OSError as error:
            # The system knows only processes, so two runs' threads can look like a deadlock.
            if error.errno != errno.EDEADLK:
                raise
            time.sleep(0.001)


def _write_at_end(descriptor: int, chunks: list[memoryview], limit: int | None) -> int:
    start = end = os.fstat(descriptor).st_size
    if limit is not None and start + sum(map(len, chunks)) > limit:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    try:
        for rest in chunks:
            while rest:
                written = os.pwrite(descriptor, rest, end)
                end += written
                rest = rest[written:]
    except OSError:
        with suppress(OSError):  # A full disk gets back what the failed write took.
            os.ftruncate(descriptor, start)
        raise
    return start
