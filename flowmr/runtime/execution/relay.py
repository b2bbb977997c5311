"""Records that come back to the driver and go out again, still encoded and in order.

That is how a flow is limited, numbered, cached or used twice.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeAlias

from flowmr.block import Block
from flowmr.io.splits import MemorySplit
from flowmr.operators.collect import Gather as Gather
from flowmr.operators.memory.spool import Spool
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Done, SplitSizer, Work, Works
from flowmr.runtime.tasks import ToDriver

Blocks: TypeAlias = AsyncGenerator[Block | Barrier, None]

_MOST_RECORDS = 1 << 20
_MOST_BYTES = 2 << 20


async def gathered(
    attempt: Attempt, key: str, name: str, works: Works, most: int | None = None
) -> Blocks:
    """The records of `works`. After the first `most`, the work behind them is stopped."""
    marks = attempt.state.marks
    left = marks.get(f"{key}:left", most)
    if left == 0:
        return
    async with aclosing(
        StageScheduler(attempt, key, name, ToDriver(Gather(most))).run(works)
    ) as events:
        async for event in events:
            if isinstance(event, Block) and left is not None:
                event = event.cut(left)[0]
                left = marks[f"{key}:left"] = left - event.count
                if left == 0:
                    break
            if not isinstance(event, Done):
                yield event
        else:
            return
    yield event


async def dealt(attempt: Attempt, key: str, blocks: Blocks) -> Works:
    """Each block as work, as soon as it comes."""
    marks, pace = attempt.state.marks, SplitSizer(1, attempt.options.mappers, None)
    async with aclosing(blocks):
        async for event in blocks:
            if isinstance(event, Barrier):
                yield event
                continue
            rest: Block | None = event
            while rest:
                piece, rest = rest.cut(pace.next_size(_MOST_RECORDS))
                position = marks.get(f"{key}:position", 0)
                marks[f"{key}:position"] = position + piece.count
                yield Work((MemorySplit((piece,), position),), pace=pace)


async def stored(attempt: Attempt, key: str, blocks: Blocks) -> AsyncGenerator[Barrier, None]:
    """Keep all of `blocks` in the state's spool named `key`, unless that has been done."""
    state = attempt.state
    if not state.marks.get(f"{key}:stored"):
        async with aclosing(blocks):
            async for event in blocks:
                if isinstance(event, Barrier):
                    yield event
                else:
                    state.spool(key).append(event)
        state.marks[f"{key}:stored"] = True


async def replayed(attempt: Attempt, key: str, spool: Spool) -> Works:
    """A spool's records as work. Like any source, it lets epochs come between its splits."""
    marks, epochs = attempt.state.marks, attempt.epochs
    pace = SplitSizer(1, attempt.options.mappers, spool.records)
    pace.issued = pace.done = marks.get(f"{key}:position", 0)
    blocks = spool.blocks(pace.issued)
    upcoming = next(blocks, None)
    while upcoming:
        if epochs.due():
            yield Barrier()
        wanted, room, pieces = pace.next_size(_MOST_RECORDS), _MOST_BYTES, list[Block]()
        share = upcoming.share
        while upcoming and wanted > 0 and room > 0 and upcoming.share == share:
            if pieces and upcoming.count > wanted:
                break
            piece, rest = upcoming.cut(wanted)
            pieces.append(piece)
            wanted, room = wanted - piece.count, room - len(piece.data)
            upcoming = rest or next(blocks, None)
        split = MemorySplit(tuple(pieces), pace.issued)
        pace.issued = marks[f"{key}:position"] = pace.issued + split.size
        epochs.note_progress()
        yield Work((split,), pace=pace)
