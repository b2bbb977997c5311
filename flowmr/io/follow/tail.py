"""One followed file, and how far it has been read.

A file is known by its inode, so a rename changes nothing. A checksum covers the bytes just before
the offset: if they differ, the file was truncated or its inode has been reused.
"""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from flowmr.errors import InputError
from flowmr.io.lines.segments import MAX_RECORD

Inode: TypeAlias = tuple[int, int]

_CHECKSUM_BYTES = 1024
_SEARCH_BYTES = 16 << 10


def get_inode(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data[-_CHECKSUM_BYTES:], digest_size=16).hexdigest()


@dataclass(eq=False)
class Tail:
    path: str
    inode: Inode
    offset: int = 0
    checksum: str = _digest(b"")
    # Its modification time and size when it was last looked at.
    modified: int = 0
    size: int = -1
    # Whether some of `size` may be whole lines that have not been read.
    unread: bool = False
    # If no pattern matches it any more, the time since which it has not changed.
    gone_since: float | None = None
    descriptor: int | None = None
    # Distinguishes it from any other file that has had its path.
    version: str = field(default_factory=lambda: os.urandom(8).hex())

    def position(self) -> list[Any]:
        """The arguments for a `Tail` that resumes from here. Checkpoints hold them."""
        return [self.path, self.inode, self.offset, self.checksum, self.modified]

    def update(self, status: os.stat_result) -> bool:
        """Record the file's status, and say whether it has changed."""
        changed = (status.st_size, status.st_mtime_ns) != (self.size, self.modified)
        self.size, self.modified = status.st_size, status.st_mtime_ns
        self.unread |= changed
        return changed

    def skip_to_end(self) -> None:
        """A last line that is not finished is kept, so that it comes whole."""
        assert self.descriptor is not None
        self.offset = self._find_line_end(self.descriptor, 0, self.size)
        self.checksum = _digest(self._read_before_offset(self.descriptor))

    def matches_checksum(self, descriptor: int) -> bool:
        return _digest(self._read_before_offset(descriptor)) == self.checksum

    def read(self, size: int, finished: bool) -> bytes | None:
        """About `size` bytes of whole lines, or None if the file has been rewritten.

        If the file is `finished`, its end is the end of a line.
        """
        descriptor, start = self.descriptor, self.offset
        assert descriptor is not None
        while True:
            stop = max(start, min(start + size, self.size))
            is_all = stop >= self.size
            end = stop if is_all and finished else self._find_line_end(descriptor, start, stop)
            if end > start or is_all or not self.matches_checksum(descriptor):
                break
            if size > MAX_RECORD:
                limit = f"{MAX_RECORD >> 20} MB"
                raise InputError(f"the line at byte {start:,} is longer than {limit}.", self.path)
            size = min(2 * size + _CHECKSUM_BYTES, MAX_RECORD + 1)
        data = os.pread(descriptor, end - start, start)
        # Checked after the read, so that a truncation during it is noticed.
        before = self._read_before_offset(descriptor)
        is_whole = len(data) == end - start and (finished or data[-1:] in b"\n")
        if not is_whole or _digest(before) != self.checksum:
            self.size = min(self.size, os.fstat(descriptor).st_size)
            return None
        self.offset, self.unread = end, not is_all
        self.checksum = _digest(before + data[-_CHECKSUM_BYTES:])
        return data

    def reopen(self, known: list[Tail]) -> bool:
        """Find the file under its name or another in its directory; or failing that, a copy of it.

        A copy is named like the original, is no older, and is no other `known` tail's file.
        """
        self.close()
        if self._adopt(self.path, self.inode):
            return True
        directory, name = os.path.split(self.path)
        copies, others = [], {each.inode for each in known if each is not self}
        for entry in os.scandir(directory) if os.path.isdir(directory) else ():
            try:
                status = entry.stat()
            except FileNotFoundError:
                continue
            if get_inode(status) == self.inode and self._adopt(entry.path, self.inode):
                return True
            alike = entry.name.startswith(os.path.splitext(name)[0]) and entry.is_file()
            if alike and status.st_mtime_ns >= self.modified and get_inode(status) not in others:
                copies.append((entry.path, get_inode(status)))
        return self.offset > 0 and any(self._adopt(*copy) for copy in sorted(copies))

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def _adopt(self, path: str, inode: Inode) -> bool:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            return False
        if get_inode(os.fstat(descriptor)) != inode or not self.matches_checksum(descriptor):
            os.close(descriptor)
            return False
        self.path, self.inode, self.descriptor = path, inode, descriptor
        return True

    @staticmethod
    def _find_line_end(descriptor: int, start: int, stop: int) -> int:
        """The offset past the last line end in a range, or else `start`."""
        while stop > start:
            at = max(start, stop - _SEARCH_BYTES)
            if end := os.pread(descriptor, stop - at, at).rfind(b"\n") + 1:
                return at + end
            stop = at
        return start

    def _read_before_offset(self, descriptor: int) -> bytes:
        start = max(0, self.offset - _CHECKSUM_BYTES)
        return os.pread(descriptor, self.offset - start, start)
