"""Cuts one source into work. A feed outlives attempts, since its source may not rewind."""

from __future__ import annotations

import asyncio
from typing import Any

from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.operators.memory.spool import Spool, SpoolQuota
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, SplitSizer, Work, Works
from flowmr.runtime.meters import Meter
from flowmr.runtime.threads import SideThread

_SILENT_SECONDS = 1.0


class Scan:
    def __init__(
        self, source: Source, options: Options, allowance: SpoolQuota, tape: bool, meter: Meter
    ) -> None:
        self._source, self._options, self._meter = source, options, meter
        self._thread = SideThread()
        self._cursor: Cursor | None = None
        self._identity: asyncio.Future[Any] | None = None
        self._started = self._ended = False
        self._pending: asyncio.Future[tuple[Split | None, Any]] | None = None
        # The splits since the last epoch, each with the position after it.
        self._tape = Spool(allowance) if tape and not source.rewinds else None
        self._caught_up_in: Attempt | None = None

    async def open(self) -> None:
        self._cursor = await self._thread.call(self._meter.timed, self._source.open, self._options)

    async def identity(self) -> Any:
        """That of the input as the run first found it."""
        assert self._cursor
        self._identity = self._identity or self._thread.call(self._cursor.identity)
        return await asyncio.shield(self._identity)

    async def resume(self, marks: dict[str, Any], key: str) -> None:
        """Go to where a checkpoint left off.

        Input that cannot rewind is known only by reading it, so it is checked here even if the
        run needs no more of it.
        """
        assert self._cursor
        if (position := marks.get(f"{key}:position")) is not None:
            await self._thread.call(self._cursor.seek, position)
        if marks.get(f"{key}:ended") and await self._thread.call(self._cursor.take, 1):
            raise ConfigError(
                f"{self._source.describe()} has more records than it had when the checkpoint was "
                "made. Delete the checkpoint to start again."
            )

    async def works(self, attempt: Attempt, key: str, resumable: bool) -> Works:
        """If `resumable`, the run stops where this source ends, and a later one goes on."""
        marks, epochs = attempt.state.marks, attempt.epochs
        cursor = await self._cursor_at(marks.get(f"{key}:position"))
        pace = SplitSizer(cursor.first_split_size, attempt.options.mappers, cursor.total)
        pace.issued = pace.done = marks.get(f"{key}:size", 0)

        def issue(split: Split, position: Any) -> Work:
            if resumable and f"{key}:position" not in marks:
                epochs.insist()  # Where a growing input starts may depend on when it was opened.
            pace.issued += split.size
            marks[f"{key}:position"], marks[f"{key}:size"] = position, pace.issued
            epochs.note_progress()
            return Work((split,), pace=pace)

        for block in self._tape or ():
            yield issue(*block.decode())
        self._caught_up_in = attempt
        while not self._ended and not epochs.stopping.done():
            if epochs.due():
                yield Barrier()
            size = pace.next_size(cursor.max_split_size)
            self._pending = self._pending or self._thread.call(
                self._meter.timed, _take, cursor, size
            )
            waits: list[asyncio.Future[Any]] = [self._pending, epochs.stopping]
            # Even a silent source has to send its barrier when another's progress calls for one.
            left = epochs.seconds_left()
            timeout = _SILENT_SECONDS if left is None else left
            await asyncio.wait(waits, timeout=timeout, return_when="FIRST_COMPLETED")
            if not self._pending.done():
                continue
            (split, position), self._pending = self._pending.result(), None
            if split is None:
                self._ended = True
                break
            if self._tape is not None:
                self._tape.append(Block.of((split, position)))
            if self._options.reader == "multiplex":
                with self._meter.working():
                    split = await split.load()
            yield issue(split, position)
        # What a stop has cut short must not pass for whole, unless no later run will want the rest.
        unfinished = not self._ended and (self._options.checkpoint or not self._source.live)
        if resumable or unfinished:
            yield Barrier(last=True)
        marks[f"{key}:ended"] = not self._source.rewinds and not self._source.follows

    def note_epoch(self, attempt: Attempt) -> None:
        if self._tape and self._caught_up_in is attempt:
            self._tape.truncate(0)

    def close(self) -> None:
        if self._pending:
            self._pending.cancel()
        if self._cursor:
            self._cursor.close()
        if self._tape is not None:
            self._tape.close()
        self._thread.shutdown()

    async def _cursor_at(self, position: Any) -> Cursor:
        assert self._cursor
        if not self._started or not self._source.rewinds:
            self._started = True
            return self._cursor
        before = await self.identity()
        self._cursor.close()
        self._pending, self._ended = None, False
        await self.open()
        if await self._thread.call(self._cursor.identity) != before:
            raise InputError(
                f"A worker died, and {self._source.describe()} cannot be read again, "
                "because it has changed since the run began."
            )
        if position is not None:
            await self._thread.call(self._cursor.seek, position)
        return self._cursor


def _take(cursor: Cursor, size: int) -> tuple[Split | None, Any]:
    return cursor.take(size), cursor.position()
