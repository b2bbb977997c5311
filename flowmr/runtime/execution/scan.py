"""Cuts one source into work. A scan outlives attempts, since its source may not rewind."""

from __future__ import annotations

import asyncio
import itertools
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.io.protocols import Cursor, Split
from flowmr.operators.storage.spool import Spool, SpoolQuota
from flowmr.planning.physical.nodes import ScanExec
from flowmr.runtime.checkpoint.progress import ScanProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, SplitSizer, Work, WorkStream
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.meters import Meter
from flowmr.runtime.threads import SideThread

T = TypeVar("T")
# A split or None at the end, and the position after it; or else the error in taking it.
_Taken = tuple[Split | None, Any] | Exception

# While its source is silent, a scan checks this often whether an epoch has become due.
_POLL_SECONDS = 1.0
# Splits that are cut together are held back for about this long at most.
_TAKING_SECONDS = 0.002


class _ScanMappers:
    """The `Mappers` of a cursor, which calls them from its own thread."""

    def __init__(self, workers: WorkerGroup, sizer: SplitSizer) -> None:
        self._workers, self._sizer = workers, sizer
        self._loop = asyncio.get_running_loop()
        self._turns = itertools.cycle(range(workers.size))

    @property
    def rate(self) -> float:
        return self._sizer.rate

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        async def call() -> None:
            # Whatever goes wrong here, the cursor will meet again when it does the work itself.
            with suppress(Exception):
                result = await self._workers.call_function(next(self._turns), Block.of(function))
                future.set_result(result)

        self._loop.call_soon_threadsafe(lambda: self._workers.scope.spawn(call()))
        return future


class Scan:
    def __init__(
        self, node: ScanExec, options: Options, meter: Meter, replay_quota: SpoolQuota | None
    ) -> None:
        """`replay_quota` is None if the run will never be retried."""
        self._key, self._source = node.key, node.logical.source
        self._options, self._meter = options, meter
        self._thread = SideThread()
        self._cursor: Cursor | None = None
        self._identity: asyncio.Future[tuple[Any, list[Any]]] | None = None
        self._started = self._ended = False
        self._pending: asyncio.Future[list[_Taken]] | None = None
        self._taken: deque[_Taken] = deque()
        # If the source cannot rewind: the splits since the last epoch, each with the next position.
        self._log = Spool(replay_quota) if replay_quota and not self._source.rewinds else None
        self._log_replayed_in: Attempt | None = None

    async def open(self) -> None:
        self._cursor = await self._thread.call(self._meter.timed, self._source.open, self._options)

    async def identify(self) -> tuple[Any, list[Any]]:
        """The cursor's identity and versions, as they were when the run first asked."""
        assert self._cursor
        self._identity = self._identity or self._thread.call(_identify, self._cursor)
        return await asyncio.shield(self._identity)

    async def resume(self, progress: ScanProgress) -> None:
        """Go to where a checkpoint left off.

        Input that cannot rewind is known only by reading it, so it is checked here even if the
        run needs no more of it.
        """
        assert self._cursor
        if progress.position is not None:
            await self._thread.call(self._cursor.seek, progress.position)
        extra = await self._thread.call(self._cursor.take, 1) if progress.ended else None
        if extra:
            raise ConfigError(
                f"{self._source.describe()} has more records than it had when the checkpoint was "
                "made. Delete the checkpoint to start again."
            )

    async def works(self, attempt: Attempt, resumable: bool) -> WorkStream:
        """If `resumable`, the run stops where this source ends, and a later one resumes there."""
        progress, epochs = attempt.progress(ScanProgress, self._key), attempt.epochs
        cursor = await self._cursor_at(progress.position)
        sizer = SplitSizer(
            cursor.first_split_size, attempt.options.mappers, cursor.total, progress.size
        )
        cursor.mappers = _ScanMappers(attempt.workers, sizer)

        def issue(split: Split, position: Any) -> Work:
            if resumable and progress.position is None:
                epochs.force()  # Where a growing input starts may depend on when it was opened.
            sizer.issued += split.size
            progress.position, progress.size = position, sizer.issued
            epochs.note_progress()
            return Work((split,), sizer=sizer)

        for block in self._log or ():
            yield issue(*block.decode())
        self._log_replayed_in = attempt
        while not self._ended and not epochs.stopping.done():
            if epochs.due():
                yield Barrier()
            if not self._taken:
                await self._take_more(attempt, cursor, sizer)
            if not self._taken:
                continue
            if isinstance(taken := self._taken.popleft(), Exception):
                raise taken
            split, position = taken
            if split is None:
                self._ended = True
                break
            if self._log is not None:
                self._log.append(Block.of((split, position)))
            if self._options.reader == "multiplex":
                with self._meter.working():
                    split = await split.load()
            yield issue(split, position)
        # After a stop, later stages must not take the input for complete and give final results.
        # A live source with no checkpoint is the exception, since no run will read the rest.
        unfinished = not self._ended and (self._options.checkpoint or not self._source.live)
        if resumable or unfinished:
            yield Barrier(last=True)
        progress.ended = not self._source.rewinds and not self._source.follows

    def note_epoch(self, attempt: Attempt) -> None:
        """Drop the logged splits, which the epoch covers, unless they are still being replayed."""
        if self._log and self._log_replayed_in is attempt:
            self._log.truncate(0)

    def close(self) -> None:
        if self._pending:
            self._pending.cancel()
        if self._cursor:
            self._cursor.close()
        if self._log is not None:
            self._log.close()
        self._thread.shutdown()

    async def _take_more(self, attempt: Attempt, cursor: Cursor, sizer: SplitSizer) -> None:
        """Stops waiting when an epoch may be due. The next call waits for the same splits."""
        if not self._pending:
            size = sizer.next_size(cursor.max_split_size)
            # A call on the thread costs the driver more than cutting a split of a file does.
            is_plain = self._source.rewinds and not attempt.may_stop_early
            count = sizer.count_steady_splits(size) if is_plain else 1
            self._pending = self._thread.call(self._meter.timed, _take, cursor, size, count)
        waits: list[asyncio.Future[Any]] = [self._pending, attempt.epochs.stopping]
        left = attempt.epochs.seconds_left()
        timeout = _POLL_SECONDS if left is None else left
        await asyncio.wait(waits, timeout=timeout, return_when="FIRST_COMPLETED")
        if self._pending.done():
            self._taken.extend(self._pending.result())
            self._pending = None

    async def _cursor_at(self, position: Any) -> Cursor:
        """A retry opens the source again, if it can rewind."""
        assert self._cursor
        if not self._started or not self._source.rewinds:
            self._started = True
            return self._cursor
        before = await self.identify()
        self._cursor.close()
        self._pending, self._ended = None, False
        self._taken.clear()
        if restarted := await self._thread.call(self._cursor.restart):
            self._cursor = restarted
        else:
            await self.open()
            if await self._thread.call(_identify, self._cursor) != before:
                raise InputError(
                    f"A worker died, and {self._source.describe()} cannot be read again, "
                    "because it has changed since the run began."
                )
        if position is not None:
            await self._thread.call(self._cursor.seek, position)
        return self._cursor


def _identify(cursor: Cursor) -> tuple[Any, list[Any]]:
    return cursor.identity(), cursor.versions()


def _take(cursor: Cursor, size: int, count: int) -> list[_Taken]:
    taken: list[_Taken] = []
    deadline = monotonic() + _TAKING_SECONDS
    try:
        for _ in range(count):
            split = cursor.take(size)
            taken.append((split, cursor.position()))
            if split is None or monotonic() > deadline:
                break
    except Exception as error:
        if not taken:
            raise
        taken.append(error)  # The splits before it may hold an earlier error.
    return taken
