"""A worker's share of a step's `concurrency` and `rate`, which are caps for the whole job.

The shares add up to the caps exactly, so workers never need to ask each other.
"""

from __future__ import annotations

import asyncio
from collections import deque
from time import monotonic

from flowmr.operators.context import Context

DEFAULT_CONCURRENCY = 64

# Timers are this coarse, in seconds. A call that starts so much late does not delay the next.
_TIMER_SLACK = 0.002


class Slots:
    """A first-come semaphore. asyncio's takes time in proportion to the number that it woke."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiters: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> None:
        if self._free:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiters.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()
            raise

    def release(self) -> None:
        while self._waiters:
            turn = self._waiters.popleft()
            if not turn.done():
                turn.set_result(None)
                return
        self._free += 1


class Metronome:
    """Spaces calls evenly. Time in which nobody asked is not saved up for a burst."""

    def __init__(self, interval: float, delay: float) -> None:
        self._interval = interval
        self._due = monotonic() + delay
        self._queue = Slots(1)

    async def tick(self) -> None:
        await self._queue.acquire()
        try:
            while (early := self._due - monotonic()) > 0:
                await asyncio.sleep(max(early, _TIMER_SLACK / 2))
            self._due = max(self._due, monotonic() - _TIMER_SLACK) + self._interval
        finally:
            self._queue.release()


class Limits:
    """What one step may do in one worker, over all the splits that it is working on."""

    def __init__(self, context: Context, concurrency: int | None, rate: float | None) -> None:
        # Workers numbered from an explicit `concurrency` up are given none of this step's work.
        sharers = min(context.workers, concurrency or context.workers)
        each, spare = divmod(concurrency or DEFAULT_CONCURRENCY, sharers)
        self.share = max(1, each + (context.worker < spare))
        self.slots = Slots(self.share)
        self.metronome = None if rate is None else Metronome(sharers / rate, context.worker / rate)
