"""Where a task's records go. It has a fixed number of outputs, which spill until it ends."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.operators.aggregate.totals import CountCollector
from flowmr.operators.context import Context
from flowmr.operators.memory.materialize import Materialize, Summary
from flowmr.operators.memory.spool import Spool, SpoolQuota
from flowmr.operators.protocols import Collector, Exchange

# Output that keeps its order is cut into at most this many parcels, of at least this size.
_PARCELS = 8
_PARCEL_BYTES = 4 << 20

# The batches of each split in turn.
Splits: TypeAlias = AsyncIterator[AsyncIterator[Batch]]


class Outputs:
    """Blocks for `count` reducers or, without a count, one sequence of blocks."""

    def __init__(self, allowance: SpoolQuota, count: int | None) -> None:
        self._spools = [Spool(allowance) for _ in range(count or 1)]
        self._ordered = count is None
        self._bytes = 0

    def add(self, block: Block, reducer: int = 0) -> None:
        self._spools[reducer].append(block)
        self._bytes += len(block.data)

    def parcels(self) -> Iterator[list[Block]]:
        """One at a time, so that only one is in memory."""
        for spool in self._spools:
            blocks = iter(spool)
            if self._ordered:
                size = max(_PARCEL_BYTES, self._bytes // _PARCELS + 1)
                yield from (list(_first_bytes(blocks, size)) for _ in range(_PARCELS))
            else:
                yield list(blocks)
            spool.close()


class Outlet(ABC):
    reducers: int | None = None
    # It looks at no record, and only counts them.
    counts = False
    # It stops the task when it has so many records.
    most: int | None = None

    @abstractmethod
    async def consume(
        self, splits: Splits, context: Context, share: int | None, outputs: Outputs
    ) -> Any:
        """Fill `outputs`. The result goes to the driver."""


def parcel_count(reducers: int | None) -> int:
    return reducers or _PARCELS


@dataclass
class Collected(Outlet):
    """The parts that a collector makes, until they hold `most` records."""

    collector: Collector
    most: int | None = None

    def __post_init__(self) -> None:
        self.counts = isinstance(self.collector, CountCollector)

    async def consume(
        self, splits: Splits, context: Context, share: int | None, outputs: Outputs
    ) -> None:
        records = 0
        async for batches in splits:
            async with aclosing(cast(Any, self.collector(batches, context, share))) as parts:
                async for part in parts:
                    outputs.add(block := Block.of(part, share))
                    records += block.count
                    if self.most is not None and records >= self.most:
                        return


@dataclass
class Summarised(Outlet):
    """The records of a `Materialize`. The driver gets their summary."""

    hold: Materialize

    async def consume(
        self, splits: Splits, context: Context, share: int | None, outputs: Outputs
    ) -> Summary:
        combiner, holder = self.hold.combiner(context, 0), self.hold.reducer(context)
        async for batches in splits:
            async for batch in batches:
                for prepared in combiner.add(batch):
                    holder.add(prepared)
        summary = holder.summary()
        for batch in holder.drain():
            outputs.add(Block.of(batch))
        return summary


@dataclass
class Routed(Outlet):
    """One side of an exchange, combined and divided among the reducers."""

    exchange: Exchange
    reducers: int = field()
    side: int = 0

    async def consume(
        self, splits: Splits, context: Context, share: int | None, outputs: Outputs
    ) -> None:
        combiner, route = self.exchange.combiner(context, self.side), self.exchange.route(context)

        def pass_on(batches: Iterable[Batch]) -> None:
            for batch in filter(None, batches):
                for reducer, part in route(batch, self.reducers):
                    part.side = self.side
                    outputs.add(Block.of(part), reducer)

        async for batches in splits:
            async for batch in batches:
                batch.side = self.side
                pass_on(combiner.add(batch))
        pass_on(combiner.flush())


def _first_bytes(blocks: Iterator[Block], size: int) -> Iterator[Block]:
    for block in blocks:
        yield block
        size -= len(block.data)
        if size <= 0:
            return
