"""A worker's part of a step's `concurrency` and `rate`, which are caps for the whole job.

The workers' parts add up to the caps exactly, so workers never need to coordinate.
"""

from __future__ import annotations

import asyncio
from collections import deque
from time import monotonic

from flowmr.operators.context import Context
from flowmr.operators.protocols import DEFAULT_CONCURRENCY

# Timers are this coarse, in seconds. A call that is late by less does not delay the next.
_TIMER_SLACK = 0.002


class FifoSemaphore:
    """A fair semaphore. asyncio's own slows down in proportion to the waiters that it has woken."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiters: deque[asyncio.Future[None]] = deque()

    async def acquire(self) -> None:
        if self._free:
            self._free -= 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled():
                self.release()
            raise

    def release(self) -> None:
        while self._waiters:
            waiter = self._waiters.popleft()
            if not waiter.done():
                waiter.set_result(None)
                return
        self._free += 1


class RateLimiter:
    """Spaces calls evenly. Idle time is not saved up for a burst."""

    def __init__(self, interval: float, delay: float) -> None:
        self._interval = interval
        self._due = monotonic() + delay
        self._queue = FifoSemaphore(1)

    async def wait(self) -> None:
        await self._queue.acquire()
        try:
            while (early := self._due - monotonic()) > 0:
                await asyncio.sleep(max(early, _TIMER_SLACK / 2))
            self._due = max(self._due, monotonic() - _TIMER_SLACK) + self._interval
        finally:
            self._queue.release()


class CallLimits:
    """What one step may do in one worker, over all the splits that it is working on."""

    def __init__(self, context: Context, concurrency: int | None, rate: float | None) -> None:
        # If `concurrency` is below the number of workers, only that many workers run this step.
        workers = min(context.workers, concurrency or context.workers)
        each, remainder = divmod(concurrency or DEFAULT_CONCURRENCY, workers)
        self.concurrency = max(1, each + (context.worker < remainder))
        self.slots = FifoSemaphore(self.concurrency)
        self.rate_limiter = (
            None if rate is None else RateLimiter(workers / rate, context.worker / rate)
        )
