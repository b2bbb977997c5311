"""`top`: the greatest records, as `heapq.nlargest` gives them from the flow in order; NaN is least.

Each split gives its own best, and the driver keeps the best of those.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.describe import describe_key
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator, Sink
from flowmr.operators.records import objects
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows
from flowmr.operators.sync_core import SyncCollector
from flowmr.structs import struct

# Keys and records, the greatest first. Checkpoints store one.
_KeysAndRecords = tuple[Records, Records]


class _TopN:
    """The best `count` of the records so far. Of two that tie, the earlier is better."""

    def __init__(self, label: Label, count: int) -> None:
        self._order = SortOrder(label, reverse=True)
        self._count = count
        self._candidates: list[SortRows] = []
        self._candidate_count = self._seen = 0
        # The last of the best `count` rows, once there are so many. Only better rows can matter.
        self._threshold: SortRows | None = None

    def add(self, keys: Records, records: Records) -> None:
        if not len(records) or not self._count:
            return
        rows = SortRows.ranked(self._seen, records, keys)
        self._seen += len(rows)
        if self._threshold and self._threshold.native_columns() and rows.native_columns():
            rows = rows.take(self._order.split_at(rows, self._threshold)[0])
        elif len(rows) > self._count:
            rows = self._order.first(rows, self._count)
        if len(rows):
            self._candidates.append(rows.compact())
            self._candidate_count += len(rows)
        if self._candidate_count >= 2 * self._count:
            self._prune()

    def best(self) -> _KeysAndRecords:
        if not self._candidates:
            return [], []
        top = self._prune()
        return top.keys, top.records

    def _prune(self) -> SortRows:
        top = self._order.first(SortRows.concat(self._candidates), self._count).compact()
        self._candidates, self._candidate_count = [top], len(top)
        if len(top) == self._count:
            self._threshold = top.slice(self._count - 1, self._count)
        return top


@struct(frozen=True)
class _TopCollector(SyncCollector):
    label: Label
    count: int
    function: Function | None

    def operator(self, context: Context, partition: int | None) -> Operator[_KeysAndRecords]:
        label, key = self.label, self.function
        caller = context.cached(self, lambda: Caller(label, key, context) if key else None)
        return _PartialTop(_TopN(label, self.count), caller)


class _PartialTop(Operator[_KeysAndRecords]):
    def __init__(self, top: _TopN, key: Caller | None) -> None:
        self._top = top
        self._key = key

    def process(self, batch: Batch) -> Iterable[_KeysAndRecords]:
        keys = self._key.call_on_all(batch) if self._key else batch.records
        self._top.add(keys, batch.records)
        return ()

    def flush(self) -> Iterable[_KeysAndRecords]:
        return (self._top.best(),)


class Top(Sink):
    """The sink of `top(count, key=function)`."""

    def __init__(self, label: Label, count: int, function: Function | None = None) -> None:
        self.collector: _TopCollector = _TopCollector(label, max(count, 0), function)
        self.functions = (function,)

    def fingerprint(self) -> str:
        return f"top({self.collector.count})"

    def explain_functions(self, options: Options) -> str:
        return describe_key(self.collector.function, options)

    def open(self, options: Options, saved: _KeysAndRecords | None, endless: bool) -> None:
        self._top = _TopN(self.collector.label, self.collector.count)
        if saved:
            self.accept(saved)

    def accept(self, part: _KeysAndRecords) -> None:
        self._top.add(*part)

    def prepare(self) -> _KeysAndRecords:
        return self._top.best()

    def finish(self) -> list[Any]:
        return objects(self._top.best()[1])
