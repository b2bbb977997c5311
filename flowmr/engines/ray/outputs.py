"""Where a task's records go. They wait in spools, as a task returns a fixed number of objects."""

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
from flowmr.operators.protocols import Collector, Exchange
from flowmr.operators.storage.spool import Spool, SpoolQuota

# Output that keeps its order is cut into at most this many objects, of at least this size.
_ORDERED_OUTPUTS = 8
_OUTPUT_BYTES = 4 << 20

# The batches of each split in turn.
Splits: TypeAlias = AsyncIterator[AsyncIterator[Batch]]


class Outputs:
    """Blocks for `count` reducers or, without a count, one sequence of blocks."""

    def __init__(self, quota: SpoolQuota, count: int | None) -> None:
        self._spools = [Spool(quota) for _ in range(count or 1)]
        self._ordered = count is None
        self._bytes = 0

    def add(self, block: Block, reducer: int = 0) -> None:
        self._spools[reducer].append(block)
        self._bytes += len(block.data)

    def drain(self) -> Iterator[list[Block]]:
        """The blocks of each object, one object at a time, so that only one is in memory."""
        for spool in self._spools:
            blocks = iter(spool)
            if self._ordered:
                size = max(_OUTPUT_BYTES, self._bytes // _ORDERED_OUTPUTS + 1)
                yield from (list(_first_bytes(blocks, size)) for _ in range(_ORDERED_OUTPUTS))
            else:
                yield list(blocks)
            spool.close()


class Writer(ABC):
    """The end of a task: it turns the task's batches into outputs."""

    reducers: int | None = None
    # The writer only counts records, so the reader need not parse any column.
    counts = False
    # The task stops when the writer has this many records.
    limit: int | None = None

    @abstractmethod
    async def write(
        self, splits: Splits, context: Context, partition: int | None, outputs: Outputs
    ) -> Any:
        """Fill `outputs`. The result goes to the driver."""


def count_outputs(reducers: int | None) -> int:
    return reducers or _ORDERED_OUTPUTS


@dataclass
class CollectorWriter(Writer):
    """The parts that a collector makes, until they hold `limit` records."""

    collector: Collector
    limit: int | None = None

    def __post_init__(self) -> None:
        self.counts = isinstance(self.collector, CountCollector)

    async def write(
        self, splits: Splits, context: Context, partition: int | None, outputs: Outputs
    ) -> None:
        records = 0
        async for batches in splits:
            async with aclosing(cast(Any, self.collector(batches, context, partition))) as parts:
                async for part in parts:
                    outputs.add(block := Block.of(part, partition))
                    records += block.count
                    if self.limit is not None and records >= self.limit:
                        return


@dataclass
class MaterializeWriter(Writer):
    """The records of a `Materialize`. The driver gets their summary."""

    operator: Materialize

    async def write(
        self, splits: Splits, context: Context, partition: int | None, outputs: Outputs
    ) -> Summary:
        combiner, reducer = self.operator.combiner(context, 0), self.operator.reducer(context)
        async for batches in splits:
            async for batch in batches:
                for prepared in combiner.add(batch):
                    reducer.add(prepared)
        summary = reducer.summary()
        for batch in reducer.drain():
            outputs.add(Block.of(batch))
        return summary


@dataclass
class RoutingWriter(Writer):
    """One side of an exchange, combined and divided among the reducers."""

    exchange: Exchange
    reducers: int = field()
    side: int = 0

    async def write(
        self, splits: Splits, context: Context, partition: int | None, outputs: Outputs
    ) -> None:
        combiner, route = self.exchange.combiner(context, self.side), self.exchange.route(context)

        def route_all(batches: Iterable[Batch]) -> None:
            for batch in filter(None, batches):
                for reducer, part in route(batch, self.reducers):
                    part.side = self.side
                    outputs.add(Block.of(part), reducer)

        async for batches in splits:
            async for batch in batches:
                batch.side = self.side
                route_all(combiner.add(batch))
        route_all(combiner.flush())


def _first_bytes(blocks: Iterator[Block], size: int) -> Iterator[Block]:
    for block in blocks:
        yield block
        size -= len(block.data)
        if size <= 0:
            return
