"""A table's two jobs under the memory budget: a combiner flushes it, and a reducer spills it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

from flowmr.batch import Batch
from flowmr.operators.context import Context
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.memory.budget import Account
from flowmr.operators.memory.spill import Spill

# A combiner is first judged when it holds this many keys.
_FIRST_TRIAL = 1 << 16
# While it stands aside, this many times the rows of its trial pass.
_PAUSE = 8
_PARTITIONS = 16
_DEEPEST = 4
# Dividing a partition that is smaller than this would save less than it costs.
_SMALLEST_PARTITION = 256 << 10


class AggregateTable(Protocol):
    def __len__(self) -> int:
        """About the number of keys."""

    def add(self, batch: Batch) -> None: ...

    def alone(self, batch: Batch) -> Batch:
        """The pairs that tables would give if each row were added to an empty one."""

    def pairs(self) -> Iterator[Batch]:
        """Give what the table holds, and keep it."""

    def results(self) -> Iterator[Batch]:
        """Give the verb's record for each key. This spends the table."""

    def memory_use(self) -> tuple[int, int]:
        """The bytes of native state, and an estimate of the bytes of Python state."""


class _Budgeted:
    """A table that answers to the memory budget, and is replaced when it is emptied."""

    def __init__(self, new_table: Callable[[], AggregateTable], context: Context) -> None:
        self._new_table = new_table
        self._table = new_table()
        self._account = Account(context)

    def _full(self) -> bool:
        account, (native, python) = self._account, self._table.memory_use()
        if native == account.native and not python:
            return False
        account.native, account.python = native, python
        return account.full()

    def _empty(self, contents: Iterator[Batch]) -> Iterator[Batch]:
        self._table = self._new_table()
        yield from contents
        self._account.clear()


class TableCombiner(_Budgeted):
    """Combines until it is full. If keys hardly repeat, it steps aside for a while.

    Each trial is longer than the last, so that a key that repeats at long intervals is noticed.
    """

    def __init__(self, new_table: Callable[[], AggregateTable], context: Context) -> None:
        super().__init__(new_table, context)
        self._trial = _FIRST_TRIAL
        self._rows = 0
        self._rows_to_pass = 0

    def add(self, batch: Batch) -> Iterator[Batch]:
        if self._rows_to_pass > 0:
            self._rows_to_pass -= len(batch)
            return iter((self._table.alone(batch),))
        self._table.add(batch)
        self._rows += len(batch)
        keys, full = len(self._table), self._full()
        futile = (full or keys >= self._trial) and keys > self._rows * 0.9
        if futile:
            self._rows_to_pass = self._rows * _PAUSE
            self._trial *= 4
        return self.flush() if full or futile else iter(())

    def flush(self) -> Iterator[Batch]:
        self._rows = 0
        return self._empty(self._table.pairs())


class TableReducer(_Budgeted):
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
        if self._full() and self._divisible():
            self._spill()

    def drain(self) -> Iterator[Batch]:
        if self._partitions:
            self._spill()
        yield from self._empty(self._table.results())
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
        yield from self._table.pairs()

    def _divisible(self) -> bool:
        if self._depth and sum(self._table.memory_use()) < _SMALLEST_PARTITION:
            return False
        return len(self._table) > 1 and self._depth < _DEEPEST

    def _spill(self) -> None:
        if not self._partitions:
            self._partitions = [Spill(self._context) for _ in range(_PARTITIONS)]
        divide = ByKey(seed=self._depth + 1, by_value=self._by_value)
        for batch in self._empty(self._table.pairs()):
            for partition, part in divide(batch, _PARTITIONS):
                self._partitions[partition].append(part)
