"""The inputs of a task: a source's splits, a range of stored records, or one reducer's results."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.engines.ray.object_store import Serialized, ShuffleBlock, count_records, fetch_blocks
from flowmr.io.protocols import Split
from flowmr.operators.context import Context
from flowmr.operators.join.broadcast import BroadcastJoin
from flowmr.pushdown import Pushdown


class SerializedSplit(Split):
    """A split that the driver made, and sends with the task."""

    def __init__(self, split: Split) -> None:
        self.size, self._name, self._split = split.size, str(split), Serialized.of(split)

    def __str__(self) -> str:
        return self._name

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        split: Split = self._split.load()
        return split.batches(context, pushdown)


@dataclass
class StoredRange(Split):
    """`size` records of some shuffle blocks, after the first `skip`. Ranks start at `position`."""

    shuffle_blocks: Sequence[ShuffleBlock]
    size: int
    skip: int = 0
    position: int = 0

    def __str__(self) -> str:
        return f"records {self.position + 1:,} to {self.position + self.size:,}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        at = -self.skip
        for block in fetch_blocks(self.shuffle_blocks):
            if at + block.count > 0 and at < self.size:
                batch = Batch(block.decode().records, rank=self.position + at)
                yield batch.slice(max(-at, 0), min(self.size - at, block.count))
            at += block.count


@dataclass
class ReducerSplit(Split):
    """What one reducer makes of the shuffle blocks that were routed to it."""

    exchange: Serialized
    reducer: int
    shuffle_blocks: Sequence[ShuffleBlock]

    def __str__(self) -> str:
        return f"the results of reducer {self.reducer}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        reducer = self.exchange.load().reducer(context)
        for block in fetch_blocks(self.shuffle_blocks):
            reducer.add(block.decode())
        yield from reducer.drain()


@dataclass(frozen=True)
class BroadcastStep:
    """A broadcast join's step. Each task fetches the small side from the nodes that made it."""

    join: BroadcastJoin
    small: Sequence[ShuffleBlock]

    def load(self) -> Any:
        small = [block.decode() for block in fetch_blocks(self.small)]
        return BroadcastJoin(self.join.label, self.join.how, small, self.join.small_side)


@dataclass(frozen=True)
class CachedBlocks:
    """A cache's content. It can be read as a spool is, so the other engines can use it too."""

    shuffle_blocks: Sequence[ShuffleBlock]

    @property
    def records(self) -> int:
        return count_records(self.shuffle_blocks)

    def blocks(self) -> Iterator[Block]:
        return fetch_blocks(self.shuffle_blocks)


def divide(
    shuffle_blocks: Sequence[ShuffleBlock], records: int, count: int
) -> Iterator[StoredRange]:
    """The first `records` records of some shuffle blocks, in at most `count` equal ranges."""
    # `first` is the position of the first record in `rest`.
    rest, first, size = deque(shuffle_blocks), 0, max(1, -(-records // count))
    for start in range(0, records, size):
        stop = min(start + size, records)
        while first + rest[0].records <= start:
            first += rest.popleft().records
        needed, end = [], first
        for each in rest:
            if end >= stop:
                break
            needed.append(each)
            end += each.records
        yield StoredRange(needed, stop - start, start - first, start)
