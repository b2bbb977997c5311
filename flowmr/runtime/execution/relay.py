"""Records that come back to the driver and go out again, still encoded and in order.

That is how a flow is limited, numbered, cached or used twice.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeAlias

from flowmr.block import Block
from flowmr.io.splits import MemorySplit
from flowmr.operators.collect import Gather
from flowmr.operators.memory.spool import Spool
from flowmr.runtime.checkpoint.progress import RelayProgress, StageProgress, StoreProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Done, SplitSizer, Work, WorkStream
from flowmr.runtime.messages import ToDriver

BlockStream: TypeAlias = AsyncGenerator[Block | Barrier, None]

# The largest split that is made of stored records.
_SPLIT_RECORDS = 1 << 20
_SPLIT_BYTES = 2 << 20


async def gather(
    attempt: Attempt, key: str, name: str, works: WorkStream, limit: int | None = None
) -> BlockStream:
    """Run a stage that brings its records to the driver. It is stopped after the first `limit`."""
    progress = attempt.progress(StageProgress, key)
    left = limit if progress.left is None else progress.left
    if left == 0:
        return
    stage = StageScheduler(attempt, key, name, ToDriver(Gather(limit)))
    async with aclosing(stage.run(works)) as events:
        async for event in events:
            if isinstance(event, Block) and left is not None:
                event = event.cut(left)[0]
                left = progress.left = left - event.count
                if left == 0:
                    break  # The stage is stopped before the last block is given.
            if not isinstance(event, Done):
                yield event
        else:
            return
    yield event


async def redistribute(attempt: Attempt, key: str, blocks: BlockStream) -> WorkStream:
    """Cut each block into splits, as soon as it comes."""
    progress = attempt.progress(RelayProgress, key)
    sizer = SplitSizer(1, attempt.options.mappers, None)
    async with aclosing(blocks):
        async for event in blocks:
            if isinstance(event, Barrier):
                yield event
                continue
            rest: Block | None = event
            while rest:
                piece, rest = rest.cut(sizer.next_size(_SPLIT_RECORDS))
                split = MemorySplit((piece,), progress.position)
                progress.position += piece.count
                yield Work((split,), sizer=sizer)


async def store(attempt: Attempt, key: str, blocks: BlockStream) -> AsyncGenerator[Barrier, None]:
    """Keep all of `blocks` in the spool named `key`, unless that has been done."""
    progress = attempt.progress(StoreProgress, key)
    if not progress.stored:
        async with aclosing(blocks):
            async for event in blocks:
                if isinstance(event, Barrier):
                    yield event
                else:
                    attempt.state.spool(key).append(event)
        progress.stored = True


async def replay(attempt: Attempt, key: str, spool: Spool) -> WorkStream:
    """A spool's records as work. Like a source, it lets epochs come between its splits."""
    progress, epochs = attempt.progress(RelayProgress, key), attempt.epochs
    sizer = SplitSizer(1, attempt.options.mappers, spool.records, done=progress.position)
    blocks = spool.blocks(progress.position)
    upcoming = next(blocks, None)
    while upcoming:
        if epochs.due():
            yield Barrier()
        wanted, room, pieces = sizer.next_size(_SPLIT_RECORDS), _SPLIT_BYTES, list[Block]()
        # A split holds the records of one partition, since some sinks write a file for each.
        partition = upcoming.partition
        while upcoming and wanted > 0 and room > 0 and upcoming.partition == partition:
            if pieces and upcoming.count > wanted:
                break
            piece, rest = upcoming.cut(wanted)
            pieces.append(piece)
            wanted, room = wanted - piece.count, room - len(piece.data)
            upcoming = rest or next(blocks, None)
        split = MemorySplit(tuple(pieces), progress.position)
        sizer.issued = progress.position = progress.position + split.size
        epochs.note_progress()
        yield Work((split,), sizer=sizer)
