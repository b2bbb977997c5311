"""Blocks that the driver keeps: in memory while an allowance lasts, then in a file.

In the file, each block is a header (`HEADER`: bytes, records, share or -1, CRC-32 of the header's
first three fields and the bytes), then its bytes. Checkpoints hold such files.
"""

from __future__ import annotations

import os
import struct
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

from flowmr.block import Block
from flowmr.errors import OutputError

HEADER = struct.Struct("<QQqI")


@dataclass
class SpoolQuota:
    """Memory that several spools share, and where they go past it."""

    left: int
    temp_dir: str | None
    spilled_bytes: int = 0


class _Extent(NamedTuple):
    offset: int
    size: int
    records: int
    share: int | None


class Spool:
    def __init__(self, allowance: SpoolQuota, file: IO[bytes] | None = None) -> None:
        """Given a `file`, every block goes there."""
        self._allowance = allowance
        self._entries: list[Block | _Extent] = []
        self._file: IO[bytes] | None = None
        self._durable = file is not None
        self._end = 0
        if file:
            self._adopt(file)

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Block]:
        return self.blocks()

    @property
    def records(self) -> int:
        return sum(map(_records, self._entries))

    def append(self, block: Block) -> None:
        if self._durable or len(block.data) > self._allowance.left:
            self._entries.append(self._write(block))
        else:
            self._allowance.left -= len(block.data)
            self._entries.append(block)

    def blocks(self, skip: int = 0) -> Iterator[Block]:
        """The blocks in order, less the first `skip` records."""
        for entry in self._entries:
            if skip >= _records(entry):
                skip -= _records(entry)
                continue
            block = entry if isinstance(entry, Block) else self._read(entry)
            yield block.cut(skip)[1] or block if skip else block
            skip = 0

    def truncate(self, length: int) -> None:
        for entry in reversed(self._entries[length:]):
            if isinstance(entry, Block):
                self._allowance.left += len(entry.data)
            else:
                self._end = entry.offset - HEADER.size
        del self._entries[length:]
        if self._file:
            self._file.truncate(self._end)

    def close(self) -> None:
        self._allowance.left += sum(len(e.data) for e in self._entries if isinstance(e, Block))
        self._entries = []
        if self._file:
            self._file.close()

    def sync(self) -> None:
        try:
            if self._file:
                os.fsync(self._file.fileno())
        except OSError as error:
            raise self._cannot_store(error) from error

    def reopen(self, length: int) -> bool:
        """Take up the first `length` blocks of the file. False if they are not whole."""
        assert self._file
        size_of_file = os.fstat(self._file.fileno()).st_size
        for _ in range(length):
            header = os.pread(self._file.fileno(), HEADER.size, self._end)
            if len(header) < HEADER.size:
                return False
            size, records, share, _ = HEADER.unpack(header)
            extent = _Extent(self._end + HEADER.size, size, records, None if share < 0 else share)
            self._end = extent.offset + size
            if self._end > size_of_file or _header(self._read(extent)) != header:
                return False
            self._entries.append(extent)
        return True

    def _adopt(self, file: IO[bytes]) -> IO[bytes]:
        self._file = file
        weakref.finalize(self, file.close)
        return file

    def _write(self, block: Block) -> _Extent:
        extent = _Extent(self._end + HEADER.size, len(block.data), block.count, block.share)
        directory = self._allowance.temp_dir
        try:
            file = self._file or self._adopt(tempfile.TemporaryFile(dir=directory, buffering=0))  # noqa: SIM115
            header = _header(block) if self._durable else bytes(HEADER.size)
            file.seek(self._end)
            for rest in memoryview(header), memoryview(block.data):
                while rest:
                    rest = rest[file.write(rest) :]
        except OSError as error:
            raise self._cannot_store(error) from error
        self._end = extent.offset + extent.size
        self._allowance.spilled_bytes += 0 if self._durable else extent.size
        return extent

    def _cannot_store(self, error: OSError) -> OutputError:
        directory = self._allowance.temp_dir or tempfile.gettempdir()
        where, option = (
            ("the checkpoint", "checkpoint") if self._durable else (directory, "temp_dir")
        )
        return OutputError(
            f"cannot store records in {where}: {error.strerror}. "
            f"Make room, or choose another {option}."
        )

    def _read(self, extent: _Extent) -> Block:
        assert self._file
        data = os.pread(self._file.fileno(), extent.size, extent.offset)
        return Block(data, extent.records, extent.share)


def _records(entry: Block | _Extent) -> int:
    return entry.count if isinstance(entry, Block) else entry.records


def _header(block: Block) -> bytes:
    fields = len(block.data), block.count, -1 if block.share is None else block.share
    return HEADER.pack(*fields, zlib.crc32(block.data, zlib.crc32(HEADER.pack(*fields, 0))))
