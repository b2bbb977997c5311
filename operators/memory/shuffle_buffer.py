"""Holds a mapper's output until there is enough to give every reducer a message of a good size.

A message costs about the same however few rows it has. If each batch were routed by itself, the
number of messages would grow with the number of reducers.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, groupby

from flowmr.batch import POSITION_BITS, Batch, Location
from flowmr.config.options import Options
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.records import concat, shape_of

_MESSAGE_BYTES = 96 << 10
# The buffers of all the mappers take at most `memory` divided by this. Routing makes a copy.
_MEMORY_DIVISOR = 16
# A batch, however small, may keep alive the whole segment of input that it was parsed from.
_SEGMENT_BYTES = 512 << 10


class ShuffleBuffer:
    """Joins batches. Rows keep their order and origins, but `rank` is right only for the first.

    With `by_split`, it never joins rows of two splits, so `rank` still gives each row's split.
    """

    def __init__(self, options: Options, reducers: int, by_split: bool = False) -> None:
        # With one reducer nothing is divided, so there is nothing to gain.
        self._target_bytes = reducers * _MESSAGE_BYTES if reducers > 1 else 0
        self._limit_bytes = options.memory // (_MEMORY_DIVISOR * options.mappers)
        self._by_split = by_split
        self._batches: list[Batch] = []
        self._bytes = self._kept_bytes = 0

    def add(self, batch: Batch) -> Iterator[Batch]:
        """Take a batch, and give whatever should be routed now."""
        size = estimate_bytes(batch.records) if self._target_bytes else 0
        if 2 * size >= self._target_bytes:
            yield from self.flush()
            yield batch
            return
        self._batches.append(batch)
        self._bytes += size
        self._kept_bytes += max(size, _SEGMENT_BYTES)
        if self._bytes >= self._target_bytes or self._kept_bytes >= self._limit_bytes:
            yield from self.flush()

    def flush(self) -> list[Batch]:
        batches, self._batches = self._batches, []
        self._bytes = self._kept_bytes = 0
        return [_join(list(alike)) for _, alike in groupby(batches, self._kind_of)]

    def _kind_of(self, batch: Batch) -> object:
        return shape_of(batch.records), self._by_split and batch.rank >> POSITION_BITS


def _join(batches: list[Batch]) -> Batch:
    first = batches[0]
    if len(batches) == 1:
        return first
    starts = list(accumulate(map(len, batches), initial=0))
    origins = [batch.origin for batch in batches]

    def origin(row: int) -> Location | None:
        index = bisect_right(starts, row) - 1
        return origins[index](row - starts[index])

    return Batch(concat([batch.records for batch in batches]), origin, first.rank, first.side)
