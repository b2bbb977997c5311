"""One call of a function that waits: made on the event loop or in a thread, then awaited.

A call holds one of its step's concurrency slots while it runs. If a `flat_map` generator gets far
ahead of the reader, it gives up the slot until its records are read, so that an endless generator
cannot starve another split.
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
from flowmr.batch_limits import TARGET_BATCH_BYTES, extra_bytes
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.async_wrapper.limits import CallLimits
from flowmr.operators.async_wrapper.thread_pool import CallThread, ThreadPool, try_call
from flowmr.operators.calls.batch_size import MAX_SLICE_ROWS, BatchSizer
from flowmr.operators.calls.python_loop.flat_map import pull_items
from flowmr.operators.elementwise.function_operator import FunctionOperator


class AsyncCaller:
    """What all the calls of one step share in a worker: its function, limits and threads."""

    def __init__(self, operator: FunctionOperator) -> None:
        step, context = operator.step, operator.caller.context
        self.operator = operator
        self.caller = operator.caller
        self.limits = CallLimits(context, step.concurrency, step.rate)
        self.flattens = self.caller.flattens
        # A function that is known to give awaitables is called on the loop, never in a thread.
        self._gives_awaitables = step.function.is_async
        self._threads = None if step.concurrency is None else ThreadPool()
        self._in_flight, self._timed_until = 0, 0.0
        if self._threads:
            context.exits.callback(self._threads.close)

    def borrow_thread(self) -> AbstractContextManager[CallThread | None]:
        """A thread for a function that may block, or None for one that is called on the loop."""
        blocks = not self._gives_awaitables
        return self._threads.borrow() if self._threads and blocks else nullcontext()

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        """Calls overlap, so the function's time is the time for which any is in flight."""
        self._in_flight += 1
        if self._in_flight == 1:
            self._timed_until = perf_counter()
        try:
            yield
        finally:
            self._in_flight -= 1
            started, self._timed_until = self._timed_until, perf_counter()
            counters = self.caller.context.counters
            counters.add_python_work(str(self.caller.label), 0, self._timed_until - started)

    def call(self, argument: Any) -> Any:
        """Call the function, on whatever thread this is. The result may need awaiting."""
        result = self.caller.function(argument)
        if inspect.isawaitable(result) or (self.flattens and isinstance(result, AsyncIterable)):
            self._gives_awaitables = True
        return result


class AsyncCall:
    """The call for one row. `on_progress` is told when it has records to give, and when it ends."""

    def __init__(
        self,
        async_caller: AsyncCaller,
        batch: Batch,
        row: int,
        on_progress: Callable[[AsyncCall], None],
    ) -> None:
        self.batch = batch
        self.row = row
        self.done = False
        # For `flat_map`, the records that have not been taken yet.
        self.result: Any = [] if async_caller.flattens else None
        self.error: BaseException | None = None
        # The size of `result` when the call ended.
        self.nbytes = 0
        self._async_caller = async_caller
        self._on_progress = on_progress
        self._has_slot = False
        self._taken: asyncio.Event | None = None

    @property
    def is_streamed(self) -> bool:
        """Whether its records may be taken before it ends."""
        return self._async_caller.flattens and not self._async_caller.caller.skipping

    @property
    def _is_far_ahead(self) -> bool:
        return len(self.result) >= MAX_SLICE_ROWS or extra_bytes(self.result) > TARGET_BATCH_BYTES

    def take(self) -> Any:
        """The result, or the records so far."""
        result, self.result = self.result, []
        if self._taken:
            self._taken.set()
        return result

    async def run(self, call: Callable[[], Any]) -> None:
        limits = self._async_caller.limits
        try:
            await limits.slots.acquire()
            self._has_slot = True
            with self._async_caller.measure_time():
                if limits.rate_limiter:
                    await limits.rate_limiter.wait()
                with self._async_caller.borrow_thread() as thread:
                    result, self.error = await thread.run(call) if thread else try_call(call)
                    if self.error is None:
                        await self._await_result(result, thread)
        except BaseException as error:
            # This includes CancelledError, which the function may raise itself. If the task was
            # really cancelled, nobody reads the error.
            self.error = error
        finally:
            if self._has_slot:
                limits.slots.release()
            self.done = True
            self._on_progress(self)

    async def _await_result(self, result: Any, thread: CallThread | None) -> None:
        if inspect.isawaitable(result):
            result = await result
        if not self._async_caller.flattens:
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
                count = len(self.result)
                if count == 1:
                    self._on_progress(self)
                elif count % MAX_SLICE_ROWS == 0 or (count.bit_count() == 1 and self._is_far_ahead):
                    await self._pause()

    async def _drain(self, iterable: Iterable[Any], thread: CallThread | None) -> None:
        iterator, sizer = iter(iterable), BatchSizer()
        while True:
            records: list[Any] = []
            size, started = sizer.size, perf_counter()
            pull = partial(pull_items, iterator, size, records)
            self.error = (await thread.run(pull))[0] if thread else pull()
            self.result += records
            if self.error is not None or len(records) < size:
                return
            sizer.adjust(size, perf_counter() - started, extra_bytes(records))
            self._on_progress(self)
            await self._pause()

    async def _pause(self) -> None:
        """Yield to the loop; and if many records are unread, wait until they are taken."""
        if not self.is_streamed or not self._is_far_ahead:
            await asyncio.sleep(0)
            return
        slots = self._async_caller.limits.slots
        self._taken = asyncio.Event()
        self._has_slot = False
        slots.release()
        await self._taken.wait()
        await slots.acquire()
        self._has_slot = True
