"""What flows through the driver: work for a stage, and the barriers between epochs.

A barrier begins at a source. Each stage that it reaches finishes its earlier work, empties its
channels, and passes it on; so when it reaches the sink, nothing is in flight anywhere.
"""

from __future__ import annotations

import math
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from typing import TypeAlias

from flowmr.operators.storage.store_parts import StoreParts
from flowmr.runtime.messages import TaskInput
from flowmr.structs import struct

# A split should take about this long: enough to hide its cost, and short enough to balance.
_SPLIT_SECONDS = 0.2
_SHORTEST_SECONDS = 0.02
# A split is at most this many times as large as the last that was timed.
_GROWTH = 16
# About how many splits it takes each mapper to go from the first size to the full one.
_PROBES = 4


class SplitSizer:
    """Sizes one source's splits: small at first, then by how fast they prove to go."""

    def __init__(self, first_size: int, mappers: int, total: int | None, done: int = 0) -> None:
        # All sizes are in the source's own unit, such as bytes or records.
        self.total = total
        self.issued = self.done = done
        # Async calls need this many records in a split to reach their concurrency.
        self.floor = 1
        self._mappers = mappers
        self._size = max(1, min(first_size, total // (4 * mappers)) if total else first_size)
        # How much one mapper gets through in a second, going by the splits that were timed last.
        self.rate = 0.0
        self._timed_splits = 0

    @property
    def is_probing(self) -> bool:
        """Whether splits are still growing, so one that is cut early and queued is too small."""
        return self._timed_splits < _PROBES * self._mappers

    def next_size(self, ceiling: int) -> int:
        size = self._size
        if self.total is not None:
            # Splits shrink towards the end, so that the mappers finish together.
            fair = (self.total - self.issued) // (2 * self._mappers)
            size = min(size, max(fair, int(self.rate * _SHORTEST_SECONDS)))
        return max(1, min(ceiling, max(size, self.floor)))

    def count_steady_splits(self, size: int) -> int:
        """How many splits of this size may be cut at once, since they would all get that size."""
        if self.total is None or self.is_probing:
            return 1
        before_tail = (self.total - self.issued) // size - 2 * self._mappers
        return max(1, min(before_tail, 2 * self._mappers))

    def observe(self, size: int, seconds: float) -> None:
        self.done += size
        self._timed_splits += 1
        rate = size / max(seconds, 1e-6)
        # A short split's time may be mostly that of starting up, so it at most halves the rate.
        self.rate = max(rate, self.rate / 2) if seconds < _SPLIT_SECONDS / 2 else rate
        ideal = int(self.rate * _SPLIT_SECONDS)
        self._size = max(1, min(ideal, max(self._size, size * _GROWTH)))


@struct(frozen=True)
class Work:
    """Splits, and the steps that they have to go through. Its splits run in no set order."""

    splits: tuple[TaskInput, ...]
    # The numbers under which the workers know the steps.
    steps: tuple[int, ...] = ()
    sizer: SplitSizer | None = None
    # The lowest `concurrency` among the steps.
    concurrency: int | None = None
    # Some step awaits its calls, or makes them in threads.
    waits: bool = False
    # No later work has a record for a window that ends at this time, or before.
    watermark: float = -math.inf
    # Where its tasks write their parts, if the stage stores them.
    store: StoreParts | None = None

    def then(
        self, steps: Sequence[int], concurrency: int | None = None, waits: bool = False
    ) -> Work:
        lowest = min(filter(None, (self.concurrency, concurrency)), default=None)
        waits = self.waits or waits
        return replace(self, steps=(*self.steps, *steps), concurrency=lowest, waits=waits)


@struct(frozen=True)
class Barrier:
    # The run ends here, and a later one resumes from this epoch.
    last: bool = False


@struct(frozen=True)
class Done:
    """A stage has finished this work and all before it. `number` is its last split's."""

    work: Work
    number: int


WorkStream: TypeAlias = AsyncGenerator[Work | Barrier, None]
