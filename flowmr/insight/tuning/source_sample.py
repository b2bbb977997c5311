"""The beginning of a source: what a first pass reads in a given time, and the same ever after."""

from __future__ import annotations

import math
from collections.abc import Iterator
from time import monotonic
from typing import Any

from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.operators.memory.spool import Spool, SpoolQuota

_TAPE_BYTES = 64 << 20


class Sample(Source):
    def __init__(self, source: Source, seconds: float) -> None:
        self.source, self.seconds = source, seconds
        self.on_error = source.on_error
        # What the first pass took, in the cursor's unit, and whether that was all there is.
        self.size = 0
        self.whole = False
        # The splits themselves, of a source that cannot give them again.
        self.tape: Spool | None = None
        self._measured = False

    def open(self, options: Options) -> Cursor:
        if self.tape is not None:
            return _Replay(self)
        cursor = self.source.open(options)
        if self._measured:
            return _Again(cursor, None if self.whole else self.size)
        self._measured = True
        if not self.source.rewinds:
            self.tape = Spool(SpoolQuota(_TAPE_BYTES, options.temp_dir))
        return _First(cursor, self, 2 * options.mappers + 1)

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    def describe(self) -> str:
        return self.source.describe()

    def estimate(self) -> int | None:
        return self.source.estimate()


class _Pass(Cursor):
    """A trial has no checkpoint and no retries, so nothing asks for a position."""

    _cursor: Cursor | None = None

    def position(self) -> Any:
        return None

    def seek(self, position: Any) -> None:
        raise AssertionError("a trial is never taken up again")

    def identity(self) -> Any:
        return None

    def close(self) -> None:
        if self._cursor:
            self._cursor.close()


class _Again(_Pass):
    _cursor: Cursor

    def __init__(self, cursor: Cursor, left: int | None) -> None:
        self._cursor, self._left = cursor, left
        self.total, self.ceiling, self.opening = (
            left or cursor.total,
            cursor.ceiling,
            cursor.opening,
        )

    def take(self, size: int) -> Split | None:
        if self._left is not None and self._left <= 0:
            return None
        split = self._cursor.take(min(size, self._left or size))
        self.ceiling = self._cursor.ceiling
        if split and self._left is not None:
            self._left -= split.size
        return split


class _First(_Again):
    """Its clock starts after `lead` splits, by when the workers have loaded what they need."""

    def __init__(self, cursor: Cursor, sample: Sample, lead: int) -> None:
        super().__init__(cursor, None)
        self._sample, self._lead = sample, lead
        # Splits grow from the least, or under a slow function the lead alone could take the budget.
        self.opening = 1
        self._deadline = math.inf

    def take(self, size: int) -> Split | None:
        sample = self._sample
        if monotonic() > self._deadline:
            return None
        self._lead -= 1
        if self._lead == -1:
            self._deadline = monotonic() + sample.seconds
        split = super().take(size)
        if split is None:
            sample.whole = True
            return None
        sample.size += split.size
        if sample.tape is not None:
            sample.tape.append(Block.of(split))
        return split


class _Replay(_Pass):
    def __init__(self, sample: Sample) -> None:
        self.total, self.ceiling = sample.size, max(1, sample.size)
        self._blocks: Iterator[Block] = iter(sample.tape or ())

    def take(self, size: int) -> Split | None:
        block = next(self._blocks, None)
        split: Split | None = None if block is None else block.decode()
        return split
