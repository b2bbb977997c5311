"""`window` over a live flow.

    mappers time the pairs ─► the driver, in order ─► mappers give them to their windows

The blocks pass through the driver undecoded. It notes beside each which windows the earlier ones
have closed, so whether a record is late depends on the order of the records alone. A record's
line number is lost on the way, since finding it means reading the file again; its file is kept.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from flowmr.batch import Batch, Location
from flowmr.block import Block
from flowmr.io.protocols import Split
from flowmr.kernels._native import greatest_int
from flowmr.operators.context import Context
from flowmr.operators.window.assign import NONE_CLOSED, WindowAssigner, window_steps_of
from flowmr.operators.window.grid import Grid
from flowmr.planning.physical.nodes import WindowExec
from flowmr.pushdown import Pushdown
from flowmr.runtime.checkpoint.progress import WindowProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Done, Work, WorkStream
from flowmr.runtime.messages import ToDriver

# The driver passes its blocks on when they hold this many bytes, or this part of `memory`.
_SPLIT_BYTES = 4 << 20
_PART_OF_MEMORY = 64


class _TimedBlock(NamedTuple):
    """A batch of timed pairs, with the highest window that it closes, and the highest it is in."""

    block: Block
    closes: int
    enters: int
    file_name: str | None = None

    def batch(self) -> Batch:
        location = Location(self.file_name, None) if self.file_name else None
        return Batch(self.block.decode().records, lambda row: location)


@dataclass(frozen=True)
class _TimedBlockCollector:
    grid: Grid

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, partition: int | None, /
    ) -> AsyncIterator[_TimedBlock]:
        async for batch in batches:
            _, last, due, _ = window_steps_of(batch)
            closes = greatest_int(due) - self.grid.width
            yield _TimedBlock(Block.of(batch), closes, greatest_int(last))


@dataclass
class _TimedSplit(Split):
    """Timed blocks, each with the highest window that was closed before it."""

    grid: Grid
    blocks: list[tuple[_TimedBlock, int]]

    def __post_init__(self) -> None:
        self.size = sum(timed.block.count for timed, _ in self.blocks)

    def __str__(self) -> str:
        return f"{self.size:,} records on their way into windows"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        # By its text, since a grid of ints can equal a grid of floats.
        key = WindowAssigner, repr(self.grid)
        if key not in context.shared:
            context.shared[key] = WindowAssigner(self.grid)
        for timed, closed in self.blocks:
            yield from context.shared[key].assign(timed.batch(), closed, context)


class _WatermarkTracker:
    """Follows the highest window that is closed, and the highest that has a record."""

    def __init__(self, progress: WindowProgress, grid: Grid) -> None:
        self._progress, self._grid = progress, grid
        self._closed, self._entered = progress.windows or (NONE_CLOSED, NONE_CLOSED)
        self._blocks: list[tuple[_TimedBlock, int]] = []
        self.pending_bytes = 0

    @property
    def has_open_windows(self) -> bool:
        return self._entered > self._closed

    def add(self, timed: _TimedBlock) -> None:
        self._blocks.append((timed, self._closed))
        self.pending_bytes += len(timed.block.data)
        self._closed = max(self._closed, timed.closes)
        self._entered = max(self._entered, timed.enters)

    def close_all(self) -> None:
        self._closed = self._entered

    def take_work(self) -> Work:
        """The blocks that were added since the last call, and the watermark after them."""
        split, self._blocks, self.pending_bytes = _TimedSplit(self._grid, self._blocks), [], 0
        self._progress.windows = self._closed, self._entered
        return Work((split,), watermark=self._grid.bounds()(self._closed).end)


async def execute_window(attempt: Attempt, node: WindowExec, works: WorkStream) -> WorkStream:
    progress = attempt.progress(WindowProgress, node.key)
    tracker = _WatermarkTracker(progress, node.logical.timing.grid)
    most_bytes = min(_SPLIT_BYTES, attempt.options.memory // _PART_OF_MEMORY)
    async with aclosing(_run_timing_stage(attempt, node, works)) as events:
        async for event in events:
            if isinstance(event, Barrier):
                yield event
            elif isinstance(event, _TimedBlock):
                tracker.add(event)
                if tracker.pending_bytes >= most_bytes:
                    yield tracker.take_work()
            elif isinstance(event, Done):
                if tracker.pending_bytes:
                    yield tracker.take_work()
            elif tracker.has_open_windows:
                tracker.close_all()
                attempt.epochs.note_progress()
                yield tracker.take_work()


async def _run_timing_stage(
    attempt: Attempt, node: WindowExec, works: WorkStream
) -> AsyncGenerator[_TimedBlock | Done | Barrier | None, None]:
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

    outlet = ToDriver(_TimedBlockCollector(timing.grid))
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
