"""The sinks that give records to the caller: all at the end, or as they come."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import WorkerError
from flowmr.operators.collect import Gather
from flowmr.operators.protocols import Sink

_QUEUED_BATCHES = 2


class Collect(Sink):
    collector = Gather()

    def __init__(self) -> None:
        self._records: list[Any] = []
        self._durable = False
        # The records, encoded for the checkpoint. Each is encoded once, however many epochs follow.
        self._saved: list[bytes] = []
        self._saved_count = 0

    def fingerprint(self) -> str:
        return "collect()"

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        self._durable = options.checkpoint is not None
        count, self._saved = saved or (0, [])
        if self._durable:
            self._records = [each for data in self._saved for each in Block(data).decode()]
        del self._records[count:]
        self._saved_count = count

    def accept(self, part: Batch) -> None:
        self._records += part.objects()

    def prepare(self) -> Any:
        if self._durable and len(self._records) > self._saved_count:
            self._saved.append(Block.of(self._records[self._saved_count :]).data)
        self._saved_count = len(self._records)
        return self._saved_count, self._saved

    def finish(self) -> list[Any]:
        return self._records


class CollectForIteration(Collect):
    """In place of a `Handoff`, for a job so small that the caller can wait for all of it."""

    def fingerprint(self) -> str:
        return "iteration"


class Handoff(Sink):
    """Passes records to a caller that iterates, from any thread or event loop.

    After a worker's death, the records that the caller already has are made again, and dropped.
    """

    collector = Gather()
    accepts_endless = True
    shows_output_early = True

    def __init__(self, ordered: bool) -> None:
        self._ordered = ordered
        self._changed = threading.Condition()
        self._queue: deque[list[Any]] = deque()
        self._request: Future[list[Any] | None] | None = None
        self._over = False
        self._durable = False
        # The records accepted in this attempt, and the most that any attempt has reached.
        self._position = 0
        self._reached: int | None = None

    def next(self) -> Future[list[Any] | None]:
        """For the caller: the next records, or None once the run is over."""
        request: Future[list[Any] | None] = Future()
        request.set_running_or_notify_cancel()
        with self._changed:
            self._request = request
            self._answer()
        return request

    def hang_up(self) -> None:
        """Called when the run is over, or when the caller wants no more records."""
        with self._changed:
            self._over = True
            self._answer()

    def fingerprint(self) -> str:
        return "iteration"

    def open(self, options: Options, saved: int | None, endless: bool) -> None:
        self._durable = options.checkpoint is not None
        self._position = saved or 0
        if self._reached is None:
            self._reached = self._position
        if self._reached > self._position and not self._ordered:
            raise WorkerError(
                "A worker died after you had been given part of an unordered result, so the rest "
                "cannot be told from it. Use collect(), a writer, or sort_by before iterating."
            )

    def accept(self, part: Batch) -> None:
        assert self._reached is not None
        records = part.objects()[max(0, self._reached - self._position) :]
        self._position += len(part)
        self._reached = max(self._reached, self._position)
        with self._changed:
            self._changed.wait_for(lambda: len(self._queue) < _QUEUED_BATCHES or self._over)
            if records:
                self._queue.append(records)
                self._answer()

    def prepare(self) -> int:
        if self._durable:
            # A checkpoint must not pass a record until the caller has finished with it.
            with self._changed:
                self._changed.wait_for(lambda: self._request or self._over)
                if not self._request:
                    raise WorkerError("The caller stopped iterating.")
        return self._position

    def finish(self) -> None:
        pass

    def _answer(self) -> None:
        """Complete the caller's request, if there is one and anything to tell it."""
        if self._request and (self._queue or self._over):
            request, self._request = self._request, None
            request.set_result(self._queue.popleft() if self._queue else None)
        self._changed.notify_all()
