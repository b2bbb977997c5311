"""Values that the first worker to need them builds into shared memory, and all workers then map.

The others wait on a file's lock, which the system frees if the builder dies. An entry is the
value's arrays, its pickle, and a `_TRAILER`. So an entry that a death cut short is not found, and
is built again.
"""

from __future__ import annotations

import io
import os
import pickle
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, TypeVar

from flowmr import pickling
from flowmr.errors import OutputError
from flowmr.operators.storage.shared_file import SharedFile

T = TypeVar("T")

# The file's mark, the entry's name, the bytes before this trailer, and the number of parts. Each
# part's size comes just before it.
_TRAILER = struct.Struct("16s32sQQ")
_ALIGNMENT = 64


@dataclass(frozen=True)
class BuiltOnce:
    """The driver makes it, and keeps it for as long as the workers use their pickled copies."""

    file: SharedFile = field(default_factory=SharedFile.in_memory)
    # Not `file`, whose lock this process would lose whenever another run unmapped a value.
    _lock_file: SharedFile = field(default_factory=SharedFile.in_memory)
    _mark: bytes = field(default_factory=lambda: os.urandom(16))

    def get(self, name: str, build: Callable[[], T]) -> T:
        """The kernels' arrays in the value are shared. The rest of it is this process's copy."""
        key = name.encode().ljust(32, b"\0")
        with self._lock_file.locked():
            while (entry := self._find(key)) is None:
                self._append(key, build())
        start, sizes = entry
        view = self.file.map(start, sum(map(_padded, sizes)))
        starts = accumulate(map(_padded, sizes), initial=0)
        *arrays, pickled = (view[at : at + size] for at, size in zip(starts, sizes, strict=False))
        value: T = pickle.loads(pickled, buffers=arrays)
        return value

    def close(self) -> None:
        self.file.close()
        self._lock_file.close()

    def _find(self, key: bytes) -> tuple[int, tuple[int, ...]] | None:
        """Where the entry's first part starts, and the size of each."""
        end = self.file.size
        while (end := end - _TRAILER.size) >= 0:
            mark, name, size, count = _TRAILER.unpack(self.file.read(end, _TRAILER.size))
            if mark != self._mark:
                break
            if name == key:
                sizes = struct.unpack(f"{count}Q", self.file.read(end - 8 * count, 8 * count))
                return end - 8 * count - sum(map(_padded, sizes)), sizes
            end -= size
        return None

    def _append(self, key: bytes, value: object) -> None:
        parts = _pickle_in_parts(value)
        chunks: list[Any] = [bytes(-self.file.size % _ALIGNMENT)]
        for part in parts:
            chunks += part, bytes(-len(part) % _ALIGNMENT)
        chunks.append(struct.pack(f"{len(parts)}Q", *map(len, parts)))
        trailer = _TRAILER.pack(self._mark, key, sum(map(len, chunks)), len(parts))
        try:
            self.file.append(*chunks, trailer)
        except OSError as error:
            raise OutputError(f"cannot share a table with the workers: {error.strerror}") from error


def _pickle_in_parts(value: object) -> list[memoryview]:
    """The arrays, and then the pickle."""
    arrays = []

    def is_in_band(buffer: pickle.PickleBuffer) -> bool:
        # The kernels export `bytes`. A record's own array, such as NumPy's, must stay writable.
        if is_ours := type(memoryview(buffer).obj) is bytes:
            arrays.append(buffer.raw())
        return not is_ours

    file = io.BytesIO()
    pickling.Pickler(file, refresh_classes=False, buffer_callback=is_in_band).dump(value)
    return [*arrays, file.getbuffer()]


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT
