"""One call of a function that waits: made on the loop or in a thread, then awaited.

A flight holds one of its step's slots while it runs. If its iterable gets far ahead of the reader,
it lends the slot back until it is read, so an endless generator cannot starve another split.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from time import perf_counter
from typing import Any

from flowmr.batch import Batch
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.async_wrapper.limits import Limits
from flowmr.operators.async_wrapper.thread_pool import Thread, Threads, attempt
from flowmr.operators.calls.batch_size import MAX_SLICE_ROWS, BatchSizer
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.flat_map import Expander, pull


class Launcher:
    """What the flights of one step share in a worker."""

    def __init__(self, caller: Caller, limits: Limits, threaded: bool) -> None:
        self.caller = caller
        self.limits = limits
        self.expands = isinstance(caller, Expander)
        # The function is known to give things to await, so it needs the loop and no thread.
        self.awaits = caller.is_async
        self._threads = Threads() if threaded else None
        self._in_flight, self._timed_until = 0, 0.0
        if self._threads:
            caller.context.exits.callback(self._threads.close)

    def thread(self) -> AbstractContextManager[Thread | None]:
        return self._threads.borrow() if self._threads and not self.awaits else nullcontext()

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Calls overlap, so the function's time is the time for which any is in flight."""
        self._in_flight += 1
        if self._in_flight == 1:
            self._timed_until = perf_counter()
        try:
            yield
        finally:
            self._in_flight -= 1
            began, self._timed_until = self._timed_until, perf_counter()
            seconds = self.caller.context.counters.python_seconds
            seconds[str(self.caller.label)] += self._timed_until - began  # type: ignore[assignment]

    def call(self, argument: Any) -> Any:
        result = self.caller.function(argument)
        if inspect.isawaitable(result) or (self.expands and isinstance(result, AsyncIterable)):
            self.awaits = True
        return result


class Flight:
    """The call for one row. `changed` is called with it when it has records to give, or ends."""

    def __init__(
        self, launcher: Launcher, batch: Batch, row: int, changed: Callable[[Flight], None]
    ) -> None:
        self.batch = batch
        self.row = row
        self.done = False
        # For `flat_map`, the records that have not been taken yet.
        self.result: Any = [] if launcher.expands else None
        self.error: BaseException | None = None
        self._launcher = launcher
        self._changed = changed
        self._has_slot = False
        self._taken: asyncio.Event | None = None

    @property
    def streams(self) -> bool:
        """Whether its records may be taken before it ends."""
        return self._launcher.expands and not self._launcher.caller.skipping

    def take(self) -> Any:
        """The result, or the records so far."""
        result, self.result = self.result, []
        if self._taken:
            self._taken.set()
        return result

    async def run(self, call: Callable[[], Any]) -> None:
        limits = self._launcher.limits
        try:
            await limits.slots.acquire()
            self._has_slot = True
            with self._launcher.timing():
                if limits.metronome:
                    await limits.metronome.tick()
                with self._launcher.thread() as thread:
                    result, self.error = await thread.run(call) if thread else attempt(call)
                    if self.error is None:
                        await self._settle(result, thread)
        except BaseException as error:
            # A cancellation that nobody asked of this task is the function's own failure.
            self.error = error
        finally:
            if self._has_slot:
                limits.slots.release()
            self.done = True
            self._changed(self)

    async def _settle(self, result: Any, thread: Thread | None) -> None:
        if inspect.isawaitable(result):
            result = await result
        if not self._launcher.expands:
            self.result = result
        elif type(result) in (list, tuple):
            self.result += result
        elif isinstance(result, AsyncIterable):
            await self._drain_async(result)
        else:
            await self._drain(result, thread)

    async def _drain_async(self, iterable: AsyncIterable[Any]) -> None:
        async with closed_after(aiter(iterable)) as records:
            async for record in records:
                self.result.append(record)
                if len(self.result) == 1:
                    self._changed(self)
                elif len(self.result) % MAX_SLICE_ROWS == 0:
                    await self._pause()

    async def _drain(self, iterable: Iterable[Any], thread: Thread | None) -> None:
        iterator, pace = iter(iterable), BatchSizer()
        while True:
            records: list[Any] = []
            size, began = pace.size, perf_counter()
            step = partial(pull, iterator, size, records)
            self.error = (await thread.run(step))[0] if thread else step()
            self.result += records
            if self.error is not None or len(records) < size:
                return
            pace.note(size, perf_counter() - began)
            self._changed(self)
            await self._pause()

    async def _pause(self) -> None:
        """Give the loop a turn; and if enough records are waiting, wait until they are taken."""
        if not self.streams or len(self.result) < MAX_SLICE_ROWS:
            await asyncio.sleep(0)
            return
        slots = self._launcher.limits.slots
        self._taken = asyncio.Event()
        self._has_slot = False
        slots.release()
        await self._taken.wait()
        await slots.acquire()
        self._has_slot = True
