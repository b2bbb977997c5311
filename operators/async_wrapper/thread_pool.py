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

from flowmr.operators.calls.caller import abandon

# A result or an error. The error is a value because a future refuses to raise StopIteration.
Answer: TypeAlias = tuple[Any, BaseException | None]
_Request: TypeAlias = tuple[Callable[[], Any], asyncio.Future[Answer]]


class Thread:
    """Runs calls one at a time, with the context variables of the task that made it."""

    def __init__(self) -> None:
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._serve,), name="flowmr-call", daemon=True).start()

    async def run(self, call: Callable[[], Any]) -> Answer:
        reply: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._requests.put((call, reply))
        try:
            return await reply
        except asyncio.CancelledError:
            if not reply.cancelled():
                abandon([reply.result()[0]])
            raise

    def retire(self) -> None:
        self._requests.put(None)

    def _serve(self) -> None:
        for call, reply in iter(self._requests.get, None):
            if reply.cancelled():
                continue
            answer = attempt(call)
            try:
                reply.get_loop().call_soon_threadsafe(_deliver, reply, answer)
            except RuntimeError:  # The run is over, and its loop is closed.
                with suppress(RuntimeError):
                    abandon([answer[0]])


def attempt(call: Callable[[], Any]) -> Answer:
    try:
        return call(), None
    except BaseException as error:
        return None, error


def _deliver(reply: asyncio.Future[Answer], answer: Answer) -> None:
    if reply.cancelled():
        abandon([answer[0]])
    else:
        reply.set_result(answer)


class Threads:
    """Threads that are started when none is idle, and kept until `close`."""

    def __init__(self) -> None:
        self._idle: list[Thread] = []
        self._closed = False

    @contextmanager
    def borrow(self) -> Iterator[Thread]:
        thread = self._idle.pop() if self._idle else Thread()
        try:
            yield thread
        except BaseException:
            # It may still be inside a call that was cancelled.
            thread.retire()
            raise
        self._idle.append(thread)
        if self._closed:
            self.close()

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().retire()
