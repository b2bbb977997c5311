"""Blocks that lie in shared files, so that the driver need only pass on where they are.

In a checkpoint's file, each block follows a header (`_HEADER`: its bytes, its records, its
partition or -1, and a CRC-32 of those three fields and the bytes). Other files have no headers.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from flowmr.block import Block
from flowmr.errors import InputError
from flowmr.operators.storage.shared_file import SharedFile

_HEADER = struct.Struct("<QQqI")
HEADER_BYTES = _HEADER.size

# The system lets one process at a time write to a file, so only this many workers share one.
_WORKERS_PER_FILE = 8
_MOST_FILES = 8


class StoredBlock(NamedTuple):
    """Where a block is. It is counted, cut and decoded as a `Block` is, and keeps its file open."""

    file: SharedFile
    offset: int
    size: int
    count: int  # type: ignore[assignment]
    partition: int | None
    # If it has been cut: the first of its `count` rows.
    first_row: int | None = None

    def load(self) -> Block:
        if self.first_row is not None:
            return Block.of(self.decode(), self.partition)
        return self._read()

    def decode(self) -> Any:
        value, start = self._read().decode(), self.first_row
        return value if start is None else value.slice(start, start + self.count)

    def cut(self, count: int) -> tuple[StoredBlock, StoredBlock | None]:
        """Only the row numbers change. Whoever decodes a piece leaves out the other rows."""
        if count >= self.count:
            return self, None
        start = self.first_row or 0
        head = self._replace(count=count, first_row=start)
        return head, self._replace(count=self.count - count, first_row=start + count)

    def _read(self) -> Block:
        try:
            return Block(self.file.read(self.offset, self.size), self.count, self.partition)
        except OSError as error:
            raise InputError(f"cannot read stored records: {error.strerror}") from error


AnyBlock: TypeAlias = Block | StoredBlock


def load_block(block: AnyBlock) -> Block:
    return block if isinstance(block, Block) else block.load()


class BlockWriter(NamedTuple):
    """Appends blocks to the first of its files that has room. It can be sent to a worker."""

    # Each file, and the size that it may grow to.
    files: tuple[tuple[SharedFile, int | None], ...]
    headers: bool = False

    def write(self, blocks: Sequence[Block]) -> list[StoredBlock]:
        """Raises the last file's OSError if none takes them."""
        for file, limit in self.files[:-1]:
            with suppress(OSError):
                return self._append(blocks, file, limit)
        return self._append(blocks, *self.files[-1])

    def _append(
        self, blocks: Sequence[Block], file: SharedFile, limit: int | None
    ) -> list[StoredBlock]:
        chunks = [(_pack_header(block) if self.headers else b"", block.data) for block in blocks]
        offset = file.append(*(chunk for pair in chunks for chunk in pair), limit=limit)
        stored = []
        for block, (header, data) in zip(blocks, chunks, strict=True):
            offset += len(header)
            stored.append(StoredBlock(file, offset, len(data), block.count, block.partition))
            offset += len(data)
        return stored


class BlockFiles:
    """Nameless files for a stage's blocks, in memory and on disk. Only those in use are opened."""

    def __init__(self, temp_dir: str | None, workers: int) -> None:
        count = min(-(-workers // _WORKERS_PER_FILE), _MOST_FILES)
        self.in_memory = [SharedFile.in_memory() for _ in range(count)]
        self.on_disk = [SharedFile.temporary(temp_dir) for _ in range(count)]
        self._turn = 0

    def next_writer(self, memory: int, spills: bool = True) -> BlockWriter:
        """For one task. The files in memory may grow to `memory` bytes between them."""
        self._turn = turn = (self._turn + 1) % len(self.in_memory)
        in_memory = self.in_memory[turn], memory // len(self.in_memory)
        return BlockWriter((in_memory, (self.on_disk[turn], None)) if spills else (in_memory,))

    def close(self) -> None:
        for file in (*self.in_memory, *self.on_disk):
            file.close()


def read_header(file: SharedFile, offset: int) -> StoredBlock | None:
    """The block whose header is at `offset` in a checkpoint's file, unless the file ends first."""
    header = file.read(offset, HEADER_BYTES)
    if len(header) < HEADER_BYTES:
        return None
    size, count, partition, _ = _HEADER.unpack(header)
    if (start := offset + HEADER_BYTES) + size > file.size:
        return None
    return StoredBlock(file, start, size, count, None if partition < 0 else partition)


def matches_checksum(block: StoredBlock) -> bool:
    return _pack_header(block.load()) == block.file.read(block.offset - HEADER_BYTES, HEADER_BYTES)


def _pack_header(block: Block) -> bytes:
    fields = len(block.data), block.count, -1 if block.partition is None else block.partition
    return _HEADER.pack(*fields, zlib.crc32(block.data, zlib.crc32(_HEADER.pack(*fields, 0))))
