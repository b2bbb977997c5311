"""`window` over a live flow.

    mappers time the pairs ─► the driver, in order ─► mappers give them to their windows

The blocks pass through the driver undecoded. It tells each what the earlier ones have closed, so
which records are late depends on their order alone. A row's line stays behind with the first
mapper, since finding it means reading the file again; only the file's name goes on.
"""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from flowmr.batch import Batch, Location
from flowmr.block import Block
from flowmr.io.protocols import Split
from flowmr.io.splits import EmptySplit
from flowmr.kernels._native import greatest_int
from flowmr.operators.context import Context
from flowmr.operators.window.assign import NONE_CLOSED, WindowAssigner, window_steps_of
from flowmr.operators.window.grid import Grid
from flowmr.planning.logical.streaming import Windowed
from flowmr.pushdown import Pushdown
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Done, Work, Works
from flowmr.runtime.tasks import ToDriver

_MOST_BYTES = 4 << 20
_PART_OF_MEMORY = 64


class Reach(NamedTuple):
    """A timed batch, with the highest window that it closes, and the highest that it is in."""

    block: Block
    closes: int
    enters: int
    file_name: str | None = None

    def batch(self) -> Batch:
        place = Location(self.file_name, None) if self.file_name else None
        return Batch(self.block.decode().records, lambda row: place)


@dataclass(frozen=True)
class Reaching:
    """The collector of timed batches."""

    grid: Grid

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, share: int | None, /
    ) -> AsyncIterator[Reach]:
        async for batch in batches:
            _, last, due, _ = window_steps_of(batch)
            yield Reach(Block.of(batch), greatest_int(due) - self.grid.width, greatest_int(last))


@dataclass(frozen=True)
class Marked(Work):
    """No later work has a record for a window that ends at the watermark, or before."""

    watermark: float = -math.inf


def watermark_of(work: Work) -> float:
    return work.watermark if isinstance(work, Marked) else -math.inf


def bare_mark(watermark: float) -> Marked:
    return Marked((EmptySplit(),), watermark=watermark)


@dataclass
class _Timed(Split):
    """Timed batches, each with the highest window that was closed before it."""

    grid: Grid
    blocks: list[tuple[Reach, int]]

    def __post_init__(self) -> None:
        self.size = sum(reach.block.count for reach, _ in self.blocks)

    def __str__(self) -> str:
        return f"{self.size:,} records on their way into windows"

    def batches(self, context: Context, demand: Pushdown) -> Iterator[Batch]:
        # Grids of ints and of floats can be equal.
        key = WindowAssigner, repr(self.grid)
        if key not in context.shared:
            context.shared[key] = WindowAssigner(self.grid)
        for reach, closed in self.blocks:
            yield from context.shared[key].assign(reach.batch(), closed, context)


class _Clock:
    """The highest window that is closed, and the highest that has a record, kept in the state."""

    def __init__(self, attempt: Attempt, key: str, grid: Grid) -> None:
        self._marks, self._key, self._grid = attempt.state.marks, f"{key}:windows", grid
        self._closed, self._entered = self._marks.get(self._key, (NONE_CLOSED, NONE_CLOSED))
        self._blocks: list[tuple[Reach, int]] = []
        self.held_bytes = 0

    @property
    def has_open_windows(self) -> bool:
        return bool(self._entered > self._closed)

    def take(self, reach: Reach) -> None:
        self._blocks.append((reach, self._closed))
        self.held_bytes += len(reach.block.data)
        self._closed = max(self._closed, reach.closes)
        self._entered = max(self._entered, reach.enters)

    def close_all(self) -> None:
        self._closed = self._entered

    def work(self) -> Marked:
        split, self._blocks, self.held_bytes = _Timed(self._grid, self._blocks), [], 0
        self._marks[self._key] = self._closed, self._entered
        return Marked((split,), watermark=self._grid.bounds()(self._closed).end)


async def windowed(attempt: Attempt, key: str, node: Windowed, works: Works) -> Works:
    clock = _Clock(attempt, key, node.timing.grid)
    most = min(_MOST_BYTES, attempt.options.memory // _PART_OF_MEMORY)
    async with aclosing(_timed(attempt, key, node, works)) as events:
        async for event in events:
            if isinstance(event, Barrier):
                yield event
            elif isinstance(event, Reach):
                clock.take(event)
                if clock.held_bytes >= most:
                    yield clock.work()
            elif isinstance(event, Done):
                if clock.held_bytes:
                    yield clock.work()
            elif clock.has_open_windows:
                clock.close_all()
                attempt.epochs.note_progress()
                yield clock.work()


async def _timed(
    attempt: Attempt, key: str, node: Windowed, works: Works
) -> AsyncGenerator[Reach | Done | Barrier | None, None]:
    """The events of the first half, and None for a silence of `idle` seconds.

    Time spent held up by a slow consumer is no silence, and nor is a backlog being worked off.
    """
    step, in_flight = attempt.worker_group.define(node.timing), deque[str | None]()

    async def timing() -> Works:
        async with aclosing(works):
            async for work in works:
                if isinstance(work, Work):
                    in_flight.append(_file_name(work))
                    work = work.then(step, waits=node.timing.waits)
                yield work

    stage = StageScheduler(attempt, key, str(node.label), ToDriver(Reaching(node.timing.grid)))
    events, left = stage.run(timing()), node.idle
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
            left = node.idle
            yield event.decode()._replace(file_name=in_flight[0])
            continue
        if isinstance(event, Done):
            in_flight.popleft()
        yield event


def _file_name(work: Work) -> str | None:
    split = work.splits[0]
    return split.file_name() if isinstance(split, Split) else None
