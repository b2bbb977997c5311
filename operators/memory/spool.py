"""A list of encoded blocks, kept in memory while a quota lasts and then in a file.

The driver uses spools for what it must replay or save; operators in a worker use `Spill`. In the
file, each block is a header (`_HEADER`: its bytes, its records, its partition or -1, and a CRC-32
of those three fields and the bytes), then its bytes. Checkpoints hold such files.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

from flowmr.block import Block
from flowmr.errors import OutputError
from flowmr.operators.memory.shared_file import SharedFile

_HEADER = struct.Struct("<QQqI")


@dataclass
class SpoolQuota:
    """The bytes of memory that several spools have left, and the directory for the overflow."""

    left: int
    temp_dir: str | None
    spilled_bytes: int = 0


class _BlockOnDisk(NamedTuple):
    # Of its bytes, which follow the header.
    offset: int
    size: int
    records: int
    partition: int | None


class Spool:
    def __init__(self, quota: SpoolQuota, file: IO[bytes] | None = None) -> None:
        """Given a checkpoint's `file`, every block goes there. Only `reopen` keeps old ones."""
        self._quota = quota
        self._entries: list[Block | _BlockOnDisk] = []
        self._file = SharedFile(file) if file else None
        self._durable = file is not None

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Block]:
        return self.blocks()

    @property
    def records(self) -> int:
        return sum(map(_count_records, self._entries))

    def append(self, block: Block) -> None:
        if self._durable or len(block.data) > self._quota.left:
            self._entries.append(self._write(block))
        else:
            self._quota.left -= len(block.data)
            self._entries.append(block)

    def blocks(self, skip: int = 0) -> Iterator[Block]:
        """The blocks in order, less the first `skip` records."""
        for entry in self._entries:
            if skip >= _count_records(entry):
                skip -= _count_records(entry)
                continue
            block = entry if isinstance(entry, Block) else self._read(entry)
            yield block.cut(skip)[1] or block if skip else block
            skip = 0

    def truncate(self, length: int) -> None:
        """Keep only the first `length` blocks."""
        self._drop_entries(length)
        if self._file:
            self._file.truncate(self._end)

    def close(self) -> None:
        self._drop_entries(0)
        if self._file:
            self._file.close()

    def sync(self) -> None:
        try:
            if self._file:
                self._file.sync()
        except OSError as error:
            raise self._storage_error(error) from error

    def reopen(self, length: int) -> bool:
        """Keep the file's first `length` blocks. False if any is missing or fails its checksum."""
        assert self._file
        size_on_disk = self._file.size
        for _ in range(length):
            header = self._file.read(self._end, _HEADER.size)
            if len(header) < _HEADER.size:
                return False
            size, records, partition, _ = _HEADER.unpack(header)
            offset = self._end + _HEADER.size
            entry = _BlockOnDisk(offset, size, records, None if partition < 0 else partition)
            if offset + size > size_on_disk or _pack_header(self._read(entry)) != header:
                return False
            self._entries.append(entry)
        self._file.truncate(self._end)
        return True

    @property
    def _end(self) -> int:
        """Where the last block in the file ends."""
        on_disk = (each for each in reversed(self._entries) if isinstance(each, _BlockOnDisk))
        return next((each.offset + each.size for each in on_disk), 0)

    def _drop_entries(self, length: int) -> None:
        dropped = self._entries[length:]
        self._quota.left += sum(len(each.data) for each in dropped if isinstance(each, Block))
        self._entries = self._entries[:length]

    def _write(self, block: Block) -> _BlockOnDisk:
        size = len(block.data)
        # Nothing reopens a temporary file, so it is spared the checksum.
        header = _pack_header(block) if self._durable else bytes(_HEADER.size)
        try:
            self._file = self._file or SharedFile.temporary(self._quota.temp_dir)
            if not self._end:
                self._file.truncate(0)
            offset = self._file.append(header, block.data) + _HEADER.size
        except OSError as error:
            raise self._storage_error(error) from error
        self._quota.spilled_bytes += 0 if self._durable else size
        return _BlockOnDisk(offset, size, block.count, block.partition)

    def _read(self, entry: _BlockOnDisk) -> Block:
        assert self._file
        return Block(self._file.read(entry.offset, entry.size), entry.records, entry.partition)

    def _storage_error(self, error: OSError) -> OutputError:
        import tempfile

        directory = self._quota.temp_dir or tempfile.gettempdir()
        where, option = (
            ("the checkpoint", "checkpoint") if self._durable else (directory, "temp_dir")
        )
        return OutputError(
            f"cannot store records in {where}: {error.strerror}. "
            f"Make room, or choose another {option}."
        )


def _count_records(entry: Block | _BlockOnDisk) -> int:
    return entry.count if isinstance(entry, Block) else entry.records


def _pack_header(block: Block) -> bytes:
    fields = len(block.data), block.count, -1 if block.partition is None else block.partition
    return _HEADER.pack(*fields, zlib.crc32(block.data, zlib.crc32(_HEADER.pack(*fields, 0))))
