"""`cache`: the first action that runs it keeps its records in the driver's files, for the rest."""

from __future__ import annotations

import resource
import weakref
from collections.abc import Iterator
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from flowmr.config.options import Options
from flowmr.operators.memory.shared_file import FileSeries
from flowmr.operators.memory.spool import BlockList, Spool, SpoolQuota
from flowmr.operators.memory.stored_block import AnyBlock, BlockWriter, StoredBlock
from flowmr.planning.physical.nodes import CacheFillExec, CacheScanExec
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, WorkStream
from flowmr.runtime.execution.relay import BlockStream, gather, is_awaited, redistribute, replay

if TYPE_CHECKING:
    from flowmr.planning.fingerprint import Fingerprint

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


def fill_cache(
    attempt: Attempt,
    node: CacheFillExec,
    works: WorkStream,
    budget: CacheBudget,
    fingerprint: Fingerprint | None,
) -> WorkStream:
    async def keep_blocks() -> BlockStream:
        state, options, name = attempt.state, attempt.options, f"{node.key}-cache"
        spool = state.spool(name, SpoolQuota(budget.room_for_one(options), options.temp_dir))
        eager = is_awaited(attempt, node)
        stage = gather(attempt, f"{node.key}-relay", node.stage, works, spool, eager)
        async with aclosing(stage):
            async for event in stage:
                if not isinstance(event, Barrier):
                    spool.extend(event)
                yield event
        state.retire(name)
        state.counters.spilled_bytes += spool.quota.spilled_bytes
        if not attempt.epochs.stopping.done():
            digest = fingerprint.of(node.logical) if fingerprint else None
            node.logical.fill(budget.keep(spool), digest)

    return redistribute(attempt, node.key, keep_blocks())


async def scan_cache(attempt: Attempt, node: CacheScanExec) -> WorkStream:
    # A resumed script may fill the cache in another order, so no epoch may point into it.
    with attempt.epochs.paused():
        async for work in replay(attempt, node.key, node.logical.content):
            yield work
