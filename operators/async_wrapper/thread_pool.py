"""Threads for functions that block.

They are daemons, unlike an executor's, so a call that never returns cannot hold up the exit. A
thread stays with one call from start to end, since what a generator opened may be tied to it.
"""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any, TypeAlias

from flowmr.operators.calls.caller import discard_awaitables

# The error is a value because a future refuses to raise StopIteration.
ResultOrError: TypeAlias = tuple[Any, BaseException | None]
_QueuedCall: TypeAlias = tuple[Callable[[], Any], asyncio.Future[ResultOrError]]


class CallThread:
    """Runs calls one at a time, with the context variables of the task that made it."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[_QueuedCall | None] = SimpleQueue()
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._serve,), name="flowmr-call", daemon=True).start()

    async def run(self, call: Callable[[], Any]) -> ResultOrError:
        reply: asyncio.Future[ResultOrError] = asyncio.get_running_loop().create_future()
        self._requests.put((call, reply))
        try:
            return await reply
        except asyncio.CancelledError:
            if not reply.cancelled():
                discard_awaitables([reply.result()[0]])
            raise

    def stop(self) -> None:
        self._requests.put(None)

    def _serve(self) -> None:
        for call, reply in iter(self._requests.get, None):
            if reply.cancelled():
                continue
            result_or_error = try_call(call)
            try:
                reply.get_loop().call_soon_threadsafe(_deliver, reply, result_or_error)
            except RuntimeError:  # The run is over, and its loop is closed.
                with suppress(RuntimeError):
                    discard_awaitables([result_or_error[0]])


def try_call(call: Callable[[], Any]) -> ResultOrError:
    try:
        return call(), None
    except BaseException as error:
        return None, error


def _deliver(reply: asyncio.Future[ResultOrError], result_or_error: ResultOrError) -> None:
    if reply.cancelled():
        discard_awaitables([result_or_error[0]])
    else:
        reply.set_result(result_or_error)


class ThreadPool:
    """Threads that are started when none is idle, and kept until `close`."""

    def __init__(self) -> None:
        self._idle: list[CallThread] = []
        self._closed = False

    @contextmanager
    def borrow(self) -> Iterator[CallThread]:
        thread = self._idle.pop() if self._idle else CallThread()
        try:
            yield thread
        except BaseException:
            # It may still be inside a call that was cancelled.
            thread.stop()
            raise
        self._idle.append(thread)
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().stop()
