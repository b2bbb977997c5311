"""Records that one stage stores and another reads, still encoded and in order.

That is how a flow is limited, numbered, cached or used twice. The workers write and read the
blocks. The driver puts their descriptions in order, and cuts those into splits.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from flowmr.block import Block
from flowmr.io.splits import MemorySplit
from flowmr.operators.collect import Gather
from flowmr.operators.memory.spool import BlockList, Spool
from flowmr.operators.memory.store_parts import Note, StoreParts
from flowmr.operators.memory.stored_block import AnyBlock
from flowmr.operators.memory.transit_files import TransitFiles
from flowmr.runtime.checkpoint.progress import RelayProgress, StageProgress, StoreProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, SplitSizer, Work, WorkStream
from flowmr.runtime.messages import ToDriver

if TYPE_CHECKING:
    from flowmr.operators.protocols import Collector
    from flowmr.planning.physical.nodes import Exec

BlockStream: TypeAlias = AsyncGenerator[Sequence[AnyBlock] | Barrier, None]

# The most records in a split, and the most bytes that are sent with it.
_SPLIT_RECORDS = 1 << 20
_SPLIT_BYTES = 2 << 20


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

    async def pass_blocks() -> BlockStream:
        key, workers = f"{node.key}-relay", attempt.workers.size
        progress = attempt.progress(StageProgress, key)
        left = limit if progress.left is None else progress.left
        if left == 0:
            return
        files = TransitFiles(attempt.options, attempt.quota, workers, is_awaited(attempt, node))
        attempt.exits.callback(files.close)
        stage = run_storing_stage(attempt, key, node.stage, works, Gather(limit), files.next_store)
        async with aclosing(stage):
            async for event in stage:
                if not isinstance(event, Barrier):
                    files.note_written(event)
                    if left is not None:
                        event = list(_first_records(event, left))
                        left = progress.left = left - sum(block.count for block in event)
                        if left == 0:
                            break  # The stage is stopped before the last blocks are given.
                yield event
            else:
                event = []
        files.release()
        yield event

    return redistribute(attempt, node.key, pass_blocks())


async def redistribute(attempt: Attempt, key: str, blocks: BlockStream) -> WorkStream:
    """Cut blocks into splits, as soon as they come."""
    progress = attempt.progress(RelayProgress, key)
    sizer = SplitSizer(1, attempt.options.mappers, None)
    async with aclosing(blocks):
        async for event in blocks:
            if isinstance(event, Barrier):
                yield event
                continue
            for pieces in _cut(iter(event), sizer):
                split = MemorySplit(pieces, progress.position)
                progress.position += split.size
                yield Work((split,), sizer=sizer)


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
    sizer = SplitSizer(1, attempt.options.mappers, content.records, done=progress.position)
    for pieces in _cut(_skip_records(content.blocks(), progress.position), sizer):
        if epochs.due():
            yield Barrier()
        split = MemorySplit(pieces, progress.position)
        sizer.issued = progress.position = progress.position + split.size
        epochs.note_progress()
        yield Work((split,), sizer=sizer)


def _cut(blocks: Iterator[AnyBlock], sizer: SplitSizer) -> Iterator[tuple[AnyBlock, ...]]:
    """The blocks of each split, which is sized when it is asked for."""
    upcoming = next(blocks, None)
    while upcoming:
        wanted, room, pieces = sizer.next_size(_SPLIT_RECORDS), _SPLIT_BYTES, list[AnyBlock]()
        # A split holds the records of one partition, since some sinks write a file for each.
        partition = upcoming.partition
        while upcoming and wanted > 0 and room > 0 and upcoming.partition == partition:
            if pieces and upcoming.count > wanted:
                break
            piece, rest = upcoming.cut(wanted)
            pieces.append(piece)
            wanted -= piece.count
            room -= len(piece.data) if isinstance(piece, Block) else 0
            upcoming = rest or next(blocks, None)
        yield tuple(pieces)


def _first_records(blocks: Iterable[AnyBlock], count: int) -> Iterator[AnyBlock]:
    for block in blocks:
        if count > 0:
            yield block.cut(count)[0]
        count -= block.count


def _skip_records(blocks: Iterable[AnyBlock], count: int) -> Iterator[AnyBlock]:
    for block in blocks:
        if count <= 0:
            yield block
        elif rest := block.cut(count)[1]:
            yield rest
        count -= block.count
