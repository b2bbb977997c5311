"""What the caches of one process may hold between them."""

from __future__ import annotations

import resource
import weakref
from collections.abc import Iterator
from contextlib import suppress

from flowmr.config.options import Options
from flowmr.operators.storage.shared_file import FileSeries
from flowmr.operators.storage.spool import BlockList, Spool
from flowmr.operators.storage.stored_block import AnyBlock, BlockWriter, StoredBlock

# One cache spills beyond `memory` divided by the first, and all caches together by the second.
_ONE_CACHE_DIVISOR, _ALL_CACHES_DIVISOR = 8, 4
# Caches may have this many files of their own, or the limit on descriptors divided by this.
_MOST_FILES, _DESCRIPTORS_DIVISOR = 128, 8
# Later caches share files of at least this size.
_SHARED_FILE_BYTES = 16 << 20


class CacheBudget:
    """The memory and files of the caches that are alive. They outlive their runs, as this does."""

    def __init__(self) -> None:
        # By the id of the content. Actions have threads, and only a plain dict copies atomically.
        self._bytes: dict[int, int] = {}
        self._files: dict[int, int] = {}
        self._shared_files: dict[str | None, FileSeries] = {}

    def room_for_one(self, options: Options) -> int:
        free = options.memory // _ALL_CACHES_DIVISOR - sum(self._bytes.copy().values())
        return min(options.memory // _ONE_CACHE_DIVISOR, free)

    def keep(self, spool: Spool) -> BlockList:
        """A cache's content, which is charged for as long as it lives."""
        files = len({block.file for block in spool.blocks() if isinstance(block, StoredBlock)})
        descriptors, content = resource.getrlimit(resource.RLIMIT_NOFILE)[0], None
        most = min(_MOST_FILES, descriptors // _DESCRIPTORS_DIVISOR)
        if files and files + sum(self._files.copy().values()) > most:
            with suppress(OSError):  # With no room for a copy, it keeps its files after all.
                content, files = BlockList(self._copy_out(spool)), 0
        content = spool.lend() if content is None else content
        for charges, amount in (self._bytes, spool.memory_bytes), (self._files, files):
            charges[id(content)] = amount
            weakref.finalize(content, charges.pop, id(content))
        return content

    def _copy_out(self, spool: Spool) -> Iterator[AnyBlock]:
        """The blocks that are in memory move into this process, and the rest to a shared file."""
        directory = spool.quota.temp_dir
        series = self._shared_files.setdefault(directory, FileSeries(directory, _SHARED_FILE_BYTES))
        writer = BlockWriter(((series.file_with_room(), None),))
        for block in spool.blocks():
            if not isinstance(block, StoredBlock):
                yield block
            elif block.file.is_in_memory:
                yield block.load()
            else:
                yield from writer.write([block.load()])
