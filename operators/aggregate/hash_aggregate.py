"""Hash aggregation within the memory budget: a combiner flushes its table, and a reducer spills it.

A table keeps a partial result for each key. The pairs that it gives can be added to another table,
in any order and grouping, with the same final results. The shuffle, spills and checkpoints all
rely on that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

from flowmr.batch import Batch
from flowmr.batch_limits import split_batch
from flowmr.operators.context import Context
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import MemoryReservation
from flowmr.operators.memory.spill import Spill

# A combiner first checks whether it is reducing its input when it holds this many keys.
_KEYS_AT_FIRST_CHECK = 1 << 16
# If it is not, this many times the rows that it has just combined bypass the table.
_BYPASS_FACTOR = 16
_PARTITIONS = 16
_MAX_DEPTH = 4
# Dividing a partition that is smaller than this would save less than it costs.
_SMALLEST_PARTITION = 256 << 10


class AggregateTable(Protocol):
    def __len__(self) -> int:
        """About the number of keys."""

    def add(self, batch: Batch) -> None: ...

    def to_partials(self, batch: Batch) -> Batch:
        """A partial result for each row by itself, for rows that bypass the table."""

    def pairs(self) -> Iterator[Batch]:
        """Give what the table holds, and keep it."""

    def results(self) -> Iterator[Batch]:
        """Give the verb's record for each key. The table cannot be used afterwards."""

    def memory_use(self) -> tuple[int, int]:
        """The bytes of native state, and an estimate of the bytes of Python state."""


class _BudgetedTable:
    """A table with a memory reservation."""

    def __init__(self, new_table: Callable[[], AggregateTable], context: Context) -> None:
        self._new_table = new_table
        self._table = new_table()
        self._reservation = MemoryReservation(context)

    def _is_full(self) -> bool:
        reservation, (native, python) = self._reservation, self._table.memory_use()
        if native == reservation.native and not python:
            return False
        reservation.native, reservation.python = native, python
        return reservation.is_full()

    def _replace_table(self, contents: Iterator[Batch]) -> Iterator[Batch]:
        """Start a new table, and give the old one's `contents`."""
        self._table = self._new_table()
        for batch in contents:
            yield from split_batch(batch)
        self._reservation.clear()


class TableCombiner(_BudgetedTable):
    """Combines until it is full. If keys hardly repeat, rows bypass the table for a while.

    After each bypass the table may grow larger, so that keys that repeat far apart are noticed.
    """

    def __init__(self, new_table: Callable[[], AggregateTable], context: Context) -> None:
        super().__init__(new_table, context)
        self._keys_at_next_check = _KEYS_AT_FIRST_CHECK
        self._rows = 0
        self._rows_to_bypass = 0

    def add(self, batch: Batch) -> Iterator[Batch]:
        if self._rows_to_bypass > 0:
            self._rows_to_bypass -= len(batch)
            return iter((self._table.to_partials(batch),))
        self._table.add(batch)
        self._rows += len(batch)
        keys, is_full = len(self._table), self._is_full()
        unhelpful = (is_full or keys >= self._keys_at_next_check) and keys > self._rows * 0.9
        if unhelpful:
            self._rows_to_bypass = self._rows * _BYPASS_FACTOR
            self._keys_at_next_check *= 4
        return self.flush() if is_full or unhelpful else iter(())

    def flush(self) -> Iterator[Batch]:
        self._rows = 0
        return self._replace_table(self._table.pairs())


class TableReducer(_BudgetedTable):
    """Keeps a table while it fits. Otherwise it spills by key, and reduces each partition later."""

    def __init__(
        self,
        new_table: Callable[[], AggregateTable],
        context: Context,
        *,
        by_value: bool = False,
        depth: int = 0,
    ) -> None:
        super().__init__(new_table, context)
        self._context = context
        self._by_value = by_value
        self._depth = depth
        self._partitions: list[Spill[Batch]] = []

    def add(self, batch: Batch) -> None:
        self._table.add(batch)
        if self._is_full() and self._can_partition():
            self._spill()

    def drain(self) -> Iterator[Batch]:
        if self._partitions:
            self._spill()
        yield from self._replace_table(self._table.results())
        for partition in self._partitions:
            reducer = TableReducer(
                self._new_table, self._context, by_value=self._by_value, depth=self._depth + 1
            )
            for batch in partition.drain():
                reducer.add(batch)
            yield from reducer.drain()

    def save(self) -> Iterator[Batch]:
        for partition in self._partitions:
            yield from partition
        for batch in self._table.pairs():
            yield from split_batch(batch)

    def _can_partition(self) -> bool:
        if self._depth and sum(self._table.memory_use()) < _SMALLEST_PARTITION:
            return False
        return len(self._table) > 1 and self._depth < _MAX_DEPTH

    def _spill(self) -> None:
        if not self._partitions:
            self._partitions = [Spill(self._context) for _ in range(_PARTITIONS)]
        partitioner = ByKey(seed=self._depth + 1, by_value=self._by_value)
        for batch in self._replace_table(self._table.pairs()):
            for partition, part in partitioner(batch, _PARTITIONS):
                self._partitions[partition].append(part)
