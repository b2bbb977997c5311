"""A thread for calls that block, which never keeps the interpreter from exiting."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class SideThread:
    """Makes its calls one at a time, in order. The standard pool would be joined at exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        # How many times `call` was used, and how many of those are over. One thread writes each.
        self._asked = self._answered = 0
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._serve,), name="flowmr", daemon=True).start()

    def call(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Cancelling the future skips a call that has not begun.

        The driver makes such calls for every split, and `run_in_executor` costs several times more.
        """
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()

        def settle(setter: Callable[[Any], None], outcome: Any) -> None:
            if not future.cancelled():
                setter(outcome)

        def job() -> None:
            result = None if future.cancelled() else _attempt(future, function, arguments)
            self._answered += 1
            if result:
                with suppress(RuntimeError):  # The loop has closed, so nobody waits.
                    loop.call_soon_threadsafe(settle, *result)

        self._asked += 1
        self._jobs.put(job)
        return future

    async def call_quick(self, function: Callable[..., T], *arguments: Any) -> T:
        """`call`, for a function that never blocks. The loop makes it if the thread is idle."""
        if self._asked == self._answered:
            return function(*arguments)
        return await self.call(function, *arguments)

    def submit(self, function: Callable[[], T]) -> Future[T]:
        """`call`, for a caller that blocks."""
        future: Future[T] = Future()

        def job() -> None:
            setter, outcome = _attempt(future, function, ())
            setter(outcome)

        self._jobs.put(job)
        return future

    def shutdown(self) -> None:
        self._jobs.put(None)

    def _serve(self) -> None:
        for job in iter(self._jobs.get, None):
            job()


def _attempt(
    future: asyncio.Future[T] | Future[T], function: Callable[..., T], arguments: tuple[Any, ...]
) -> tuple[Callable[[Any], None], Any]:
    """Make a call. Gives the method that will settle `future`, and what to pass to it."""
    try:
        return future.set_result, function(*arguments)
    except BaseException as error:
        return future.set_exception, error
