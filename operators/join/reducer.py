"""One partition of a join. Both sides are queued, and then the smaller one is indexed.

So a large side is only ever written and read in order. If even the smaller does not fit, both are
partitioned again (a Grace hash join). A partition that this does not shrink has a hot key, and is
joined by block nested loops.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.join.index import LEFT, RIGHT, JoinIndex, select_pairs
from flowmr.operators.join.kinds import JoinKind
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.memory.spill import Spill, SpillableQueue
from flowmr.operators.records import BATCH_BYTES, coalesce

_MAX_PARTITIONS = 64
# The most vectors that wait to be coalesced. Each may keep a whole decoded message alive.
_MAX_PENDING = 16
# Partitioning a side that is smaller than this would save less than it costs.
_MIN_INDEX_BYTES = 256 << 10
# What an index adds to each row, and how much larger a vector's rows are as objects.
_INDEX_ROW_BYTES = 64
_OBJECT_FACTOR = 6


class _JoinSide:
    """The queued batches of one side, and an estimate of the memory that indexing them takes.

    Small vectors are coalesced on their way in, since partitioning cuts batches up.
    """

    def __init__(self, context: Context, side: int) -> None:
        self._side = side
        self._queue = SpillableQueue(context)
        self._pending: list[Records] = []
        self._pending_bytes = 0
        self._max_pending_bytes = min(context.memory // (4 * _MAX_PARTITIONS), BATCH_BYTES // 2)
        self._vector_bytes = 0
        # A row of the shape that all the batches share, or None if no one vector could hold them.
        self._shape: Vector | None = Vector.from_list([])

    def append(self, records: Records) -> None:
        self._pending.append(records)
        self._pending_bytes += estimate_bytes(records)
        if self._pending_bytes > self._max_pending_bytes or len(self._pending) >= _MAX_PENDING:
            self._queue_pending()

    @property
    def queue(self) -> SpillableQueue:
        self._queue_pending()
        return self._queue

    @property
    def index_bytes(self) -> int:
        queue = self.queue
        copies = self._vector_bytes * (_OBJECT_FACTOR if self._shape is None else 1)
        return queue.nbytes + copies + queue.records * _INDEX_ROW_BYTES

    def _queue_pending(self) -> None:
        for records in coalesce(self._pending):
            before = self._queue.nbytes
            self._queue.append(Batch(records, side=self._side))
            if isinstance(records, list):
                self._shape = None
                continue
            self._vector_bytes += self._queue.nbytes - before
            both = (
                None if self._shape is None else Vector.concat([self._shape, records.slice(0, 1)])
            )
            self._shape = both and both.slice(0, 1).compact()
        self._pending, self._pending_bytes = [], 0


class JoinReducer:
    def __init__(self, label: Label, kind: JoinKind, context: Context, depth: int = 0) -> None:
        self._label = label
        self._kind = kind
        self._context = context
        self._depth = depth
        self._sides = _JoinSide(context, LEFT), _JoinSide(context, RIGHT)
        self._max_index_bytes = max(context.memory * 2 // 3, _MIN_INDEX_BYTES)

    def add(self, batch: Batch) -> None:
        self._sides[batch.side].append(batch.records)

    def save(self) -> Iterator[Batch]:
        for side in self._sides:
            yield from side.queue

    def drain(self) -> Iterator[Batch]:
        index_bytes = self._sides[self._smaller_side()].index_bytes
        if index_bytes <= self._max_index_bytes:
            return self._join_in_memory()
        return self._join_by_partitions(index_bytes)

    def _smaller_side(self) -> int:
        return LEFT if self._sides[LEFT].index_bytes < self._sides[RIGHT].index_bytes else RIGHT

    def _join_in_memory(self) -> Iterator[Batch]:
        build_side = self._smaller_side()
        small, large = self._sides[build_side], self._sides[1 - build_side].queue
        if small.index_bytes + large.nbytes > self._context.memory:
            large.spill()
        index = JoinIndex(self._label, build_side, small.queue.drain(), self._context)
        for batch in large.drain():
            yield from self._kind.probe(index, batch, 1 - build_side)
        yield from self._kind.finish(index, build_side)

    def _join_by_partitions(self, index_bytes: int) -> Iterator[Batch]:
        count = min(2 * index_bytes // self._max_index_bytes + 1, _MAX_PARTITIONS)
        depth = self._depth + 1
        reducers = [
            JoinReducer(self._label, self._kind, self._context, depth) for _ in range(count)
        ]
        for each in self._sides:
            each.queue.spill()
        for side in (LEFT, RIGHT):
            for batch in self._sides[side].queue.drain():
                for partition, part in ByKey(seed=depth)(batch, count):
                    reducers[partition].add(part)
            for reducer in reducers:
                reducer._sides[side].queue.spill()
        for reducer in reducers:
            smaller = reducer._sides[reducer._smaller_side()]
            hot = smaller.index_bytes > max(index_bytes * 0.9, self._max_index_bytes)
            yield from reducer._join_in_blocks() if hot else reducer.drain()

    def _join_in_blocks(self) -> Iterator[Batch]:
        """Read the larger side once for each block of the smaller."""
        kind, build_side = self._kind, self._smaller_side()
        small, large = self._sides[build_side], self._sides[1 - build_side].queue
        small.queue.spill()
        large.spill()
        # Only after the last block is it known that a pair of the larger side has no match.
        blockwise = replace(kind, keeps=tuple(side for side in kind.keeps if side == build_side))
        unmatched = Spill(self._context, large if 1 - build_side in kind.keeps else ())
        block_bytes = self._max_index_bytes * small.queue.nbytes // small.index_bytes
        for block in _cut_blocks(small.queue, block_bytes):
            index = JoinIndex(self._label, build_side, block, self._context)
            for batch in large if kind.matches or blockwise.keeps else ():
                yield from blockwise.probe(index, batch, 1 - build_side)
            yield from blockwise.finish(index, build_side)
            candidates, unmatched = unmatched, Spill(self._context)
            for batch in candidates.drain():
                groups = index.find(batch)
                if kind.keeps_matched and (found := select_pairs(batch, groups, found=True)):
                    yield found
                if others := select_pairs(batch, groups, found=False):
                    unmatched.append(others)
            del index
        if not kind.keeps_matched:
            yield from (kind.pad(batch, 1 - build_side) for batch in unmatched.drain())


def _cut_blocks(queue: SpillableQueue, nbytes: int) -> Iterator[list[Batch]]:
    block: list[Batch] = []
    size = 0
    for batch in queue.drain():
        block.append(batch)
        size += estimate_bytes(batch.records)
        if size >= nbytes:
            yield block
            block.clear()
            size = 0
    yield block
