"""Files for blocks on their way from one stage to the next, which are read once."""

from __future__ import annotations

from collections.abc import Iterable
from weakref import WeakSet

from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.operators.storage.shared_file import SharedFile
from flowmr.operators.storage.spool import SpoolQuota
from flowmr.operators.storage.store_parts import StoreParts
from flowmr.operators.storage.stored_block import AnyBlock, BlockFiles

# One set of files may take `memory` divided by this.
_MEMORY_DIVISOR = 64
# A new set takes over once the last holds this much, or half of its memory.
_SET_BYTES = 32 << 20


class TransitFiles:
    """Tasks write to one set of files while the set before is read. There is never a third.

    A set is freed with the last task that names it. If it is `eager`, nothing goes to disk, which
    one endless task could fill: the overflow goes in messages, and those make the task wait.
    """

    def __init__(self, options: Options, quota: SpoolQuota, workers: int, eager: bool) -> None:
        self._quota, self._workers, self._eager = quota, workers, eager
        self._memory = options.memory // _MEMORY_DIVISOR
        self.set_bytes = min(_SET_BYTES, max(self._memory // 2, 2))
        self._files: BlockFiles | None = None
        self._released: WeakSet[SharedFile] = WeakSet()
        self._written = 0

    def next_store(self) -> StoreParts:
        """For one task."""
        if self._written >= self.set_bytes and not self._released:
            self.release()
        self._files = self._files or BlockFiles(self._quota.temp_dir, self._workers)
        return StoreParts(self._files.next_writer(self._memory, not self._eager), self._eager)

    def note_written(self, blocks: Iterable[AnyBlock]) -> None:
        for block in blocks:
            if isinstance(block, Block):
                self._written += len(block.data)
            else:
                self._written += block.size
                self._quota.spilled_bytes += 0 if block.file.is_in_memory else block.size

    def release(self) -> None:
        """Leave the newest set to the tasks that name it."""
        if self._files:
            self._released.update([*self._files.in_memory, *self._files.on_disk])
        self._files, self._written = None, 0

    def close(self) -> None:
        self.release()
        for file in list(self._released):
            file.close()
