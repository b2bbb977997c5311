"""The beginning of a source, for trials.

The first pass reads for a given time, and each later pass reads the same amount of input.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from time import monotonic
from typing import Any

from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.operators.storage.spool import Spool, SpoolQuota

_RECORDING_BYTES = 64 << 20


class SampledSource(Source):
    def __init__(self, source: Source, seconds: float) -> None:
        self.source, self.seconds = source, seconds
        self.on_error = source.on_error
        # What the first pass took, in the cursor's unit, and whether that was all there is.
        self.size = 0
        self.is_complete = False
        # The first pass's splits, kept if the source cannot be read twice.
        self.recording: Spool | None = None
        self._measured = False

    def open(self, options: Options) -> Cursor:
        if self.recording is not None:
            return _ReplayCursor(self)
        cursor = self.source.open(options)
        if self._measured:
            return _LimitedCursor(cursor, None if self.is_complete else self.size)
        self._measured = True
        if not self.source.rewinds:
            self.recording = Spool(SpoolQuota(_RECORDING_BYTES, options.temp_dir))
        return _TimedCursor(cursor, self, 2 * options.mappers + 1)

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    def describe(self) -> str:
        return self.source.describe()

    def estimate(self) -> int | None:
        return self.source.estimate()


class _TrialCursor(Cursor):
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


class _LimitedCursor(_TrialCursor):
    """Reads the source again, up to `remaining` units, or to its end if that is None."""

    _cursor: Cursor

    def __init__(self, cursor: Cursor, remaining: int | None) -> None:
        self._cursor, self._remaining = cursor, remaining
        self.total, self.max_split_size, self.first_split_size = (
            remaining or cursor.total,
            cursor.max_split_size,
            cursor.first_split_size,
        )

    def take(self, size: int) -> Split | None:
        if self._remaining is not None and self._remaining <= 0:
            return None
        split = self._cursor.take(min(size, self._remaining or size))
        self.max_split_size = self._cursor.max_split_size
        if split and self._remaining is not None:
            self._remaining -= split.size
        return split


class _TimedCursor(_LimitedCursor):
    """The first pass. Its clock starts after `warm_up` splits, once the workers have loaded."""

    def __init__(self, cursor: Cursor, sample: SampledSource, warm_up: int) -> None:
        super().__init__(cursor, None)
        self._sample, self._warm_up = sample, warm_up
        # Start with the smallest split, or with a slow function the warm-up could use the budget.
        self.first_split_size = 1
        self._deadline = math.inf

    def take(self, size: int) -> Split | None:
        sample = self._sample
        if monotonic() > self._deadline:
            return None
        self._warm_up -= 1
        if self._warm_up == -1:
            self._deadline = monotonic() + sample.seconds
        split = super().take(size)
        if split is None:
            sample.is_complete = True
            return None
        sample.size += split.size
        if sample.recording is not None:
            sample.recording.append(Block.of(split))
        return split


class _ReplayCursor(_TrialCursor):
    """Gives the recorded splits."""

    def __init__(self, sample: SampledSource) -> None:
        self.total, self.max_split_size = sample.size, max(1, sample.size)
        self._blocks: Iterator[Block] = iter(sample.recording or ())

    def take(self, size: int) -> Split | None:
        block = next(self._blocks, None)
        split: Split | None = None if block is None else block.decode()
        return split
