"""Records that one stage stores and another reads, still encoded and in order.

That is how a flow is limited, numbered, cached or used twice. The workers write and read the
blocks. The driver puts their descriptions in order, and cuts those into splits.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from flowmr.block import Block
from flowmr.operators.collect import Gather
from flowmr.operators.storage.spool import BlockList, Spool
from flowmr.operators.storage.store_parts import Note, StoreParts
from flowmr.operators.storage.stored_block import AnyBlock
from flowmr.operators.storage.transit_files import TransitFiles
from flowmr.runtime.checkpoint.progress import RelayProgress, StageProgress, StoreProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.block_splitter import (
    STORED_BYTES,
    BlockSplitter,
    first_records,
    skip_records,
)
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, SplitSizer, Work, WorkStream
from flowmr.runtime.messages import ToDriver

if TYPE_CHECKING:
    from flowmr.operators.protocols import Collector
    from flowmr.planning.physical.nodes import Exec

BlockStream: TypeAlias = AsyncGenerator[Sequence[AnyBlock] | Barrier, None]

# With this many splits for each mapper, the load is even however slow the records prove to be.
_SPLITS_PER_MAPPER = 64


async def run_storing_stage(
    attempt: Attempt,
    key: str,
    name: str,
    works: WorkStream,
    collector: Collector,
    next_store: Callable[[], StoreParts],
    on_note: Callable[[Any], None] | None = None,
) -> BlockStream:
    """Run a stage whose tasks store their parts, each where `next_store` says."""

    async def with_stores() -> WorkStream:
        async with aclosing(works):
            async for work in works:
                yield replace(work, store=next_store()) if isinstance(work, Work) else work

    stage = StageScheduler(attempt, key, name, ToDriver(collector))
    async with aclosing(stage.run(with_stores())) as events:
        async for event in events:
            if isinstance(event, Barrier):
                yield event
            elif isinstance(event, Block):
                if not isinstance(part := event.decode(), Note):
                    yield part
                elif on_note:
                    on_note(part.value)


def is_awaited(attempt: Attempt, node: Exec) -> bool:
    """Whether someone may be waiting for each record of the node's input as it comes."""
    return attempt.may_stop_early or node.inputs[0].logical.traits.live


def store_in(attempt: Attempt, spool: Spool, eager: bool = False) -> Callable[[], StoreParts]:
    return lambda: StoreParts(spool.writer(attempt.workers.size), eager)


def gather(
    attempt: Attempt, key: str, name: str, works: WorkStream, spool: Spool, eager: bool = False
) -> BlockStream:
    """Run a stage that writes its records in the files of `spool`. The caller appends them."""
    return run_storing_stage(attempt, key, name, works, Gather(), store_in(attempt, spool, eager))


def relay(attempt: Attempt, node: Exec, works: WorkStream, limit: int | None) -> WorkStream:
    """The records of `works` in new splits. Their stage is stopped after the first `limit`."""
    eager = is_awaited(attempt, node)
    files = TransitFiles(attempt.options, attempt.quota, attempt.workers.size, eager)

    async def pass_blocks() -> BlockStream:
        key = f"{node.key}-relay"
        progress = attempt.progress(StageProgress, key)
        left = limit if progress.left is None else progress.left
        if left == 0:
            return
        attempt.exits.callback(files.close)
        stage = run_storing_stage(attempt, key, node.stage, works, Gather(limit), files.next_store)
        async with aclosing(stage):
            async for event in stage:
                if not isinstance(event, Barrier):
                    files.note_written(event)
                    if left is not None:
                        event = list(first_records(event, left))
                        left = progress.left = left - sum(block.count for block in event)
                        if left == 0:
                            break  # The stage is stopped before the last blocks are given.
                yield event
            else:
                event = []
        files.release()
        yield event

    return redistribute(attempt, node.key, pass_blocks(), eager, files.set_bytes // 2)


async def redistribute(
    attempt: Attempt,
    key: str,
    blocks: BlockStream,
    eager: bool = True,
    stored_bytes: int = STORED_BYTES,
) -> WorkStream:
    """Cut blocks into splits: as soon as they come if `eager`, or else when they fill one."""
    progress = attempt.progress(RelayProgress, key)
    sizer = SplitSizer(1, attempt.options.mappers, None)
    splitter = BlockSplitter(sizer, progress.position, stored_bytes)

    def issue(added: Sequence[AnyBlock], flush: bool) -> Iterator[Work]:
        if not eager:
            known = progress.position + sum(block.count for block in added)
            sizer.floor = max(sizer.floor, _size_untimed_split(attempt, known))
        for split in splitter.add(added, flush):
            progress.position += split.size
            yield Work((split,), sizer=sizer)

    async with aclosing(blocks):
        async for event in blocks:
            for work in issue([], True) if isinstance(event, Barrier) else issue(event, eager):
                yield work
            if isinstance(event, Barrier):
                yield event
    for work in issue([], True):
        yield work


async def store(
    attempt: Attempt, key: str, write: Callable[[Spool], BlockStream]
) -> AsyncGenerator[Barrier, None]:
    """Keep the blocks that `write` gives in the spool named `key`, unless that has been done."""
    progress = attempt.progress(StoreProgress, key)
    if not progress.stored:
        spool = attempt.state.spool(key)
        async with aclosing(write(spool)) as blocks:
            async for event in blocks:
                if isinstance(event, Barrier):
                    yield event
                else:
                    spool.extend(event)
        spool.finish()
        progress.stored = True


async def replay(attempt: Attempt, key: str, content: BlockList) -> WorkStream:
    """Stored records as work. Like a source, it lets epochs come between its splits."""
    progress, epochs = attempt.progress(RelayProgress, key), attempt.epochs
    total, mappers = content.records, attempt.options.mappers
    sizer = SplitSizer(_size_untimed_split(attempt, total), mappers, total, progress.position)
    blocks = skip_records(content.blocks(), progress.position)
    for split in BlockSplitter(sizer, progress.position).add(blocks, flush=True):
        if epochs.due():
            yield Barrier()
        sizer.issued = progress.position = progress.position + split.size
        epochs.note_progress()
        yield Work((split,), sizer=sizer)


def _size_untimed_split(attempt: Attempt, records: int) -> int:
    """A caller or an epoch may be waiting for the split. If not, only the balance matters."""
    if attempt.may_stop_early or attempt.options.checkpoint:
        return 1
    return records // (_SPLITS_PER_MAPPER * attempt.options.mappers)
