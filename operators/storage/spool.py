"""A list of encoded blocks, kept in memory while a quota lasts and then on disk.

The driver uses spools for what it must replay or save; operators in a worker use `Spill`. Workers
write a spool's large blocks into its files themselves, in any order. A block belongs to the spool
only once the driver has appended its description, so what a dead worker left is never read.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from flowmr.block import Block
from flowmr.errors import OutputError
from flowmr.operators.storage.shared_file import SharedFile
from flowmr.operators.storage.stored_block import (
    HEADER_BYTES,
    AnyBlock,
    BlockFiles,
    BlockWriter,
    StoredBlock,
    load_block,
    matches_checksum,
    read_header,
)
from flowmr.structs import struct

_CHECKING_THREADS = 8
# A finished spool that holds less than this is not worth a descriptor.
_SMALLEST_FILE = 1 << 20


@struct()
class SpoolQuota:
    """The bytes of memory that several spools have left, and the directory for the overflow."""

    left: int
    temp_dir: str | None
    spilled_bytes: int = 0


class BlockList:
    def __init__(self, blocks: Iterable[AnyBlock] = ()) -> None:
        self._blocks = list(blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def __iter__(self) -> Iterator[Block]:
        """The blocks, read into this process."""
        return map(load_block, self._blocks)

    @property
    def records(self) -> int:
        return sum(block.count for block in self._blocks)

    def blocks(self) -> Iterator[AnyBlock]:
        """The blocks as they are kept: those in files are only described."""
        return iter(self._blocks)


class Spool(BlockList):
    def __init__(self, quota: SpoolQuota, file: SharedFile | None = None) -> None:
        """Given a checkpoint's `file`, every block goes there."""
        super().__init__()
        self.quota = quota
        self._durable = file
        self._files: BlockFiles | None = None
        # What it has taken of the quota: for blocks in this process, and for its files in memory.
        self._own_bytes = self._shared_bytes = 0
        self._lent = False

    @property
    def memory_bytes(self) -> int:
        return self._own_bytes + self._shared_bytes

    def writer(self, workers: int) -> BlockWriter:
        """For one task to write blocks with. What it gives must then be appended here."""
        if self._durable:
            return BlockWriter(((self._durable, None),), headers=True)
        self._files = self._files or BlockFiles(self.quota.temp_dir, workers)
        return self._files.next_writer(self._shared_bytes + self.quota.left)

    def append(self, block: AnyBlock) -> None:
        if isinstance(block, Block) and (self._durable or len(block.data) > self.quota.left):
            block = self._write(block)
        if isinstance(block, Block):
            self._own_bytes += len(block.data)
            self.quota.left -= len(block.data)
        elif block.file.is_in_memory:
            self._shared_bytes += block.size
            self.quota.left -= block.size
        elif not self._durable:
            self.quota.spilled_bytes += block.size
        self._blocks.append(block)

    def extend(self, blocks: Iterable[AnyBlock]) -> None:
        for block in blocks:
            self.append(block)

    def finish(self) -> None:
        """No more is written. A small spool closes its files, since a plan may have very many."""
        if 0 < self._shared_bytes < _SMALLEST_FILE and not any(map(_is_on_disk, self._blocks)):
            blocks = list(self)
            self.truncate(0)
            self.extend(blocks)

    def lend(self) -> BlockList:
        """A copy that may outlive the spool. The files stay open until both have gone."""
        self._lent = True
        return BlockList(self._blocks)

    def truncate(self, length: int) -> None:
        """Keep only the first `length` blocks. A file keeps its size while any block is left."""
        freed = sum(len(each.data) for each in self._blocks[length:] if isinstance(each, Block))
        self._blocks = self._blocks[:length]
        self._own_bytes -= freed
        self.quota.left += freed
        if not length and self._files:
            if not self._lent:
                self._files.close()
            self.quota.left += self._shared_bytes
            self._files, self._shared_bytes = None, 0

    def close(self) -> None:
        self.truncate(0)
        if self._durable and not self._lent:
            self._durable.close()
        self._durable = None

    def sync(self) -> list[int]:
        """Make a checkpoint's file durable, and give where each block's header is, for `reopen`."""
        assert self._durable
        try:
            self._durable.sync()
        except OSError as error:
            raise self._storage_error(error) from error
        return [block.offset - HEADER_BYTES for block in cast(list[StoredBlock], self._blocks)]

    def reopen(self, saved: Sequence[int] | int) -> bool:
        """Take up a checkpoint's blocks. False if any is missing or fails its checksum.

        `saved` is their offsets or, in format 1, how many lie end to end from the file's start.
        """
        from concurrent.futures import ThreadPoolExecutor

        assert self._durable
        blocks, end = list[StoredBlock](), 0
        for n in range(saved if isinstance(saved, int) else len(saved)):
            block = read_header(self._durable, end if isinstance(saved, int) else saved[n])
            if block is None:
                return False
            blocks.append(block)
            end = block.offset + block.size
        self._blocks = list(blocks)
        # Neither reading nor the checksum holds the GIL.
        with ThreadPoolExecutor(_CHECKING_THREADS) as threads:
            return all(threads.map(matches_checksum, blocks))

    def _write(self, block: Block) -> StoredBlock:
        if self._durable:
            writer = self.writer(1)
        else:
            self._files = self._files or BlockFiles(self.quota.temp_dir, 1)
            writer = BlockWriter(((self._files.on_disk[0], None),))
        try:
            return writer.write([block])[0]
        except OSError as error:
            raise self._storage_error(error) from error

    def _storage_error(self, error: OSError) -> OutputError:
        import tempfile

        directory = self.quota.temp_dir or tempfile.gettempdir()
        where, option = (
            ("the checkpoint", "checkpoint") if self._durable else (directory, "temp_dir")
        )
        return OutputError(
            f"cannot store records in {where}: {error.strerror}. "
            f"Make room, or choose another {option}."
        )


def _is_on_disk(block: AnyBlock) -> bool:
    return isinstance(block, StoredBlock) and not block.file.is_in_memory
