"""Cuts blocks into splits. A stored block is cut by row numbers, without reading it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from flowmr.block import Block
from flowmr.io.splits import MemorySplit
from flowmr.operators.storage.stored_block import AnyBlock
from flowmr.runtime.driver.work import SplitSizer

# The most records in a split, the most bytes that are sent with it, and the most that it names.
_SPLIT_RECORDS = 1 << 22
_SENT_BYTES = 2 << 20
STORED_BYTES = 64 << 20


class BlockSplitter:
    """Holds blocks until they fill a split. Each split is sized when it is asked for."""

    def __init__(self, sizer: SplitSizer, position: int, stored_bytes: int = STORED_BYTES) -> None:
        self._sizer, self._position, self._stored_bytes = sizer, position, stored_bytes
        self._held: deque[AnyBlock] = deque()
        self._records = 0
        # How much of a split's bytes the held blocks take, as a fraction.
        self._fill = 0.0

    def add(self, blocks: Iterable[AnyBlock], flush: bool) -> Iterator[MemorySplit]:
        """The splits that are then full. With `flush`, the rest too."""
        wanted = self._wanted()
        for block in blocks:
            # A split holds the records of one partition, since some sinks write a file for each.
            while self._held and self._held[-1].partition != block.partition:
                yield self._take()
            self._held.append(block)
            self._records += block.count
            self._fill += self._share_of(block)
            while self._held and (self._records >= wanted or self._fill >= 1):
                yield self._take()
                wanted = self._wanted()
        while flush and self._held:
            yield self._take()

    def _wanted(self) -> int:
        return self._sizer.next_size(_SPLIT_RECORDS)

    def _share_of(self, block: AnyBlock) -> float:
        if isinstance(block, Block):
            return len(block.data) / _SENT_BYTES
        return block.size / self._stored_bytes

    def _take(self) -> MemorySplit:
        """Only a block that is too large by itself is cut, since each piece decodes all of it."""
        held, wanted = self._held, self._wanted()
        first, rest = held.popleft().cut(wanted)
        pieces, count = [first], first.count
        if rest:
            held.appendleft(rest)
        while held and count + held[0].count <= wanted:
            count += held[0].count
            pieces.append(held.popleft())
        split = MemorySplit(tuple(pieces), self._position)
        self._position += count
        self._records -= count
        self._fill = sum(map(self._share_of, held))
        return split


def first_records(blocks: Iterable[AnyBlock], count: int) -> Iterator[AnyBlock]:
    for block in blocks:
        if count > 0:
            yield block.cut(count)[0]
        count -= block.count


def skip_records(blocks: Iterable[AnyBlock], count: int) -> Iterator[AnyBlock]:
    for block in blocks:
        if count <= 0:
            yield block
        elif rest := block.cut(count)[1]:
            yield rest
        count -= block.count
