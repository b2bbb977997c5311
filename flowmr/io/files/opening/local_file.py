"""A file on this machine, whose version is told by `fstat`."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

from flowmr.errors import InputError
from flowmr.io.files.opening.stored_file import StoredFile, changed_error

if TYPE_CHECKING:
    from flowmr.io.files.input_file import InputFile

_HOST = os.uname().nodename
# An append sets the modification time before the size. This is how long the size may take.
_APPEND_WAITS = (0.001, 0.01, 0.05, 0.2)


def make_stamp(status: os.stat_result) -> tuple[Any, ...]:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_ino, _HOST


class LocalFile(StoredFile):
    block_size = 256 << 10
    _max_sample_blocks = 8
    _descriptor = -1

    def __init__(self, file: InputFile) -> None:
        super().__init__(file)
        # The size and times that were last found to be harmless.
        self._accepted = (file.size, *file.stamp[:2])
        try:
            self._descriptor = os.open(file.path, os.O_RDONLY)
        except FileNotFoundError:
            raise changed_error(file, "was deleted or moved") from None
        except OSError as error:
            raise self._make_error(error) from error

    def check(self) -> None:
        status = self._stat()
        if (status.st_size, status.st_mtime_ns, status.st_ctime_ns) != self._accepted:
            self._judge(status)

    def relist_if_grown(self) -> InputFile:
        file, status = self.file, self._stat()
        if status.st_size > file.size and self._may_be_same_file(status):
            return file.of_status(file.path, file.name, status)
        return file

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer)[: max(0, self.file.size - self._position)]
        if not target:
            return 0
        try:
            count = os.preadv(self._descriptor, [target], self._position)
        except OSError as error:
            raise self._make_error(error) from error
        self.check()
        if not count:
            self._refuse("became shorter")
        self._position += count
        return count

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)
        super().close()

    def _fetch(self, start: int, stop: int) -> bytes:
        try:
            data = more = os.pread(self._descriptor, stop - start, start)
            while more and len(data) < stop - start:
                more = os.pread(self._descriptor, stop - start - len(data), start + len(data))
                data += more
        except OSError as error:
            raise self._make_error(error) from error
        return data

    def _judge(self, status: os.stat_result) -> None:
        file = self.file
        is_same_file = self._may_be_same_file(status)
        for seconds in _APPEND_WAITS if is_same_file else ():
            if status.st_size == file.size and not self._is_unmodified(status):
                time.sleep(seconds)
                status = self._stat()
        is_unmodified = is_same_file and self._is_unmodified(status)
        if not is_unmodified or file.sample is not None:
            has_grown = is_same_file and status.st_size > file.size
            self._check_content(status.st_size, is_unmodified or has_grown)
        self._accepted = status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _may_be_same_file(self, status: os.stat_result) -> bool:
        _, _, inode, host = self.file.stamp
        return bool(status.st_ino == inode or host != _HOST)

    def _is_unmodified(self, status: os.stat_result) -> bool:
        """A node of a cluster may have its own copy of the file, with its own times."""
        modified, _, inode, host = self.file.stamp
        is_copy = host != _HOST and status.st_ino != inode
        return status.st_size == self.file.size and (is_copy or status.st_mtime_ns == modified)

    def _stat(self) -> os.stat_result:
        try:
            return os.fstat(self._descriptor)
        except OSError as error:
            raise self._make_error(error) from error

    def _make_error(self, error: OSError) -> InputError:
        return InputError(f"this cannot be read: {error.strerror}", self.file.name)
