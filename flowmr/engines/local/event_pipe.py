"""The pipe on which a pool's workers send the caller log records and other ambient events.

The rings would not do: they move only while a worker's event loop runs, and a function may log for
minutes in one call, or crash just after. A write here blocks while the pipe is full. The system
keeps a small write whole, so an event goes in frames of at most that size.
"""

from __future__ import annotations

import asyncio
import os
import select
import struct
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context

from flowmr.runtime.threads import SideThread

# The writing thread, the run's number, the event's size, and where in it the frame begins.
_HEADER = struct.Struct("4Q")
_FRAME_BYTES = select.PIPE_BUF - _HEADER.size
# No less than the pipe holds, so that one read takes all that was written before it.
_READ_BYTES = 1 << 20


def write_event(descriptor: int, run: int, event: bytes) -> None:
    thread = threading.get_native_id()
    with suppress(BrokenPipeError):  # The pool is being killed.
        for start in range(0, len(event), _FRAME_BYTES):
            header = _HEADER.pack(thread, run, len(event), start)
            os.write(descriptor, header + event[start : start + _FRAME_BYTES])


class EventPipe:
    """The driver's end. Each run watches it, and the first to look delivers for all."""

    def __init__(self) -> None:
        self._reader, self.writer = os.pipe()
        os.set_blocking(self._reader, False)
        self._receivers: dict[int, Callable[[bytes], None]] = {}
        # What has come of an event, by its thread and its size.
        self._unfinished: dict[tuple[int, int], bytearray] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    @asynccontextmanager
    async def listen(self, run: int, receive: Callable[[bytes], None]) -> AsyncIterator[None]:
        """When the block is left, all that the workers have written has been received."""
        loop, threads = asyncio.get_running_loop(), list[SideThread]()

        def deliver() -> asyncio.Future[None]:
            # A handler may block, and most runs have no event.
            threads[:] = threads or [SideThread()]
            return threads[0].call(self._deliver, receive)

        def on_readable() -> None:
            loop.remove_reader(self._reader)
            deliver().add_done_callback(watch)

        def watch(_: object = None) -> None:
            if is_listening:
                loop.add_reader(self._reader, on_readable)

        is_listening, context = True, copy_context()
        self._receivers[run] = lambda event: context.run(receive, event)
        watch()
        try:
            yield
        finally:
            is_listening = False
            loop.remove_reader(self._reader)
            try:
                if self._is_readable() or self._lock.locked():
                    await deliver()
            finally:
                del self._receivers[run]
                for thread in threads:
                    thread.shutdown()

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            os.close(self._reader)
            os.close(self.writer)

    def _is_readable(self) -> bool:
        poll = select.poll()
        poll.register(self._reader, select.POLLIN)
        return bool(poll.poll(0))

    def _deliver(self, receive_late: Callable[[bytes], None]) -> None:
        """`receive_late` takes the events of runs that have ended."""
        with self._lock:
            try:
                data, at = b"" if self._is_closed else os.read(self._reader, _READ_BYTES), 0
            except BlockingIOError:
                return
            while at < len(data):
                thread, run, size, start = _HEADER.unpack_from(data, at)
                at += _HEADER.size
                frame = data[at : (at := at + min(size - start, _FRAME_BYTES))]
                if event := frame if len(frame) == size else self._join(thread, size, start, frame):
                    self._receivers.get(run, receive_late)(event)

    def _join(self, thread: int, size: int, start: int, frame: bytes) -> bytes | None:
        """The event, if this frame ends it. An interrupt may have cut the thread's last short."""
        event = self._unfinished.setdefault((thread, size), bytearray())
        event[start:] = frame
        return bytes(self._unfinished.pop((thread, size))) if len(event) == size else None
