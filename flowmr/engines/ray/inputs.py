"""The inputs of a task: a source's splits, a run of stored records, or one reducer's results."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.engines.ray.object_store import Sealed, ShuffleBlock, unpacked
from flowmr.io.protocols import Split
from flowmr.operators.context import Context
from flowmr.operators.join.exchange import BroadcastJoin
from flowmr.pushdown import Pushdown


class Sent(Split):
    """A split that the driver made."""

    def __init__(self, split: Split) -> None:
        self.size, self._name, self._split = split.size, str(split), Sealed.of(split)

    def __str__(self) -> str:
        return self._name

    def batches(self, context: Context, demand: Pushdown) -> Iterator[Batch]:
        split: Split = self._split.load()
        return split.batches(context, demand)


@dataclass
class Held(Split):
    """`size` records of some parcels, after the first `skip`. Ranks count from `position`."""

    parcels: Sequence[ShuffleBlock]
    size: int
    skip: int = 0
    position: int = 0

    def __str__(self) -> str:
        return f"records {self.position + 1:,} to {self.position + self.size:,}"

    def batches(self, context: Context, demand: Pushdown) -> Iterator[Batch]:
        at = -self.skip
        for block in unpacked(self.parcels):
            if at + block.count > 0 and at < self.size:
                batch = Batch(block.decode().records, rank=self.position + at)
                yield batch.slice(max(-at, 0), min(self.size - at, block.count))
            at += block.count


@dataclass
class Reduced(Split):
    """What one reducer makes of its parcels."""

    exchange: Sealed
    reducer: int
    parcels: Sequence[ShuffleBlock]

    def __str__(self) -> str:
        return f"the results of reducer {self.reducer}"

    def batches(self, context: Context, demand: Pushdown) -> Iterator[Batch]:
        reducer = self.exchange.load().reducer(context)
        for block in unpacked(self.parcels):
            reducer.add(block.decode())
        yield from reducer.drain()


@dataclass(frozen=True)
class Broadcast:
    """A join's step. Each task fetches the small side from the nodes that made it."""

    join: BroadcastJoin
    small: Sequence[ShuffleBlock]

    def load(self) -> Any:
        small = [block.decode() for block in unpacked(self.small)]
        return BroadcastJoin(self.join.label, self.join.how, small, self.join.small_side)


@dataclass(frozen=True)
class Kept:
    """A cache's content. It can be read as a spool is, so the other engines can use it too."""

    parcels: Sequence[ShuffleBlock]

    @property
    def records(self) -> int:
        return sum(parcel.records for parcel in self.parcels)

    def blocks(self, skip: int = 0) -> Iterator[Block]:
        for block in unpacked(self.parcels):
            if skip < block.count:
                yield block.cut(skip)[1] or block if skip else block
            skip = max(0, skip - block.count)


def divided(parcels: Sequence[ShuffleBlock], records: int, count: int) -> Iterator[Held]:
    """The first `records` records of some parcels, in at most `count` equal runs."""
    # `first` is the position of the first record in `rest`.
    rest, first, size = deque(parcels), 0, max(1, -(-records // count))
    for start in range(0, records, size):
        stop = min(start + size, records)
        while first + rest[0].records <= start:
            first += rest.popleft().records
        needed, end = [], first
        for parcel in rest:
            if end >= stop:
                break
            needed.append(parcel)
            end += parcel.records
        yield Held(needed, stop - start, start - first, start)
