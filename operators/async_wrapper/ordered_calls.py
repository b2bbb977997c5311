"""Many calls in flight at once, with their results in the order of the rows.

A feeder task starts a call for each row as slots come free, without pausing at the ends of batches.
The reader takes finished calls from the front of the queue. When it leaves, the rest are cancelled.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from typing import Any

from flowmr.batch import Batch
from flowmr.batch_limits import MAX_BATCH_BYTES
from flowmr.kernels._native import sample_sizes
from flowmr.operators.async_wrapper.call import AsyncCall, AsyncCaller
from flowmr.operators.async_wrapper.limits import FifoSemaphore
from flowmr.operators.calls.batch_size import MAX_SLICE_ROWS
from flowmr.operators.calls.caller import CallResults, as_objects, discard_awaitables
from flowmr.operators.records import objects

# For each slot, how many results may wait behind a slow call before no more calls start.
_LOOKAHEAD = 16
# Nor do any start while the results that wait are larger than this.
_MAX_UNREAD_BYTES = 2 * MAX_BATCH_BYTES


class OrderedCalls:
    """The calls of one split."""

    def __init__(self, async_caller: AsyncCaller) -> None:
        self._async_caller = async_caller
        self._operator = async_caller.operator
        self._calls: deque[AsyncCall] = deque()
        self._tasks: dict[AsyncCall, asyncio.Task[None]] = {}
        self._unfinished = FifoSemaphore(async_caller.limits.concurrency)
        self._unread = FifoSemaphore(async_caller.limits.concurrency * _LOOKAHEAD)
        self._progress = asyncio.Event()
        self._failed = False
        self._unread_bytes = 0
        self._results_taken = asyncio.Event()

    async def run(
        self, started: CallResults, batches: AsyncIterator[Batch]
    ) -> AsyncGenerator[Batch]:
        """The step's output for the rest of the batch that was `started`, and then `batches`."""
        feeder = asyncio.create_task(self._feed(started, batches))
        feeder.add_done_callback(lambda _: self._progress.set())
        try:
            while self._calls or not feeder.done():
                if ready := self._take_ready():
                    for output in self._operator.emit(ready):
                        yield output
                else:
                    self._progress.clear()
                    await self._progress.wait()
            feeder.result()
        finally:
            tasks = [feeder, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            try:
                await asyncio.gather(*tasks, return_exceptions=True)
            finally:
                discard_awaitables(objects(started.results))

    async def _feed(self, started: CallResults, batches: AsyncIterator[Batch]) -> None:
        first = as_objects(started.batch)
        for position in range(len(started.results)):
            await self._start(first, started.start + position, _replay(started, position))
        await self._start_rows(first, started.stop)
        async for batch in batches:
            await self._start_rows(as_objects(batch), 0)

    async def _start_rows(self, batch: Batch, start: int) -> None:
        async_caller = self._async_caller
        arguments = objects(self._operator.step.arguments(batch))
        for row, argument in enumerate(arguments[start:], start):
            await self._start(batch, row, partial(async_caller.call, argument))
            async_caller.caller.context.counters.python_calls += 1

    async def _start(self, batch: Batch, row: int, function: Callable[[], Any]) -> None:
        await self._unread.acquire()
        await self._unfinished.acquire()
        while self._unread_bytes > _MAX_UNREAD_BYTES:
            self._results_taken.clear()
            await self._results_taken.wait()
        if self._failed:
            # The reader will stop at the failure, so no later row is worth a call.
            raise asyncio.CancelledError
        call = AsyncCall(self._async_caller, batch, row, self._on_progress)
        self._calls.append(call)
        self._tasks[call] = asyncio.create_task(call.run(function))

    def _on_progress(self, call: AsyncCall) -> None:
        if call.done:
            if call.error is not None and not self._async_caller.caller.skips(call.error):
                self._failed = True
            call.nbytes = sample_sizes([call.result])[0]
            self._unread_bytes += call.nbytes
            del self._tasks[call]
            self._unfinished.release()
        if call is self._calls[0]:
            self._progress.set()

    def _take_ready(self) -> CallResults | None:
        """The results that are ready at the front of the queue, from one batch."""
        calls = self._calls
        if not calls:
            return None
        results: list[Any] = []
        ready, records = CallResults(calls[0].batch, calls[0].row, results), 0
        while calls and calls[0].batch is ready.batch and records < MAX_SLICE_ROWS:
            call = calls[0]
            if not call.done:
                if call.is_streamed and call.result:
                    results.append(call.take())
                break
            if call.error is not None:
                ready.failures[len(results)] = call.error
            results.append(calls.popleft().take())
            records += len(results[-1]) if self._async_caller.flattens else 1
            self._unread_bytes -= call.nbytes
            self._results_taken.set()
            self._unread.release()
        return ready if results else None


def _replay(started: CallResults, position: int) -> Callable[[], Any]:
    """A function that repeats the result or the error of a call that has been made."""

    def call() -> Any:
        if position in started.failures:
            raise started.failures[position]
        return objects(started.results)[position]

    return call
