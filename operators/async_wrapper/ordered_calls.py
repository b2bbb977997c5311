"""Many calls in flight at once, with their results in the order of the rows.

A feeder task starts a flight for each row as slots come free, across the ends of batches. The
reader takes finished flights from the front. When the reader leaves, nothing is left running.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from functools import partial
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.operators.async_wrapper.call import Flight, Launcher
from flowmr.operators.async_wrapper.limits import Slots
from flowmr.operators.calls.batch_size import MAX_SLICE_ROWS
from flowmr.operators.calls.caller import Outcome, abandon, as_objects
from flowmr.operators.records import objects

# For each slot, how many results may wait behind a slow call before no more calls start.
_LOOKAHEAD = 16


class Overlap:
    """The flights of one split. `arguments` gives the function's argument for each row."""

    def __init__(self, launcher: Launcher, arguments: Callable[[Batch], Records]) -> None:
        self._launcher = launcher
        self._arguments = arguments
        self._flights: deque[Flight] = deque()
        self._tasks: dict[Flight, asyncio.Task[None]] = {}
        self._unfinished = Slots(launcher.limits.share)
        self._untaken = Slots(launcher.limits.share * _LOOKAHEAD)
        self._progress = asyncio.Event()
        self._failed = False

    async def outcomes(
        self, batches: AsyncIterator[Batch], begun: Outcome | None = None
    ) -> AsyncGenerator[Outcome]:
        """Take over from the calls that were `begun` one after another, if any, and go on."""
        feeder = asyncio.create_task(self._feed(batches, begun))
        feeder.add_done_callback(lambda _: self._progress.set())
        try:
            while self._flights or not feeder.done():
                if outcome := self._take():
                    yield outcome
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
                if begun:
                    abandon(objects(begun.results))

    async def _feed(self, batches: AsyncIterator[Batch], begun: Outcome | None) -> None:
        if begun:
            first = as_objects(begun.batch)
            for position in range(len(begun.results)):
                await self._launch(first, begun.start + position, _replay(begun, position))
            await self._launch_rows(first, begun.stop)
        async for batch in batches:
            await self._launch_rows(as_objects(batch), 0)

    async def _launch_rows(self, batch: Batch, start: int) -> None:
        launcher = self._launcher
        for row, argument in enumerate(objects(self._arguments(batch))[start:], start):
            await self._launch(batch, row, partial(launcher.call, argument))
            launcher.caller.context.counters.python_calls += 1

    async def _launch(self, batch: Batch, row: int, call: Callable[[], Any]) -> None:
        await self._untaken.acquire()
        await self._unfinished.acquire()
        if self._failed:
            # The reader will stop at the failure, so no later row is worth a call.
            raise asyncio.CancelledError
        flight = Flight(self._launcher, batch, row, self._changed)
        self._flights.append(flight)
        self._tasks[flight] = asyncio.create_task(flight.run(call))

    def _changed(self, flight: Flight) -> None:
        if flight.done:
            if flight.error is not None and not self._launcher.caller.passes_over(flight.error):
                self._failed = True
            del self._tasks[flight]
            self._unfinished.release()
        if flight is self._flights[0]:
            self._progress.set()

    def _take(self) -> Outcome | None:
        """What is ready at the front, within one batch."""
        flights = self._flights
        if not flights:
            return None
        results: list[Any] = []
        outcome, records = Outcome(flights[0].batch, flights[0].row, results), 0
        while flights and flights[0].batch is outcome.batch and records < MAX_SLICE_ROWS:
            flight = flights[0]
            if not flight.done:
                if flight.streams and flight.result:
                    results.append(flight.take())
                break
            if flight.error is not None:
                outcome.failures[len(results)] = flight.error
            results.append(flights.popleft().take())
            records += len(results[-1]) if self._launcher.expands else 1
            self._untaken.release()
        return outcome if results else None


def _replay(begun: Outcome, position: int) -> Callable[[], Any]:
    """A call that does what the function has already done for this row."""

    def call() -> Any:
        if position in begun.failures:
            raise begun.failures[position]
        return objects(begun.results)[position]

    return call
