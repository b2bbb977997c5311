"""One share of a join. Both sides wait in backlogs, and then the smaller one is indexed.

So a large side is only ever written and read in order. If even the smaller does not fit, both are
divided by key. A partition that division cannot shrink has a hot key, and is indexed in blocks.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.join.index import LEFT, RIGHT, JoinIndex, pairs_found
from flowmr.operators.join.kinds import Kind
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.memory.spill import Backlog, Spill
from flowmr.operators.records import BATCH_BYTES, coalesce

_MOST_PARTITIONS = 64
# A waiting vector may pin the whole block that it was read from.
_MOST_WAITING = 16
# Dividing a side that is smaller than this would save less than it costs.
_LEAST_ROOM = 256 << 10
# What an index adds to each row, and how much larger a vector's rows are as objects.
_INDEX_BYTES = 64
_OBJECT_FACTOR = 6


class _Side:
    """A backlog that knows about how much memory its index would take.

    Small vectors are joined on their way in, since a shuffle or a division cuts batches up.
    """

    def __init__(self, context: Context, side: int) -> None:
        self._side = side
        self._backlog = Backlog(context)
        self._waiting: list[Records] = []
        self._waiting_bytes = 0
        self._patience = min(context.memory // (4 * _MOST_PARTITIONS), BATCH_BYTES // 2)
        self._vector_bytes = 0
        # A row of the shape that all the batches share, or None if no one vector could hold them.
        self._shape: Vector | None = Vector.from_list([])

    def append(self, records: Records) -> None:
        self._waiting.append(records)
        self._waiting_bytes += estimate_bytes(records)
        if self._waiting_bytes > self._patience or len(self._waiting) >= _MOST_WAITING:
            self._settle()

    @property
    def backlog(self) -> Backlog:
        self._settle()
        return self._backlog

    @property
    def cost(self) -> int:
        backlog = self.backlog
        copies = self._vector_bytes * (_OBJECT_FACTOR if self._shape is None else 1)
        return backlog.weight + copies + backlog.records * _INDEX_BYTES

    def _settle(self) -> None:
        for records in coalesce(self._waiting):
            before = self._backlog.weight
            self._backlog.append(Batch(records, side=self._side))
            if isinstance(records, list):
                self._shape = None
                continue
            self._vector_bytes += self._backlog.weight - before
            both = (
                None if self._shape is None else Vector.concat([self._shape, records.slice(0, 1)])
            )
            self._shape = both and both.slice(0, 1).compact()
        self._waiting, self._waiting_bytes = [], 0


class JoinReducer:
    def __init__(self, label: Label, kind: Kind, context: Context, depth: int = 0) -> None:
        self._label = label
        self._kind = kind
        self._context = context
        self._depth = depth
        self._sides = _Side(context, LEFT), _Side(context, RIGHT)
        self._room = max(context.memory * 2 // 3, _LEAST_ROOM)

    def add(self, batch: Batch) -> None:
        self._sides[batch.side].append(batch.records)

    def save(self) -> Iterator[Batch]:
        for side in self._sides:
            yield from side.backlog

    def drain(self) -> Iterator[Batch]:
        cost = self._sides[self._smaller()].cost
        return self._join_in_memory() if cost <= self._room else self._join_by_partitions(cost)

    def _smaller(self) -> int:
        return LEFT if self._sides[LEFT].cost < self._sides[RIGHT].cost else RIGHT

    def _join_in_memory(self) -> Iterator[Batch]:
        built = self._smaller()
        small, large = self._sides[built], self._sides[1 - built].backlog
        if small.cost + large.weight > self._context.memory:
            large.spill()
        index = JoinIndex(self._label, built, small.backlog.drain(), self._context)
        for batch in large.drain():
            yield from self._kind.probe(index, batch, 1 - built)
        yield from self._kind.rest(index, built)

    def _join_by_partitions(self, cost: int) -> Iterator[Batch]:
        count = min(2 * cost // self._room + 1, _MOST_PARTITIONS)
        depth = self._depth + 1
        reducers = [
            JoinReducer(self._label, self._kind, self._context, depth) for _ in range(count)
        ]
        for held in self._sides:
            held.backlog.spill()
        for side in (LEFT, RIGHT):
            for batch in self._sides[side].backlog.drain():
                for partition, part in ByKey(seed=depth)(batch, count):
                    reducers[partition].add(part)
            for reducer in reducers:
                reducer._sides[side].backlog.spill()
        for reducer in reducers:
            hot = reducer._sides[reducer._smaller()].cost > max(cost * 0.9, self._room)
            yield from reducer._join_in_blocks() if hot else reducer.drain()

    def _join_in_blocks(self) -> Iterator[Batch]:
        """Read the larger side once for each block of the smaller."""
        kind, built = self._kind, self._smaller()
        small, large = self._sides[built], self._sides[1 - built].backlog
        small.backlog.spill()
        large.spill()
        # Only after the last block is it known that a pair of the larger side has no match.
        blockwise = replace(kind, chooses=tuple(side for side in kind.chooses if side == built))
        unmatched = Spill(self._context, large if 1 - built in kind.chooses else ())
        for block in _blocks(small.backlog, self._room * small.backlog.weight // small.cost):
            index = JoinIndex(self._label, built, block, self._context)
            for batch in large if kind.matches or blockwise.chooses else ():
                yield from blockwise.probe(index, batch, 1 - built)
            yield from blockwise.rest(index, built)
            candidates, unmatched = unmatched, Spill(self._context)
            for batch in candidates.drain():
                groups = index.find(batch)
                if kind.matched and (found := pairs_found(batch, groups, found=True)):
                    yield found
                if others := pairs_found(batch, groups, found=False):
                    unmatched.append(others)
            del index
        if not kind.matched:
            yield from (kind.alone(batch, 1 - built) for batch in unmatched.drain())


def _blocks(backlog: Backlog, weight: int) -> Iterator[list[Batch]]:
    block: list[Batch] = []
    held = 0
    for batch in backlog.drain():
        block.append(batch)
        held += estimate_bytes(batch.records)
        if held >= weight:
            yield block
            block.clear()
            held = 0
    yield block
