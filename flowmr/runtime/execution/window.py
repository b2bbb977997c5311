"""`window` over a live flow.

mappers add timestamps ─► the driver tracks the watermark, in order ─► mappers assign windows
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from time import monotonic

from flowmr.block import Block
from flowmr.io.protocols import Split
from flowmr.io.splits import ComputedSplit
from flowmr.operators.window.watermark import (
    TimedBlock,
    TimedBlockCollector,
    WatermarkTracker,
    assign_blocks,
)
from flowmr.planning.physical.nodes import WindowExec
from flowmr.runtime.checkpoint.progress import WindowProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Done, Work, WorkStream
from flowmr.runtime.messages import ToDriver

# The driver passes its blocks on when they hold this many bytes, or `memory` divided by this.
_SPLIT_BYTES = 4 << 20
_SPLIT_MEMORY_DIVISOR = 64


async def execute_window(attempt: Attempt, node: WindowExec, works: WorkStream) -> WorkStream:
    grid, progress = node.logical.timing.grid, attempt.progress(WindowProgress, node.key)
    tracker = WatermarkTracker(grid, *progress.windows)
    most_bytes = min(_SPLIT_BYTES, attempt.options.memory // _SPLIT_MEMORY_DIVISOR)

    def take_work() -> Work:
        blocks, progress.windows = tracker.take(), (tracker.closed, tracker.entered)
        size, assign = (
            sum(timed.block.count for timed, _ in blocks),
            partial(assign_blocks, grid, blocks),
        )
        split = ComputedSplit(size, "records on their way into windows", assign)
        return Work((split,), watermark=tracker.watermark)

    async with aclosing(_run_timing_stage(attempt, node, works)) as events:
        async for event in events:
            if isinstance(event, Barrier):
                yield event
            elif isinstance(event, TimedBlock):
                tracker.add(event)
                if tracker.pending_bytes >= most_bytes:
                    yield take_work()
            elif isinstance(event, Done):
                if tracker.pending_bytes:
                    yield take_work()
            elif tracker.close_all():
                attempt.epochs.note_progress()
                yield take_work()


async def _run_timing_stage(
    attempt: Attempt, node: WindowExec, works: WorkStream
) -> AsyncGenerator[TimedBlock | Done | Barrier | None, None]:
    """The stage's events, and None when the input has been idle for `idle` seconds.

    Time spent waiting for a slow consumer, or working off a backlog, does not count as idle.
    """
    timing, idle = node.logical.timing, node.logical.idle
    step = attempt.workers.define(timing, timing.label)
    # The file of each piece of work that is in the stage.
    in_flight = deque[str | None]()

    async def add_timing() -> WorkStream:
        async with aclosing(works):
            async for work in works:
                if isinstance(work, Work):
                    split = work.splits[0]
                    in_flight.append(split.file_name() if isinstance(split, Split) else None)
                    work = work.then([step], waits=timing.waits)
                yield work

    outlet = ToDriver(TimedBlockCollector(timing.grid))
    events = StageScheduler(attempt, node.key, node.stage, outlet).run(add_timing())
    left = idle
    while True:
        upcoming = asyncio.ensure_future(anext(events, None))
        try:
            while not upcoming.done():
                if left is not None and left <= 0 and not in_flight:
                    left = None
                    yield None
                began = monotonic()
                await asyncio.wait([upcoming], timeout=left if left and left > 0 else None)
                left = None if left is None else left - (monotonic() - began)
        finally:
            upcoming.cancel()
        if (event := upcoming.result()) is None:
            return
        if isinstance(event, Block):
            left = idle
            yield event.decode()._replace(file_name=in_flight[0])
            continue
        if isinstance(event, Done):
            in_flight.popleft()
        yield event
