"""A task's log records and other ambient events, which reach the caller with the task's result.

So they are taken once, however often Ray runs the task. Many go to the object store, which spills.
"""

from __future__ import annotations

import threading
from collections.abc import Callable

from flowmr.engines.ray.object_store import Serialized

_CHUNK_BYTES = 1 << 20


class EventBuffer:
    def __init__(self) -> None:
        self._chunks: list[Serialized] = []
        self._events: list[bytes] = []
        self._size = 0
        self._lock = threading.RLock()

    def add(self, event: bytes) -> None:
        with self._lock:
            self._events.append(event)
            self._size += len(event)
            if self._size >= _CHUNK_BYTES:
                self._end_chunk()

    def close(self) -> list[Serialized]:
        with self._lock:
            if self._events:
                self._end_chunk()
            return self._chunks

    def _end_chunk(self) -> None:
        events, self._events, self._size = self._events, [], 0
        self._chunks.append(Serialized.of(events))


def deliver_events(chunks: list[Serialized], receive: Callable[[bytes], None]) -> None:
    for chunk in chunks:
        for event in chunk.load():
            receive(event)
